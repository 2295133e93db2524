apiVersion: apps/v1
kind: Deployment
metadata:
  name: towline-agent
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-agent}
spec:
  # A second agent for one cluster would only stand by.
  replicas: 1
  # Recreate would wait for ever for an old pod on a lost node, with no agent running.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: towline-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: towline-agent}
      annotations:
        towline.dev/secret-checksum: {{ printf "%s%s" .Values.token .Values.proxy | sha256sum | quote }}
    spec:
      serviceAccountName: towline-agent
      {{- include "towline-agent.podSettings" . | nindent 6 }}
      {{- include "towline-agent.shortTolerations" . | nindent 6 }}
      containers:
        - name: agent
          image: {{ include "towline-agent.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - "--metrics-listen=[::]:8080"
            - --log-format={{ .Values.logFormat }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          # As variables, so that `towline-agent doctor` in this pod has them too.
          env:
            - name: TOWLINE_HUB
              value: {{ required "set hub to the hub's HOST:PORT; `towline token create` prints the whole command" .Values.hub | quote }}
            - name: TOWLINE_CLUSTER
              value: {{ required "set cluster to this cluster's name in the fleet" .Values.cluster | quote }}
            - name: TOWLINE_NAMESPACE
              value: {{ quote .Release.Namespace }}
            {{- with .Values.confine }}
            - name: TOWLINE_CONFINE
              value: {{ join "," . | quote }}
            {{- end }}
            {{- with .Values.serverName }}
            - name: TOWLINE_SERVER_NAME
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.noProxy }}
            - name: NO_PROXY
              value: {{ quote . }}
            {{- end }}
            {{- $tunnel := include "towline-agent.tunnel" . | fromJson }}
            {{- if not $tunnel.enabled }}
            - name: TOWLINE_TUNNEL
              value: "false"
            {{- else if ne (join "," $tunnel.roles) "view,edit,admin" }}
            - name: TOWLINE_TUNNEL_ROLES
              value: {{ join "," $tunnel.roles | default "none" | quote }}
            {{- end }}
            {{- $secret := .Values.existingSecret | default "towline-agent" }}
            - name: TOWLINE_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote $secret }}, key: token, optional: true}
            - name: HTTPS_PROXY
              valueFrom:
                secretKeyRef: {name: {{ quote $secret }}, key: proxy, optional: true}
            - name: TOWLINE_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
