# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "2"
  name: placementlimits.towline.dev
spec:
  group: towline.dev
  names:
    categories:
    - towline
    kind: PlacementLimit
    listKind: PlacementLimitList
    plural: placementlimits
    shortNames:
    - plimit
    singular: placementlimit
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.matched
      name: Namespaces
      type: integer
    - jsonPath: .status.outside
      name: Outside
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
        description: >-
          Limits the PropagationPolicies and OverridePolicies of some namespaces. Where
          several limits select a namespace, all must be met. Copies outside a limit stay,
          are reported, and get no more changes.
        properties:
          metadata:
            type: object
          spec:
            description: >-
              Limits the PropagationPolicies and OverridePolicies of some namespaces. Where
              several limits select a namespace, all must be met. Copies outside a limit stay,
              are reported, and get no more changes.
            properties:
              clusters:
                description: The clusters that they may use, as in clusterAffinity. Absent means all.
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
              kinds:
                description: >-
                  The kinds that they may place or override, dependencies included. Absent means
                  all but ResourceQuota, LimitRange, NetworkPolicy, Role and RoleBinding.
                items:
                  properties:
                    group:
                      description: >-
                        Such as apps, with no version. Absent means the core group, which has Service
                        and ConfigMap.
                      maxLength: 253
                      pattern: ^[a-z0-9.-]*$
                      type: string
                    kind:
                      description: Such as Deployment, or "*" for every kind of the group.
                      maxLength: 63
                      pattern: ^([*]|[A-Za-z][A-Za-z0-9-]*)$
                      type: string
                  required:
                  - kind
                  type: object
                maxItems: 500
                type: array
              namespaceSelector:
                description: >-
                  More of them, by their labels on the hub. An empty selector takes every
                  namespace.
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
              namespaces:
                description: The namespaces that it limits, by name.
                items:
                  type: string
                maxItems: 1000
                type: array
              requireApproval:
                description: >-
                  Some clusters are sent only what is in an approved release, however the policy
                  is edited.
                properties:
                  clusters:
                    description: The clusters, as in clusterAffinity. Absent means all.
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
                  stage:
                    description: The name of the stage that must have been approved.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - stage
                type: object
              tolerableTaints:
                description: >-
                  The taints that they may tolerate, besides not-ready and unreachable. Absent
                  means none.
                items:
                  properties:
                    effect:
                      description: Absent means any.
                      enum:
                      - NoSchedule
                      - NoExecute
                      type: string
                    key:
                      maxLength: 317
                      minLength: 1
                      type: string
                    value:
                      description: Absent means any.
                      maxLength: 63
                      type: string
                  required:
                  - key
                  type: object
                maxItems: 64
                type: array
            type: object
            x-kubernetes-validations:
            - message: a limit needs namespaces or a namespaceSelector
              rule: size(self.?namespaces.orValue([])) > 0 || has(self.namespaceSelector)
            - message: "an empty clusterNames would allow every cluster; to allow nothing, set kinds: []"
              rule: size(self.?clusters.?clusterNames.orValue([''])) > 0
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
              matched:
                default: 0
                description: How many namespaces it selects.
                format: uint32
                minimum: 0
                type: integer
              observedGeneration:
                default: 0
                description: >-
                  The generation that this status describes. While it is behind
                  metadata.generation, the rest is out of date.
                format: int64
                type: integer
              outside:
                default: 0
                description: >-
                  How many templates have a copy outside it. The WithinLimits condition names the
                  first few.
                format: uint32
                minimum: 0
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
