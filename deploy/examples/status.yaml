# The members' status is merged into these templates, so that these work against the hub:
#   kubectl -n reports rollout status deployment/viewer
#   kubectl -n reports wait --for=condition=Complete job/export
apiVersion: v1
kind: Namespace
metadata:
  name: reports
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: viewer
  namespace: reports
spec:
  replicas: 2
  selector:
    matchLabels: {app: viewer}
  template:
    metadata:
      labels: {app: viewer}
    spec:
      containers:
        - name: viewer
          image: example.com/viewer:v1
---
apiVersion: batch/v1
kind: Job
metadata:
  name: export
  namespace: reports
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: export
          image: example.com/export:v1
---
# With no placement, every cluster gets a whole copy.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: reports
  namespace: reports
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: viewer}
    - {apiVersion: batch/v1, kind: Job, name: export}
