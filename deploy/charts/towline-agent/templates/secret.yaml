{{- if and .Values.existingSecret (or .Values.token .Values.proxy) }}
{{- fail "with existingSecret, put the token and the proxy in that Secret, and restart the agent" }}
{{- else if not .Values.existingSecret }}
apiVersion: v1
kind: Secret
metadata:
  name: towline-agent
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-agent}
stringData:
  token: {{ quote .Values.token }}
  proxy: {{ quote .Values.proxy }}
{{- end }}
