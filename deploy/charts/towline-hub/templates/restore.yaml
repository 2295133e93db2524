{{- $dedicated := include "towline-hub.dedicated" . | fromJson }}
{{- if and (eq .Values.apiServer.mode "dedicated") (not $dedicated.externalEtcd.endpoints) -}}
# The pod in which docs/backup.md restores a snapshot. It only waits for `kubectl exec`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: towline-restore
  namespace: {{ .Release.Namespace }}
  labels: {app.kubernetes.io/name: towline-restore}
data:
  pod: |
    apiVersion: v1
    kind: Pod
    metadata:
      name: towline-restore
      namespace: {{ .Release.Namespace }}
      labels: {app.kubernetes.io/name: towline-restore}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 5
      automountServiceAccountToken: false
      {{- include "towline-hub.podSettings" . | nindent 6 }}
      tolerations: {{ toJson .Values.tolerations }}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: data-towline-apiserver-0}
      containers:
        {{- /* etcd's image has no `sleep`. A gateway that nobody calls does as well. */}}
        {{- range $name, $command := dict "shell" (list "sleep" "86400") "etcd" (list "etcd" "gateway" "start") }}
        - name: {{ $name }}
          image: {{ index $dedicated.images $name | quote }}
          command: {{ toJson $command }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
          resources: {{ toJson $dedicated.resources.etcd }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
        {{- end }}
{{- end }}
