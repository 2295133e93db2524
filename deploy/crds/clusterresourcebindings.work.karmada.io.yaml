# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "1"
  name: clusterresourcebindings.work.karmada.io
spec:
  group: work.karmada.io
  names:
    categories:
    - karmada-io
    - towline
    kind: ClusterResourceBinding
    listKind: ClusterResourceBindingList
    plural: clusterresourcebindings
    shortNames:
    - crb
    singular: clusterresourcebinding
  scope: Cluster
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
                description: Towline does not support failover.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: Towline does not support failover
                  rule: "false"
              gracefulEvictionTasks:
                description: Towline does not support gracefulEvictionTasks.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                x-kubernetes-validations:
                - message: Towline does not support gracefulEvictionTasks
                  rule: size(self) == 0
              placement:
                description: Which clusters get a copy, and how replicas are shared among them.
                properties:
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
                  replicaScheduling:
                    description: Absent means Duplicated.
                    properties:
                      replicaDivisionPreference:
                        enum:
                        - Aggregated
                        - Weighted
                        type: string
                        x-kubernetes-validations:
                        - message: Towline does not support Aggregated division; use Weighted
                          rule: self != 'Aggregated'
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
                          staticWeightList:
                            description: >-
                              A cluster weighs as much as its largest matching entry. One that no entry
                              matches gets no replicas, unless that is true of all.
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
                type: object
              preserveResourcesOnDeletion:
                description: Leave the copies in place, unmanaged, where they would otherwise be deleted.
                type: boolean
              propagateDeps:
                description: Towline does not support propagateDeps.
                type: boolean
                x-kubernetes-validations:
                - message: Towline does not support propagateDeps
                  rule: "!self"
              replicaRequirements:
                description: Towline does not support replicaRequirements.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: Towline does not support replicaRequirements
                  rule: "false"
              replicas:
                description: The template's replica count, for kinds that have one.
                format: int32
                type: integer
              requiredBy:
                description: Towline does not support requiredBy.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                x-kubernetes-validations:
                - message: Towline does not support requiredBy
                  rule: size(self) == 0
              rescheduleTriggeredAt:
                description: Towline does not support rescheduleTriggeredAt.
                type: string
                x-kubernetes-validations:
                - message: Towline does not support rescheduleTriggeredAt
                  rule: self == ''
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
                    description: The template's version when its content was last taken.
                    type: string
                  uid:
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
              schedulePriority:
                description: Towline does not support schedulePriority.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: Towline does not support schedulePriority
                  rule: "false"
              schedulerName:
                description: Towline does not support schedulerName other than default-scheduler.
                type: string
                x-kubernetes-validations:
                - message: Towline does not support schedulerName other than default-scheduler
                  rule: self == 'default-scheduler'
              suspension:
                description: Towline does not support suspension.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: Towline does not support suspension
                  rule: "false"
              towline:
                default: {}
                description: Towline's own fields.
                properties:
                  applyStrategy:
                    description: How the agent writes an object, and what it does when the member's copy differs.
                    properties:
                      comparisonOption:
                        default: PartialComparison
                        description: FullComparison also reports what others added. It does not remove that.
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
                      whenToApply:
                        default: Always
                        description: >-
                          Always puts drift right. IfNotDrifted reports it and leaves it, until the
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
                  contentHash:
                    description: A hash of the template's user content.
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
                  remove:
                    description: The template was deleted. The binding goes when its last copy has.
                    type: boolean
                  replacements:
                    description: >-
                      Clusters that take over from copies which are leaving. Those copies stay until
                      all of these are Ready.
                    items:
                      type: string
                    type: array
                  revision:
                    description: A hash of that content and of the policy's rules.
                    type: string
                  tiesGoToLast:
                    description: >-
                      In a division, the last cluster by name wins a tie. The template's first UID
                      decided this, so that a restore with new UIDs moves nothing.
                    type: boolean
                type: object
              workloadAffinityGroups:
                description: Towline does not support workloadAffinityGroups.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: Towline does not support workloadAffinityGroups
                  rule: "false"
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
                  One entry per cluster, by name. Past 200 clusters or 512 KiB it holds the
                  worst, and the Works hold the rest.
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
                      description: The revision that was last applied there.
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
                    status:
                      description: The copy's status on the member.
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - clusterName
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
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                default: 0
                description: >-
                  The generation that this status describes. While it is behind
                  metadata.generation, the rest is out of date.
                format: int64
                type: integer
              phase:
                description: Sums the conditions up in one word.
                enum:
                - Ready
                - Progressing
                - Terminating
                type: string
              placementStatuses:
                description: The clusters whose copy differs from the template, within the same bounds.
                items:
                  properties:
                    clusterName:
                      type: string
                    diffedPlacements:
                      items:
                        description: How one copy differs from the template. Its Work also has this as a patch.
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
                                One field that differs. Strings are bare and other values JSON; an absent side
                                is left out.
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
                        description: How one copy differs from the template. Its Work also has this as a patch.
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
                                One field that differs. Strings are bare and other values JSON; an absent side
                                is left out.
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
                    description: Has drift that is not put right, or under ReportDiff, a diff.
                    format: int32
                    type: integer
                  failed:
                    default: 0
                    description: The member refused the current revision.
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
                    description: Waiting for the current revision, or for it to become healthy.
                    format: int32
                    type: integer
                  ready:
                    default: 0
                    format: int32
                    type: integer
                  targets:
                    default: 0
                    description: Clusters that should have a copy. The next six counts add up to this.
                    format: int32
                    type: integer
                  unreachable:
                    default: 0
                    description: Out of touch, so nothing is known.
                    format: int32
                    type: integer
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
