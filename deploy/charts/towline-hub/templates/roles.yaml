{{- /* Helm reaches no other API server. The warden installs them in a dedicated one, and the hub in one of yours. */ -}}
{{- if eq .Values.apiServer.mode "inCluster" }}
{{ .Files.Get "files/roles.yaml" }}
{{- end }}
