# The same Deployment and ConfigMap everywhere, changed for the clusters in one region.
apiVersion: v1
kind: Namespace
metadata:
  name: mail
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: relay
  namespace: mail
spec:
  replicas: 1
  selector:
    matchLabels: {app: relay}
  template:
    metadata:
      labels: {app: relay}
    spec:
      containers:
        - name: relay
          image: example.com/relay:v1
          args: [--verbose]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: relay
  namespace: mail
data:
  relay.yaml: |
    upstream:
      host: smtp.eu.example.com
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata:
  name: relay
  namespace: mail
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: relay}
  overrideRules:
    - targetCluster:
        fieldSelector:
          matchExpressions:
            - {key: region, operator: In, values: [us]}
      overriders:
        imageOverrider:
          - {component: Registry, operator: replace, value: us.example.com}
        commandOverrider:
          - {containerName: relay, operator: add, value: [relay]}
        argsOverrider:
          - {containerName: relay, operator: remove, value: [--verbose]}
        labelsOverrider:
          - {operator: add, value: {region: us}}
        annotationsOverrider:
          - {operator: add, value: {example.com/owner: team-us}}
        plaintext:
          - {path: /spec/replicas, operator: replace, value: 2}
---
# A fieldOverrider reaches into a YAML or JSON file that is held in a string.
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterOverridePolicy
metadata:
  name: relay-settings
spec:
  resourceSelectors:
    - {apiVersion: v1, kind: ConfigMap, namespace: mail, name: relay}
  overrideRules:
    - targetCluster:
        clusterNames: [member3]
      overriders:
        fieldOverrider:
          - fieldPath: /data/relay.yaml
            yaml:
              - {subPath: /upstream/host, operator: replace, value: smtp.us.example.com}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: relay
  namespace: mail
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: relay}
    - {apiVersion: v1, kind: ConfigMap, name: relay}
  # Nothing is sent before this exists, so no copy ever runs without it.
  dependentOverrides: [relay]
