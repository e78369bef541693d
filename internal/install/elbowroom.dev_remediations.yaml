---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: remediations.elbowroom.dev
spec:
  group: elbowroom.dev
  names:
    kind: Remediation
    listKind: RemediationList
    plural: remediations
    singular: remediation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.subject.kind
      name: Kind
      type: string
    - jsonPath: .spec.subject.name
      name: Subject
      type: string
    - jsonPath: .status.steps[0].reason
      name: Reason
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Remediation is one repair of one workload. Its spec names only the subject:
          the controller alone works out the steps, and records them before it acts.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: RemediationSpec asks for a repair.
            properties:
              subject:
                description: Subject is a workload in the Remediation's own namespace.
                properties:
                  kind:
                    enum:
                    - Deployment
                    - StatefulSet
                    - DaemonSet
                    type: string
                  name:
                    maxLength: 253
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
            required:
            - subject
            type: object
            x-kubernetes-validations:
            - message: spec is immutable
              rule: self == oldSelf
          status:
            description: RemediationStatus is the plan and its progress.
            properties:
              blocked:
                description: Blocked is set where the repair failed for a cause that
                  only a person can mend, such as a quota or a missing permission.
                type: boolean
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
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
              evictedBy:
                description: EvictedBy names what evicted one of the subject's pods
                  after the repair. If the finding then returns, the repair was undone.
                type: string
              finishedAt:
                format: date-time
                type: string
              message:
                type: string
              outcome:
                description: Outcome is the phase that follows Undoing.
                type: string
              phase:
                description: Phase is where a Remediation stands. It is empty until
                  the controller has looked at it.
                type: string
              revision:
                description: Revision changes whenever the subject is rolled out,
                  scaled or created again.
                type: string
              severity:
                description: Severity is that of the worst finding which the repair
                  has been for.
                type: string
              steps:
                items:
                  description: StepStatus is a Step and its progress.
                  properties:
                    action:
                      description: Action names what a Step does.
                      type: string
                    adjustment:
                      description: Adjustment is what an AdjustPods step changes.
                      properties:
                        honorTaints:
                          description: 'HonorTaints holds the topology keys whose
                            spread constraints get nodeTaintsPolicy: Honor.'
                          items:
                            type: string
                          type: array
                        requirements:
                          description: Requirements leave out domains that the pod
                            could never use.
                          items:
                            description: |-
                              A node selector requirement is a selector that contains values, a key, and an operator
                              that relates the key and values.
                            properties:
                              key:
                                description: The label key that the selector applies
                                  to.
                                type: string
                              operator:
                                description: |-
                                  Represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                type: string
                              values:
                                description: |-
                                  An array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. If the operator is Gt or Lt, the values
                                  array must have a single element, which will be interpreted as an integer.
                                  This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        spreadPerRevision:
                          description: SpreadPerRevision holds the topology keys whose
                            spread constraints get matchLabelKeys.
                          items:
                            type: string
                          type: array
                      type: object
                    capacity:
                      description: Capacity is what a step on a NodePool or a node
                        group adds.
                      properties:
                        instanceTypes:
                          items:
                            type: string
                          type: array
                        limits:
                          additionalProperties:
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                            x-kubernetes-int-or-string: true
                          description: Limits are a NodePool's new ones.
                          type: object
                        zone:
                          description: Zone is that of a node group.
                          type: string
                      type: object
                    controller:
                      description: Controller is the ReplicaSet or StatefulSet that
                        makes the target's successor.
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    description:
                      type: string
                    makesRoomFor:
                      description: MakesRoomFor is the Pending pod that is to take
                        the target's place, or to run on the added capacity.
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    node:
                      description: Node is where the target pod runs.
                      type: string
                    placement:
                      description: Placement says where the target's successor may
                        run.
                      properties:
                        avoidNodes:
                          description: AvoidNodes are the names of nodes that it must
                            stay off.
                          items:
                            type: string
                          type: array
                        avoidPods:
                          description: AvoidPods stand for AvoidNodes, one on each,
                            since Karpenter launches nothing for a placeholder that
                            names nodes.
                          items:
                            description: Reference names a Kubernetes object.
                            properties:
                              kind:
                                type: string
                              name:
                                type: string
                              namespace:
                                type: string
                              uid:
                                description: |-
                                  UID is a type that holds unique ID values, including UUIDs.  Because we
                                  don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                                  intent and helps make sure that UIDs and names do not get conflated.
                                type: string
                            required:
                            - kind
                            - name
                            type: object
                          type: array
                        expectedNode:
                          description: ExpectedNode is where the simulation put the
                            pod; the scheduler may pick another as good.
                          type: string
                        fallback:
                          description: Fallback is where a replacement may also go
                            once the pod that it replaces has gone.
                          properties:
                            domains:
                              additionalProperties:
                                type: string
                              description: Domains are those of the node's labels
                                that a placement rules out and that a hard spread
                                has to go on counting.
                              type: object
                            node:
                              type: string
                          required:
                          - node
                          type: object
                        mayLaunch:
                          description: MayLaunch is set where the pod needs a node
                            that an autoscaler has yet to launch.
                          type: boolean
                        requirements:
                          description: Requirements are added to each of the pod's
                            node affinity terms.
                          items:
                            description: |-
                              A node selector requirement is a selector that contains values, a key, and an operator
                              that relates the key and values.
                            properties:
                              key:
                                description: The label key that the selector applies
                                  to.
                                type: string
                              operator:
                                description: |-
                                  Represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists, DoesNotExist. Gt, and Lt.
                                type: string
                              values:
                                description: |-
                                  An array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. If the operator is Gt or Lt, the values
                                  array must have a single element, which will be interpreted as an integer.
                                  This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        sharesNode:
                          description: SharesNode leaves a launched node open to the
                            other pods of a drain, where it would otherwise be tainted
                            until the pod is bound.
                          type: boolean
                      type: object
                    readyAt:
                      description: ReadyAt is when the replacement first became Ready.
                      format: date-time
                      type: string
                    reason:
                      description: Reason is the finding that the step serves.
                      type: string
                    replacement:
                      description: Replacement is the target's successor, once it
                        has been seen.
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    replicas:
                      type: integer
                    reservedNode:
                      description: ReservedNode is tainted, until the pod that follows
                        the target is bound, so that no other takes its room.
                      type: string
                    revision:
                      description: Revision and Replicas are the workload's when the
                        step began.
                      type: string
                    round:
                      description: Round groups steps that only help together. The
                        controller plans again after each round.
                      format: int32
                      type: integer
                    since:
                      description: Since is when the step entered its state.
                      format: date-time
                      type: string
                    startedAt:
                      format: date-time
                      type: string
                    state:
                      description: StepState is where a step stands. Each state is
                        recorded before the writes that it stands for.
                      type: string
                    stoppedAt:
                      description: StoppedAt is when the evicted target was seen to
                        have gone.
                      format: date-time
                      type: string
                    target:
                      description: Reference names a Kubernetes object.
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    unrehearsed:
                      description: Unrehearsed says why the successor was judged by
                        a model of admission, and not by a dry run.
                      type: string
                    unsteered:
                      description: Unsteered is set where the replacement did not
                        pass the webhook.
                      type: boolean
                    workload:
                      description: Workload is the top owner of a target pod.
                      properties:
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        uid:
                          description: |-
                            UID is a type that holds unique ID values, including UUIDs.  Because we
                            don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                            intent and helps make sure that UIDs and names do not get conflated.
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                  required:
                  - action
                  - description
                  - reason
                  - round
                  - state
                  - target
                  type: object
                type: array
              subjectUID:
                description: |-
                  UID is a type that holds unique ID values, including UUIDs.  Because we
                  don't ONLY use UUIDs, this is an alias to string.  Being a type captures
                  intent and helps make sure that UIDs and names do not get conflated.
                type: string
              unansweredSince:
                description: UnansweredSince is set while rehearsals come back without
                  the webhook's answer.
                format: date-time
                type: string
              undoingSince:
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
