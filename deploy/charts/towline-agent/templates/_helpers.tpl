{{- define "towline-agent.image" -}}
{{- with .Values.image -}}
{{ if .registry }}{{ .registry }}/{{ end }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{- /* The user's tolerations, and 30 s in place of Kubernetes' 300 s for each taint of a lost node that they do not cover. */ -}}
{{- define "towline-agent.shortTolerations" -}}
{{- $all := .Values.tolerations | default list }}
{{- range $taint := list "node.kubernetes.io/not-ready" "node.kubernetes.io/unreachable" }}
{{- $covered := false }}
{{- range $.Values.tolerations }}
{{- if and (has (.key | default "") (list "" $taint)) (has (.effect | default "") (list "" "NoExecute")) (not .value) }}
{{- $covered = true }}
{{- end }}
{{- end }}
{{- if not $covered }}
{{- $all = append $all (dict "key" $taint "operator" "Exists" "effect" "NoExecute" "tolerationSeconds" 30) }}
{{- end }}
{{- end -}}
tolerations: {{ toJson $all }}
{{- end -}}

{{- define "towline-agent.podSettings" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- $detected := .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
  {{- if not (kindIs "bool" .Values.openshift | ternary .Values.openshift $detected) }}
  runAsUser: 65532
  runAsGroup: 65532
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "nodeSelector" "priorityClassName" }}
{{- with index $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- /* The value `tunnel` as JSON, with the defaults that `helm upgrade --reuse-values` can leave out. It is off for a narrowed agent. */ -}}
{{- define "towline-agent.tunnel" -}}
{{- $given := .Values.tunnel | default dict }}
{{- $everything := fromYamlArray "[{apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch, create, patch, delete]}, {apiGroups: [rbac.authorization.k8s.io], resources: [roles, clusterroles], verbs: [bind, escalate]}]" }}
{{- $isNarrowed := not (empty .Values.confine) }}
{{- range $everything }}
{{- $isNarrowed = or $isNarrowed (not (has . ($.Values.rbac.rules | default list))) }}
{{- end }}
{{- $enabled := and (dig "enabled" true $given) (not $isNarrowed) }}
{{- dict "enabled" $enabled "readers" (dig "readers" (list "system:masters") $given) "roles" (dig "roles" (list "view" "edit" "admin") $given) | toJson }}
{{- end -}}
