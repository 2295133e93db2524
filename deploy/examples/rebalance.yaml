# Has two workloads scheduled afresh, once. Apply it after they are placed.
# The Deployment moves. The StatefulSet may hold data, so it stays, and its result says so.
apiVersion: apps.karmada.io/v1alpha1
kind: WorkloadRebalancer
metadata:
  name: after-the-outage
spec:
  workloads:
    - {apiVersion: apps/v1, kind: Deployment, namespace: rebalance, name: app}
    - {apiVersion: apps/v1, kind: StatefulSet, namespace: rebalance, name: store}
  ttlSecondsAfterFinished: 86400
