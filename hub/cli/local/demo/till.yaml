# An application that goes to a canary first, and to the other shops once someone approves.
apiVersion: v1
kind: Namespace
metadata:
  name: till
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: till
  namespace: till
data:
  vat: "19"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: till
  namespace: till
spec:
  selector:
    matchLabels: {app: till}
  template:
    metadata:
      labels: {app: till}
    spec:
      containers:
        - name: till
          image: example.com/till:v1
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: till
  namespace: till
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: till}
    - {apiVersion: v1, kind: ConfigMap, name: till}
  towline:
    rollout:
      onFailure: RollBack
      stages:
        - name: canary
          clusters: {clusterNames: [member1]}
        - name: shops
          approval: true
