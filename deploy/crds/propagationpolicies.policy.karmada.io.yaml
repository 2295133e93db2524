# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "1"
  name: propagationpolicies.policy.karmada.io
spec:
  group: policy.karmada.io
  names:
    categories:
    - karmada-io
    - towline
    kind: PropagationPolicy
    listKind: PropagationPolicyList
    plural: propagationpolicies
    shortNames:
    - pp
    singular: propagationpolicy
  scope: Namespaced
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
                description: Towline does not support activationPreference.
                type: string
                x-kubernetes-validations:
                - message: Towline does not support activationPreference
                  rule: self == ''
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
                description: Towline does not support dependentOverrides.
                items:
                  type: string
                type: array
                x-kubernetes-validations:
                - message: Towline does not support dependentOverrides
                  rule: size(self) == 0
              failover:
                description: Towline does not support failover.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: Towline does not support failover
                  rule: "false"
              placement:
                description: Which clusters get a copy, and how replicas are shared among them.
                properties:
                  clusterAffinities:
                    description: Towline does not support clusterAffinities.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                    x-kubernetes-validations:
                    - message: Towline does not support clusterAffinities
                      rule: size(self) == 0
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
                        description: Towline does not support fieldSelector.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - message: Towline does not support fieldSelector
                          rule: "false"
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
                    description: Towline does not support clusterTolerations.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                    x-kubernetes-validations:
                    - message: Towline does not support clusterTolerations
                      rule: size(self) == 0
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
                          dynamicWeight:
                            description: Towline does not support dynamicWeight.
                            type: string
                            x-kubernetes-validations:
                            - message: Towline does not support dynamicWeight
                              rule: self == ''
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
                                    fieldSelector:
                                      description: Towline does not support fieldSelector.
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                      x-kubernetes-validations:
                                      - message: Towline does not support fieldSelector
                                        rule: "false"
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
                    description: Towline does not support spreadConstraints.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                    x-kubernetes-validations:
                    - message: Towline does not support spreadConstraints
                      rule: size(self) == 0
                  workloadAffinity:
                    description: Towline does not support workloadAffinity.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: Towline does not support workloadAffinity
                      rule: "false"
                type: object
              preemption:
                description: Towline does not support preemption other than Never.
                type: string
                x-kubernetes-validations:
                - message: Towline does not support preemption other than Never
                  rule: self == 'Never'
              preserveResourcesOnDeletion:
                description: Leave the copies in place, unmanaged, where they would otherwise be deleted.
                type: boolean
              priority:
                default: 0
                description: Among policies of one kind that select an unclaimed template, the largest wins.
                format: int32
                type: integer
              propagateDeps:
                description: Towline does not support propagateDeps.
                type: boolean
                x-kubernetes-validations:
                - message: Towline does not support propagateDeps
                  rule: "!self"
              resourceSelectors:
                description: The templates that this policy selects. One selector that matches is enough.
                items:
                  properties:
                    apiVersion:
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
                      description: A PropagationPolicy selects only in its own namespace.
                      maxLength: 63
                      type: string
                  required:
                  - apiVersion
                  - kind
                  type: object
                maxItems: 1000
                minItems: 1
                type: array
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
                type: object
            required:
            - resourceSelectors
            type: object
            x-kubernetes-validations:
            - message: "ignorePaths cannot hold the replica count when replicas are Divided: the hub must set each cluster's share"
              rule: "!has(self.placement) || !has(self.placement.replicaScheduling) || self.placement.replicaScheduling.replicaSchedulingType != 'Divided' || !has(self.towline) || !has(self.towline.applyStrategy) || !has(self.towline.applyStrategy.ignorePaths) || !self.towline.applyStrategy.ignorePaths.exists(p, p in ['/spec', '/spec/replicas', '/spec/parallelism'])"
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
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              matched:
                default: 0
                description: How many templates this policy governs.
                format: int32
                type: integer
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
              ready:
                default: 0
                description: How many of those are Ready under this generation of the policy.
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
