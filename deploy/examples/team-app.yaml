# What the team of team.yaml applies. Its policy names no cluster, so it gets all that its limit allows.
apiVersion: v1
kind: Secret
metadata:
  name: checkout
  namespace: checkout
stringData:
  API_KEY: example-key
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: checkout
  namespace: checkout
spec:
  replicas: 1
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      containers:
        - name: checkout
          image: example.com/checkout:v1
          envFrom:
            - secretRef: {name: checkout}
---
apiVersion: v1
kind: Service
metadata:
  name: checkout
  namespace: checkout
spec:
  selector: {app: checkout}
  ports:
    - port: 80
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: checkout
  namespace: checkout
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: checkout}
    - {apiVersion: v1, kind: Service, name: checkout}
  propagateDeps: true
  towline:
    rollout:
      stages:
        - name: staging
          clusters:
            clusterNames: [member1]
        - name: production
          approval: true
