# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "2"
  name: clusterpropagationpolicies.policy.karmada.io
spec:
  group: policy.karmada.io
  names:
    categories:
    - karmada-io
    - towline
    kind: ClusterPropagationPolicy
    listKind: ClusterPropagationPolicyList
    plural: clusterpropagationpolicies
    shortNames:
    - cpp
    singular: clusterpropagationpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.conflictResolution
      name: Conflict-Resolution
      type: string
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.matched
      name: Matched
      type: integer
    - jsonPath: .status.ready
      name: Ready
      type: integer
    - jsonPath: .status.pendingActivation
      name: Pending
      type: integer
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Which objects on the hub go to which clusters.
        properties:
          metadata:
            type: object
          spec:
            description: Which objects on the hub go to which clusters.
            properties:
              activationPreference:
                description: >-
                  With Lazy, a change to this policy reaches a template only when that template
                  is edited, or on `towline activate`.
                enum:
                - Lazy
                type: string
              association:
                description: Obsolete, and ignored.
                type: boolean
              conflictResolution:
                default: Abort
                description: "What to do when a member already has an object of that name which Towline did not make: Abort leaves it and reports a failure, Overwrite takes it over."
                enum:
                - Abort
                - Overwrite
                type: string
              dependentOverrides:
                description: >-
                  The names of override policies, in this policy's scope, that must exist before
                  this policy acts.
                items:
                  type: string
                type: array
              failover:
                description: >-
                  Further failover settings. Failover from a failed cluster is on even without
                  them. Nothing moves unless another cluster can take over.
                properties:
                  application:
                    description: Also move a copy that stays unhealthy on a cluster that is Ready.
                    properties:
                      decisionConditions:
                        properties:
                          tolerationSeconds:
                            default: 300
                            description: How long the copy may be unhealthy before it is moved.
                            format: int32
                            minimum: 0
                            type: integer
                        type: object
                      gracePeriodSeconds:
                        description: "Ignored: the old copy stays until its replacement is Ready, however long that takes."
                        format: int32
                        minimum: 1
                        type: integer
                      purgeMode:
                        default: Gracefully
                        description: "When the old copy is removed. Directly: as soon as a replacement is scheduled. Gracefully: once the replacement is Ready. Never: only when a user says so."
                        enum:
                        - Directly
                        - Gracefully
                        - Never
                        type: string
                      statePreservation:
                        description: Towline does not support statePreservation.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: Towline does not support statePreservation
                          rule: "false"
                    required:
                    - decisionConditions
                    type: object
                    x-kubernetes-validations:
                    - message: "gracePeriodSeconds goes only with purgeMode: Gracefully"
                      rule: "!has(self.gracePeriodSeconds) || self.purgeMode == 'Gracefully'"
                  cluster:
                    properties:
                      purgeMode:
                        default: Gracefully
                        description: "When the old copy is removed. Directly: as soon as a replacement is scheduled. Gracefully: once the replacement is Ready. Never: only when a user says so."
                        enum:
                        - Directly
                        - Gracefully
                        - Never
                        type: string
                      statePreservation:
                        description: Towline does not support statePreservation.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: Towline does not support statePreservation
                          rule: "false"
                    type: object
                    x-kubernetes-validations:
                    - message: purgeMode of cluster failover is Directly or Gracefully
                      rule: self.purgeMode != 'Never'
                type: object
              placement:
                description: Which clusters get a copy, and how replicas are shared among them.
                properties:
                  clusterAffinities:
                    description: >-
                      Sets of clusters in order of preference. The one in use is kept for as long as
                      it works.
                    items:
                      description: A set of clusters. Every stated part must hold.
                      properties:
                        affinityName:
                          maxLength: 32
                          minLength: 1
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                        clusterNames:
                          items:
                            type: string
                          type: array
                        exclude:
                          items:
                            type: string
                          type: array
                        fieldSelector:
                          properties:
                            matchExpressions:
                              items:
                                description: A cluster that lacks the field fails In, and passes NotIn.
                                properties:
                                  key:
                                    enum:
                                    - provider
                                    - region
                                    - zone
                                    type: string
                                  operator:
                                    enum:
                                    - In
                                    - NotIn
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              maxItems: 64
                              type: array
                          type: object
                        labelSelector:
                          description: Every stated part must hold. An empty selector matches everything.
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                                x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: >-
                                    (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                    size(self.values) > 0)
                              maxItems: 64
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                        overflowAffinities:
                          description: >-
                            Further sets of clusters. Each takes the replicas that the sets before it have
                            no room for.
                          items:
                            description: A set of clusters. Every stated part must hold.
                            properties:
                              affinityName:
                                maxLength: 32
                                minLength: 1
                                pattern: >-
                                  ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                type: string
                              clusterNames:
                                items:
                                  type: string
                                type: array
                              exclude:
                                items:
                                  type: string
                                type: array
                              fieldSelector:
                                properties:
                                  matchExpressions:
                                    items:
                                      description: A cluster that lacks the field fails In, and passes NotIn.
                                      properties:
                                        key:
                                          enum:
                                          - provider
                                          - region
                                          - zone
                                          type: string
                                        operator:
                                          enum:
                                          - In
                                          - NotIn
                                          type: string
                                        values:
                                          items:
                                            type: string
                                          type: array
                                      required:
                                      - key
                                      - operator
                                      type: object
                                    maxItems: 64
                                    type: array
                                type: object
                              labelSelector:
                                description: Every stated part must hold. An empty selector matches everything.
                                properties:
                                  matchExpressions:
                                    items:
                                      properties:
                                        key:
                                          type: string
                                        operator:
                                          enum:
                                          - In
                                          - NotIn
                                          - Exists
                                          - DoesNotExist
                                          type: string
                                        values:
                                          items:
                                            type: string
                                          type: array
                                      required:
                                      - key
                                      - operator
                                      type: object
                                      x-kubernetes-validations:
                                      - message: In and NotIn need values; Exists and DoesNotExist take none
                                        rule: >-
                                          (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                          size(self.values) > 0)
                                    maxItems: 64
                                    type: array
                                  matchLabels:
                                    additionalProperties:
                                      type: string
                                    type: object
                                type: object
                            required:
                            - affinityName
                            type: object
                          maxItems: 16
                          type: array
                      required:
                      - affinityName
                      type: object
                      x-kubernetes-validations:
                      - message: overflowAffinities needs a primary affinity that is not empty
                        rule: >-
                          size(self.?overflowAffinities.orValue([])) == 0 || has(self.labelSelector) ||
                          has(self.fieldSelector) || size(self.?clusterNames.orValue([])) > 0 ||
                          size(self.?exclude.orValue([])) > 0
                      - message: each affinityName must be unique
                        rule: "!has(self.overflowAffinities) || self.overflowAffinities.all(a, a.affinityName != self.affinityName && self.overflowAffinities.exists_one(b, b.affinityName == a.affinityName))"
                    maxItems: 64
                    type: array
                    x-kubernetes-validations:
                    - message: each affinityName must be unique
                      rule: self.all(a, self.exists_one(b, b.affinityName == a.affinityName))
                  clusterAffinity:
                    description: Absent means every cluster.
                    properties:
                      clusterNames:
                        items:
                          type: string
                        type: array
                      exclude:
                        items:
                          type: string
                        type: array
                      fieldSelector:
                        properties:
                          matchExpressions:
                            items:
                              description: A cluster that lacks the field fails In, and passes NotIn.
                              properties:
                                key:
                                  enum:
                                  - provider
                                  - region
                                  - zone
                                  type: string
                                operator:
                                  enum:
                                  - In
                                  - NotIn
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                            maxItems: 64
                            type: array
                        type: object
                      labelSelector:
                        description: Every stated part must hold. An empty selector matches everything.
                        properties:
                          matchExpressions:
                            items:
                              properties:
                                key:
                                  type: string
                                operator:
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  items:
                                    type: string
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                              x-kubernetes-validations:
                              - message: In and NotIn need values; Exists and DoesNotExist take none
                                rule: >-
                                  (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                  size(self.values) > 0)
                            maxItems: 64
                            type: array
                          matchLabels:
                            additionalProperties:
                              type: string
                            type: object
                        type: object
                    type: object
                  clusterTolerations:
                    description: For each taint, the first entry that matches counts.
                    items:
                      properties:
                        effect:
                          description: NoSchedule or NoExecute. Absent means both. Any other word tolerates nothing.
                          type: string
                        key:
                          description: Absent means every key.
                          type: string
                        operator:
                          description: >-
                            Equal, or Exists, which ignores the value. Absent means Equal. Any other word
                            tolerates nothing.
                          type: string
                          x-kubernetes-validations:
                          - message: the operators Lt and Gt are not supported; use Equal or Exists
                            rule: self != 'Lt' && self != 'Gt'
                        tolerationSeconds:
                          description: How long a NoExecute taint is tolerated. Absent means for ever.
                          format: int64
                          type: integer
                        value:
                          type: string
                      type: object
                    maxItems: 64
                    type: array
                  replicaScheduling:
                    description: Absent means Duplicated.
                    properties:
                      replicaDivisionPreference:
                        description: Absent means Weighted. Aggregated fills as few clusters as it can.
                        enum:
                        - Aggregated
                        - Weighted
                        type: string
                      replicaSchedulingType:
                        default: Divided
                        description: Duplicated gives every cluster the full count. Divided shares it out.
                        enum:
                        - Duplicated
                        - Divided
                        type: string
                      weightPreference:
                        description: Absent means equal weights.
                        properties:
                          dynamicWeight:
                            description: >-
                              Weigh clusters by how many more replicas fit on them. staticWeightList is then
                              ignored.
                            enum:
                            - AvailableReplicas
                            type: string
                          staticWeightList:
                            description: >-
                              A cluster gets the largest weight among the entries that match it. A cluster
                              that no entry matches gets no replicas, unless no entry matches any cluster.
                            items:
                              properties:
                                targetCluster:
                                  description: A set of clusters. Every stated part must hold.
                                  properties:
                                    clusterNames:
                                      items:
                                        type: string
                                      type: array
                                    exclude:
                                      items:
                                        type: string
                                      type: array
                                    fieldSelector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            description: A cluster that lacks the field fails In, and passes NotIn.
                                            properties:
                                              key:
                                                enum:
                                                - provider
                                                - region
                                                - zone
                                                type: string
                                              operator:
                                                enum:
                                                - In
                                                - NotIn
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          maxItems: 64
                                          type: array
                                      type: object
                                    labelSelector:
                                      description: Every stated part must hold. An empty selector matches everything.
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                enum:
                                                - In
                                                - NotIn
                                                - Exists
                                                - DoesNotExist
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                            x-kubernetes-validations:
                                            - message: In and NotIn need values; Exists and DoesNotExist take none
                                              rule: >-
                                                (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                                size(self.values) > 0)
                                          maxItems: 64
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                  type: object
                                weight:
                                  format: int64
                                  minimum: 1
                                  type: integer
                              required:
                              - targetCluster
                              - weight
                              type: object
                            maxItems: 1000
                            type: array
                        type: object
                    type: object
                  spreadConstraints:
                    description: >-
                      How many clusters, regions, zones, providers or values of a label to use.
                      Static weights ignore the counts.
                    items:
                      properties:
                        maxGroups:
                          description: Absent means no limit.
                          format: int64
                          minimum: 0
                          type: integer
                        minGroups:
                          default: 1
                          format: int64
                          minimum: 0
                          type: integer
                        spreadByField:
                          description: >-
                            Absent means cluster, unless spreadByLabel is set. A cluster that lacks the
                            field does not fit, and one with several zones counts for each.
                          enum:
                          - cluster
                          - region
                          - zone
                          - provider
                          type: string
                        spreadByLabel:
                          description: >-
                            The key of a label on Clusters. Each of its values is a group, and a cluster
                            without it does not fit.
                          maxLength: 317
                          pattern: >-
                            ^$|^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: maxGroups cannot be less than minGroups
                        rule: self.?maxGroups.orValue(0) == 0 || self.maxGroups >= self.minGroups
                      - message: spreadByField and spreadByLabel cannot both be set
                        rule: "!has(self.spreadByField) || self.?spreadByLabel.orValue('') == ''"
                    maxItems: 8
                    type: array
                    x-kubernetes-validations:
                    - message: each spreadByField and each spreadByLabel may be used only once
                      rule: "self.all(a, self.exists_one(b, has(a.spreadByLabel) && a.spreadByLabel != '' ? has(b.spreadByLabel) && b.spreadByLabel == a.spreadByLabel : has(a.spreadByField) && a.spreadByField != 'cluster' ? has(b.spreadByField) && b.spreadByField == a.spreadByField : (!has(b.spreadByLabel) || b.spreadByLabel == '') && (!has(b.spreadByField) || b.spreadByField == 'cluster')))"
                    - message: "spreading by a field also needs a constraint with spreadByField: cluster"
                      rule: >-
                        self.all(s, !has(s.spreadByField)) || self.exists(s,
                        s.?spreadByLabel.orValue('') == '' && s.?spreadByField.orValue('cluster') == 'cluster')
                  workloadAffinity:
                    description: Keeps the workloads of one namespace together, or apart.
                    properties:
                      affinity:
                        description: >-
                          A workload goes only to clusters that have all the others of its group. The
                          first is free.
                        properties:
                          groupByLabelKey:
                            description: >-
                              Workloads whose templates have the same value for this label are a group. One
                              without the label is in no group.
                            maxLength: 317
                            minLength: 1
                            pattern: >-
                              ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                            type: string
                        required:
                        - groupByLabelKey
                        type: object
                      antiAffinity:
                        description: A workload goes only to clusters that have no other of its group.
                        properties:
                          groupByLabelKey:
                            description: >-
                              Workloads whose templates have the same value for this label are a group. One
                              without the label is in no group.
                            maxLength: 317
                            minLength: 1
                            pattern: >-
                              ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                            type: string
                        required:
                        - groupByLabelKey
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: affinity and antiAffinity need different values of groupByLabelKey
                      rule: "!has(self.affinity) || !has(self.antiAffinity) || self.affinity.groupByLabelKey != self.antiAffinity.groupByLabelKey"
                type: object
                x-kubernetes-validations:
                - message: clusterAffinity and clusterAffinities cannot both be set
                  rule: "!has(self.clusterAffinity) || !has(self.clusterAffinities) || size(self.clusterAffinities) == 0"
                - message: >-
                    overflowAffinities needs replicas that are Divided, and Aggregated or by
                    dynamicWeight
                  rule: "!has(self.clusterAffinities) || self.clusterAffinities.all(t, !has(t.overflowAffinities) || size(t.overflowAffinities) == 0) || has(self.replicaScheduling) && self.replicaScheduling.replicaSchedulingType == 'Divided' && (self.replicaScheduling.?replicaDivisionPreference.orValue('') == 'Aggregated' || self.replicaScheduling.?weightPreference.?dynamicWeight.hasValue())"
              preemption:
                default: Never
                description: >-
                  With Always, this policy takes the templates that it names from a policy of
                  lower priority, or from a cluster-wide one.
                enum:
                - Always
                - Never
                type: string
              preserveResourcesOnDeletion:
                description: Leave the copies in place, unmanaged, where they would otherwise be deleted.
                type: boolean
              priority:
                default: 0
                description: >-
                  Among policies of one kind that select an unclaimed template, the one with the
                  highest priority wins.
                format: int32
                type: integer
              propagateDeps:
                description: >-
                  Send the ConfigMaps, Secrets, ServiceAccounts and PersistentVolumeClaims that a
                  workload names to each of its clusters.
                type: boolean
              resourceSelectors:
                description: The templates that this policy selects. One selector that matches is enough.
                items:
                  properties:
                    apiVersion:
                      description: >-
                        Such as apps/v1. With "*" both here and in kind, it selects objects of every
                        kind.
                      maxLength: 317
                      minLength: 1
                      type: string
                    kind:
                      maxLength: 63
                      minLength: 1
                      type: string
                    labelSelector:
                      description: Every stated part must hold. An empty selector matches everything.
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                enum:
                                - In
                                - NotIn
                                - Exists
                                - DoesNotExist
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                            x-kubernetes-validations:
                            - message: In and NotIn need values; Exists and DoesNotExist take none
                              rule: >-
                                (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                size(self.values) > 0)
                          maxItems: 64
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                      type: object
                    name:
                      description: With a name, labelSelector is ignored.
                      type: string
                    namespace:
                      description: >-
                        A PropagationPolicy selects only in its own namespace. A
                        ClusterPropagationPolicy selects in kube-system only if that is named here.
                      maxLength: 63
                      type: string
                  required:
                  - apiVersion
                  - kind
                  type: object
                  x-kubernetes-validations:
                  - message: >-
                      to select every kind, set both apiVersion and kind to '*'; neither takes any
                      other pattern
                    rule: "self.apiVersion.contains('*') || self.kind.contains('*') ? self.apiVersion == '*' && self.kind == '*' : true"
                  - message: a selector with a name needs an apiVersion and a kind, not '*'
                    rule: self.kind != '*' || !has(self.name) || self.name == ''
                maxItems: 1000
                minItems: 1
                type: array
              schedulePriority:
                description: "Ignored: bindings are scheduled as they come."
                properties:
                  priorityClassName:
                    type: string
                  priorityClassSource:
                    enum:
                    - KubePriorityClass
                    type: string
                required:
                - priorityClassSource
                - priorityClassName
                type: object
              schedulerName:
                default: default-scheduler
                description: >-
                  Any name but the default leaves spec.clusters of the bindings to another
                  scheduler.
                maxLength: 253
                type: string
              suspension:
                description: >-
                  While dispatching is suspended, nothing is applied or repaired. Status is still
                  reported, and deletions still happen.
                properties:
                  dispatching:
                    type: boolean
                  dispatchingOnClusters:
                    properties:
                      clusterNames:
                        items:
                          type: string
                        type: array
                    type: object
                  scheduling:
                    description: "On a binding only: suspend scheduling, so that its clusters stay as they are."
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: "dispatching: true suspends every cluster, so it cannot be set with dispatchingOnClusters"
                  rule: "!self.?dispatching.orValue(false) || size(self.?dispatchingOnClusters.?clusterNames.orValue([])) == 0"
              towline:
                description: Towline's own fields.
                properties:
                  applyStrategy:
                    description: How the agent writes an object, and what it does when the member's copy differs.
                    properties:
                      comparisonOption:
                        default: PartialComparison
                        description: >-
                          FullComparison also reports the fields that others added to the object. It does
                          not remove them.
                        enum:
                        - PartialComparison
                        - FullComparison
                        type: string
                      ignorePaths:
                        description: JSON pointers to fields that are set at creation and then left to the member.
                        items:
                          maxLength: 512
                          pattern: ^(/([^/~]|~[01])+)+$
                          type: string
                        maxItems: 64
                        type: array
                      type:
                        default: ServerSideApply
                        description: ReportDiff compares, and never creates, changes or deletes.
                        enum:
                        - ServerSideApply
                        - ReportDiff
                        type: string
                      whenImmutable:
                        description: >-
                          What to do when the member refuses a new manifest because it changes an
                          immutable field. Refuse, the default, reports that. Recreate deletes the object and
                          creates it anew, unless that would cost a volume claim.
                        enum:
                        - Refuse
                        - Recreate
                        type: string
                      whenToApply:
                        default: Always
                        description: >-
                          Always repairs drift. IfNotDrifted reports drift and leaves it, until the
                          template changes.
                        enum:
                        - Always
                        - IfNotDrifted
                        type: string
                      whenToTakeOver:
                        description: "What to do about an object of the same name that Towline did not make. Unset, it follows conflictResolution: Abort means Never, and Overwrite means Always."
                        enum:
                        - Never
                        - IfNoDiff
                        - Always
                        type: string
                    type: object
                  failover:
                    properties:
                      failbackAfterSeconds:
                        description: >-
                          Move back once the original cluster has been Ready for this long. Absent means
                          never move back.
                        format: int32
                        minimum: 0
                        type: integer
                      mode:
                        default: Auto
                        description: Auto moves only what is known to hold no data, and to be safe to run twice.
                        enum:
                        - Auto
                        - Always
                        - Never
                        type: string
                    type: object
                  lazyActivationWindow:
                    default: 60s
                    description: >-
                      Under Lazy, a template that was never placed is placed if it was created at
                      most this long before the policy last changed. 0s turns that off.
                    minLength: 2
                    pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$
                    type: string
                  maxSilent:
                    description: "How many targets may be out of touch without ending Ready or holding a stage: a count, or a percentage rounded up. At least one target must be in touch. The default is 0."
                    maxLength: 4
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: maxSilent must be a count, or a percentage from 0% to 100%
                      rule: "type(self) == int ? self >= 0 : self.matches('^(100|[1-9]?[0-9])%$')"
                  restartOnChange:
                    description: >-
                      Restart a workload's pods on a cluster when a ConfigMap or Secret that they
                      name changes there.
                    type: boolean
                  rollout:
                    description: Absent means all clusters at once.
                    properties:
                      historyLimit:
                        description: >-
                          How many releases are kept, besides those that a cluster has or could return
                          to. The default is 10.
                        format: uint8
                        maximum: 100
                        minimum: 1
                        type: integer
                      maxUnavailable:
                        default: 25%
                        description: "How many clusters may have the change and not be Ready with it: a count, or a percentage of the targets, rounded up. With stages, it is a percentage of the stage's targets."
                        maxLength: 4
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: maxUnavailable must be at least 1, or a percentage from 1% to 100%
                          rule: "type(self) == int ? self >= 1 : self.matches('^(100|[1-9][0-9]?)%$')"
                      minReadySeconds:
                        default: 0
                        description: >-
                          How long a cluster must stay Ready with the change before it no longer counts
                          towards maxUnavailable.
                        format: int32
                        minimum: 0
                        type: integer
                      onFailure:
                        description: >-
                          What happens when part of a release is refused or Degraded. Halt, the default,
                          starts no more clusters. RollBack also returns every cluster that got it to the
                          last good release.
                        enum:
                        - Halt
                        - RollBack
                        type: string
                      stages:
                        description: >-
                          With stages, all that the policy governs goes out as one release. A cluster
                          belongs to the first stage that selects it, and the rest go last.
                        items:
                          properties:
                            approval:
                              description: Each release waits for `towline rollout approve` before it starts this stage.
                              type: boolean
                            clusters:
                              description: >-
                                Its clusters, as in clusterAffinity. Absent means all that no earlier stage
                                selects.
                              properties:
                                clusterNames:
                                  items:
                                    type: string
                                  type: array
                                exclude:
                                  items:
                                    type: string
                                  type: array
                                fieldSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        description: A cluster that lacks the field fails In, and passes NotIn.
                                        properties:
                                          key:
                                            enum:
                                            - provider
                                            - region
                                            - zone
                                            type: string
                                          operator:
                                            enum:
                                            - In
                                            - NotIn
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      maxItems: 64
                                      type: array
                                  type: object
                                labelSelector:
                                  description: Every stated part must hold. An empty selector matches everything.
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            enum:
                                            - In
                                            - NotIn
                                            - Exists
                                            - DoesNotExist
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                        x-kubernetes-validations:
                                        - message: In and NotIn need values; Exists and DoesNotExist take none
                                          rule: >-
                                            (self.operator == 'In' || self.operator == 'NotIn') == (has(self.values) &&
                                            size(self.values) > 0)
                                      maxItems: 64
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                              type: object
                            maxUnavailable:
                              description: Replaces the rollout's maxUnavailable in this stage.
                              maxLength: 4
                              x-kubernetes-int-or-string: true
                              x-kubernetes-validations:
                              - message: maxUnavailable must be at least 1, or a percentage from 1% to 100%
                                rule: "type(self) == int ? self >= 1 : self.matches('^(100|[1-9][0-9]?)%$')"
                            minReadySeconds:
                              description: Replaces the rollout's minReadySeconds in this stage.
                              format: int32
                              minimum: 0
                              type: integer
                            name:
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            soak:
                              description: >-
                                How long all of its clusters must stay healthy before the next stage starts,
                                such as 30m.
                              maxLength: 21
                              minLength: 2
                              pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$
                              type: string
                            window:
                              description: >-
                                When a cluster may be started. One that was started finishes, and a rollback
                                does not wait.
                              properties:
                                duration:
                                  description: How long it stays open, such as 4h. Windows may overlap.
                                  maxLength: 21
                                  minLength: 2
                                  pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$
                                  type: string
                                  x-kubernetes-validations:
                                  - message: a window's duration must be more than zero
                                    rule: self.matches('[1-9]')
                                schedule:
                                  description: >-
                                    When the window opens, as five cron fields, such as "0 1 * * *". A time that
                                    daylight saving skips opens as the gap ends, and one that it repeats opens once.
                                  maxLength: 200
                                  minLength: 1
                                  type: string
                                  x-kubernetes-validations:
                                  - message: "a window's schedule must be five cron fields, such as '0 1 * * *': minute 0-59, hour 0-23, day 1-31, month 1-12 and weekday 0-6"
                                    rule: >-
                                      self.matches('(?i)^
                                      *(@(yearly|annually|monthly|weekly|daily|midnight|hourly)|([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/0?[1-9][0-9]*)?(,([*?]|([0-5]?[0-9])(-([0-5]?[0-9]))?)(/0?[1-9][0-9]*)?)* +([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/0?[1-9][0-9]*)?(,([*?]|([01]?[0-9]|2[0-3])(-([01]?[0-9]|2[0-3]))?)(/0?[1-9][0-9]*)?)* +([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/0?[1-9][0-9]*)?(,([*?]|(0?[1-9]|[12][0-9]|3[01])(-(0?[1-9]|[12][0-9]|3[01]))?)(/0?[1-9][0-9]*)?)* +([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/0?[1-9][0-9]*)?(,([*?]|(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(-(0?[1-9]|1[0-2]|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))?)(/0?[1-9][0-9]*)?)* +([*?]|(0?[0-6]|sun|mon|tue|wed|thu|fri|sat)(-(0?[0-6]|sun|mon|tue|wed|thu|fri|sat))?)(/0?[1-9][0-9]*)?(,([*?]|(0?[0-6]|sun|mon|tue|wed|thu|fri|sat)(-(0?[0-6]|sun|mon|tue|wed|thu|fri|sat))?)(/0?[1-9][0-9]*)?)*) *$')
                                timeZone:
                                  description: An IANA time zone, such as Europe/Berlin. The default is UTC.
                                  maxLength: 64
                                  minLength: 1
                                  type: string
                                timeZoneLabel:
                                  description: >-
                                    The key of a Cluster label that holds each cluster's time zone, with "." for
                                    "/", as in Europe.Berlin. A cluster without the label goes by timeZone, and is not
                                    started if that is absent.
                                  maxLength: 317
                                  minLength: 1
                                  type: string
                              required:
                              - duration
                              - schedule
                              type: object
                          required:
                          - name
                          type: object
                        maxItems: 32
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                    x-kubernetes-validations:
                    - message: "onFailure: RollBack needs stages; for one stage of every cluster, write stages: [{name: all}]"
                      rule: self.?onFailure.orValue('Halt') == 'Halt' || size(self.?stages.orValue([])) > 0
                type: object
            required:
            - resourceSelectors
            type: object
            x-kubernetes-validations:
            - message: "ignorePaths cannot hold the replica count when replicas are Divided: the hub must set each cluster's share"
              rule: "!has(self.placement) || !has(self.placement.replicaScheduling) || self.placement.replicaScheduling.replicaSchedulingType != 'Divided' || !has(self.towline) || !has(self.towline.applyStrategy) || !has(self.towline.applyStrategy.ignorePaths) || !self.towline.applyStrategy.ignorePaths.exists(p, p in ['/spec', '/spec/replicas', '/spec/parallelism'])"
            - message: "preemption: Always needs a name in every resource selector"
              rule: >-
                self.preemption != 'Always' || self.resourceSelectors.all(s,
                s.?name.orValue('') != '')
            - message: schedulerName cannot be changed
              rule: self.schedulerName == oldSelf.schedulerName
            - message: suspension.scheduling is set on a binding, not on a policy
              rule: "!self.?suspension.?scheduling.hasValue()"
            - message: "failover.application needs propagateDeps: true"
              rule: "!self.?failover.?application.hasValue() || self.?propagateDeps.orValue(false)"
          status:
            default:
              observedGeneration: 0
              phase: Progressing
            properties:
              conditions:
                description: The Ready condition says what the object waits for; the others give the detail.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed. If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              firstSeen:
                description: When the hub first saw a generation of a Lazy policy.
                properties:
                  generation:
                    format: int64
                    type: integer
                  resourceVersion:
                    description: >-
                      The policy's resourceVersion at that time. Times are in whole seconds, so this
                      orders changes within one second.
                    type: string
                  time:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON. Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                required:
                - generation
                - resourceVersion
                - time
                type: object
              matched:
                default: 0
                description: How many templates this policy governs, or overrides.
                format: int32
                type: integer
              observedGeneration:
                default: 0
                description: >-
                  The generation that this status describes. While it is behind
                  metadata.generation, the rest is out of date.
                format: int64
                type: integer
              pendingActivation:
                default: 0
                description: >-
                  How many of the matched templates wait for this generation of the policy to be
                  activated.
                format: int32
                type: integer
              phase:
                description: Sums the conditions up in one word.
                enum:
                - Ready
                - Progressing
                - Terminating
                type: string
              ready:
                default: 0
                description: How many of the matched templates are Ready under this generation of the policy.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
