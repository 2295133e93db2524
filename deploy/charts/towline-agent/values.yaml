# The hub's gateway, as HOST:PORT. Several, with commas between, are tried in turn.
hub: ""
# This cluster's name in the fleet.
cluster: ""
# From `towline token create`. It is needed only until the agent has joined.
token: ""
# A Secret of your own with the keys `token` and `proxy`, in place of those two values.
existingSecret: ""

# HTTPS_PROXY, as http://[USER:PASSWORD@]HOST:PORT, and NO_PROXY.
proxy: ""
noProxy: ""
# The name to ask for in the TLS handshake, if a gateway routes by it.
serverName: ""

# Place objects only in these namespaces, which must exist, and nothing that is cluster-wide.
confine: []
rbac:
  # What the agent may place: in the whole cluster, or in each namespace of `confine`.
  # Name your kinds here to narrow it. Each needs all six verbs.
  rules:
    - apiGroups: ["*"]
      resources: ["*"]
      verbs: [get, list, watch, create, patch, delete]
    - apiGroups: [rbac.authorization.k8s.io]
      resources: [roles, clusterroles]
      verbs: [bind, escalate]

# Lets users of the hub reach this cluster's API server, each as towline:USER. See docs/access.md.
tunnel:
  # It is off anyway if `confine` is set or `rbac.rules` is narrowed, since it needs the right to impersonate.
  enabled: true
  # The hub's groups that may read all but Secrets. Name those from OIDC with their prefix, as in "oidc:platform".
  readers: ["system:masters"]
  # The roles that an approved AccessRequest may give.
  roles: [view, edit, admin]

image:
  # A release sets this to where it has published its images.
  registry: ""
  repository: towline-agent
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []
logFormat: json
extraArgs: []
# The agent refuses objects once they take half of its memory limit.
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 512Mi}
nodeSelector: {}
# The pod leaves a node that is not ready or unreachable after 30 s, so that the hub does not fail the
# cluster over. A toleration here that covers either taint replaces that.
tolerations: []
priorityClassName: ""
# OpenShift assigns user and group ids, so pods there name none. Elsewhere they run as 65532.
# auto asks the cluster whether it serves security.openshift.io. Say true to render without a cluster.
openshift: auto

# There is one agent, and workloads run on without it, so a budget could only hold up a node's drain.
podDisruptionBudget:
  enabled: false
  maxUnavailable: 1
serviceMonitor:
  enabled: false
  labels: {}
