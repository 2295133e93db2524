{{- if eq .Values.apiServer.mode "dedicated" }}
{{- /*
Both Secrets are made once, and then looked up. They are immutable, so a tool that renders without
a cluster, and so makes new keys each time, fails instead of replacing them.
*/ -}}
{{- $rendered := dict }}
{{- range $name, $given := dict "towline-encryption" .Values.apiServer.dedicated.encryptionSecret "towline-apiserver" .Values.apiServer.dedicated.credentialsSecret }}
{{- /* One that this release made stays in it when the values name it, or Helm would delete it. */}}
{{- $owner := "" }}
{{- if eq ($given | default "") $name }}
{{- $owner = lookup "v1" "Secret" $.Release.Namespace $name | dig "metadata" "annotations" "meta.helm.sh/release-name" "" }}
{{- end }}
{{- $_ := set $rendered $name (or (not $given) (eq $owner $.Release.Name)) }}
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
  annotations: {argocd.argoproj.io/sync-options: Prune=false}
immutable: true
data:
  {{- with lookup "v1" "Secret" .Release.Namespace "towline-apiserver" }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- $ca := genCAWithKey "Towline API server CA" 36500 (genPrivateKey "ecdsa") }}
  {{- $serving := genSignedCertWithKey "towline-apiserver" (list "127.0.0.1") (list "localhost") 36500 $ca (genPrivateKey "ecdsa") }}
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $serving.Cert }}
  tls.key: {{ b64enc $serving.Key }}
  accounts.key: {{ genPrivateKey "ecdsa" | b64enc }}
  {{- $service := printf "https://towline-apiserver.%s.svc:6443" .Release.Namespace }}
  {{- $tokens := "" }}
  {{- range $user, $server := dict "admin" "https://127.0.0.1:6443" "controllers" "https://127.0.0.1:6443" "hub" $service }}
  {{- $token := randAlphaNum 48 }}
  {{- $tokens = printf "%s%s,%s,%s,system:masters\n" $tokens $token $user $user }}
  {{ $user }}.kubeconfig: {{ include "towline-hub.kubeconfig" (dict "user" $user "token" $token "server" $server "ca" $ca.Cert) | b64enc }}
  {{- end }}
  tokens.csv: {{ b64enc $tokens }}
  {{- end }}
{{- end }}
{{- end }}
