{{- /*
The dedicated API server's credentials, as JSON:

  data      what their Secret holds, or is to hold. Empty if that is a Secret of yours that cannot be looked up
  copy      what pods get instead, if they cannot use that Secret
  mounted   the name of the Secret that pods mount
  checksum  changes with the tokens, so that the pods are replaced

New ones are random, so they are worked out once, and kept in .Values for the other templates.
*/ -}}
{{- define "towline-hub.credentials" -}}
{{- if not .Values.workedOutCredentials }}
  {{- $name := (include "towline-hub.dedicated" . | fromJson).credentialsSecret }}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
  {{- $isReplaced := false }}
  {{- if and (not $data) (not .Values.apiServer.dedicated.credentialsSecret) }}
    {{- $isReplaced = not (empty (lookup "apps/v1" "Deployment" .Release.Namespace "towline-hub")) }}
    {{- $data = include "towline-hub.newCredentials" . | fromJson }}
  {{- end }}
  {{- $found := dict "data" $data "mounted" $name "checksum" (get $data "tokens.csv" | sha256sum) }}
  {{- $copyName := printf "towline-apiserver-%s" (trunc 10 $found.checksum) }}
  {{- if and $data (not (hasKey $data "warden.kubeconfig")) }}
    {{- /* The first release's Secret makes the hub an administrator, and is immutable. */}}
    {{- $_ := set $found "copy" (include "towline-hub.withComponents" (dict "data" $data "namespace" .Release.Namespace) | fromJson) }}
  {{- else if or $isReplaced (lookup "v1" "Secret" .Release.Namespace $copyName) }}
    {{- /* A kubelet keeps an immutable Secret while any of its pods uses that name, so new pods would get the old tokens. */}}
    {{- $_ := set $found "copy" $data }}
  {{- end }}
  {{- if $found.copy }}
    {{- $_ := set $found "mounted" $copyName }}
  {{- end }}
  {{- $_ := set .Values "workedOutCredentials" $found }}
{{- end }}
{{- toJson .Values.workedOutCredentials }}
{{- end -}}

{{- /* All is new but the certificate, if a copy of it is left. Every user's kubeconfig names its CA. */ -}}
{{- define "towline-hub.newCredentials" -}}
{{- $data := (lookup "v1" "Secret" .Release.Namespace "towline-apiserver-certificate").data | default dict }}
{{- if not $data }}
  {{- $ca := genCAWithKey "Towline API server CA" 36500 (genPrivateKey "ecdsa") }}
  {{- $serving := genSignedCertWithKey "towline-apiserver" (list "127.0.0.1") (list "localhost") 36500 $ca (genPrivateKey "ecdsa") }}
  {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $serving.Cert) "tls.key" (b64enc $serving.Key) }}
{{- end }}
{{- $token := randAlphaNum 48 }}
{{- $admin := dict "user" "admin" "token" $token "server" "https://127.0.0.1:6443" "ca" (get $data "ca.crt" | b64dec) }}
{{- $_ := set $data "admin.kubeconfig" (include "towline-hub.kubeconfig" $admin | b64enc) }}
{{- $_ = set $data "tokens.csv" (printf "%s,admin,admin,system:masters\n" $token | b64enc) }}
{{- $_ = set $data "accounts.key" (genPrivateKey "ecdsa" | b64enc) }}
{{- include "towline-hub.withComponents" (dict "data" $data "namespace" .Release.Namespace) }}
{{- end -}}

{{- /* A Secret's data, with a token and a kubeconfig for each part of Towline, in place of any that it had. */ -}}
{{- define "towline-hub.withComponents" -}}
{{- $data := deepCopy .data }}
{{- $lines := list }}
{{- range get $data "tokens.csv" | b64dec | splitList "\n" | compact }}
  {{- if not (regexMatch "^[^,]*,(hub|controllers)," .) }}
    {{- $lines = append $lines . }}
  {{- end }}
{{- end }}
{{- $service := printf "https://towline-apiserver.%s.svc:6443" .namespace }}
{{- range $part, $server := dict "controllers" "https://127.0.0.1:6443" "hub" $service "warden" $service }}
  {{- /* No part holds both keys, so none can work out another's token. It is the same at each upgrade. */}}
  {{- $token := cat (get $data "tls.key") (get $data "accounts.key") $part | sha256sum }}
  {{- $lines = append $lines (printf "%s,system:towline:%s,%s" $token $part $part) }}
  {{- $login := dict "user" $part "token" $token "server" $server "ca" (get $data "ca.crt" | b64dec) }}
  {{- $_ := set $data (printf "%s.kubeconfig" $part) (include "towline-hub.kubeconfig" $login | b64enc) }}
{{- end }}
{{- set $data "tokens.csv" (join "\n" $lines | printf "%s\n" | b64enc) | toJson }}
{{- end -}}
