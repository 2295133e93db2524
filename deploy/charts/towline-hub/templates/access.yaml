{{- /* With a dedicated API server, the hub registers itself there. */ -}}
{{- if and (include "towline-hub.hasTunnel" .) (ne .Values.apiServer.mode "dedicated") -}}
apiVersion: v1
kind: Service
metadata:
  name: towline-access
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-hub}
spec:
  selector: {app.kubernetes.io/name: towline-hub}
  ports:
    - {name: https, port: 443, targetPort: access}
{{- if eq .Values.apiServer.mode "inCluster" }}
---
# It belongs to the release, so that an uninstall leaves no API that nothing serves. The hub adds the caBundle.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.access.towline.dev
  labels: {app.kubernetes.io/name: towline-hub, towline.dev/hub-only: "true"}
spec:
  group: access.towline.dev
  version: v1alpha1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: {{ .Release.Namespace }}, name: towline-access, port: 443}
{{- end }}
{{- end }}
