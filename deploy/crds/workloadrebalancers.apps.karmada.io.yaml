# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "2"
  name: workloadrebalancers.apps.karmada.io
spec:
  group: apps.karmada.io
  names:
    categories:
    - towline
    kind: WorkloadRebalancer
    listKind: WorkloadRebalancerList
    plural: workloadrebalancers
    singular: workloadrebalancer
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.finishTime
      name: Finished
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
        description: >-
          Has each of some workloads scheduled afresh, once. A workload that is not safe
          to move stays.
        properties:
          metadata:
            type: object
          spec:
            description: >-
              Has each of some workloads scheduled afresh, once. A workload that is not safe
              to move stays.
            properties:
              ttlSecondsAfterFinished:
                description: >-
                  The hub deletes the rebalancer this long after it has finished. Absent means
                  never.
                format: int32
                minimum: 0
                type: integer
              workloads:
                description: A workload that is added later is rescheduled then.
                items:
                  description: A template. Of its API version, only the group counts.
                  properties:
                    apiVersion:
                      maxLength: 317
                      minLength: 1
                      type: string
                    kind:
                      maxLength: 63
                      minLength: 1
                      type: string
                    name:
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      description: Absent for a cluster-scoped object.
                      maxLength: 63
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  type: object
                maxItems: 1000
                minItems: 1
                type: array
            required:
            - workloads
            type: object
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
              finishTime:
                description: When the last workload got its result.
                format: date-time
                type: string
              observedGeneration:
                default: 0
                description: >-
                  The generation that this status describes. While it is behind
                  metadata.generation, the rest is out of date.
                format: int64
                type: integer
              observedWorkloads:
                description: >-
                  Sorted by apiVersion, kind, namespace and name. A workload that was taken out
                  of the spec stays here if it was Successful, within 1,000 entries in all.
                items:
                  properties:
                    listedIn:
                      description: >-
                        The generation in which the hub first saw it listed. Absent once it is no
                        longer listed.
                      format: int64
                      type: integer
                    message:
                      description: What moved, why nothing did, or what the hub waits for.
                      type: string
                    reason:
                      description: Why it failed, in one word.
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
                    workload:
                      description: A template. Of its API version, only the group counts.
                      properties:
                        apiVersion:
                          maxLength: 317
                          minLength: 1
                          type: string
                        kind:
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          maxLength: 253
                          minLength: 1
                          type: string
                        namespace:
                          description: Absent for a cluster-scoped object.
                          maxLength: 63
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      type: object
                  required:
                  - workload
                  type: object
                type: array
              phase:
                description: Sums the conditions up in one word.
                enum:
                - Ready
                - Progressing
                - Terminating
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
