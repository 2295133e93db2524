apiVersion: v1
kind: ServiceAccount
metadata:
  name: lantern
  labels: {app.kubernetes.io/name: lantern}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lantern
  labels: {app.kubernetes.io/name: lantern}
rules:
  - {apiGroups: [lantern.example.com], resources: [lamps, lamps/status], verbs: [list, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lantern
  labels: {app.kubernetes.io/name: lantern}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lantern}
subjects: [{kind: ServiceAccount, name: lantern, namespace: {{ .Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lantern
  namespace: kube-system
  labels: {app.kubernetes.io/name: lantern}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: lantern, namespace: {{ .Release.Namespace }}}]
