# What the tunnel's readers may read beside Kubernetes' own role `view`. RBAC cannot say "all but Secrets", so this
# names each kind. The chart, `towline join` and the sandbox all read this file.
- apiGroups: [""]
  resources: [nodes, persistentvolumes, podtemplates]
  verbs: [get, list, watch]
- apiGroups:
    - admissionregistration.k8s.io
    - apiextensions.k8s.io
    - apiregistration.k8s.io
    - coordination.k8s.io
    - events.k8s.io
    - flowcontrol.apiserver.k8s.io
    - metrics.k8s.io
    - networking.k8s.io
    - node.k8s.io
    - rbac.authorization.k8s.io
    - resource.k8s.io
    - scheduling.k8s.io
    - storage.k8s.io
  resources: ["*"]
  verbs: [get, list, watch]
