# A Deployment that runs on member1, moves to member2 when that fails, and comes back.
apiVersion: v1
kind: Namespace
metadata:
  name: failover
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
  namespace: failover
data:
  colour: red
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  namespace: failover
spec:
  replicas: 2
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      containers:
        - name: app
          image: example.com/app:v1
          envFrom:
            - configMapRef: {name: app}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: app
  namespace: failover
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: app}
  propagateDeps: true
  placement:
    clusterAffinities:
      - {affinityName: primary, clusterNames: [member1]}
      - {affinityName: backup, clusterNames: [member2]}
    # Seconds suit the sandbox. In production, think in minutes.
    clusterTolerations:
      - {key: cluster.karmada.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 2}
      - {key: cluster.karmada.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 2}
  towline:
    failover:
      failbackAfterSeconds: 5
