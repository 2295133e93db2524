# The address that agents dial, as HOST:PORT. `towline token create` prints it.
advertise: ""
replicas: 2
# Such as --eviction-toleration=10m. `towline hub --help` lists them.
extraArgs: []

# The gateway. Whatever stands in front of it must pass TLS through.
service:
  type: LoadBalancer
  port: 7443
  # 0 lets Kubernetes choose.
  nodePort: 0
  # Local keeps callers' addresses, by which the hub limits strangers, but only nodes that run the hub
  # then answer. Empty means Local for a LoadBalancer, and Cluster for a NodePort.
  externalTrafficPolicy: ""
  annotations: {}

apiServer:
  # Where the hub keeps its objects, and where you apply templates and policies.
  #   dedicated:  the chart runs an API server and etcd for it.
  #   kubeconfig: the one in the key `kubeconfig` of the Secret `kubeconfigSecret`.
  #   inCluster:  this cluster's own. Its controllers would also run each Deployment that is a template.
  mode: dedicated
  kubeconfigSecret: ""
  dedicated:
    images:
      apiServer: registry.k8s.io/kube-apiserver:v1.34.3
      controllers: registry.k8s.io/kube-controller-manager:v1.34.3
      etcd: registry.k8s.io/etcd:3.6.5-0
    serviceType: ClusterIP
    storage:
      size: 10Gi
      className: ""
    resources:
      apiServer:
        requests: {cpu: 250m, memory: 512Mi}
        limits: {memory: 4Gi}
      controllers:
        requests: {cpu: 20m, memory: 128Mi}
        limits: {memory: 1Gi}
      etcd:
        requests: {cpu: 100m, memory: 128Mi}
        limits: {memory: 2Gi}

rbac:
  # With mode inCluster: the kinds that may be templates. Name yours, with their /status, to narrow it.
  rules:
    - apiGroups: ["*"]
      resources: ["*"]
      verbs: [get, list, watch, patch]
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [roles, clusterroles]
      verbs: [bind, escalate]

image:
  # A release sets this to where it has published its images.
  registry: ""
  repository: towline
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []
logFormat: json
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}
nodeSelector: {}
tolerations: []
priorityClassName: ""

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
# These two need the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar to find.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
