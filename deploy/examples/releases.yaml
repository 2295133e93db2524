# A fleet of shops. Every edit goes out as one release: to the canary, then to Europe at night once
# someone has approved, and then everywhere. docs/releases.md walks through it.
apiVersion: v1
kind: Namespace
metadata:
  name: shops
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: till
  namespace: shops
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment}
    - {apiVersion: v1, kind: Service}
  propagateDeps: true
  towline:
    maxSilent: 2%           # some shops are always dark
    restartOnChange: true   # so that a bad setting fails on the canary
    rollout:
      maxUnavailable: 10%
      onFailure: RollBack
      stages:
        - name: canary
          clusters: {labelSelector: {matchLabels: {ring: canary}}}
          soak: 30m
        - name: europe
          clusters: {labelSelector: {matchLabels: {continent: europe}}}
          approval: true
          window: {schedule: "0 1 * * *", duration: 4h, timeZoneLabel: time-zone, timeZone: Europe/Berlin}
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata:
  name: till
  namespace: shops
spec:
  towline: {substitute: true}
  resourceSelectors:
    - {apiVersion: v1, kind: ConfigMap, name: till}
  overrideRules:
    - overriders:
        plaintext:
          - {path: /data/SHOP, operator: add, value: "${cluster.name}"}
          - {path: /data/CURRENCY, operator: add, value: "${cluster.labels.currency:-EUR}"}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: till
  namespace: shops
data:
  GREETING: hello
---
apiVersion: v1
kind: Secret
metadata:
  name: payments
  namespace: shops
stringData:
  API_KEY: example-key
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: till
  namespace: shops
spec:
  replicas: 1
  selector:
    matchLabels: {app: till}
  template:
    metadata:
      labels: {app: till}
    spec:
      containers:
        - name: till
          image: example.com/till:v1
          envFrom:
            - configMapRef: {name: till}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: payments
  namespace: shops
spec:
  replicas: 1
  selector:
    matchLabels: {app: payments}
  template:
    metadata:
      labels: {app: payments}
    spec:
      containers:
        - name: payments
          image: example.com/payments:v1
          envFrom:
            - secretRef: {name: payments}
---
apiVersion: v1
kind: Service
metadata:
  name: payments
  namespace: shops
spec:
  selector: {app: payments}
  ports:
    - port: 80
