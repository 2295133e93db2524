# The policy names only the Deployment. What its pods refer to goes wherever it does.
apiVersion: v1
kind: Namespace
metadata:
  name: photos
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: photos
data:
  quality: high
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: resizer
  namespace: photos
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: resizer
  namespace: photos
spec:
  replicas: 1
  selector:
    matchLabels: {app: resizer}
  template:
    metadata:
      labels: {app: resizer}
    spec:
      serviceAccountName: resizer
      containers:
        - name: resizer
          image: example.com/resizer:v1
          envFrom:
            - configMapRef: {name: settings}
            # This one is not on the hub yet. It follows once it is.
            - secretRef: {name: storage, optional: true}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: resizer
  namespace: photos
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: resizer}
  propagateDeps: true
  placement:
    clusterAffinity:
      clusterNames: [member1, member2]
