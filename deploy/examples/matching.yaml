# A default for a whole namespace, and an exception for one object.
apiVersion: v1
kind: Namespace
metadata:
  name: blog
---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata:
  name: blog-default
spec:
  resourceSelectors:
    - {apiVersion: v1, kind: ConfigMap, namespace: blog}
  placement:
    clusterAffinity:
      clusterNames: [member1]
---
# A namespaced policy beats a cluster-wide one, but only for a template that has no policy yet.
# With preemption it also takes one that has.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: theme
  namespace: blog
spec:
  preemption: Always
  resourceSelectors:
    - {apiVersion: v1, kind: ConfigMap, name: theme}
  placement:
    clusterAffinity:
      clusterNames: [member2, member3]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: posts
  namespace: blog
data:
  perPage: "10"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: theme
  namespace: blog
data:
  colour: teal
