{{- range $name, $events := dict "before" "pre-install,pre-upgrade" "after" "post-install" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: lantern-{{ $name }}
  labels: {app.kubernetes.io/name: lantern}
  annotations:
    helm.sh/hook: {{ $events }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: hook, image: "docker.io/library/busybox:1.37.0", command: [sleep, "0"]}
{{- end }}
