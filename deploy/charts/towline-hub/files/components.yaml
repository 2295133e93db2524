# The rights of the hub, the controller manager and the warden on a dedicated API server. The warden installs them.
# `fixedRights` in apiserver.yaml has the rest.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:towline:hub
  labels: {towline.dev/hub-only: "true"}
rules:
  # Any kind may be a template. The hub patches its finalizer, annotations and status.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch, patch]
  # Kubernetes asks for these even to annotate RBAC. The admission policy towline-grants lets them give nothing more.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, clusterroles]
    verbs: [bind, escalate]
  - apiGroups: [work.karmada.io]
    resources: [resourcebindings, clusterresourcebindings, works]
    verbs: [create, update, delete]
  - apiGroups: [cluster.karmada.io, towline.dev]
    resources: [clusters, clusterrequests]
    verbs: [create, update]
  - apiGroups: [towline.dev]
    resources: [releases, clusterreleases]
    verbs: [create, delete]
  - apiGroups: [towline.dev]
    resources: [releaseapprovals, clusterreleaseapprovals]
    verbs: [delete]
  - apiGroups: [apps.karmada.io]
    resources: [workloadrebalancers]
    verbs: [update, delete]
  - apiGroups: [apps.karmada.io, cluster.karmada.io, config.karmada.io, policy.karmada.io, work.karmada.io, towline.dev]
    resources: ["*/status"]
    verbs: [update]
  - apiGroups: [""]
    resources: [events, namespaces]
    verbs: [create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [create]
  # To find out which templates act on this API server too.
  - nonResourceURLs: [/metrics]
    verbs: [get]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # To serve the tunnel, and to give the user of an AccessRequest the right to it.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.access.towline.dev]
    verbs: [create, delete]
  - apiGroups: [towline.dev]
    resources: [accessrequests]
    verbs: [grant]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [create, delete]
  - apiGroups: [access.towline.dev]
    resources: [clusters/proxy]
    verbs: [create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:towline:hub
  labels: {towline.dev/hub-only: "true"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:towline:hub"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:towline:hub"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:towline:controllers
  labels: {towline.dev/hub-only: "true"}
rules:
  # The garbage collector and the namespace controller.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [namespaces/finalize, namespaces/status]
    verbs: [update]
  # Service accounts and their tokens.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [create, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [update]
  # Aggregated roles.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [escalate]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create]
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:towline:controllers
  labels: {towline.dev/hub-only: "true"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:towline:controllers"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:towline:controllers"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:towline:warden
  labels: {towline.dev/hub-only: "true"}
rules:
  # Its own policies, and the muting of templates.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [towline-versions]
    verbs: [delete]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    resourceNames: [towline-any-address]
    verbs: [create, patch]
  - apiGroups: [flowcontrol.apiserver.k8s.io]
    resources: [flowschemas]
    resourceNames: [towline]
    verbs: [create, patch]
  # To label what an earlier release has stored.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [patch, bind, escalate]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [towline-system]
    verbs: [patch]
  # To finish deleting a Namespace that holds a kind with a conversion webhook.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [deletecollection]
  - apiGroups: [""]
    resources: [namespaces/finalize]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:towline:warden
  labels: {towline.dev/hub-only: "true"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:towline:warden"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:towline:warden"}
