# Drift on this ConfigMap is reported on its binding, and left for a person to look at.
apiVersion: v1
kind: Namespace
metadata:
  name: billing
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rates
  namespace: billing
data:
  vat: "20"
  banner: none
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: rates
  namespace: billing
spec:
  resourceSelectors:
    - {apiVersion: v1, kind: ConfigMap, name: rates}
  towline:
    applyStrategy:
      # The default, Always, puts drift right at once.
      whenToApply: IfNotDrifted
      # A member that already has this ConfigMap gives it up only if it is the same.
      whenToTakeOver: IfNoDiff
      # Each member may set its own banner.
      ignorePaths: [/data/banner]
