# What makes an API server hold templates without acting on them. The chart and the sandbox both read this file.

flags:
  # No pod runs here, so a template's may ask for anything.
  - --allow-privileged=true
  - --advertise-address=127.0.0.1
  - --endpoint-reconciler-type=none
  # A Service may ask for either IP family, and for any node port.
  - --service-cluster-ip-range=10.96.0.0/16,fd00:10:96::/108
  - --service-node-port-range=1-65535
  # A template's Service has no endpoints, so a call to it fails at once. Its cluster IP could be some other program's.
  - --enable-aggregator-routing=true
  # How it names a user to the hub, which serves access.towline.dev. It shows its own certificate.
  - --requestheader-allowed-names=towline-apiserver
  - --requestheader-username-headers=X-Remote-User
  - --requestheader-group-headers=X-Remote-Group
  - --requestheader-extra-headers-prefix=X-Remote-Extra-
  # Otherwise open watches hold up a stop for a minute.
  - --shutdown-watch-termination-grace-period=1s

# Each of these changes a template, or checks it against another.
disabledPlugins:
  - DefaultIngressClass
  - DefaultStorageClass
  - DefaultTolerationSeconds
  - LimitRanger
  - MutatingAdmissionPolicy
  - PersistentVolumeClaimResize
  - PodSecurity
  - Priority
  - ResourceQuota
  - RuntimeClass
  - ServiceAccount
  - StorageObjectInUseProtection

# These are disabled too, unless the user switches webhooks on.
webhookPlugins: [MutatingAdmissionWebhook, ValidatingAdmissionWebhook]

# No workload controllers, so that a Deployment is only a template.
controllers: [namespace, garbagecollector, serviceaccount, serviceaccount-token, clusterrole-aggregation]

# The warden denies what only a template would allow. The group system:masters passes before it is asked.
authorization:
  apiVersion: apiserver.config.k8s.io/v1
  kind: AuthorizationConfiguration
  authorizers:
    - type: Webhook
      name: towline-warden
      webhook:
        connectionInfo: {type: KubeConfigFile, kubeConfigFile: /etc/warden/kubeconfig}
        subjectAccessReviewVersion: v1
        failurePolicy: Deny
        timeout: 10s
        # No answer is kept, so that a change to RBAC holds at once.
        authorizedTTL: 1ns
        unauthorizedTTL: 1ns
        # The kubelet's probes must pass while the warden is down.
        matchConditionSubjectAccessReviewVersion: v1
        matchConditions:
          - expression: "!has(request.nonResourceAttributes) || !(request.nonResourceAttributes.path in ['/livez', '/readyz', '/healthz'])"
    - type: RBAC
      name: rbac
