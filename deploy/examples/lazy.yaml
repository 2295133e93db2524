# One policy for every Deployment in a namespace. An edit to it moves nothing by itself: each
# workload follows when it is next changed, or on `towline activate`.
apiVersion: v1
kind: Namespace
metadata:
  name: games
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: games
  namespace: games
spec:
  activationPreference: Lazy
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment}
  placement:
    clusterAffinity:
      clusterNames: [member1]
