# A good change, and an override that a member refuses.
apiVersion: v1
kind: ConfigMap
metadata:
  name: till
  namespace: till
data:
  vat: "21"
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata:
  name: pull
  namespace: till
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: till}
  overrideRules:
    - overriders:
        plaintext:
          - {path: /spec/template/spec/containers/0/imagePullPolicy, operator: add, value: Allways}
