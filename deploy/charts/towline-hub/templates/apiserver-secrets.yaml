{{- /*
Both Secrets are made once, and then looked up. They are immutable, so a tool that renders without
a cluster, and so makes new keys each time, fails instead of replacing them.
*/ -}}
{{- $dedicated := .Values.apiServer.dedicated }}
{{- $rendered := dict }}
{{- range $name, $given := dict "towline-encryption" $dedicated.encryptionSecret "towline-apiserver" $dedicated.credentialsSecret }}
  {{- $live := lookup "v1" "Secret" $.Release.Namespace $name }}
  {{- $isNamed := eq ($given | default "") $name }}
  {{- $isOwn := eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) $.Release.Name }}
  {{- $isKept := eq (dig "metadata" "annotations" "helm.sh/resource-policy" "" $live) "keep" }}
  {{- /* Helm deletes what leaves the release. So its own stays when the values name it, and any other must be marked. */}}
  {{- $stays := and (eq $.Values.apiServer.mode "dedicated") (or (not $given) (and $isNamed $isOwn)) }}
  {{- if and $live (not $stays) (not $isKept) (or $isNamed (eq $name "towline-encryption")) }}
    {{- fail (printf "Helm could delete the Secret %s. First run: kubectl -n %s annotate secret %s helm.sh/resource-policy=keep" $name $.Release.Namespace $name) }}
  {{- end }}
  {{- $_ := set $rendered $name $stays }}
{{- end }}
{{- if get $rendered "towline-encryption" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: towline-encryption
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-apiserver}
  # Without this key, etcd's Secrets and Works are lost. It outlasts an uninstall, as the volume does.
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: Prune=false}
immutable: true
data:
  {{- with lookup "v1" "Secret" .Release.Namespace "towline-encryption" }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- $data := lookup "v1" "PersistentVolumeClaim" .Release.Namespace "data-towline-apiserver-0" }}
  {{- if dig "externalEtcd" "endpoints" list $dedicated }}
    {{- $data = lookup "v1" "ConfigMap" .Release.Namespace "towline-store" }}
  {{- end }}
  {{- with $data }}
    {{- fail (printf "the Secret towline-encryption is missing, and no new key could read the hub's data. Restore it as docs/backup.md says. To start an empty hub, delete the %s %s" .kind .metadata.name) }}
  {{- end }}
  {{- $secretbox := dict "secretbox" (dict "keys" (list (dict "name" "key1" "secret" (randBytes 32)))) }}
  {{- $encrypted := dict "resources" (list "secrets" "works.work.karmada.io") "providers" (list $secretbox) }}
  encryption.yaml: {{ dict "apiVersion" "apiserver.config.k8s.io/v1" "kind" "EncryptionConfiguration" "resources" (list $encrypted) | toYaml | b64enc }}
  {{- end }}
{{- end }}
{{- if get $rendered "towline-apiserver" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: towline-apiserver
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-apiserver}
  annotations: {helm.sh/resource-policy: keep, argocd.argoproj.io/sync-options: Prune=false}
immutable: true
data: {{- (include "towline-hub.credentials" . | fromJson).data | toYaml | nindent 2 }}
{{- end }}
