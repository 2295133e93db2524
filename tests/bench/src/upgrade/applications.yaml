# What the earlier release is given to place. fill.rs makes the namespaces and the CRD first.

# shop: a stateless application with divided replicas, dependencies and an override.
apiVersion: v1
kind: ServiceAccount
metadata: {name: web, namespace: shop}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: web, namespace: shop}
data: {currency: EUR}
---
apiVersion: v1
kind: Secret
metadata: {name: web, namespace: shop}
stringData: {password: not-a-real-one}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec:
  type: NodePort
  selector: {app: web}
  ports: [{port: 80}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      serviceAccountName: web
      containers:
        - name: web
          image: example.com/web:1
          envFrom: [{configMapRef: {name: web}}, {secretRef: {name: web}}]
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {name: mirror, namespace: shop}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
  overrideRules:
    - targetCluster: {clusterNames: [member2]}
      overriders:
        imageOverrider: [{component: Registry, operator: replace, value: mirror.example.com}]
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: shop, namespace: shop}
spec:
  propagateDeps: true
  dependentOverrides: [mirror]
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}, {apiVersion: v1, kind: Service}]
  placement:
    clusterAffinity: {clusterNames: [member1, member2]}
    replicaScheduling: {replicaSchedulingType: Divided}
---
# ledger: a StatefulSet with its claims, a Deployment with a claim of the hub's, and Jobs.
apiVersion: v1
kind: Service
metadata: {name: ledger, namespace: ledger}
spec:
  clusterIP: None
  selector: {app: ledger}
  ports: [{port: 5432}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ledger, namespace: ledger}
data: {fsync: "on"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ledger, namespace: ledger}
spec:
  serviceName: ledger
  selector: {matchLabels: {app: ledger}}
  template:
    metadata: {labels: {app: ledger}}
    spec:
      containers: [{name: ledger, image: "example.com/ledger:1", envFrom: [{configMapRef: {name: ledger}}]}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: scans, namespace: ledger}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: scans, namespace: ledger}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: scans}}
  template:
    metadata: {labels: {app: scans}}
    spec:
      containers: [{name: scans, image: "example.com/scans:1"}]
      volumes: [{name: scans, persistentVolumeClaim: {claimName: scans}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, namespace: ledger}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: migrate, image: "example.com/ledger:1"}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: backup, namespace: ledger}
spec:
  schedule: "0 3 * * *"
  suspend: true
  jobTemplate:
    spec:
      template:
        spec: {restartPolicy: Never, containers: [{name: backup, image: "example.com/ledger:1"}]}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: ledger, namespace: ledger}
spec:
  propagateDeps: true
  resourceSelectors:
    - {apiVersion: apps/v1, kind: StatefulSet}
    - {apiVersion: apps/v1, kind: Deployment}
    - {apiVersion: batch/v1, kind: Job}
    - {apiVersion: batch/v1, kind: CronJob}
    - {apiVersion: v1, kind: Service}
    - {apiVersion: v1, kind: ConfigMap}
  placement: {clusterAffinity: {clusterNames: [member2]}}
---
# orders: a custom kind, whose operator gives each object a claim. "moved" is moved after the hub's upgrade.
apiVersion: policy.karmada.io/v1alpha1
kind: ClusterPropagationPolicy
metadata: {name: databases}
spec:
  resourceSelectors:
    - {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, name: databases.example.com}
  placement: {clusterAffinity: {clusterNames: [member1, member2]}}
---
apiVersion: example.com/v1
kind: Database
metadata: {name: orders, namespace: orders}
spec: {image: "example.com/database:1"}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: orders, namespace: orders}
spec:
  resourceSelectors: [{apiVersion: example.com/v1, kind: Database}]
  placement: {clusterAffinity: {clusterNames: [member1]}}
---
apiVersion: example.com/v1
kind: Database
metadata: {name: moved, namespace: moved}
spec: {image: "example.com/database:1"}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: moved, namespace: moved}
spec:
  resourceSelectors: [{apiVersion: example.com/v1, kind: Database}]
  placement: {clusterAffinity: {clusterNames: [member1]}}
---
# probe: on every member, the absent one too. The ConfigMap is edited to see that delivery works.
apiVersion: v1
kind: ConfigMap
metadata: {name: probe, namespace: probe}
data: {stage: filled}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: probe}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec: {containers: [{name: logs, image: "example.com/logs:1"}]}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: probe, namespace: probe}
spec:
  resourceSelectors: [{apiVersion: v1, kind: ConfigMap}, {apiVersion: apps/v1, kind: DaemonSet}]
---
# games: its policy is pointed at member2, and the change is left pending.
apiVersion: apps/v1
kind: Deployment
metadata: {name: chess, namespace: games}
spec:
  selector: {matchLabels: {app: chess}}
  template:
    metadata: {labels: {app: chess}}
    spec: {containers: [{name: chess, image: "example.com/chess:1"}]}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: games, namespace: games}
spec:
  activationPreference: Lazy
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
  placement: {clusterAffinity: {clusterNames: [member1]}}
---
# checkout: it is given a broken image, which halts on member1.
apiVersion: apps/v1
kind: Deployment
metadata: {name: checkout, namespace: checkout}
spec:
  selector: {matchLabels: {app: checkout}}
  template:
    metadata: {labels: {app: checkout}}
    spec: {containers: [{name: checkout, image: "example.com/checkout:1"}]}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: checkout, namespace: checkout}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
  placement: {clusterAffinity: {clusterNames: [member1, member2]}}
  towline: {rollout: {maxUnavailable: 1}}
---
# retired: its template is deleted while member3 is absent.
apiVersion: apps/v1
kind: Deployment
metadata: {name: retired, namespace: retired}
spec:
  selector: {matchLabels: {app: retired}}
  template:
    metadata: {labels: {app: retired}}
    spec: {containers: [{name: retired, image: "example.com/retired:1"}]}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: retired, namespace: retired}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
  placement: {clusterAffinity: {clusterNames: [member3]}}
---
# archive: its policy drops member3 while that is absent. Deleting it there would delete its claim.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: archive, namespace: archive}
spec:
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector: {matchLabels: {app: archive}}
  template:
    metadata: {labels: {app: archive}}
    spec: {containers: [{name: archive, image: "example.com/archive:1"}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: archive, namespace: archive}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: StatefulSet}]
  placement: {clusterAffinity: {clusterNames: [member1, member3]}}
---
# orphaned: its template is deleted with --cascade=orphan after the hub's upgrade.
apiVersion: apps/v1
kind: Deployment
metadata: {name: orphaned, namespace: orphaned}
spec:
  selector: {matchLabels: {app: orphaned}}
  template:
    metadata: {labels: {app: orphaned}}
    spec: {containers: [{name: orphaned, image: "example.com/orphaned:1"}]}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {name: orphaned, namespace: orphaned}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment}]
  placement: {clusterAffinity: {clusterNames: [member1]}}
