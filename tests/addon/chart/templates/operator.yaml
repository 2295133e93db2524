apiVersion: apps/v1
kind: Deployment
metadata:
  name: lantern
  labels: &labels {app.kubernetes.io/name: lantern}
spec:
  selector: {matchLabels: *labels}
  template:
    metadata:
      labels: *labels
      annotations: {colour: {{ quote .Values.colour }}}
    spec:
      serviceAccountName: lantern
      terminationGracePeriodSeconds: 1
      volumes: [{name: tls, secret: {secretName: lantern}}]
      containers:
        - name: lantern
          image: example.com/lantern:v1
          volumeMounts: [{name: tls, mountPath: /tls}]
          readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 2, timeoutSeconds: 10}
---
apiVersion: v1
kind: Service
metadata:
  name: lantern
  labels: &labels {app.kubernetes.io/name: lantern}
spec:
  selector: *labels
  ports: [{port: 443, targetPort: 8443}]
---
apiVersion: lantern.example.com/v1
kind: Lamp
metadata:
  name: porch
  labels: {app.kubernetes.io/name: lantern}
spec: {colour: {{ quote .Values.colour }}}
