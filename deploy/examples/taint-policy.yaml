# Moves workloads off a cluster while its DNS fails. A monitor of yours writes the condition DNSReady
# in the Cluster's status. While that is Unknown, the taint is neither added nor removed.
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterTaintPolicy
metadata:
  name: dns
spec:
  targetClusters:
    labelSelector:
      matchLabels: {example.com/monitored: "true"}
  addOnConditions:
    - {conditionType: DNSReady, operator: In, statusValues: ["False"]}
  removeOnConditions:
    - {conditionType: DNSReady, operator: In, statusValues: ["True"]}
  taints:
    - {key: example.com/dns-failing, effect: NoExecute}
