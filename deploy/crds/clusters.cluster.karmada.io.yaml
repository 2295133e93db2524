# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "2"
  name: clusters.cluster.karmada.io
spec:
  group: cluster.karmada.io
  names:
    categories:
    - towline
    kind: Cluster
    listKind: ClusterList
    plural: clusters
    singular: cluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.kubernetesVersion
      name: Version
      type: string
    - jsonPath: .spec.syncMode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.orphans.count
      name: Orphans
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
          A member of the fleet. Deleting it revokes its agent's access, and leaves its
          workloads running.
        properties:
          metadata:
            properties:
              name:
                maxLength: 48
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
            type: object
          spec:
            description: >-
              A member of the fleet. Deleting it revokes its agent's access, and leaves its
              workloads running.
            properties:
              apiEndpoint:
                description: Towline does not support apiEndpoint.
                type: string
                x-kubernetes-validations:
                - message: Towline does not support apiEndpoint
                  rule: self == ''
              id:
                description: The UID of the member's kube-system namespace. Set on joining.
                type: string
              impersonatorSecretRef:
                description: Towline does not support impersonatorSecretRef.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: Towline does not support impersonatorSecretRef
                  rule: "false"
              insecureSkipTLSVerification:
                description: Towline does not support insecureSkipTLSVerification.
                type: boolean
                x-kubernetes-validations:
                - message: Towline does not support insecureSkipTLSVerification
                  rule: "!self"
              provider:
                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                type: string
              proxyHeader:
                description: Towline does not support proxyHeader.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: Towline does not support proxyHeader
                  rule: "false"
              proxyURL:
                description: Towline does not support proxyURL.
                type: string
                x-kubernetes-validations:
                - message: Towline does not support proxyURL
                  rule: self == ''
              region:
                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                type: string
              resourceModels:
                description: Towline does not support resourceModels.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                x-kubernetes-validations:
                - message: Towline does not support resourceModels
                  rule: size(self) == 0
              secretRef:
                description: Towline does not support secretRef.
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: Towline does not support secretRef
                  rule: "false"
              syncMode:
                default: Pull
                enum:
                - Push
                - Pull
                type: string
                x-kubernetes-validations:
                - message: Towline's members only dial out, so syncMode must be Pull
                  rule: self == 'Pull'
              taints:
                description: >-
                  An object that does not tolerate these taints is not scheduled to this cluster,
                  unless it is there already.
                items:
                  properties:
                    effect:
                      enum:
                      - NoSchedule
                      - NoExecute
                      type: string
                    key:
                      maxLength: 317
                      pattern: >-
                        ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      type: string
                    timeAdded:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON. Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    value:
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-validations:
                - message: taints must be unique by key and effect
                  rule: self.all(a, self.exists_one(b, b.key == a.key && b.effect == a.effect))
              towline:
                description: >-
                  Towline's own fields. If an update leaves them out altogether, the hub puts
                  them back.
                properties:
                  keyFingerprint:
                    description: The SHA-256 of the agent's public key. Set on joining; no other key may connect.
                    type: string
                  purge:
                    description: >-
                      The order to remove every copy from this cluster, even one that has nowhere
                      else to go.
                    type: boolean
                type: object
              zone:
                description: The older way of giving one zone.
                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                type: string
              zones:
                items:
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                  type: string
                type: array
            type: object
            x-kubernetes-validations:
            - message: zone and zones cannot both be set
              rule: self.?zone.orValue('') == '' || size(self.?zones.orValue([])) == 0
          status:
            default:
              observedGeneration: 0
              phase: Progressing
            properties:
              agentVersion:
                type: string
              apiEnablements:
                description: The kinds that the member serves.
                items:
                  properties:
                    groupVersion:
                      type: string
                    resources:
                      default: []
                      items:
                        properties:
                          kind:
                            type: string
                          name:
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      type: array
                  required:
                  - groupVersion
                  type: object
                type: array
              certificateAuthority:
                description: The SHA-256 of the CA that signed the agent's certificate.
                type: string
              certificateExpiry:
                description: When the agent's certificate expires.
                format: date-time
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
              kubernetesVersion:
                type: string
              lastHeartbeatTime:
                description: When the agent was last heard from. Set only while the cluster is silent.
                format: date-time
                type: string
              link:
                description: >-
                  The hub replica that the agent last connected to. While that replica's Lease
                  exists, no other replica writes the status of this Cluster or of its Works.
                properties:
                  epoch:
                    description: Rises with each connection.
                    format: int64
                    type: integer
                  replica:
                    type: string
                required:
                - epoch
                - replica
                type: object
              membership:
                description: >-
                  The hub's copy of spec.id and spec.towline. The hub restores them from here
                  when an update leaves them out.
                properties:
                  id:
                    description: As in spec.id.
                    type: string
                  keyFingerprint:
                    description: As in spec.towline.keyFingerprint.
                    type: string
                  purge:
                    description: As in spec.towline.purge.
                    type: boolean
                required:
                - id
                - keyFingerprint
                - purge
                type: object
              nodeSummary:
                properties:
                  readyNum:
                    default: 0
                    format: int64
                    type: integer
                  totalNum:
                    default: 0
                    format: int64
                    type: integer
                type: object
              observedGeneration:
                default: 0
                description: >-
                  The generation that this status describes. While it is behind
                  metadata.generation, the rest is out of date.
                format: int64
                type: integer
              orphans:
                description: >-
                  Objects that the agent placed and that the hub has no Work for. `towline prune`
                  removes them.
                properties:
                  count:
                    format: int64
                    type: integer
                  objects:
                    description: The first 100.
                    items:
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
                        reason:
                          description: Why the agent left it in place, if it was ordered removed.
                          type: string
                        version:
                          type: string
                      required:
                      - kind
                      - name
                      - version
                      type: object
                    type: array
                required:
                - count
                type: object
              phase:
                description: Sums the conditions up in one word.
                enum:
                - Ready
                - Progressing
                - Terminating
                type: string
              resourceSummary:
                description: >-
                  The cluster's capacity. It is updated when the free amount of a resource has
                  changed by more than 2%.
                properties:
                  allocatable:
                    additionalProperties:
                      type: string
                    default: {}
                    description: The allocatable resources of the nodes that take pods.
                    type: object
                  allocated:
                    additionalProperties:
                      type: string
                    default: {}
                    description: The requests of the pods that are on those nodes.
                    type: object
                  allocating:
                    additionalProperties:
                      type: string
                    default: {}
                    description: The requests of the pods that wait for a node.
                    type: object
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: >-
            spec.towline.keyFingerprint cannot be empty once a cluster has joined; to
            revoke its agent, delete the Cluster or set the field to another value, such as revoked
          rule: "!has(self.spec.towline) || self.spec.?towline.?keyFingerprint.orValue('') != '' || (oldSelf.spec.?towline.?keyFingerprint.orValue('') == '' && !self.?status.?membership.hasValue())"
        - message: >-
            this update drops spec.towline, which the hub has yet to copy to
            status.membership; try again while the hub is running
          rule: >-
            has(self.spec.towline) || oldSelf.spec.?towline.?keyFingerprint.orValue('') ==
            '' || (self.?status.?membership.hasValue() &&
            self.status.membership.keyFingerprint == oldSelf.spec.?towline.?keyFingerprint.orValue('') &&
            self.status.membership.id == oldSelf.spec.?id.orValue('') && self.status.membership.purge ==
            oldSelf.spec.towline.?purge.orValue(false))
        - message: status.membership cannot change while spec.towline has no keyFingerprint
          rule: "self.spec.?towline.?keyFingerprint.orValue('') != '' || (oldSelf.?status.?membership.hasValue() ? self.?status.?membership.hasValue() && self.status.membership == oldSelf.status.membership : !self.?status.?membership.hasValue())"
    served: true
    storage: true
    subresources:
      status: {}
