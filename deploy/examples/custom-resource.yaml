# A CRD and one instance of it. The CRD is cluster-scoped, so it needs a ClusterPropagationPolicy.
# Apply this file twice if the hub has not yet learned the new kind.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
  annotations:
    # No controller writes a Widget's status, so it is healthy without one.
    towline.dev/health: exists
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata:
  name: widgets
spec:
  # With no placement, both go to every cluster.
  resourceSelectors:
    - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: widgets.example.com}
    - {apiVersion: example.com/v1, kind: Widget}
---
apiVersion: example.com/v1
kind: Widget
metadata:
  name: sprocket
  namespace: default
spec:
  teeth: 12
