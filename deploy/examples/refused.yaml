# kubectl apply refuses each of these, and says why. There is no webhook to run.
# A namespaced policy selects only in its own namespace.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: reaches-out
  namespace: default
spec:
  resourceSelectors:
    - {apiVersion: v1, kind: Secret, namespace: billing}
---
# A field that Towline does not act on is refused by name, never dropped.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: carries-state
  namespace: default
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment}
  failover:
    cluster:
      statePreservation:
        rules: [{aliasLabelName: example.com/job-id, jsonPath: "{.jobId}"}]
