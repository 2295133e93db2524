{{- define "towline-hub.image" -}}
{{- with .Values.image -}}
{{ if .registry }}{{ .registry }}/{{ end }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{- /* The user's tolerations, and 30 s in place of Kubernetes' 300 s for each taint of a lost node that they do not cover. */ -}}
{{- define "towline-hub.shortTolerations" -}}
{{- $all := .Values.tolerations | default list }}
{{- range $taint := list "node.kubernetes.io/not-ready" "node.kubernetes.io/unreachable" }}
{{- $covered := false }}
{{- range $.Values.tolerations }}
{{- if and (has (.key | default "") (list "" $taint)) (has (.effect | default "") (list "" "NoExecute")) (not .value) }}
{{- $covered = true }}
{{- end }}
{{- end }}
{{- if not $covered }}
{{- $all = append $all (dict "key" $taint "operator" "Exists" "effect" "NoExecute" "tolerationSeconds" 30) }}
{{- end }}
{{- end -}}
tolerations: {{ toJson $all }}
{{- end -}}

{{- define "towline-hub.podSettings" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  {{- $detected := .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
  {{- if not (kindIs "bool" .Values.openshift | ternary .Values.openshift $detected) }}
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "nodeSelector" "priorityClassName" }}
{{- with index $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "towline-hub.kubeconfig" -}}
apiVersion: v1
kind: Config
clusters:
  - name: towline
    cluster:
      server: {{ .server }}
      tls-server-name: localhost
      certificate-authority-data: {{ b64enc .ca }}
users:
  - name: {{ .user }}
    user: {token: {{ quote .token }}}
contexts:
  - name: towline
    context: {cluster: towline, user: {{ .user }}}
current-context: towline
{{ end -}}

{{- /* apiServer.dedicated as JSON, with the defaults that `helm upgrade --reuse-values` can leave out. */ -}}
{{- define "towline-hub.dedicated" -}}
{{- $given := deepCopy .Values.apiServer.dedicated }}
{{- $_ := set $given "replicas" (dig "replicas" 1 $given) }}
{{- $_ = set $given "credentialsSecret" ($given.credentialsSecret | default "towline-apiserver") }}
{{- $_ = set $given "encryptionSecret" ($given.encryptionSecret | default "towline-encryption") }}
{{- $_ = set $given "webhooks" ($given.webhooks | default false) }}
{{- $warden := dict "requests" (dict "cpu" "10m" "memory" "32Mi") "limits" (dict "memory" "512Mi") }}
{{- $_ = set $given.resources "warden" (dig "warden" $warden $given.resources) }}
{{- merge $given (dict "externalEtcd" (dict "prefix" "/registry") "images" (dict "shell" "docker.io/library/busybox:1.37.0")) | toJson }}
{{- end -}}

{{- /* Where the hub's objects are. Installed hubs have recorded these words, so they must not change. */ -}}
{{- define "towline-hub.store" -}}
{{- $dedicated := include "towline-hub.dedicated" . | fromJson }}
{{- $etcd := $dedicated.externalEtcd }}
{{- if eq .Values.apiServer.mode "inCluster" -}}
the hosting cluster
{{- else if eq .Values.apiServer.mode "kubeconfig" -}}
the API server in the Secret {{ .Values.apiServer.kubeconfigSecret }}
{{- else if $etcd.endpoints -}}
{{ $etcd.prefix }} in the etcd at {{ sortAlpha $etcd.endpoints | join "," }} with the key in {{ $dedicated.encryptionSecret }}
{{- else -}}
the built-in etcd with the key in {{ $dedicated.encryptionSecret }}
{{- end }}
{{- end -}}

{{- define "towline-hub.storeKey" -}}
store-{{ include "towline-hub.store" . | sha256sum | trunc 16 }}
{{- end -}}

{{- /* A variable that nothing reads. It keeps a container from starting on a store other than the recorded one. */ -}}
{{- define "towline-hub.storeGuard" -}}
- name: RECORDED_STORE
  valueFrom:
    configMapKeyRef: {name: towline-store, key: {{ include "towline-hub.storeKey" . }}}
{{- end -}}

{{- /*
Has a Go program collect garbage rather than pass its container's limit. A million bytes for each MiB is 95% of that.
*/ -}}
{{- define "towline-hub.goMemoryLimit" -}}
- name: MEMORY_LIMIT_MIB
  valueFrom:
    resourceFieldRef: {resource: limits.memory, divisor: 1Mi}
- {name: GOMEMLIMIT, value: "$(MEMORY_LIMIT_MIB)000000B"}
{{- end -}}

{{- define "towline-hub.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {app.kubernetes.io/name: {{ . }}}
{{- end -}}

{{- /* Not empty if the hub serves access.towline.dev. */ -}}
{{- define "towline-hub.hasTunnel" -}}
{{- $enabled := dig "enabled" "auto" (.Values.tunnel | default dict) }}
{{- if kindIs "bool" $enabled | ternary $enabled (eq .Values.apiServer.mode "dedicated") }}true{{ end }}
{{- end -}}
