# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "1"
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
                description: Towline does not support suspendDispatching.
                type: boolean
                x-kubernetes-validations:
                - message: Towline does not support suspendDispatching
                  rule: "!self"
              towline:
                default: {}
                description: Towline's own fields.
                properties:
                  followsContents:
                    description: A Namespace that is here only because objects in it are.
                    type: boolean
                  remove:
                    description: The order to remove the object from the member. Nothing else does that.
                    type: boolean
                  removeReason:
                    description: >-
                      Why removal was ordered. A Replaced order is withdrawn if the replacement stops
                      being Ready.
                    enum:
                    - TemplateDeleted
                    - Replaced
                    - NoLongerWanted
                    type: string
                  replicas:
                    description: This cluster's share of the replicas.
                    format: int32
                    type: integer
                  revision:
                    description: The binding's revision that this Work was made from.
                    type: string
                  whenToTakeOver:
                    description: What to do about an object of the same name that Towline did not make.
                    enum:
                    - Never
                    - Always
                    type: string
                type: object
              workload:
                properties:
                  manifests:
                    description: Exactly one object.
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
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              manifestStatuses:
                description: The object as the agent last saw it.
                items:
                  properties:
                    health:
                      default: Unknown
                      enum:
                      - Healthy
                      - Unhealthy
                      - Unknown
                      type: string
                    identifier:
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
                    description: Lets a reconnecting agent skip a report that is already stored.
                    type: string
                  generation:
                    description: The generation that it is about. It counts for no other.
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
                    - Removing
                    - Removed
                    type: string
                  workUID:
                    description: The Work that it is about. A status restored from a backup names another.
                    type: string
                required:
                - digest
                - generation
                - state
                - workUID
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
