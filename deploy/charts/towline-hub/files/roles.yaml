# The ready-made roles, which docs/sign-in.md describes. The chart, the hub and the warden all read this file.
#
# Each is aggregated, so a ClusterRole of yours with one of the labels below, and towline.dev/hub-only, adds to it.
# Resources are named one by one, because "*" would take in each status too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: towline-viewer
  labels:
    towline.dev/hub-only: "true"
    towline.dev/aggregate-to-team: "true"
    towline.dev/aggregate-to-release-approver: "true"
    towline.dev/aggregate-to-fleet-operator: "true"
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {towline.dev/aggregate-to-viewer: "true", towline.dev/hub-only: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: towline-team
  labels: {towline.dev/hub-only: "true"}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {towline.dev/aggregate-to-team: "true", towline.dev/hub-only: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: towline-release-approver
  labels: {towline.dev/hub-only: "true"}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {towline.dev/aggregate-to-release-approver: "true", towline.dev/hub-only: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: towline-fleet-operator
  labels: {towline.dev/hub-only: "true"}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {towline.dev/aggregate-to-fleet-operator: "true", towline.dev/hub-only: "true"}
---
# Neither Secrets nor Works, which hold whole Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: towline-viewer-rules
  labels: {towline.dev/hub-only: "true", towline.dev/aggregate-to-viewer: "true"}
rules:
  - apiGroups: [access.towline.dev]
    resources: [views]
    verbs: [get, list, watch]
  - apiGroups: [policy.karmada.io]
    resources: [propagationpolicies, overridepolicies]
    verbs: [get, list, watch]
  - apiGroups: [work.karmada.io]
    resources: [resourcebindings]
    verbs: [get, list, watch]
  - apiGroups: [towline.dev]
    resources: [releases, releaseapprovals, accessrequests]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources:
      - configmaps
      - events
      - limitranges
      - namespaces
      - persistentvolumeclaims
      - pods
      - replicationcontrollers
      - resourcequotas
      - serviceaccounts
      - services
    verbs: [get, list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, networkpolicies]
    verbs: [get, list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, list, watch]

  # The rest takes a ClusterRoleBinding.
  - apiGroups: [cluster.karmada.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [policy.karmada.io]
    resources: [clusterpropagationpolicies, clusteroverridepolicies, clustertaintpolicies]
    verbs: [get, list, watch]
  - apiGroups: [config.karmada.io]
    resources: [resourceinterpretercustomizations]
    verbs: [get, list, watch]
  - apiGroups: [apps.karmada.io]
    resources: [workloadrebalancers]
    verbs: [get, list, watch]
  - apiGroups: [work.karmada.io]
    resources: [clusterresourcebindings]
    verbs: [get, list, watch]
  - apiGroups: [towline.dev]
    resources: [clusterreleases, clusterreleaseapprovals, clusterrequests, placementlimits]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [get, list, watch]
  # The hub's own Leases tell whether it runs.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
  # Each member decides what its callers may do there.
  - apiGroups: [access.towline.dev]
    resources: [clusters/proxy]
    verbs: [get]
---
# No RBAC kind, since a binding gives what its role means on the member, whatever that role means on the hub.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: towline-team-rules
  labels: {towline.dev/hub-only: "true", towline.dev/aggregate-to-team: "true"}
rules:
  - apiGroups: [policy.karmada.io]
    resources: [propagationpolicies, overridepolicies]
    verbs: [create, update, patch, delete, deletecollection]
  # Admission leaves only paused, undoTo and retry open to change.
  - apiGroups: [towline.dev]
    resources: [releases]
    verbs: [patch]
  - apiGroups: [towline.dev]
    resources: [accessrequests]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims, pods, replicationcontrollers, secrets, serviceaccounts, services]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [apps]
    resources: [deployments/scale, replicasets/scale, statefulsets/scale]
    verbs: [get, update, patch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: towline-release-approver-rules
  labels: {towline.dev/hub-only: "true", towline.dev/aggregate-to-release-approver: "true"}
rules:
  - apiGroups: [towline.dev]
    resources: [releaseapprovals, clusterreleaseapprovals]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: towline-fleet-operator-rules
  labels: {towline.dev/hub-only: "true", towline.dev/aggregate-to-fleet-operator: "true"}
rules:
  - apiGroups: [cluster.karmada.io]
    resources: [clusters]
    verbs: [create, update, patch, delete]
  - apiGroups: [policy.karmada.io]
    resources: [clusterpropagationpolicies, clusteroverridepolicies, clustertaintpolicies]
    verbs: [create, update, patch, delete]
  - apiGroups: [towline.dev]
    resources: [placementlimits]
    verbs: [create, update, patch, delete]
  - apiGroups: [apps.karmada.io]
    resources: [workloadrebalancers]
    verbs: [create, update, patch, delete]
  # Join tokens and the CA are Secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  # `towline approve` and `deny`.
  - apiGroups: [towline.dev]
    resources: [clusterrequests/status, accessrequests/status]
    verbs: [get, patch]
  - apiGroups: [towline.dev]
    resources: [clusterrequests, accessrequests]
    verbs: [delete]
  - apiGroups: [towline.dev]
    resources: [accessrequests]
    verbs: [create]
  # `towline drain`, `remove` and `prune`.
  - apiGroups: [work.karmada.io]
    resources: [works]
    verbs: [get, list, watch, create]
  # `towline activate`.
  - apiGroups: [work.karmada.io]
    resources: [resourcebindings, clusterresourcebindings]
    verbs: [patch]
  - apiGroups: [towline.dev]
    resources: [releases, clusterreleases]
    verbs: [patch]
  - apiGroups: [access.towline.dev]
    resources: [clusters/proxy]
    verbs: [create, update, patch, delete]
