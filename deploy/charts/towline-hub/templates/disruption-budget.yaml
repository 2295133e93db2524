{{- if .Values.podDisruptionBudget.enabled }}
{{- $names := list "towline-hub" }}
{{- if eq .Values.apiServer.mode "dedicated" }}
{{- $names = append $names "towline-warden" }}
{{- end }}
{{- if and (eq .Values.apiServer.mode "dedicated") (gt (int .Values.apiServer.dedicated.replicas) 1) }}
{{- $names = append $names "towline-apiserver" }}
{{- end }}
{{- range $names }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ . }}
  namespace: {{ $.Release.Namespace }}
  labels: {app.kubernetes.io/name: {{ . }}}
spec:
  maxUnavailable: {{ $.Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: {{ . }}}
{{- end }}
{{- end }}
