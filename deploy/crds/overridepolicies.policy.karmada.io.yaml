# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "2"
  name: overridepolicies.policy.karmada.io
spec:
  group: policy.karmada.io
  names:
    categories:
    - karmada-io
    - towline
    kind: OverridePolicy
    listKind: OverridePolicyList
    plural: overridepolicies
    shortNames:
    - op
    singular: overridepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.matched
      name: Matched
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
        description: Changes that are made to the copies on some clusters.
        properties:
          metadata:
            type: object
          spec:
            description: Changes that are made to the copies on some clusters.
            properties:
              overrideRules:
                description: The rules, which run in order.
                items:
                  properties:
                    overriders:
                      description: >-
                        The changes to make. They run in the order image, command, args, labels,
                        annotations, field, plaintext.
                      properties:
                        annotationsOverrider:
                          items:
                            description: >-
                              Changes labels or annotations. Add sets keys, replace changes only keys that
                              exist, and remove deletes keys whatever their value.
                            properties:
                              operator:
                                enum:
                                - add
                                - remove
                                - replace
                                type: string
                              value:
                                additionalProperties:
                                  type: string
                                type: object
                            required:
                            - operator
                            - value
                            type: object
                          type: array
                        argsOverrider:
                          items:
                            description: >-
                              Appends words to a container's command or arguments, or removes every equal
                              word.
                            properties:
                              containerName:
                                type: string
                              operator:
                                enum:
                                - add
                                - remove
                                type: string
                              value:
                                items:
                                  type: string
                                type: array
                            required:
                            - containerName
                            - operator
                            type: object
                          type: array
                        commandOverrider:
                          items:
                            description: >-
                              Appends words to a container's command or arguments, or removes every equal
                              word.
                            properties:
                              containerName:
                                type: string
                              operator:
                                enum:
                                - add
                                - remove
                                type: string
                              value:
                                items:
                                  type: string
                                type: array
                            required:
                            - containerName
                            - operator
                            type: object
                          type: array
                        fieldOverrider:
                          items:
                            description: >-
                              Patches a JSON or YAML document that is held in a string. YAML loses its
                              comments and layout.
                            properties:
                              fieldPath:
                                pattern: ^(/([^/~]|~[01])*)*$
                                type: string
                              json:
                                items:
                                  properties:
                                    operator:
                                      enum:
                                      - add
                                      - remove
                                      - replace
                                      type: string
                                    subPath:
                                      pattern: ^(/([^/~]|~[01])*)*$
                                      type: string
                                    value:
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - operator
                                  - subPath
                                  type: object
                                type: array
                              yaml:
                                items:
                                  properties:
                                    operator:
                                      enum:
                                      - add
                                      - remove
                                      - replace
                                      type: string
                                    subPath:
                                      pattern: ^(/([^/~]|~[01])*)*$
                                      type: string
                                    value:
                                      x-kubernetes-preserve-unknown-fields: true
                                  required:
                                  - operator
                                  - subPath
                                  type: object
                                type: array
                            required:
                            - fieldPath
                            type: object
                          type: array
                        imageOverrider:
                          items:
                            description: Changes one part of an image's name. Add appends to it.
                            properties:
                              component:
                                enum:
                                - Registry
                                - Repository
                                - Tag
                                type: string
                              operator:
                                enum:
                                - add
                                - remove
                                - replace
                                type: string
                              predicate:
                                description: >-
                                  Which image to change. Absent means that of every container, but no init
                                  container, of a built-in workload other than a CronJob.
                                properties:
                                  path:
                                    description: A JSON pointer to the image.
                                    pattern: ^(/([^/~]|~[01])*)*$
                                    type: string
                                required:
                                - path
                                type: object
                              value:
                                type: string
                            required:
                            - component
                            - operator
                            type: object
                          type: array
                        labelsOverrider:
                          items:
                            description: >-
                              Changes labels or annotations. Add sets keys, replace changes only keys that
                              exist, and remove deletes keys whatever their value.
                            properties:
                              operator:
                                enum:
                                - add
                                - remove
                                - replace
                                type: string
                              value:
                                additionalProperties:
                                  type: string
                                type: object
                            required:
                            - operator
                            - value
                            type: object
                          type: array
                        plaintext:
                          items:
                            description: One step of an RFC 6902 patch. A negative index counts from a list's end.
                            properties:
                              operator:
                                enum:
                                - add
                                - remove
                                - replace
                                type: string
                              path:
                                type: string
                              value:
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - operator
                            - path
                            type: object
                          type: array
                      type: object
                    targetCluster:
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
                  required:
                  - overriders
                  type: object
                maxItems: 1000
                type: array
              overriders:
                description: >-
                  The changes to make. They run in the order image, command, args, labels,
                  annotations, field, plaintext.
                properties:
                  annotationsOverrider:
                    items:
                      description: >-
                        Changes labels or annotations. Add sets keys, replace changes only keys that
                        exist, and remove deletes keys whatever their value.
                      properties:
                        operator:
                          enum:
                          - add
                          - remove
                          - replace
                          type: string
                        value:
                          additionalProperties:
                            type: string
                          type: object
                      required:
                      - operator
                      - value
                      type: object
                    type: array
                  argsOverrider:
                    items:
                      description: >-
                        Appends words to a container's command or arguments, or removes every equal
                        word.
                      properties:
                        containerName:
                          type: string
                        operator:
                          enum:
                          - add
                          - remove
                          type: string
                        value:
                          items:
                            type: string
                          type: array
                      required:
                      - containerName
                      - operator
                      type: object
                    type: array
                  commandOverrider:
                    items:
                      description: >-
                        Appends words to a container's command or arguments, or removes every equal
                        word.
                      properties:
                        containerName:
                          type: string
                        operator:
                          enum:
                          - add
                          - remove
                          type: string
                        value:
                          items:
                            type: string
                          type: array
                      required:
                      - containerName
                      - operator
                      type: object
                    type: array
                  fieldOverrider:
                    items:
                      description: >-
                        Patches a JSON or YAML document that is held in a string. YAML loses its
                        comments and layout.
                      properties:
                        fieldPath:
                          pattern: ^(/([^/~]|~[01])*)*$
                          type: string
                        json:
                          items:
                            properties:
                              operator:
                                enum:
                                - add
                                - remove
                                - replace
                                type: string
                              subPath:
                                pattern: ^(/([^/~]|~[01])*)*$
                                type: string
                              value:
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - operator
                            - subPath
                            type: object
                          type: array
                        yaml:
                          items:
                            properties:
                              operator:
                                enum:
                                - add
                                - remove
                                - replace
                                type: string
                              subPath:
                                pattern: ^(/([^/~]|~[01])*)*$
                                type: string
                              value:
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - operator
                            - subPath
                            type: object
                          type: array
                      required:
                      - fieldPath
                      type: object
                    type: array
                  imageOverrider:
                    items:
                      description: Changes one part of an image's name. Add appends to it.
                      properties:
                        component:
                          enum:
                          - Registry
                          - Repository
                          - Tag
                          type: string
                        operator:
                          enum:
                          - add
                          - remove
                          - replace
                          type: string
                        predicate:
                          description: >-
                            Which image to change. Absent means that of every container, but no init
                            container, of a built-in workload other than a CronJob.
                          properties:
                            path:
                              description: A JSON pointer to the image.
                              pattern: ^(/([^/~]|~[01])*)*$
                              type: string
                          required:
                          - path
                          type: object
                        value:
                          type: string
                      required:
                      - component
                      - operator
                      type: object
                    type: array
                  labelsOverrider:
                    items:
                      description: >-
                        Changes labels or annotations. Add sets keys, replace changes only keys that
                        exist, and remove deletes keys whatever their value.
                      properties:
                        operator:
                          enum:
                          - add
                          - remove
                          - replace
                          type: string
                        value:
                          additionalProperties:
                            type: string
                          type: object
                      required:
                      - operator
                      - value
                      type: object
                    type: array
                  plaintext:
                    items:
                      description: One step of an RFC 6902 patch. A negative index counts from a list's end.
                      properties:
                        operator:
                          enum:
                          - add
                          - remove
                          - replace
                          type: string
                        path:
                          type: string
                        value:
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - operator
                      - path
                      type: object
                    type: array
                type: object
              resourceSelectors:
                description: The templates to change. Absent means every template in the policy's scope.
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
                type: array
              targetCluster:
                description: With overriders, the older way of writing one rule.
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
              towline:
                description: Towline's own fields.
                properties:
                  substitute:
                    description: >-
                      Fills `${cluster.name}`, `${cluster.region}`, `${cluster.labels.KEY}` and
                      `${cluster.annotations.KEY}` in the overriders' string values. `${cluster.region:-eu}`
                      has a default, and `$${cluster.name}` is not filled.
                    type: boolean
                type: object
            type: object
            x-kubernetes-validations:
            - message: overrideRules cannot be set with the older targetCluster and overriders
              rule: >-
                size(self.?overrideRules.orValue([])) == 0 || !has(self.targetCluster) &&
                (!has(self.overriders) || !(has(self.overriders.plaintext) ||
                has(self.overriders.imageOverrider) || has(self.overriders.commandOverrider) ||
                has(self.overriders.argsOverrider) || has(self.overriders.labelsOverrider) ||
                has(self.overriders.annotationsOverrider) || has(self.overriders.fieldOverrider)))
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
