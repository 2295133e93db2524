# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "2"
  name: resourceinterpretercustomizations.config.karmada.io
spec:
  group: config.karmada.io
  names:
    categories:
    - karmada-io
    - towline
    kind: ResourceInterpreterCustomization
    listKind: ResourceInterpreterCustomizationList
    plural: resourceinterpretercustomizations
    shortNames:
    - ric
    singular: resourceinterpretercustomization
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.target.apiVersion
      name: Target-API-Version
      type: string
    - jsonPath: .spec.target.kind
      name: Target-Kind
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
          Lua scripts that tell Towline how to understand a kind. Each replaces Towline's
          own answer.
        properties:
          metadata:
            type: object
          spec:
            description: >-
              Lua scripts that tell Towline how to understand a kind. Each replaces Towline's
              own answer.
            properties:
              customizations:
                default: {}
                description: >-
                  Where several rules have the same script for a kind, the first by name counts.
                  Those for dependencies add up.
                properties:
                  componentResource:
                    description: Towline does not support componentResource.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    x-kubernetes-validations:
                    - message: Towline does not support componentResource
                      rule: "false"
                  dependencyInterpretation:
                    description: >-
                      GetDependencies(template) returns a list of apiVersion, kind, and name or
                      labelSelector.
                    properties:
                      luaScript:
                        maxLength: 65536
                        type: string
                    required:
                    - luaScript
                    type: object
                  healthInterpretation:
                    description: >-
                      InterpretHealth(object) returns true or false, and with false it may return a
                      message.
                    properties:
                      luaScript:
                        maxLength: 65536
                        type: string
                    required:
                    - luaScript
                    type: object
                  replicaResource:
                    description: >-
                      GetReplicas(template) returns its count, and then nil or a table with
                      resourceRequest.
                    properties:
                      luaScript:
                        maxLength: 65536
                        type: string
                    required:
                    - luaScript
                    type: object
                  replicaRevision:
                    description: ReviseReplica(template, count) returns the template with that count.
                    properties:
                      luaScript:
                        maxLength: 65536
                        type: string
                    required:
                    - luaScript
                    type: object
                  retention:
                    description: >-
                      Retain(manifest, object) returns the manifest, with the member's values that
                      must stay.
                    properties:
                      luaScript:
                        maxLength: 65536
                        type: string
                    required:
                    - luaScript
                    type: object
                  statusAggregation:
                    description: AggregateStatus(template, items) returns the template with its summed status.
                    properties:
                      luaScript:
                        maxLength: 65536
                        type: string
                    required:
                    - luaScript
                    type: object
                  statusReflection:
                    description: ReflectStatus(object) returns the status to report.
                    properties:
                      luaScript:
                        maxLength: 65536
                        type: string
                    required:
                    - luaScript
                    type: object
                type: object
              target:
                description: The kind. The version must match too.
                properties:
                  apiVersion:
                    maxLength: 317
                    minLength: 1
                    type: string
                  kind:
                    maxLength: 317
                    minLength: 1
                    type: string
                required:
                - apiVersion
                - kind
                type: object
              towline:
                description: Towline's own fields.
                properties:
                  movable:
                    description: >-
                      Objects of the kind hold no data and may run twice for a while, so failover may
                      move them.
                    type: boolean
                type: object
            required:
            - target
            type: object
            x-kubernetes-validations:
            - message: a rule for Secrets may have only retention, so that no value can reach a status
              rule: >-
                self.target.apiVersion != 'v1' || self.target.kind != 'Secret' ||
                !has(self.customizations) || !(has(self.customizations.healthInterpretation) ||
                has(self.customizations.statusReflection) || has(self.customizations.statusAggregation) ||
                has(self.customizations.replicaResource) || has(self.customizations.replicaRevision)
                || has(self.customizations.dependencyInterpretation))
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
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
