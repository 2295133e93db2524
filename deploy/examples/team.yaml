# What a platform team applies to onboard the team "checkout". Here member1 is for staging, and member2 is production.
# The limit comes first, so that the team never has its rights without it.
apiVersion: towline.dev/v1alpha1
kind: PlacementLimit
metadata:
  name: checkout
spec:
  namespaces: [checkout]
  clusters:
    clusterNames: [member1, member2]
  kinds:
    - {group: apps, kind: "*"}
    - {group: batch, kind: "*"}
    - {group: autoscaling, kind: HorizontalPodAutoscaler}
    - {group: networking.k8s.io, kind: Ingress}
    - {kind: ConfigMap}
    - {kind: PersistentVolumeClaim}
    - {kind: Secret}
    - {kind: Service}
    - {kind: ServiceAccount}
  requireApproval:
    stage: production
    clusters:
      clusterNames: [member2]
---
apiVersion: v1
kind: Namespace
metadata:
  name: checkout
  labels:
    # This reaches the members, and keeps the team's pods out of their nodes.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: checkout
  namespace: checkout
spec:
  hard: {pods: "20"}
---
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata:
  name: checkout-quota
spec:
  resourceSelectors:
    - {apiVersion: v1, kind: ResourceQuota, namespace: checkout}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: team
  namespace: checkout
  labels: {towline.dev/hub-only: "true"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: towline-team}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "oidc:checkout"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: approvers
  namespace: checkout
  labels: {towline.dev/hub-only: "true"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: towline-release-approver}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "oidc:release-managers"}
