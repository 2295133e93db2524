{{- if eq .Values.apiServer.mode "dedicated" }}
{{- $dedicated := include "towline-hub.dedicated" . | fromJson }}
{{- $etcd := $dedicated.externalEtcd }}
{{- $inert := .Files.Get "files/apiserver.yaml" | fromYaml }}
{{- $credentials := include "towline-hub.credentials" . | fromJson }}
{{- $settings := include "towline-hub.settings" . | fromJson }}
{{- $external := not (empty $etcd.endpoints) }}
{{- if and (not $external) (gt (int $dedicated.replicas) 1) }}
{{- fail "the built-in etcd serves one pod; apiServer.dedicated.replicas above 1 needs apiServer.dedicated.externalEtcd" }}
{{- end }}
{{- if and (not $external) (or $etcd.tlsSecret (ne $etcd.prefix "/registry")) }}
{{- fail "apiServer.dedicated.externalEtcd needs endpoints" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: towline-apiserver
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-apiserver}
data: {{- toYaml $settings | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: towline-apiserver
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-apiserver}
spec:
  type: {{ $dedicated.serviceType }}
  selector: {app.kubernetes.io/name: towline-apiserver}
  ports:
    - {name: https, port: 6443, targetPort: https}
---
apiVersion: apps/v1
kind: {{ ternary "Deployment" "StatefulSet" $external }}
metadata:
  name: towline-apiserver
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-apiserver}
spec:
  replicas: {{ int $dedicated.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: towline-apiserver}
  {{- if $external }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  {{- else }}
  serviceName: towline-apiserver
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $dedicated.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $dedicated.storage.size }}}
  {{- end }}
  template:
    metadata:
      labels: {app.kubernetes.io/name: towline-apiserver}
      annotations:
        checksum/credentials: {{ quote $credentials.checksum }}
        checksum/settings: {{ toJson $settings | sha256sum | quote }}
    spec:
      automountServiceAccountToken: false
      {{- include "towline-hub.podSettings" . | nindent 6 }}
      {{- if $external }}
      {{- include "towline-hub.shortTolerations" . | nindent 6 }}
      {{- include "towline-hub.spread" "towline-apiserver" | nindent 6 }}
      {{- else }}
      {{- /* Nothing replaces a StatefulSet's pod while its node is silent, so an early eviction would only restart etcd. */}}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- end }}
      volumes:
        - name: credentials
          secret: {secretName: {{ quote $credentials.mounted }}}
        - name: encryption
          secret: {secretName: {{ quote $dedicated.encryptionSecret }}}
        - name: warden
          configMap: {name: towline-warden}
        {{- if $external }}
        - name: etcd-tls
          secret: {secretName: {{ required "apiServer.dedicated.externalEtcd needs tlsSecret" $etcd.tlsSecret | quote }}}
        {{- end }}
        - name: settings
          configMap: {name: towline-apiserver}
        - name: controllers
          secret:
            secretName: {{ quote $credentials.mounted }}
            items:
              {{- range list "controllers.kubeconfig" "accounts.key" "ca.crt" }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
      containers:
        {{- if not $external }}
        # It has one client, in this pod, so it listens on loopback alone.
        - name: etcd
          image: {{ quote $dedicated.images.etcd }}
          command:
            - etcd
            - --data-dir=/var/lib/etcd/data
            - --listen-client-urls=http://127.0.0.1:2379
            - --advertise-client-urls=http://127.0.0.1:2379
            - --listen-peer-urls=http://127.0.0.1:2380
            - --initial-advertise-peer-urls=http://127.0.0.1:2380
            - --initial-cluster=default=http://127.0.0.1:2380
            - --quota-backend-bytes=8589934592
            # Older versions of etcd would keep ten times as many writes in memory.
            - --snapshot-count=10000
          env:
            {{- include "towline-hub.goMemoryLimit" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
          resources: {{ toJson $dedicated.resources.etcd }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
        {{- end }}
        - name: apiserver
          image: {{ quote $dedicated.images.apiServer }}
          command:
            - kube-apiserver
            {{- if $external }}
            - {{ join "," $etcd.endpoints | printf "--etcd-servers=%s" | quote }}
            - --etcd-prefix={{ $etcd.prefix }}
            - --etcd-cafile=/etc/etcd-tls/ca.crt
            - --etcd-certfile=/etc/etcd-tls/tls.crt
            - --etcd-keyfile=/etc/etcd-tls/tls.key
            # A pod that is stopping answers until the Service has dropped it.
            - --shutdown-delay-duration=5s
            {{- else }}
            - --etcd-servers=http://127.0.0.1:2379
            {{- end }}
            - --bind-address=0.0.0.0
            - --secure-port=6443
            - --tls-cert-file=/etc/credentials/tls.crt
            - --tls-private-key-file=/etc/credentials/tls.key
            - --proxy-client-cert-file=/etc/credentials/tls.crt
            - --proxy-client-key-file=/etc/credentials/tls.key
            - --requestheader-client-ca-file=/etc/credentials/ca.crt
            - --token-auth-file=/etc/credentials/tokens.csv
            - --authorization-config=/etc/warden/authorization.yaml
            - --authorization-policy-file=/etc/settings/fixed-rights.jsonl
            {{- if hasKey $settings "authentication.yaml" }}
            - --authentication-config=/etc/settings/authentication.yaml
            {{- end }}
            {{- if hasKey $settings "audit.yaml" }}
            - --audit-policy-file=/etc/settings/audit.yaml
            - --audit-log-path=-
            {{- end }}
            - --encryption-provider-config=/etc/encryption/encryption.yaml
            - --service-account-issuer=https://towline-apiserver.{{ .Release.Namespace }}.svc
            - --service-account-key-file=/etc/credentials/accounts.key
            - --service-account-signing-key-file=/etc/credentials/accounts.key
            - --disable-admission-plugins={{ concat $inert.disabledPlugins (ternary list $inert.webhookPlugins (eq $dedicated.webhooks true)) | join "," }}
            {{- toYaml $inert.flags | nindent 12 }}
          env:
            {{- include "towline-hub.storeGuard" . | nindent 12 }}
            {{- include "towline-hub.goMemoryLimit" . | nindent 12 }}
            {{- range $name, $value := $inert.env }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
          ports:
            - {name: https, containerPort: 6443}
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: "/livez?exclude=etcd", port: https, scheme: HTTPS}
            timeoutSeconds: 15
            failureThreshold: 8
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 15
          volumeMounts:
            - {name: credentials, mountPath: /etc/credentials, readOnly: true}
            - {name: encryption, mountPath: /etc/encryption, readOnly: true}
            - {name: warden, mountPath: /etc/warden, readOnly: true}
            - {name: settings, mountPath: /etc/settings, readOnly: true}
            {{- if $external }}
            - {name: etcd-tls, mountPath: /etc/etcd-tls, readOnly: true}
            {{- end }}
          resources: {{ toJson $dedicated.resources.apiServer }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # The image's program has this as a file capability, and does not start without it.
            capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
        - name: controllers
          image: {{ quote $dedicated.images.controllers }}
          command:
            - kube-controller-manager
            - --kubeconfig=/etc/credentials/controllers.kubeconfig
            - --controllers={{ join "," $inert.controllers }}
            - --service-account-private-key-file=/etc/credentials/accounts.key
            - --root-ca-file=/etc/credentials/ca.crt
            - --secure-port=0
            - --leader-elect={{ $external }}
          env:
            {{- include "towline-hub.goMemoryLimit" . | nindent 12 }}
          volumeMounts:
            - {name: controllers, mountPath: /etc/credentials, readOnly: true}
          resources: {{ toJson $dedicated.resources.controllers }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
