{{- if eq .Values.apiServer.mode "dedicated" }}
{{- $credentials := include "towline-hub.credentials" . | fromJson }}
{{- if not .Values.apiServer.dedicated.credentialsSecret }}
---
# It outlasts the Secret towline-apiserver, so that new tokens need no new certificate. No pod reads it.
apiVersion: v1
kind: Secret
metadata:
  name: towline-apiserver-certificate
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-apiserver}
data: {{- pick $credentials.data "ca.crt" "tls.crt" "tls.key" | toYaml | nindent 2 }}
{{- end }}
{{- with $credentials.copy }}
---
# What the pods mount once the tokens have changed. _credentials.tpl says why.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $credentials.mounted }}
  namespace: {{ $.Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-apiserver}
data: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
