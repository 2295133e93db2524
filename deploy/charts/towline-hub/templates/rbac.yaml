{{- if eq .Values.apiServer.mode "inCluster" }}
{{- if ne .Release.Namespace "towline-system" }}
{{- fail "with apiServer.mode inCluster, install into the namespace towline-system, where the hub keeps its CA" }}
{{- end }}
{{- if semverCompare "<1.33.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (printf "apiServer.mode inCluster needs Kubernetes 1.33 or later, and this cluster runs %s" .Capabilities.KubeVersion.Version) }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: towline-hub
  labels: {app.kubernetes.io/name: towline-hub}
rules:
  - apiGroups: [policy.karmada.io]
    resources: [propagationpolicies, clusterpropagationpolicies, overridepolicies, clusteroverridepolicies]
    verbs: [get, list, watch]
  - apiGroups: [policy.karmada.io]
    resources: [clustertaintpolicies]
    verbs: [list, watch]
  - apiGroups: [apps.karmada.io]
    resources: [workloadrebalancers]
    verbs: [list, watch, update, delete]
  - apiGroups: [config.karmada.io]
    resources: [resourceinterpretercustomizations]
    verbs: [list, watch]
  - apiGroups: [work.karmada.io]
    resources: [resourcebindings, clusterresourcebindings, works]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [cluster.karmada.io, towline.dev]
    resources: [clusters, clusterrequests]
    verbs: [get, list, watch, create, update]
  - apiGroups: [towline.dev]
    resources: [placementlimits]
    verbs: [list, watch]
  - apiGroups: [towline.dev]
    resources: [releases, clusterreleases]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [towline.dev]
    resources: [releaseapprovals, clusterreleaseapprovals]
    verbs: [list, watch, delete]
  - apiGroups: [towline.dev]
    resources: [accessrequests]
    verbs: [list, watch, grant]
  - apiGroups: [policy.karmada.io, apps.karmada.io, config.karmada.io, work.karmada.io, cluster.karmada.io, towline.dev]
    resources: ["*/status"]
    verbs: [update]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - propagationpolicies.policy.karmada.io
      - clusterpropagationpolicies.policy.karmada.io
      - overridepolicies.policy.karmada.io
      - clusteroverridepolicies.policy.karmada.io
      - clustertaintpolicies.policy.karmada.io
      - workloadrebalancers.apps.karmada.io
      - resourceinterpretercustomizations.config.karmada.io
      - resourcebindings.work.karmada.io
      - clusterresourcebindings.work.karmada.io
      - works.work.karmada.io
      - clusters.cluster.karmada.io
      - clusterrequests.towline.dev
      - placementlimits.towline.dev
      - releases.towline.dev
      - clusterreleases.towline.dev
      - releaseapprovals.towline.dev
      - clusterreleaseapprovals.towline.dev
      - accessrequests.towline.dev
    verbs: [create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [towline-policies, towline-overrides, towline-deletion-protection, towline-orphaning, towline-releases, towline-access]
    verbs: [create, patch]
  # To find out which templates act on this API server too.
  - nonResourceURLs: [/metrics]
    verbs: [get]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- if include "towline-hub.hasTunnel" . }}
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.access.towline.dev]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [extension-apiserver-authentication]
    verbs: [list, watch]
  # To give the user of an AccessRequest the right to use the tunnel.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles, clusterrolebindings]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [access.towline.dev]
    resources: [clusters/proxy]
    verbs: [get, create, update, patch, delete]
  {{- end }}
  {{- range .Values.rbac.rules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: towline-hub
  labels: {app.kubernetes.io/name: towline-hub}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: towline-hub}
subjects:
  - {kind: ServiceAccount, name: towline-hub, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: towline-hub
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-hub}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [towline-kinds]
    verbs: [get, create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: towline-hub
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-hub}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: towline-hub}
subjects:
  - {kind: ServiceAccount, name: towline-hub, namespace: {{ .Release.Namespace }}}
{{- end }}
