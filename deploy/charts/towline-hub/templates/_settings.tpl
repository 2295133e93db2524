{{- /* The files that say who may call the dedicated API server, and what it records, by name. */ -}}
{{- define "towline-hub.settings" -}}
{{- $settings := .Files.Get "files/apiserver.yaml" | fromYaml }}
{{- $policies := list }}
{{- range $settings.fixedRights }}
  {{- $policies = append $policies (dict "apiVersion" "abac.authorization.kubernetes.io/v1beta1" "kind" "Policy" "spec" . | toJson) }}
{{- end }}
{{- $files := dict "fixed-rights.jsonl" (join "\n" $policies) }}
{{- $oidc := .Values.apiServer.dedicated.oidc | default dict }}
{{- if or $oidc.issuerURL $oidc.clientID $oidc.ca }}
  {{- if not (and $oidc.issuerURL $oidc.clientID) }}
    {{- fail "apiServer.dedicated.oidc needs both issuerURL and clientID" }}
  {{- end }}
  {{- $jwt := first $settings.authentication.jwt }}
  {{- $_ := set $jwt "issuer" (dict "url" $oidc.issuerURL "audiences" (list $oidc.clientID) "certificateAuthority" ($oidc.ca | default "")) }}
  {{- range $name, $mapping := $jwt.claimMappings }}
    {{- $_ = set $mapping "claim" (dig (printf "%sClaim" $name) $mapping.claim $oidc) }}
    {{- $_ = set $mapping "prefix" (dig (printf "%sPrefix" $name) $mapping.prefix $oidc) }}
  {{- end }}
  {{- $_ = set $files "authentication.yaml" (toYaml $settings.authentication) }}
{{- end }}
{{- if .Values.apiServer.dedicated.audit }}
  {{- $_ := set $files "audit.yaml" (toYaml $settings.audit) }}
{{- end }}
{{- toJson $files }}
{{- end -}}
