{{- if eq .Values.apiServer.mode "dedicated" }}
{{- $dedicated := include "towline-hub.dedicated" . | fromJson }}
{{- $credentials := include "towline-hub.credentials" . | fromJson -}}
# The warden keeps templates inert on the API server. Each shows the other the API server's certificate.
apiVersion: v1
kind: ConfigMap
metadata:
  name: towline-warden
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-warden}
data:
  authorization.yaml: {{ (.Files.Get "files/apiserver.yaml" | fromYaml).authorization | toYaml | quote }}
  kubeconfig: |
    apiVersion: v1
    kind: Config
    clusters:
      - name: warden
        cluster:
          server: https://towline-warden.{{ .Release.Namespace }}.svc:8443
          tls-server-name: localhost
          certificate-authority: /etc/credentials/ca.crt
    users:
      - name: apiserver
        user: {client-certificate: /etc/credentials/tls.crt, client-key: /etc/credentials/tls.key}
    contexts:
      - name: warden
        context: {cluster: warden, user: apiserver}
    current-context: warden
---
apiVersion: v1
kind: Service
metadata:
  name: towline-warden
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-warden}
spec:
  selector: {app.kubernetes.io/name: towline-warden}
  ports:
    - {name: https, port: 8443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: towline-warden
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-warden}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: towline-warden}
  template:
    metadata:
      labels: {app.kubernetes.io/name: towline-warden}
      annotations:
        checksum/credentials: {{ quote $credentials.checksum }}
    spec:
      automountServiceAccountToken: false
      {{- include "towline-hub.podSettings" . | nindent 6 }}
      {{- include "towline-hub.shortTolerations" . | nindent 6 }}
      {{- include "towline-hub.spread" "towline-warden" | nindent 6 }}
      containers:
        - name: warden
          image: {{ include "towline-hub.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - warden
            - "--listen=[::]:8443"
            - "--metrics-listen=[::]:8080"
            - --log-format={{ .Values.logFormat }}
            - --kubeconfig=/etc/credentials/warden.kubeconfig
            - --tls-cert=/etc/credentials/tls.crt
            - --tls-key=/etc/credentials/tls.key
            - --client-ca=/etc/credentials/ca.crt
          env:
            {{- include "towline-hub.storeGuard" . | nindent 12 }}
          ports:
            - {name: https, containerPort: 8443}
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson $dedicated.resources.warden }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: credentials, mountPath: /etc/credentials, readOnly: true}
      volumes:
        - name: credentials
          secret:
            secretName: {{ quote $credentials.mounted }}
            items:
              {{- range list "warden.kubeconfig" "tls.crt" "tls.key" "ca.crt" }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
{{- end }}
