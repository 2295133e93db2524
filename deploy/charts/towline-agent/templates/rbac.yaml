{{- define "towline-agent.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) -}}
{{- $metadata := dict "name" .name "labels" (dict "app.kubernetes.io/name" "towline-agent") -}}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects:
  - {kind: ServiceAccount, name: towline-agent, namespace: {{ quote .home }}}
{{- end -}}

{{- /* Before it deletes, the agent looks for the claims and pods that would go too, and for their owners. */ -}}
{{- define "towline-agent.placingRules" -}}
- {apiGroups: [""], resources: [persistentvolumeclaims, pods], verbs: [get, list]}
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets, statefulsets], verbs: [get]}
- {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get]}
{{- /* It leaves a workload's count to an autoscaler. */}}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
{{- /* It finds out why a workload is not healthy. */}}
- {apiGroups: [""], resources: [events, pods], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [list, watch]}
{{- range .Values.rbac.rules }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "towline-agent.clusterRules" -}}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
- {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
{{- if not .Values.confine }}
- {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
- {apiGroups: [""], resources: [persistentvolumes], verbs: [list]}
{{ include "towline-agent.placingRules" . }}
{{- end }}
{{- if (include "towline-agent.tunnel" . | fromJson).enabled }}
- {apiGroups: [""], resources: [users, groups], verbs: [impersonate]}
{{- end }}
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: towline-agent
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-agent}
{{- $home := .Release.Namespace }}
{{- /* Named for the agent's namespace, so that a second agent does not take the first one's rights. */}}
{{- $name := printf "towline-agent:%s" $home }}
{{- $rules := include "towline-agent.clusterRules" . | fromYamlArray }}
{{- include "towline-agent.grant" (dict "home" $home "name" $name "rules" $rules) }}
{{- $own := fromYamlArray "[{apiGroups: [''], resources: [secrets], verbs: [get, list, create, update, delete]}, {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, watch, create, patch]}]" }}
{{- include "towline-agent.grant" (dict "home" $home "name" "towline-agent" "namespace" $home "rules" $own) }}
{{- range .Values.confine }}
{{- include "towline-agent.grant" (dict "home" $home "name" $name "namespace" . "rules" (include "towline-agent.placingRules" $ | fromYamlArray)) }}
{{- end }}
