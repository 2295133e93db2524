# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "2"
  name: resourcebindings.work.karmada.io
spec:
  group: work.karmada.io
  names:
    categories:
    - karmada-io
    - towline
    kind: ResourceBinding
    listKind: ResourceBindingList
    plural: resourcebindings
    shortNames:
    - rb
    singular: resourcebinding
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Scheduled")].status
      name: Scheduled
      type: string
    - jsonPath: .status.conditions[?(@.type=="FullyApplied")].status
      name: FullyApplied
      type: string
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
    name: v1alpha2
    schema:
      openAPIV3Schema:
        description: >-
          Where one template is placed. The hub writes it; deleting it deletes nothing
          else.
        properties:
          metadata:
            type: object
          spec:
            description: >-
              Where one template is placed. The hub writes it; deleting it deletes nothing
              else.
            properties:
              clusters:
                description: The result of scheduling.
                items:
                  properties:
                    name:
                      type: string
                    replicas:
                      format: int32
                      type: integer
                  required:
                  - name
                  type: object
                type: array
              components:
                description: Towline does not support components.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                x-kubernetes-validations:
                - message: Towline does not support components
                  rule: size(self) == 0
              conflictResolution:
                default: Abort
                description: "What to do when a member already has an object of that name which Towline did not make: Abort leaves it and reports a failure, Overwrite takes it over."
                enum:
                - Abort
                - Overwrite
                type: string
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
                    type: object
                    x-kubernetes-validations:
                    - message: purgeMode of cluster failover is Directly or Gracefully
                      rule: self.purgeMode != 'Never'
                type: object
              gracefulEvictionTasks:
                items:
                  description: A move that is under way. It ends when the old copy is gone, or is wanted again.
                  properties:
                    creationTimestamp:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON. Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    failedRevision:
                      description: The revision with which the copy was unhealthy, if that is why it is moved.
                      type: string
                    fromCluster:
                      type: string
                    message:
                      maxLength: 1024
                      type: string
                    producer:
                      type: string
                    purgeMode:
                      default: Gracefully
                      description: "When the old copy is removed. Directly: as soon as a replacement is scheduled. Gracefully: once the replacement is Ready. Never: only when a user says so."
                      enum:
                      - Directly
                      - Gracefully
                      - Never
                      type: string
                    reason:
                      maxLength: 32
                      type: string
                    replicas:
                      format: int32
                      type: integer
                    stopFirst:
                      description: >-
                        The workload must not run twice, so the new copy waits until the old one's pods
                        are gone.
                      type: boolean
                    suppressDeletion:
                      description: >-
                        While this is true the old copy is kept. Set it to false to have the copy
                        removed.
                      type: boolean
                  required:
                  - fromCluster
                  - producer
                  - reason
                  type: object
                type: array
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
              preserveResourcesOnDeletion:
                description: Leave the copies in place, unmanaged, where they would otherwise be deleted.
                type: boolean
              propagateDeps:
                description: >-
                  Send the ConfigMaps, Secrets, ServiceAccounts and PersistentVolumeClaims that a
                  workload names to each of its clusters.
                type: boolean
              replicaRequirements:
                description: The resources that one replica requests.
                properties:
                  resourceRequest:
                    additionalProperties:
                      type: string
                    default: {}
                    type: object
                type: object
              replicas:
                description: The template's replica count, for kinds that have one.
                format: int32
                type: integer
              requiredBy:
                description: >-
                  The bindings that have this object as a dependency, up to 100. The object is
                  sent to their clusters too.
                items:
                  description: A reference to an object whose kind is known.
                  properties:
                    clusters:
                      description: >-
                        Past 1,000 in all, each cluster is listed only under the first binding that
                        needs the object there.
                      items:
                        properties:
                          name:
                            type: string
                          replicas:
                            format: int32
                            type: integer
                        required:
                        - name
                        type: object
                      type: array
                    name:
                      type: string
                    namespace:
                      description: Absent for a cluster-scoped object.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              rescheduleTriggeredAt:
                description: >-
                  Set this to a later time to have the template scheduled again from scratch,
                  even if it holds data.
                format: date-time
                type: string
              resource:
                description: The template.
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                  resourceVersion:
                    description: The template's resourceVersion when the hub last read its content.
                    type: string
                  uid:
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
                x-kubernetes-map-type: atomic
              schedulePriority:
                description: Towline does not support schedulePriority.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: Towline does not support schedulePriority
                  rule: "false"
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
                default: {}
                description: Towline's own fields.
                properties:
                  activate:
                    description: Set this to the value of pending to activate that change, and no later one.
                    type: string
                  activatedByRequest:
                    description: The binding's rules were activated through the activate field.
                    type: boolean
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
                  basis:
                    description: >-
                      How the clusters were chosen. Each Work has a copy of this, so that a lost
                      binding is rebuilt without moving anything.
                    properties:
                      affinityName:
                        description: The affinity term in use.
                        type: string
                      countsGroups:
                        description: >-
                          Zones, providers or labels were counted in choosing the clusters. The first
                          release only filtered by them, and what it placed stays until the placement is
                          edited or scheduled afresh.
                        type: boolean
                      divided:
                        description: The replicas are divided, so each cluster runs a share of them and not all.
                        type: boolean
                      placementHash:
                        description: A hash of the placement, without the affinity terms that are not in use.
                        type: string
                      tiesGoToLast:
                        description: >-
                          When clusters tie, the last one by name wins. This was derived from the
                          template's first UID, and is stored so that a restore with new UIDs moves nothing.
                        type: boolean
                    type: object
                    x-kubernetes-map-type: atomic
                  contentHash:
                    description: >-
                      A hash of the template's user content. For a Secret, this and every revision on
                      the binding are keyed with the Secret's annotation towline.dev/seal-key.
                    type: string
                  dependencyLookups:
                    description: >-
                      Where the hub looks for the dependencies that a script names by labels, or
                      outside the core group.
                    items:
                      description: A kind among which the hub looks for a workload's dependencies.
                      properties:
                        apiVersion:
                          type: string
                        kind:
                          type: string
                        labelSelector:
                          description: Absent if the dependencies are named.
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
                      - apiVersion
                      - kind
                      type: object
                    type: array
                  dormant:
                    description: >-
                      No policy's placement has ever been copied to this binding, so its clusters
                      stay as they are.
                    type: boolean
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
                  handover:
                    description: >-
                      Set when the policy that this binding's rules came from no longer governs the
                      template.
                    properties:
                      deleted:
                        description: >-
                          The former policy was deleted. No other policy may remove a copy until that
                          policy is activated for this template.
                        type: boolean
                      from:
                        description: The former policy, if it is known.
                        properties:
                          name:
                            type: string
                          namespace:
                            description: Absent for a cluster-scoped object.
                            type: string
                        required:
                        - name
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  history:
                    description: What a rollout remembers of one template.
                    properties:
                      current:
                        description: The current revision.
                        properties:
                          overrides:
                            description: The ids of its override policies.
                            items:
                              type: string
                            type: array
                          recreated:
                            description: >-
                              The template was deleted and created again. A copy of the deleted one is
                              replaced, and not updated.
                            properties:
                              orphan:
                                description: The deletion had --cascade=orphan, so the pods stay.
                                type: boolean
                              uid:
                                description: The UID that the new template had.
                                type: string
                            required:
                            - uid
                            type: object
                            x-kubernetes-map-type: atomic
                          replicas:
                            description: The template's count of replicas.
                            format: int32
                            type: integer
                          restartOnChange:
                            description: The policy's restartOnChange.
                            type: boolean
                          template:
                            description: The id of the template. It is the same for any count of replicas.
                            type: string
                        required:
                        - template
                        type: object
                        x-kubernetes-map-type: atomic
                      deleted:
                        description: >-
                          The template was deleted, and its copies stay for 10 s or until a release
                          removes them.
                        properties:
                          how:
                            description: How a user deleted a template whose copies go by a rollout.
                            properties:
                              orphan:
                                description: It had --cascade=orphan, so the pods stay.
                                type: boolean
                              preserve:
                                description: The copies are left in place, unmanaged.
                                type: boolean
                              retainsClaims:
                                description: >-
                                  The template retained its volume claims, so a copy of an earlier revision must
                                  not delete them.
                                type: boolean
                            type: object
                            x-kubernetes-map-type: atomic
                          since:
                            description: When the hub saw the deletion.
                            format: date-time
                            type: string
                        required:
                        - how
                        - since
                        type: object
                      dependencies:
                        description: "With stages: the dependencies of the current revision, on any cluster."
                        items:
                          description: An object in the same namespace.
                          properties:
                            group:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        type: array
                      given:
                        description: "Without stages: the clusters that have another revision than lastGood."
                        items:
                          properties:
                            clusters:
                              items:
                                type: string
                              type: array
                            content:
                              description: >-
                                What one revision of an object is made from. Each id names the Secret
                                towline-manifest-ID in the namespace towline-system.
                              properties:
                                overrides:
                                  description: The ids of its override policies.
                                  items:
                                    type: string
                                  type: array
                                recreated:
                                  description: >-
                                    The template was deleted and created again. A copy of the deleted one is
                                    replaced, and not updated.
                                  properties:
                                    orphan:
                                      description: The deletion had --cascade=orphan, so the pods stay.
                                      type: boolean
                                    uid:
                                      description: The UID that the new template had.
                                      type: string
                                  required:
                                  - uid
                                  type: object
                                  x-kubernetes-map-type: atomic
                                replicas:
                                  description: The template's count of replicas.
                                  format: int32
                                  type: integer
                                restartOnChange:
                                  description: The policy's restartOnChange.
                                  type: boolean
                                template:
                                  description: The id of the template. It is the same for any count of replicas.
                                  type: string
                              required:
                              - template
                              type: object
                              x-kubernetes-map-type: atomic
                          required:
                          - clusters
                          - content
                          type: object
                        type: array
                      lastGood:
                        description: "Without stages: the last revision that finished its rollout. A new target gets it until its turn."
                        properties:
                          overrides:
                            description: The ids of its override policies.
                            items:
                              type: string
                            type: array
                          recreated:
                            description: >-
                              The template was deleted and created again. A copy of the deleted one is
                              replaced, and not updated.
                            properties:
                              orphan:
                                description: The deletion had --cascade=orphan, so the pods stay.
                                type: boolean
                              uid:
                                description: The UID that the new template had.
                                type: string
                            required:
                            - uid
                            type: object
                            x-kubernetes-map-type: atomic
                          replicas:
                            description: The template's count of replicas.
                            format: int32
                            type: integer
                          restartOnChange:
                            description: The policy's restartOnChange.
                            type: boolean
                          template:
                            description: The id of the template. It is the same for any count of replicas.
                            type: string
                        required:
                        - template
                        type: object
                        x-kubernetes-map-type: atomic
                      notOn:
                        description: "With stages: the targets whose release does not have the object, in order of name."
                        items:
                          type: string
                        type: array
                      staged:
                        description: It goes out in releases.
                        type: boolean
                    required:
                    - current
                    type: object
                    x-kubernetes-map-type: atomic
                  home:
                    description: >-
                      Where the template was before failover. It is kept for as long as a move can be
                      undone.
                    properties:
                      away:
                        default: []
                        description: The clusters that the template was moved off, and has not gone back to.
                        items:
                          type: string
                        type: array
                      basis:
                        default: {}
                        description: >-
                          How the clusters were chosen. Each Work has a copy of this, so that a lost
                          binding is rebuilt without moving anything.
                        properties:
                          affinityName:
                            description: The affinity term in use.
                            type: string
                          countsGroups:
                            description: >-
                              Zones, providers or labels were counted in choosing the clusters. The first
                              release only filtered by them, and what it placed stays until the placement is
                              edited or scheduled afresh.
                            type: boolean
                          divided:
                            description: The replicas are divided, so each cluster runs a share of them and not all.
                            type: boolean
                          placementHash:
                            description: A hash of the placement, without the affinity terms that are not in use.
                            type: string
                          tiesGoToLast:
                            description: >-
                              When clusters tie, the last one by name wins. This was derived from the
                              template's first UID, and is stored so that a restore with new UIDs moves nothing.
                            type: boolean
                        type: object
                        x-kubernetes-map-type: atomic
                      clusters:
                        default: []
                        items:
                          properties:
                            name:
                              type: string
                            replicas:
                              format: int32
                              type: integer
                          required:
                          - name
                          type: object
                        type: array
                      placementHash:
                        default: ""
                        description: A hash of the whole placement. If the placement changes, this record is dropped.
                        type: string
                      unhealthyOn:
                        description: >-
                          The clusters in away on which the copy itself was unhealthy. It never fails
                          back to these.
                        items:
                          type: string
                        type: array
                    type: object
                  interpretation:
                    description: What the hub knows of the template's kind, beyond what is built in.
                    properties:
                      movable:
                        description: A ResourceInterpreterCustomization says that the kind may change cluster.
                        type: boolean
                      scalePath:
                        description: The JSON pointer to the count that the CRD's scale subresource sets.
                        type: string
                      scripts:
                        description: The scripts that are in effect for the kind.
                        items:
                          properties:
                            function:
                              description: The Lua function that it defines.
                              type: string
                            luaScript:
                              type: string
                            rule:
                              description: The name of its ResourceInterpreterCustomization.
                              type: string
                          required:
                          - function
                          - luaScript
                          - rule
                          type: object
                        type: array
                    type: object
                    x-kubernetes-map-type: atomic
                  jobShares:
                    description: >-
                      Each cluster's part of a Divided Job's completions, which cannot be changed
                      once the Job has begun.
                    items:
                      properties:
                        cluster:
                          type: string
                        completions:
                          format: int32
                          type: integer
                        done:
                          description: They were completed, and the cluster is no longer a target.
                          type: boolean
                      required:
                      - cluster
                      - completions
                      type: object
                    type: array
                  keepsClaims:
                    description: >-
                      Scheduling has reduced a cluster's share of this StatefulSet. A Work that is
                      recreated therefore keeps the volume claims of the removed replicas.
                    type: boolean
                  maxSilent:
                    description: "How many targets may be out of touch without ending Ready or holding a stage: a count, or a percentage rounded up. At least one target must be in touch. The default is 0."
                    maxLength: 4
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: maxSilent must be a count, or a percentage from 0% to 100%
                      rule: "type(self) == int ? self >= 0 : self.matches('^(100|[1-9]?[0-9])%$')"
                  mobility:
                    description: "For a workload in workloadAffinityGroups that cannot move freely: DrainOnly, Pinned, or Ended for a Job that is over. The others of its group leave a cluster only if it can too."
                    enum:
                    - DrainOnly
                    - Pinned
                    - Ended
                    type: string
                  namespacedRules:
                    description: >-
                      A ClusterPropagationPolicy governs, but the rules in effect are still a
                      PropagationPolicy's. So PlacementLimits apply.
                    type: boolean
                  orphaned:
                    description: >-
                      The template was deleted with --cascade=orphan, so its pods still run. A new
                      template of the same name goes to the same clusters.
                    type: boolean
                  pending:
                    description: >-
                      A hash of the policy's rules. It is set while they differ from this binding's,
                      which means that a change waits for activation.
                    type: string
                  placed:
                    description: "How a supporting object got its clusters, when the placement chooses among clusters: WithWorkloads if it follows its policy's workloads, Alone if the policy places none."
                    enum:
                    - WithWorkloads
                    - Alone
                    type: string
                  policy:
                    description: >-
                      The governing policy; without a namespace, a ClusterPropagationPolicy. Absent
                      when none selects the template any more.
                    properties:
                      name:
                        type: string
                      namespace:
                        description: Absent for a cluster-scoped object.
                        type: string
                    required:
                    - name
                    type: object
                  rebalance:
                    description: >-
                      The last request from a WorkloadRebalancer. It has no result until the hub has
                      answered it.
                    properties:
                      message:
                        description: What moved, why nothing did, or what the hub waits for.
                        type: string
                      reason:
                        description: Why it failed, in one word.
                        type: string
                      request:
                        description: The rebalancer's UID, and the generation that listed the workload.
                        type: string
                      result:
                        description: >-
                          Successful means that the workload was scheduled afresh, and that its binding
                          has the new clusters. The binding says when they run it. Absent until the hub has
                          decided.
                        enum:
                        - Successful
                        - Failed
                        type: string
                    required:
                    - request
                    type: object
                    x-kubernetes-map-type: atomic
                  remove:
                    description: >-
                      The template was deleted. The binding is deleted once its last copy has been
                      removed.
                    type: boolean
                  replacements:
                    description: >-
                      Clusters that take over from copies which are leaving. Those copies stay until
                      all of these are Ready.
                    items:
                      type: string
                    type: array
                  rescheduledFor:
                    description: The last rescheduleTriggeredAt that was acted on.
                    format: date-time
                    type: string
                  restartOnChange:
                    description: >-
                      Restart a workload's pods on a cluster when a ConfigMap or Secret that they
                      name changes there.
                    type: boolean
                  revision:
                    description: A hash of the template's user content and of the policy's rules.
                    type: string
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
                  strays:
                    description: >-
                      Clusters that a supporting object was on before it began to follow its
                      workloads. It stays on them until its placement is edited.
                    items:
                      type: string
                    type: array
                  supporting:
                    description: >-
                      The template is a custom resource that is not a workload, as the annotation
                      towline.dev/supporting says on it or on its CRD.
                    type: boolean
                  tolerated:
                    description: >-
                      The taints that a PropagationPolicy tolerated on the template's clusters while
                      it was allowed to. A PlacementLimit that forbids this later evicts nothing.
                    items:
                      properties:
                        cluster:
                          type: string
                        taint:
                          description: As KEY=VALUE:EFFECT.
                          type: string
                      required:
                      - cluster
                      - taint
                      type: object
                    type: array
                type: object
              workloadAffinityGroups:
                description: >-
                  The groups that placement.workloadAffinity puts the workload in, each as
                  key=value.
                properties:
                  affinityGroup:
                    type: string
                  antiAffinityGroup:
                    type: string
                type: object
            required:
            - resource
            type: object
          status:
            default:
              observedGeneration: 0
              phase: Progressing
            properties:
              aggregatedStatus:
                description: >-
                  One entry per cluster, sorted by name. Past 200 clusters or 512 KiB it holds
                  only those in the worst state; read the Works for the rest.
                items:
                  properties:
                    applied:
                      default: false
                      description: "Whether the current revision is applied. Deprecated: use phase."
                      type: boolean
                    appliedMessage:
                      description: Why the phase is not Ready.
                      type: string
                    appliedRevision:
                      description: The revision that was last applied on this cluster.
                      type: string
                    cause:
                      description: >-
                        What is wrong with the copy's pods, if the agent has found that. Equal causes
                        have equal text.
                      type: string
                    clusterName:
                      type: string
                    health:
                      default: Unknown
                      enum:
                      - Healthy
                      - Unhealthy
                      - Unknown
                      type: string
                    phase:
                      default: Progressing
                      enum:
                      - Ready
                      - Progressing
                      - Terminating
                      type: string
                    reason:
                      description: Why the phase is what it is, in one word.
                      type: string
                    status:
                      description: The copy's status on the member.
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - clusterName
                  type: object
                type: array
              blockedMoves:
                description: >-
                  The clusters that failover or a drain would move the copy off, but cannot, up
                  to 200.
                items:
                  properties:
                    cause:
                      description: "Why the copy should leave: a NoExecute taint that a user set, one that a ClusterTaintPolicy set, a cluster that is not Ready, or its own health."
                      enum:
                      - Taint
                      - PolicyTaint
                      - ClusterNotReady
                      - Unhealthy
                      type: string
                    clusterName:
                      type: string
                    reason:
                      description: "Why the copy stays: a reason of the EvictionSuppressed condition."
                      type: string
                  required:
                  - cause
                  - clusterName
                  - reason
                  type: object
                type: array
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
              excused:
                description: >-
                  The targets that are out of touch, and that maxSilent excuses, up to 200. Ready
                  says nothing of them.
                items:
                  type: string
                type: array
              lastScheduledTime:
                description: >-
                  Time is a wrapper around time.Time which supports correct marshaling to YAML
                  and JSON. Wrappers are provided for many of the factory methods that the time
                  package offers.
                format: date-time
                type: string
              observedGeneration:
                default: 0
                description: >-
                  The generation that this status describes. While it is behind
                  metadata.generation, the rest is out of date.
                format: int64
                type: integer
              outsideLimits:
                description: The PlacementLimits that some copy is outside of.
                items:
                  type: string
                type: array
              pendingChange:
                description: What activating the policy would change.
                type: string
              phase:
                description: Sums the conditions up in one word.
                enum:
                - Ready
                - Progressing
                - Terminating
                type: string
              placementStatuses:
                description: >-
                  The clusters whose copy differs from the template, within the same limits as
                  aggregatedStatus.
                items:
                  properties:
                    clusterName:
                      type: string
                    diffedPlacements:
                      items:
                        description: >-
                          How one copy differs from the template. The copy's Work also has these
                          differences as a patch.
                        properties:
                          firstDiffedObservedTime:
                            description: >-
                              Time is a wrapper around time.Time which supports correct marshaling to YAML
                              and JSON. Wrappers are provided for many of the factory methods that the time
                              package offers.
                            format: date-time
                            type: string
                          observationTime:
                            description: >-
                              Time is a wrapper around time.Time which supports correct marshaling to YAML
                              and JSON. Wrappers are provided for many of the factory methods that the time
                              package offers.
                            format: date-time
                            type: string
                          observedDiffs:
                            items:
                              description: >-
                                One field that differs. A string is shown without quotes, and any other value
                                as JSON. The side that lacks the field is left out.
                              properties:
                                path:
                                  description: A JSON pointer. A missing object is "/".
                                  type: string
                                valueInHub:
                                  type: string
                                valueInMember:
                                  type: string
                              required:
                              - path
                              type: object
                            type: array
                          omitted:
                            description: How many differences were cut from the list.
                            format: int64
                            type: integer
                          resourceIdentifier:
                            description: An object of any kind.
                            properties:
                              group:
                                type: string
                              kind:
                                type: string
                              name:
                                type: string
                              namespace:
                                type: string
                              version:
                                type: string
                            required:
                            - kind
                            - name
                            - version
                            type: object
                          targetClusterObservedGeneration:
                            format: int64
                            type: integer
                        required:
                        - firstDiffedObservedTime
                        - observationTime
                        - observedDiffs
                        - resourceIdentifier
                        type: object
                      type: array
                    driftedPlacements:
                      items:
                        description: >-
                          How one copy differs from the template. The copy's Work also has these
                          differences as a patch.
                        properties:
                          firstDriftedObservedTime:
                            description: >-
                              Time is a wrapper around time.Time which supports correct marshaling to YAML
                              and JSON. Wrappers are provided for many of the factory methods that the time
                              package offers.
                            format: date-time
                            type: string
                          observationTime:
                            description: >-
                              Time is a wrapper around time.Time which supports correct marshaling to YAML
                              and JSON. Wrappers are provided for many of the factory methods that the time
                              package offers.
                            format: date-time
                            type: string
                          observedDrifts:
                            items:
                              description: >-
                                One field that differs. A string is shown without quotes, and any other value
                                as JSON. The side that lacks the field is left out.
                              properties:
                                path:
                                  description: A JSON pointer. A missing object is "/".
                                  type: string
                                valueInHub:
                                  type: string
                                valueInMember:
                                  type: string
                              required:
                              - path
                              type: object
                            type: array
                          omitted:
                            description: How many differences were cut from the list.
                            format: int64
                            type: integer
                          resourceIdentifier:
                            description: An object of any kind.
                            properties:
                              group:
                                type: string
                              kind:
                                type: string
                              name:
                                type: string
                              namespace:
                                type: string
                              version:
                                type: string
                            required:
                            - kind
                            - name
                            - version
                            type: object
                          targetClusterObservedGeneration:
                            format: int64
                            type: integer
                        required:
                        - firstDriftedObservedTime
                        - observationTime
                        - observedDrifts
                        - resourceIdentifier
                        type: object
                      type: array
                  required:
                  - clusterName
                  type: object
                type: array
              revision:
                description: The revision that this status describes.
                type: string
              schedulerObservedGeneration:
                description: The binding's last generation that was scheduled. lastScheduledTime says when.
                format: int64
                type: integer
              schedulerObservingAffinityName:
                description: The affinity term in use.
                type: string
              summary:
                description: Exact counts of clusters by state.
                properties:
                  degraded:
                    default: 0
                    description: Not ready within the progress deadline.
                    format: int32
                    type: integer
                  drifted:
                    default: 0
                    description: Has drift that is not repaired, or under ReportDiff, a diff.
                    format: int32
                    type: integer
                  excused:
                    description: How many of the unreachable ones maxSilent excuses.
                    format: int32
                    type: integer
                  failed:
                    default: 0
                    description: The member refused the current revision, or an override failed.
                    format: int32
                    type: integer
                  leaving:
                    default: 0
                    description: Clusters that still have a copy, and should not.
                    format: int32
                    type: integer
                  omitted:
                    description: Entries that were cut from aggregatedStatus.
                    format: int32
                    type: integer
                  omittedPlacements:
                    description: Entries that were cut from placementStatuses.
                    format: int32
                    type: integer
                  progressing:
                    default: 0
                    description: >-
                      Waiting for the current revision, as when suspended or in a rollout, or for it
                      to become healthy.
                    format: int32
                    type: integer
                  ready:
                    default: 0
                    format: int32
                    type: integer
                  targets:
                    default: 0
                    description: >-
                      Clusters that should have a copy. It is the sum of ready, progressing,
                      degraded, drifted, failed and unreachable.
                    format: int32
                    type: integer
                  unreachable:
                    default: 0
                    description: The cluster is unreachable, so the copy's state is unknown.
                    format: int32
                    type: integer
                type: object
                x-kubernetes-map-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
