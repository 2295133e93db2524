# One cluster in each of two regions, with the replicas shared by how much room each has.
# Set a region with: kubectl patch cluster member1 --type=merge -p '{"spec": {"region": "eu"}}'
apiVersion: v1
kind: Namespace
metadata:
  name: search
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: index
  namespace: search
spec:
  replicas: 4
  selector:
    matchLabels: {app: index}
  template:
    metadata:
      labels: {app: index}
    spec:
      containers:
        - name: index
          image: example.com/index:v1
          resources:
            requests: {cpu: 100m}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: index
  namespace: search
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: index}
  placement:
    # The first term that works is used, and kept for as long as it does.
    clusterAffinities:
      - affinityName: own-machines
        fieldSelector:
          matchExpressions:
            - {key: provider, operator: In, values: [metal]}
      - affinityName: rented
        fieldSelector:
          matchExpressions:
            - {key: provider, operator: In, values: [cloud]}
    spreadConstraints:
      - {spreadByField: region, minGroups: 2, maxGroups: 2}
      - {spreadByField: cluster, minGroups: 2, maxGroups: 2}
    replicaScheduling:
      replicaSchedulingType: Divided
      weightPreference:
        dynamicWeight: AvailableReplicas
