# Two clusters that share no provider and no power feed, and are in at least two zones. Describe a cluster with:
#   kubectl patch cluster member1 --type=merge -p '{"spec": {"provider": "metal", "zones": ["z1"]}}'
#   kubectl label cluster member1 example.com/power-feed=north
apiVersion: v1
kind: Namespace
metadata:
  name: ticketing
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gate
  namespace: ticketing
spec:
  replicas: 1
  selector:
    matchLabels: {app: gate}
  template:
    metadata:
      labels: {app: gate}
    spec:
      containers: [{name: gate, image: "example.com/gate:v1"}]
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: gate
  namespace: ticketing
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: gate}
  placement:
    spreadConstraints:
      - {spreadByField: cluster, minGroups: 2, maxGroups: 2}
      - {spreadByField: provider, minGroups: 2}
      - {spreadByField: zone, minGroups: 2}
      - {spreadByLabel: example.com/power-feed, minGroups: 2}
