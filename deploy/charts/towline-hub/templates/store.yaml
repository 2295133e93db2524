{{- /*
Records the hub's store, so that a change of values cannot start the hub on an empty one. Helm fails
here. A tool that renders without a cluster fails to change the ConfigMap, and the new pods, which
need its key, do not start.
*/ -}}
{{- $store := include "towline-hub.store" . }}
{{- $record := lookup "v1" "ConfigMap" .Release.Namespace "towline-store" }}
{{- $hub := lookup "apps/v1" "Deployment" .Release.Namespace "towline-hub" }}
{{- $installed := $store }}
{{- $remedy := "To move them, follow \"Move to another store\" in docs/install.md" }}
{{- if $record }}
  {{- $installed = $record.data | default dict | values | join "" }}
{{- else if and $hub (not (dig "metadata" "annotations" "towline.dev/store" "" $hub)) }}
  {{- /* A chart that kept no record installed this hub, so its kubeconfig has to tell. */}}
  {{- $remedy = printf "Upgrade once without that change. %s" $remedy }}
  {{- $installed = "the hosting cluster" }}
  {{- range $hub.spec.template.spec.volumes }}
    {{- if and (eq .name "kubeconfig") .secret }}
      {{- $installed = empty .secret.items | ternary (printf "the API server in the Secret %s" .secret.secretName) "the built-in etcd with the key in towline-encryption" }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if ne $installed $store }}
  {{- fail (printf "the hub's objects are in %s, but these values would start it on %s. %s" $installed $store $remedy) }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: towline-store
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-hub}
  annotations:
    # Argo CD then stops here, before it has touched the running pods.
    argocd.argoproj.io/sync-wave: "-1"
    {{- if eq .Values.apiServer.mode "dedicated" }}
    helm.sh/resource-policy: keep
    {{- end }}
immutable: true
data:
  {{ include "towline-hub.storeKey" . }}: {{ quote $store }}
