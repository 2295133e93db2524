{{- $data := (lookup "v1" "Secret" .Release.Namespace "lantern").data }}
{{- if not $data }}
{{- $made := genSelfSignedCertWithKey "lantern" nil (list (printf "lantern.%s.svc" .Release.Namespace)) 30 (genPrivateKey "ecdsa") }}
{{- $data = dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key) }}
{{- end -}}
apiVersion: v1
kind: Secret
metadata:
  name: lantern
  labels: {app.kubernetes.io/name: lantern}
data: {{ toJson $data }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: lantern
  labels: {app.kubernetes.io/name: lantern}
webhooks:
  - name: lamps.lantern.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: {{ .Release.Namespace }}, name: lantern, path: /validate}
      caBundle: {{ get $data "tls.crt" }}
    rules:
      - {apiGroups: [lantern.example.com], apiVersions: [v1], resources: [lamps], operations: [CREATE, UPDATE, DELETE]}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.metrics.lantern.example.com
  labels: {app.kubernetes.io/name: lantern}
spec:
  group: metrics.lantern.example.com
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  service: {namespace: {{ .Release.Namespace }}, name: lantern}
  caBundle: {{ get $data "tls.crt" }}
