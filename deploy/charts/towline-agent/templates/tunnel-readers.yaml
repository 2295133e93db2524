{{- $tunnel := include "towline-agent.tunnel" . | fromJson }}
{{- if and $tunnel.enabled $tunnel.readers }}
{{- $name := printf "towline-tunnel-reader:%s" .Release.Namespace -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
  labels: {app.kubernetes.io/name: towline-agent}
rules: {{- .Files.Get "files/tunnel-reader.yaml" | fromYamlArray | toYaml | nindent 2 }}
{{- range $binding, $role := dict $name $name (printf "towline-tunnel-view:%s" .Release.Namespace) "view" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $binding }}
  labels: {app.kubernetes.io/name: towline-agent}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects:
  {{- range $tunnel.readers }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ printf "towline:%s" . | quote }}}
  {{- end }}
{{- end }}
{{- end }}
