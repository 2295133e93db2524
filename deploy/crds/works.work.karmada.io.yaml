# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "2"
  name: works.work.karmada.io
spec:
  group: work.karmada.io
  names:
    categories:
    - karmada-io
    - towline
    kind: Work
    listKind: WorkList
    plural: works
    shortNames:
    - wk
    singular: work
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workload.manifests[0].kind
      name: Workload-Kind
      type: string
    - jsonPath: .status.conditions[?(@.type=="Applied")].status
      name: Applied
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
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One object for one cluster. Deleting a Work deletes nothing on the member.
        properties:
          metadata:
            type: object
          spec:
            description: One object for one cluster. Deleting a Work deletes nothing on the member.
            properties:
              preserveResourcesOnDeletion:
                description: On removal, leave the object in place, unmanaged.
                type: boolean
              suspendDispatching:
                description: Apply and repair nothing. Status is still reported, and a removal still happens.
                type: boolean
              towline:
                default: {}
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
                  configs:
                    description: "With restartOnChange: the ConfigMaps and Secrets that the object's pods read."
                    items:
                      properties:
                        config:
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
                        digest:
                          description: >-
                            A hash of the data with which the pods were last restarted. Empty if Towline
                            has applied none.
                          type: string
                        mark:
                          description: >-
                            What stands for that data in the pod template's annotation. For a Secret it is
                            a keyed hash.
                          type: string
                        upcoming:
                          description: It is for the next revision, which waits until it is applied.
                          type: boolean
                      required:
                      - config
                      type: object
                    type: array
                  content:
                    description: "With stages: a hash of the object's content in the release that this cluster has."
                    type: string
                  contentHash:
                    description: The binding's contentHash at that revision.
                    type: string
                  dependencies:
                    description: The objects that must be on this cluster for as long as this object is.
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
                  dependencyRules:
                    description: The ResourceInterpreterCustomizations whose scripts named them.
                    items:
                      type: string
                    type: array
                  existsIsEnough:
                    description: >-
                      Towline has a rule for the object's kind, but a user has said that it is
                      healthy without a status.
                    type: boolean
                  followsContents:
                    description: >-
                      The object is a Namespace that is on this cluster only because objects in it
                      are.
                    type: boolean
                  heldRemoval:
                    description: >-
                      The template was deleted. The order to remove the object follows once the
                      webhooks, APIServices and custom resources that may need it have left this cluster.
                    properties:
                      reason:
                        description: The removeReason that the order will have.
                        enum:
                        - TemplateDeleted
                        - Replaced
                        - NoLongerWanted
                        - EvictedDirectly
                        - ClusterPurged
                        - Pruned
                        - TemplateOrphaned
                        - NamespaceDeleted
                        - StoppedFirst
                        - RolledBack
                        - TemplateDeletedRetainingClaims
                        type: string
                      since:
                        description: When the hub saw the deletion.
                        format: date-time
                        type: string
                    required:
                    - reason
                    - since
                    type: object
                    x-kubernetes-map-type: atomic
                  keepsClaims:
                    description: >-
                      Scheduling or an override has reduced this StatefulSet's replicas, so its
                      whenScaled is set to Retain on this cluster, which keeps their volume claims.
                    type: boolean
                  needsStatus:
                    description: >-
                      The object is a custom resource that is not healthy until a controller has
                      written its status.
                    type: boolean
                  onlyRequired:
                    description: The object is on this cluster only because workloads there need it.
                    type: boolean
                  policy:
                    description: The policy of a deleted template, if that policy's objects are removed in order.
                    properties:
                      name:
                        type: string
                      namespace:
                        description: Absent for a cluster-scoped object.
                        type: string
                    required:
                    - name
                    type: object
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
                  remove:
                    description: >-
                      The order to remove the object from the member. The agent removes an object
                      only on this order.
                    type: boolean
                  removeReason:
                    description: >-
                      Why removal was ordered. A Replaced order is withdrawn if the replacement stops
                      being Ready.
                    enum:
                    - TemplateDeleted
                    - Replaced
                    - NoLongerWanted
                    - EvictedDirectly
                    - ClusterPurged
                    - Pruned
                    - TemplateOrphaned
                    - NamespaceDeleted
                    - StoppedFirst
                    - RolledBack
                    - TemplateDeletedRetainingClaims
                    type: string
                  replicas:
                    description: This cluster's share of the replicas.
                    format: int32
                    type: integer
                  requiredBy:
                    description: The workloads on this cluster that have this object as a dependency.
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
                  resized:
                    description: >-
                      This cluster waits for its turn in a rollout, and was meanwhile given more
                      replicas of the revision that it has.
                    type: boolean
                  revision:
                    description: >-
                      The binding's revision that this Work was made from. A Secret's binding shows
                      it sealed.
                    type: string
                  scripts:
                    description: The scripts that the agent runs on the object.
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
                  servesOrphan:
                    description: >-
                      Pods that used this object were left running on this cluster. So scheduling
                      releases the object, and does not delete it.
                    type: boolean
                  servesUnmanaged:
                    description: >-
                      A workload that required this object was left running, unmanaged. So this
                      object is not deleted when its dependents are removed.
                    type: boolean
                  supports:
                    description: >-
                      One of the workloads that this object supports on this cluster. Set only if
                      they are the reason why it is here.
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
                  suppressDeletion:
                    description: >-
                      Failover has left this copy in place, under purgeMode Never. This stays set
                      after the binding's eviction task is gone.
                    type: boolean
                  templateGeneration:
                    description: >-
                      The template's generation at this revision, if a script reflects the object's
                      status.
                    format: int64
                    type: integer
                type: object
                x-kubernetes-map-type: atomic
              workload:
                properties:
                  manifests:
                    description: >-
                      Exactly one object. Of one that is larger than 16 KiB, the hub keeps only the
                      apiVersion, kind, namespace and name here, and in towline.dev/stored-as the ID of
                      the Secret towline-manifest-ID.
                    items:
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 1
                    minItems: 1
                    type: array
                required:
                - manifests
                type: object
            required:
            - workload
            type: object
          status:
            default:
              observedGeneration: 0
              phase: Progressing
            properties:
              appliedRevision:
                description: The revision that was last applied.
                type: string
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
              doubt:
                description: Why maxSilent does not excuse this cluster, if it is or falls out of touch.
                enum:
                - NewManifest
                - Failing
                type: string
              lastHealthy:
                description: The last manifest that was healthy on this cluster.
                properties:
                  manifestHash:
                    type: string
                  since:
                    description: Since when it has been healthy. Absent if it was later reported unhealthy.
                    format: date-time
                    type: string
                required:
                - manifestHash
                type: object
                x-kubernetes-map-type: atomic
              lastRepair:
                description: The latest drift that the agent repaired.
                properties:
                  count:
                    description: How many repairs the agent remembers making.
                    format: int64
                    type: integer
                  message:
                    type: string
                  time:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON. Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                required:
                - count
                - message
                - time
                type: object
              manifestStatuses:
                description: The object as the agent last saw it.
                items:
                  properties:
                    autoscaled:
                      description: >-
                        An autoscaler on the member has given the object another count than its
                        manifest has.
                      type: boolean
                    cause:
                      description: >-
                        What is wrong with the workload's pods, if the agent has found that. The
                        report's message begins with it.
                      type: string
                    diffDetails:
                      description: How the member's object differs from the manifest.
                      properties:
                        contested:
                          description: >-
                            Something keeps making the same change, so the agent waits longer between
                            repairs.
                          type: boolean
                        firstDiffedObservedTime:
                          description: >-
                            Time is a wrapper around time.Time which supports correct marshaling to YAML
                            and JSON. Wrappers are provided for many of the factory methods that the time
                            package offers.
                          format: date-time
                          type: string
                        managers:
                          description: The field managers that set the member's values.
                          items:
                            type: string
                          type: array
                        observationTime:
                          description: >-
                            When the differences last changed. The agent watches the object and does not
                            poll, so they have been the same since.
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
                        observedInMemberClusterGeneration:
                          format: int64
                          type: integer
                        omitted:
                          description: How many differences were cut from the list, which holds at most 100 and 32 KiB.
                          format: int64
                          type: integer
                        patch:
                          description: >-
                            An RFC 6902 patch that removes every difference from the member's object.
                            Absent if the object is missing, or if the patch is larger than 32 KiB or would hold a
                            Secret's value.
                          type: string
                      required:
                      - firstDiffedObservedTime
                      - observationTime
                      - observedDiffs
                      type: object
                    driftDetails:
                      description: How the member's object differs from the manifest.
                      properties:
                        contested:
                          description: >-
                            Something keeps making the same change, so the agent waits longer between
                            repairs.
                          type: boolean
                        firstDriftedObservedTime:
                          description: >-
                            Time is a wrapper around time.Time which supports correct marshaling to YAML
                            and JSON. Wrappers are provided for many of the factory methods that the time
                            package offers.
                          format: date-time
                          type: string
                        managers:
                          description: The field managers that set the member's values.
                          items:
                            type: string
                          type: array
                        observationTime:
                          description: >-
                            When the differences last changed. The agent watches the object and does not
                            poll, so they have been the same since.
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
                        observedInMemberClusterGeneration:
                          format: int64
                          type: integer
                        omitted:
                          description: How many differences were cut from the list, which holds at most 100 and 32 KiB.
                          format: int64
                          type: integer
                        patch:
                          description: >-
                            An RFC 6902 patch that removes every difference from the member's object.
                            Absent if the object is missing, or if the patch is larger than 32 KiB or would hold a
                            Secret's value.
                          type: string
                      required:
                      - firstDriftedObservedTime
                      - observationTime
                      - observedDrifts
                      type: object
                    ended:
                      description: The object is a Job that has ended, and is not run again.
                      type: boolean
                    health:
                      default: Unknown
                      enum:
                      - Healthy
                      - Unhealthy
                      - Unknown
                      type: string
                    identifier:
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
                        ordinal:
                          format: int32
                          type: integer
                        resource:
                          description: The kind's plural name.
                          type: string
                        version:
                          type: string
                      required:
                      - kind
                      - name
                      - ordinal
                      - resource
                      - version
                      type: object
                    left:
                      description: >-
                        The agent left the object in place, as an orphan, because deleting it would
                        have deleted data.
                      type: boolean
                    status:
                      description: The object's status on the member.
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-preserve-unknown-fields: true
                    statusOmitted:
                      description: >-
                        The object has a status, but it is larger than 32 KiB or nested more than 32
                        deep.
                      type: boolean
                  required:
                  - identifier
                  type: object
                type: array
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
              report:
                description: The agent's latest report, from which the conditions are derived.
                properties:
                  digest:
                    description: >-
                      A hash of the report, which lets a reconnecting agent skip a report that is
                      already stored.
                    type: string
                  generation:
                    description: >-
                      The Work's generation that the report is about. The report counts for no other
                      generation.
                    format: int64
                    type: integer
                  message:
                    type: string
                  state:
                    enum:
                    - Healthy
                    - RollingOut
                    - Unhealthy
                    - HealthUnknown
                    - Failed
                    - Suspended
                    - Removing
                    - Removed
                    type: string
                  workUID:
                    description: >-
                      The UID of the Work that the report is about. In a status restored from a
                      backup, it is not this Work's.
                    type: string
                required:
                - digest
                - generation
                - state
                - workUID
                type: object
                x-kubernetes-map-type: atomic
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
