# The switches that hold Towline back.
apiVersion: v1
kind: Namespace
metadata:
  name: ledger
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger
  namespace: ledger
  labels:
    # Each member keeps the replica count that it has.
    resourcetemplate.karmada.io/retain-replicas: "true"
    # The hub refuses to delete this template.
    resourcetemplate.karmada.io/deletion-protected: Always
  annotations:
    # Take over a Deployment of this name that a member has, whatever the policy says.
    work.karmada.io/conflict-resolution: overwrite
spec:
  replicas: 1
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      containers:
        - name: ledger
          image: example.com/ledger:v1
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: ledger
  namespace: ledger
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: ledger}
  # Leave the copies running if the template is deleted.
  preserveResourcesOnDeletion: true
  # Apply and repair nothing on member3 for now.
  suspension:
    dispatchingOnClusters:
      clusterNames: [member3]
