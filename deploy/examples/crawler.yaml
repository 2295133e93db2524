# Six workers, divided among the clusters by the rule in crawler-rule.yaml. Apply that file first.
apiVersion: v1
kind: Namespace
metadata:
  name: search
---
apiVersion: v1
kind: Secret
metadata: {name: login, namespace: search}
stringData: {password: not-a-real-one}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: newspapers
  namespace: search
  labels: {crawler: news}
data: {seeds: "https://news.example.com"}
---
apiVersion: search.example.com/v1
kind: Crawler
metadata: {name: news, namespace: search}
spec:
  workers: 6
  paused: false
  pod:
    spec:
      containers:
        - name: worker
          image: example.com/crawler:v1
          envFrom: [{secretRef: {name: login}}]
          resources: {requests: {cpu: 100m}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: crawlers, namespace: search}
spec:
  resourceSelectors:
    - {apiVersion: search.example.com/v1, kind: Crawler}
  propagateDeps: true
  placement:
    replicaScheduling: {replicaSchedulingType: Divided}
  towline:
    rollout: {maxUnavailable: 1}
