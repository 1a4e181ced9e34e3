---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: computeservices.compute.flakekit.example
spec:
  group: compute.flakekit.example
  names:
    kind: ComputeService
    listKind: ComputeServiceList
    plural: computeservices
    singular: computeservice
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          ComputeService keeps a Service pointed at a ready cluster. A new image gets a
          new cluster, and traffic moves only when that one is ready.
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
            description: ServiceSpec is the cluster to serve from.
            properties:
              cluster:
                description: ClusterSpec is the Pods that a cluster should have.
                properties:
                  image:
                    description: Image is that of Pods made from now on.
                    minLength: 1
                    type: string
                  workerGroups:
                    items:
                      description: WorkerGroup is a set of like workers.
                      properties:
                        maxReplicas:
                          format: int32
                          minimum: 0
                          type: integer
                        minReplicas:
                          format: int32
                          minimum: 0
                          type: integer
                        name:
                          maxLength: 30
                          type: string
                          x-kubernetes-validations:
                          - message: the name head is taken
                            rule: self != 'head'
                        replicas:
                          description: Replicas is held between MinReplicas and MaxReplicas.
                            The default is the minimum.
                          format: int32
                          type: integer
                        workersToDelete:
                          description: WorkersToDelete names Pods to remove, so that
                            a scale-down takes the idle ones.
                          items:
                            type: string
                          type: array
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: minReplicas is above maxReplicas
                        rule: '!has(self.minReplicas) || !has(self.maxReplicas) ||
                          self.minReplicas <= self.maxReplicas'
                    maxItems: 32
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                required:
                - image
                type: object
            required:
            - cluster
            type: object
          status:
            description: ServiceStatus names the service's clusters.
            properties:
              activeCluster:
                description: ActiveCluster gets the traffic.
                type: string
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
              observedGeneration:
                format: int64
                type: integer
              pendingCluster:
                description: PendingCluster will get it once it is ready.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
