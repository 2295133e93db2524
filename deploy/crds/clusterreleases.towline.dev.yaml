# Generated from hub/api. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    towline.dev/format: "2"
  name: clusterreleases.towline.dev
spec:
  group: towline.dev
  names:
    categories:
    - towline
    kind: ClusterRelease
    listKind: ClusterReleaseList
    plural: clusterreleases
    shortNames:
    - crel
    singular: clusterrelease
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.policy
      name: Policy
      type: string
    - jsonPath: .spec.number
      name: Number
      type: integer
    - jsonPath: .status.state
      name: State
      type: string
    - jsonPath: .status.stage
      name: Stage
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
          One version of all that a policy with stages governs. The hub makes it. Users
          may change only paused, undoTo and retry, which count on the policy's latest
          release.
        properties:
          metadata:
            type: object
          spec:
            description: >-
              One version of all that a policy with stages governs. The hub makes it. Users
              may change only paused, undoTo and retry, which count on the policy's latest
              release.
            properties:
              changes:
                description: How it differs from the release before it.
                items:
                  description: An object of any kind.
                  properties:
                    change:
                      description: >-
                        Dropped means that the policy no longer governs or needs the object, whose
                        template was not deleted.
                      enum:
                      - Added
                      - Changed
                      - Recreated
                      - Deleted
                      - Dropped
                      type: string
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    version:
                      type: string
                  required:
                  - change
                  - kind
                  - name
                  - version
                  type: object
                type: array
              deleted:
                description: The objects of earlier releases whose templates a user has deleted.
                items:
                  description: An object of any kind.
                  properties:
                    deletion:
                      description: How a user deleted a template whose copies go by a rollout.
                      properties:
                        orphan:
                          description: It had --cascade=orphan, so the pods stay.
                          type: boolean
                        preserve:
                          description: The copies are left in place, unmanaged.
                          type: boolean
                        retainsClaims:
                          description: >-
                            The template retained its volume claims, so a copy of an earlier revision must
                            not delete them.
                          type: boolean
                      type: object
                      x-kubernetes-map-type: atomic
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    replicas:
                      description: The count of replicas that it last had.
                      format: int32
                      type: integer
                    version:
                      type: string
                  required:
                  - deletion
                  - kind
                  - name
                  - version
                  type: object
                type: array
              id:
                description: Tells it from any other release that had this number. An approval names it.
                type: string
              lastGood:
                description: >-
                  The release that a rollback returns to, and that a cluster gets when it joins
                  before its stage.
                format: uint32
                minimum: 0
                type: integer
              number:
                description: A policy's releases are numbered from 1.
                format: uint32
                maximum: 1000000000
                minimum: 1
                type: integer
              objects:
                description: Its objects, in order of group, kind, namespace and name.
                items:
                  description: An object of any kind.
                  properties:
                    addedIn:
                      description: >-
                        The release that brought it to the members, where it had never been. A rollback
                        past that one removes it.
                      format: uint32
                      minimum: 0
                      type: integer
                    content:
                      description: >-
                        What one revision of an object is made from. Each id names the Secret
                        towline-manifest-ID in the namespace towline-system.
                      properties:
                        overrides:
                          description: The ids of its override policies.
                          items:
                            type: string
                          type: array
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
                        replicas:
                          description: The template's count of replicas.
                          format: int32
                          type: integer
                        restartOnChange:
                          description: The policy's restartOnChange.
                          type: boolean
                        template:
                          description: The id of the template. It is the same for any count of replicas.
                          type: string
                      required:
                      - template
                      type: object
                      x-kubernetes-map-type: atomic
                    dependency:
                      description: The policy does not select it, and it goes where the workloads that name it do.
                      type: boolean
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    version:
                      type: string
                  required:
                  - content
                  - kind
                  - name
                  - version
                  type: object
                type: array
              paused:
                description: Start no more clusters. The next release begins paused too.
                type: boolean
              policy:
                description: The name of the policy.
                type: string
              retry:
                description: Make a new release of the same templates, if this one was halted or rolled back.
                type: boolean
              retryOf:
                description: The release that someone asked to have tried again.
                format: uint32
                minimum: 0
                type: integer
              undoTo:
                description: >-
                  Return every cluster to this earlier release, at once. That release must have
                  succeeded.
                format: uint32
                minimum: 0
                type: integer
            required:
            - id
            - number
            - policy
            type: object
          status:
            default:
              observedGeneration: 0
              phase: Progressing
            properties:
              assignments:
                description: >-
                  Which release each cluster is to have. Only the policy's latest release holds
                  this.
                properties:
                  groups:
                    items:
                      properties:
                        clusters:
                          items:
                            type: string
                          type: array
                        empty:
                          description: They missed the first release, and have nothing of the policy's.
                          type: boolean
                        release:
                          description: If absent, these clusters keep what they have.
                          format: uint32
                          minimum: 0
                          type: integer
                        returned:
                          description: A rollback returned them to that release.
                          type: boolean
                      required:
                      - clusters
                      type: object
                    type: array
                  others:
                    description: >-
                      The release of every cluster that no group lists. If absent, they keep what
                      they have.
                    format: uint32
                    minimum: 0
                    type: integer
                  underWay:
                    description: The clusters that were given this release, and have not passed.
                    items:
                      properties:
                        name:
                          type: string
                        since:
                          description: >-
                            Time is a wrapper around time.Time which supports correct marshaling to YAML
                            and JSON. Wrappers are provided for many of the factory methods that the time
                            package offers.
                          format: date-time
                          type: string
                      required:
                      - name
                      - since
                      type: object
                    type: array
                type: object
                x-kubernetes-map-type: atomic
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
              excused:
                description: The clusters that are out of touch, and that maxSilent excuses, up to 200.
                items:
                  type: string
                type: array
              failure:
                description: What was refused or Degraded, and where.
                type: string
              observedGeneration:
                default: 0
                description: >-
                  The generation that this status describes. While it is behind
                  metadata.generation, the rest is out of date.
                format: int64
                type: integer
              outdated:
                description: >-
                  The templates have changed since, and a newer release follows once they have
                  been left alone for 5 s.
                type: boolean
              phase:
                description: Sums the conditions up in one word.
                enum:
                - Ready
                - Progressing
                - Terminating
                type: string
              returning:
                description: How many of those clusters are not healthy with that release yet.
                format: uint32
                minimum: 0
                type: integer
              rolledBackTo:
                description: The release that its clusters were returned to.
                format: uint32
                minimum: 0
                type: integer
              stage:
                description: The stage that it is at, or stopped at.
                type: string
              stages:
                items:
                  properties:
                    approvedAt:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON. Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    approvedBy:
                      type: string
                    finishedAt:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON. Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      type: string
                    healthySince:
                      description: Since when all of its clusters have been healthy. The soak runs from then.
                      format: date-time
                      type: string
                    message:
                      description: What it waits for.
                      type: string
                    name:
                      description: The stage of the clusters that no stage selects is called (rest).
                      type: string
                    passed:
                      default: 0
                      description: How many of them have been healthy with all of it.
                      format: uint32
                      minimum: 0
                      type: integer
                    silent:
                      default: 0
                      description: How many of them are out of touch.
                      format: uint32
                      minimum: 0
                      type: integer
                    started:
                      default: 0
                      description: How many of them have been given the release.
                      format: uint32
                      minimum: 0
                      type: integer
                    startedAt:
                      description: When its first cluster was started.
                      format: date-time
                      type: string
                    state:
                      default: Pending
                      enum:
                      - Pending
                      - WaitingForApproval
                      - WaitingForWindow
                      - Progressing
                      - Soaking
                      - Passed
                      - Failed
                      type: string
                    targets:
                      default: 0
                      description: How many clusters belong to it.
                      format: uint32
                      minimum: 0
                      type: integer
                  required:
                  - name
                  type: object
                type: array
              state:
                default: Progressing
                description: Superseded means that a newer release came before this one had ended.
                enum:
                - Progressing
                - Succeeded
                - Halted
                - RolledBack
                - Superseded
                type: string
              succeededAt:
                description: When it passed its last stage. From then on it is a good release.
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
