# Each Deployment goes to one cluster. The API and its cache share theirs, and no two brokers do.
apiVersion: v1
kind: Namespace
metadata:
  name: orders
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: orders
  namespace: orders
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment}
  placement:
    # Without a limit, the first broker would take every cluster.
    spreadConstraints:
      - {spreadByField: cluster, minGroups: 1, maxGroups: 1}
    # Workloads with the same value for a label are a group. One without the label is in none.
    workloadAffinity:
      affinity: {groupByLabelKey: tier}
      antiAffinity: {groupByLabelKey: quorum}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: orders
  labels: {tier: front}
spec:
  replicas: 1
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      containers: [{name: api, image: "example.com/api:v1"}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
  namespace: orders
  labels: {tier: front}
spec:
  replicas: 1
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers: [{name: cache, image: "example.com/cache:v1"}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: broker-a
  namespace: orders
  labels: {quorum: brokers}
spec:
  replicas: 1
  selector:
    matchLabels: {app: broker-a}
  template:
    metadata:
      labels: {app: broker-a}
    spec:
      containers: [{name: broker-a, image: "example.com/broker:v1"}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: broker-b
  namespace: orders
  labels: {quorum: brokers}
spec:
  replicas: 1
  selector:
    matchLabels: {app: broker-b}
  template:
    metadata:
      labels: {app: broker-b}
    spec:
      containers: [{name: broker-b, image: "example.com/broker:v1"}]
