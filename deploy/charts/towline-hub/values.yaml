# The address that agents dial, as HOST:PORT. `towline token create` prints it.
advertise: ""
# Of the hub, and in dedicated mode also of the warden.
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
  # An installed hub refuses values that would give it another store; see "Move to another store" in
  # docs/install.md.
  mode: dedicated
  kubeconfigSecret: ""
  dedicated:
    # The API server's pods. More than one needs externalEtcd.
    replicas: 1
    # An etcd of yours, in place of the built-in one and its volume.
    externalEtcd:
      # Each as https://HOST:PORT.
      endpoints: []
      # A Secret with etcd's CA in `ca.crt`, and a client certificate in `tls.crt` and `tls.key`.
      tlsSecret: ""
      # Where the keys go. The built-in etcd, and so its snapshots, have them under /registry.
      prefix: /registry
    # Secrets that exist already, in place of towline-apiserver and towline-encryption, which the chart
    # would generate. With both, it renders the same each time. docs/install.md says how to make them.
    credentialsSecret: ""
    encryptionSecret: ""
    images:
      apiServer: registry.k8s.io/kube-apiserver:v1.34.3
      controllers: registry.k8s.io/kube-controller-manager:v1.34.3
      etcd: registry.k8s.io/etcd:3.6.5-0
      # Pulled only for a restore, which needs a shell beside etcd. See docs/backup.md.
      shell: docker.io/library/busybox:1.37.0
    # Whether the API server calls admission webhooks. It then calls those that are templates too.
    webhooks: false
    serviceType: ClusterIP
    # Lets people sign in with an OIDC issuer's ID token. See docs/sign-in.md.
    oidc:
      # As https://HOST/PATH. Empty means that nobody can.
      issuerURL: ""
      clientID: ""
      # The issuer's CA, in PEM. Empty means the public ones in the API server's image.
      ca: ""
      usernameClaim: email
      groupsClaim: groups
      # Put before each name. Even without them, the issuer cannot name an administrator or a part of Towline.
      usernamePrefix: "oidc:"
      groupsPrefix: "oidc:"
    # Whether the API server writes an audit log to its container's output.
    audit: false
    # The built-in etcd's volume. Kubernetes refuses to change these on an installed hub.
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
      warden:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {memory: 512Mi}

# kubectl, logs and exec on the members, through the hub. See docs/access.md.
tunnel:
  # auto means on for a dedicated API server only. Any other must be able to reach the hub's pods on port 7444,
  # or it can no longer finish deleting a Namespace.
  enabled: auto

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
# Pods leave a node that is not ready or unreachable after 30 s, except the one with the built-in etcd.
# A toleration here that covers either taint replaces that.
tolerations: []
priorityClassName: ""
# OpenShift assigns user and group ids, so pods there name none. Elsewhere they run as 65532.
# auto asks the cluster whether it serves security.openshift.io. Say true to render without a cluster.
openshift: auto

# One each for the hub, the warden, and a dedicated API server of several pods.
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
