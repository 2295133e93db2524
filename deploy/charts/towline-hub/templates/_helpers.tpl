{{- define "towline-hub.image" -}}
{{- with .Values.image -}}
{{ if .registry }}{{ .registry }}/{{ end }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{- define "towline-hub.podSettings" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "nodeSelector" "tolerations" "priorityClassName" }}
{{- with index $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "towline-hub.kubeconfig" -}}
apiVersion: v1
kind: Config
clusters:
  - name: towline
    cluster:
      server: {{ .server }}
      tls-server-name: localhost
      certificate-authority-data: {{ b64enc .ca }}
users:
  - name: {{ .user }}
    user: {token: {{ quote .token }}}
contexts:
  - name: towline
    context: {cluster: towline, user: {{ .user }}}
current-context: towline
{{ end -}}
