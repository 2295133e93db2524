{{- $mode := .Values.apiServer.mode }}
{{- $hasTunnel := include "towline-hub.hasTunnel" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: towline-hub
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-hub}
automountServiceAccountToken: {{ eq $mode "inCluster" }}
---
apiVersion: v1
kind: Service
metadata:
  name: towline-hub
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-hub}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  ipFamilyPolicy: PreferDualStack
  {{- if ne .Values.service.type "ClusterIP" }}
  externalTrafficPolicy: {{ .Values.service.externalTrafficPolicy | default (ternary "Local" "Cluster" (eq .Values.service.type "LoadBalancer")) }}
  {{- end }}
  selector: {app.kubernetes.io/name: towline-hub}
  ports:
    - name: gateway
      port: {{ .Values.service.port }}
      targetPort: gateway
      {{- with .Values.service.nodePort }}
      nodePort: {{ . }}
      {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: towline-hub
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-hub}
  annotations: {towline.dev/store: {{ include "towline-hub.store" . | quote }}}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: towline-hub}
  template:
    metadata:
      labels: {app.kubernetes.io/name: towline-hub}
      {{- if eq $mode "dedicated" }}
      annotations:
        checksum/credentials: {{ (include "towline-hub.credentials" . | fromJson).checksum | quote }}
      {{- end }}
    spec:
      serviceAccountName: towline-hub
      {{- include "towline-hub.podSettings" . | nindent 6 }}
      {{- include "towline-hub.shortTolerations" . | nindent 6 }}
      {{- include "towline-hub.spread" "towline-hub" | nindent 6 }}
      containers:
        - name: hub
          image: {{ include "towline-hub.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - hub
            - "--listen=[::]:7443"
            - "--metrics-listen=[::]:8080"
            - --replica-name=$(POD_NAME)
            - --log-format={{ .Values.logFormat }}
            {{- if eq $mode "dedicated" }}
            - --wait-for-rights
            {{- else if eq $mode "kubeconfig" }}
            - --install-roles
            {{- end }}
            {{- if $hasTunnel }}
            - "--access-listen=[::]:7444"
            - --access-ip=$(POD_IP)
            {{- if ne $mode "dedicated" }}
            - --access-registered
            {{- end }}
            {{- end }}
            {{- with .Values.advertise }}
            - {{ printf "--advertise=%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            {{- include "towline-hub.storeGuard" . | nindent 12 }}
            {{- if ne $mode "inCluster" }}
            - {name: KUBECONFIG, value: /etc/towline/kubeconfig}
            {{- end }}
          ports:
            - {name: gateway, containerPort: 7443}
            {{- if $hasTunnel }}
            - {name: access, containerPort: 7444}
            {{- end }}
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
      {{- if ne $mode "inCluster" }}
          volumeMounts:
            - {name: kubeconfig, mountPath: /etc/towline, readOnly: true}
      volumes:
        - name: kubeconfig
          secret:
            {{- if eq $mode "dedicated" }}
            secretName: {{ (include "towline-hub.credentials" . | fromJson).mounted | quote }}
            items: [{key: hub.kubeconfig, path: kubeconfig}]
            {{- else }}
            secretName: {{ required "apiServer.mode kubeconfig needs apiServer.kubeconfigSecret" .Values.apiServer.kubeconfigSecret | quote }}
            {{- end }}
      {{- end }}
