# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "2"
  name: clustertaintpolicies.policy.karmada.io
spec:
  group: policy.karmada.io
  names:
    categories:
    - towline
    kind: ClusterTaintPolicy
    listKind: ClusterTaintPolicyList
    plural: clustertaintpolicies
    singular: clustertaintpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.matched
      name: Matched
      type: integer
    - jsonPath: .status.tainted
      name: Tainted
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
          Adds taints to clusters, and removes them, by the clusters' conditions. It
          removes no taint that was set by hand. Deleting it removes none at all.
        properties:
          metadata:
            type: object
          spec:
            description: >-
              Adds taints to clusters, and removes them, by the clusters' conditions. It
              removes no taint that was set by hand. Deleting it removes none at all.
            properties:
              addOnConditions:
                description: The taints are added while all of these hold. An empty list never holds.
                items:
                  description: A condition that the cluster lacks fails both In and NotIn.
                  properties:
                    conditionType:
                      description: "The type of a condition in the Cluster's status: the hub's, or another controller's."
                      maxLength: 316
                      minLength: 1
                      type: string
                    operator:
                      enum:
                      - In
                      - NotIn
                      type: string
                    statusValues:
                      description: Each is "True", "False" or "Unknown".
                      items:
                        type: string
                      maxItems: 16
                      type: array
                  required:
                  - conditionType
                  - operator
                  - statusValues
                  type: object
                maxItems: 64
                type: array
              removeOnConditions:
                description: >-
                  The taints are removed while all of these hold. An empty list never holds.
                  While both lists hold, nothing changes.
                items:
                  description: A condition that the cluster lacks fails both In and NotIn.
                  properties:
                    conditionType:
                      description: "The type of a condition in the Cluster's status: the hub's, or another controller's."
                      maxLength: 316
                      minLength: 1
                      type: string
                    operator:
                      enum:
                      - In
                      - NotIn
                      type: string
                    statusValues:
                      description: Each is "True", "False" or "Unknown".
                      items:
                        type: string
                      maxItems: 16
                      type: array
                  required:
                  - conditionType
                  - operator
                  - statusValues
                  type: object
                maxItems: 64
                type: array
              taints:
                items:
                  properties:
                    effect:
                      description: NoExecute moves only what failover would move.
                      enum:
                      - NoSchedule
                      - NoExecute
                      type: string
                    key:
                      maxLength: 317
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    value:
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: taints must be unique by key and effect
                  rule: self.all(a, self.exists_one(b, b.key == a.key && b.effect == a.effect))
                - message: >-
                    cluster.karmada.io/unschedulable and towline.dev/drain are the taints of cordon
                    and drain; use a key of your own
                  rule: >-
                    self.all(t, t.key != 'cluster.karmada.io/unschedulable' && t.key !=
                    'towline.dev/drain')
              targetClusters:
                description: >-
                  Absent means every cluster. A cluster that stops matching loses this policy's
                  taints.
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
            - taints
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
              matched:
                default: 0
                description: How many clusters it targets.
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
              tainted:
                default: 0
                description: How many of those have one of its taints from a policy.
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
