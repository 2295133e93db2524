# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "2"
  name: accessrequests.towline.dev
spec:
  group: towline.dev
  names:
    categories:
    - towline
    kind: AccessRequest
    listKind: AccessRequestList
    plural: accessrequests
    shortNames:
    - areq
    singular: accessrequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.user
      name: User
      type: string
    - jsonPath: .spec.clusterRef.name
      name: Cluster
      type: string
    - jsonPath: .spec.role
      name: Role
      type: string
    - jsonPath: .status.expiresAt
      name: Expires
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
          Asks for a role in this namespace on one cluster, for a time. It cannot be
          changed.
        properties:
          metadata:
            type: object
          spec:
            description: >-
              Asks for a role in this namespace on one cluster, for a time. It cannot be
              changed.
            properties:
              clusterRef:
                properties:
                  name:
                    maxLength: 48
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
              duration:
                description: How long the role lasts once it is granted, such as 1h30m. At most 168h.
                maxLength: 21
                minLength: 2
                pattern: ^([0-9]{1,6}h)?([0-9]{1,6}m)?([0-9]{1,6}s)?$
                type: string
                x-kubernetes-validations:
                - message: the duration must be more than zero, and at most 168h
                  rule: duration(self) > duration('0s') && duration(self) <= duration('168h')
              reason:
                description: Why you need it, for whoever approves.
                maxLength: 1024
                minLength: 1
                pattern: \S
                type: string
              role:
                description: The member's ClusterRole of this name.
                enum:
                - view
                - edit
                - admin
                type: string
              user:
                description: Your user name, as `kubectl auth whoami` prints it. Any other is refused.
                maxLength: 512
                minLength: 1
                type: string
            required:
            - clusterRef
            - duration
            - reason
            - role
            - user
            type: object
            x-kubernetes-validations:
            - message: an AccessRequest cannot be changed; make another
              rule: self == oldSelf
          status:
            default:
              observedGeneration: 0
              phase: Pending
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
              decision:
                description: "`towline approve` and `deny` write it. A denial is final."
                properties:
                  approved:
                    type: boolean
                  by:
                    description: The name of the user who decided. Any other is refused.
                    maxLength: 512
                    minLength: 1
                    type: string
                required:
                - approved
                - by
                type: object
              expiresAt:
                description: The hub sets it when it grants the role. It can only be brought forward.
                format: date-time
                pattern: ^2[0-9]{3}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-5][0-9]:[0-5][0-9]Z$
                type: string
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
                - Pending
                - Granted
                - Denied
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
