# The settings of a dedicated API server: it holds templates without acting on them, signs people in, and keeps an
# audit log. The chart and the sandbox both read this file.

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
  # The hub keeps the Works itself. Here they would take over ten times their size.
  - --watch-cache-sizes=works.work.karmada.io#0

# That leaves a small heap, which Go's default would collect all the time.
env:
  GOGC: "200"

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
          # So must Towline's own requests, apart from its questions to the warden, and the hub's for the policy that limits it.
          - expression: >-
              !(request.user in ['system:towline:hub', 'system:towline:controllers', 'system:towline:warden'])
              || has(request.resourceAttributes) && (request.resourceAttributes.group == 'warden.towline.dev'
              || request.user == 'system:towline:hub' && request.resourceAttributes.group == 'admissionregistration.k8s.io'
              && request.resourceAttributes.name == 'towline-grants')
    - type: RBAC
      name: rbac
    - type: ABAC
      name: abac

# The rights that an empty store cannot hold, as ABAC policies. With them, the warden installs components.yaml.
fixedRights:
  - {user: "system:towline:warden", namespace: "*", apiGroup: "*", resource: "*", readonly: true}
  - {user: "system:towline:warden", apiGroup: rbac.authorization.k8s.io, resource: clusterroles}
  - {user: "system:towline:warden", apiGroup: rbac.authorization.k8s.io, resource: clusterrolebindings}
  # The hub makes this Namespace itself, so no Role can be there before it.
  - {user: "system:towline:hub", namespace: towline-system, resource: secrets}
  - {user: "system:towline:hub", namespace: towline-system, resource: configmaps}
  - {user: "system:towline:hub", namespace: towline-system, resource: services}
  - {user: "system:towline:hub", namespace: towline-system, apiGroup: discovery.k8s.io, resource: endpointslices}
  - {user: "system:towline:hub", namespace: towline-system, apiGroup: coordination.k8s.io, resource: leases}

# The values under apiServer.dedicated.oidc add the issuer, and may change the claims and prefixes.
authentication:
  apiVersion: apiserver.config.k8s.io/v1beta1
  kind: AuthenticationConfiguration
  jwt:
    - claimMappings:
        username: {claim: email, prefix: "oidc:"}
        groups: {claim: groups, prefix: "oidc:"}
      # These hold whatever the prefixes are.
      userValidationRules:
        - expression: "!user.username.startsWith('system:') && user.username != 'admin'"
          message: an issuer may not name the user admin, nor one that begins with "system:"
        - expression: "user.groups.all(group, !group.startsWith('system:'))"
          message: an issuer may not name a group that begins with "system:"

# Bodies are recorded only for kinds that say who may do what, and where. Templates, overrides and Works may hold secrets.
audit:
  apiVersion: audit.k8s.io/v1
  kind: Policy
  omitStages: [RequestReceived]
  omitManagedFields: true
  rules:
    - level: None
      users: ["system:apiserver", "system:towline:controllers", "system:towline:warden"]
    - level: None
      nonResourceURLs: [/livez, /readyz, /healthz, /version, /api, /apis, /openapi/*]
    - level: Request
      verbs: [create, update, patch]
      resources:
        - group: rbac.authorization.k8s.io
    # Its routine work would bury what people do.
    - level: None
      users: ["system:towline:hub"]
    - level: Request
      verbs: [create, update, patch]
      resources:
        - group: towline.dev
        - group: cluster.karmada.io
        - group: policy.karmada.io
          resources: [propagationpolicies, clusterpropagationpolicies, clustertaintpolicies]
    - level: Metadata
