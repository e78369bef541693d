apiVersion: elbowroom.dev/v1alpha1
formatVersion: 1
gaps:
- cause: forbidden
  namespace: shop
  resource: jobs
kind: Snapshot
serverVersion: v1.36.3
takenAt: "2026-03-01T12:30:00Z"
items:
- apiVersion: v1
  kind: Namespace
  metadata:
    annotations:
      elbowroom.dev/spread: zone
    labels:
      kubernetes.io/metadata.name: shop
    name: shop
  spec: {}
  status: {}
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-03-01T10:00:00Z"
    labels:
      topology.kubernetes.io/zone: zone-a
    name: worker-1
  spec:
    providerID: aws:///zone-a/i-1
    taints:
    - effect: NoSchedule
      key: dedicated
      value: shop
  status:
    allocatable:
      cpu: "4"
      memory: 16Gi
      pods: "58"
    capacity:
      cpu: "4"
      memory: 16Gi
      pods: "58"
    conditions:
    - lastHeartbeatTime: null
      lastTransitionTime: null
      status: "True"
      type: Ready
    daemonEndpoints:
      kubeletEndpoint:
        Port: 0
    nodeInfo:
      architecture: ""
      bootID: ""
      containerRuntimeVersion: ""
      kernelVersion: ""
      kubeProxyVersion: ""
      kubeletVersion: v1.36.3
      machineID: ""
      operatingSystem: ""
      osImage: ""
      systemUUID: ""
- apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata:
    name: default
  spec:
    disruption:
      consolidateAfter: 30s
    limits:
      cpu: "100"
    template:
      metadata: {}
      spec:
        expireAfter: Never
        nodeClassRef:
          group: karpenter.k8s.aws
          kind: EC2NodeClass
          name: default
        requirements:
        - key: node.kubernetes.io/instance-type
          minValues: 1
          operator: In
          values:
          - m5.xlarge
  status:
    nodes: null
- apiVersion: karpenter.sh/v1
  kind: NodeClaim
  metadata:
    name: default-x7k2p
  spec:
    expireAfter: 720h
    nodeClassRef: null
    requirements: null
    resources: {}
  status:
    lastPodEventTime: null
    nodeName: worker-1
- apiVersion: v1
  data:
    status: |
      autoscalerStatus: Running
      nodeGroups:
      - name: workers
  kind: ConfigMap
  metadata:
    name: cluster-autoscaler-status
    namespace: kube-system
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      elbowroom.dev/template-digest: 5b8f3969e8f7ccdc
    name: web
    namespace: shop
  spec:
    progressDeadlineSeconds: 600
    replicas: 1
    selector:
      matchLabels:
        app: web
    strategy:
      rollingUpdate:
        maxSurge: 25%
        maxUnavailable: 25%
      type: RollingUpdate
    template:
      metadata:
        labels:
          app: web
      spec:
        containers:
        - name: web
          ports:
          - containerPort: 80
            hostPort: 8080
            protocol: TCP
          resources:
            limits:
              cpu: 500m
            requests:
              cpu: 500m
        initContainers:
        - name: proxy
          resources: {}
          restartPolicy: Always
        restartPolicy: Always
        schedulerName: default-scheduler
        terminationGracePeriodSeconds: 30
        tolerations:
        - key: dedicated
          operator: Exists
        topologySpreadConstraints:
        - labelSelector: {}
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: data
        - name: disk
          rbd:
            image: disk
            monitors: null
        - ephemeral:
            volumeClaimTemplate:
              metadata: {}
              spec:
                resources: {}
                storageClassName: fast
          name: scratch
  status: {}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: web-6d4b
    namespace: shop
    uid: rs-1
  spec:
    replicas: 1
    selector:
      matchLabels:
        app: web
    template:
      metadata:
        labels:
          app: web
      spec:
        containers:
        - name: web
          ports:
          - containerPort: 80
            hostPort: 8080
            protocol: TCP
          resources:
            limits:
              cpu: 500m
            requests:
              cpu: 500m
        initContainers:
        - name: proxy
          resources: {}
          restartPolicy: Always
        restartPolicy: Always
        schedulerName: default-scheduler
        terminationGracePeriodSeconds: 30
        tolerations:
        - key: dedicated
          operator: Exists
        topologySpreadConstraints:
        - labelSelector: {}
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: data
        - name: disk
          rbd:
            image: disk
            monitors: null
        - ephemeral:
            volumeClaimTemplate:
              metadata: {}
              spec:
                resources: {}
                storageClassName: fast
          name: scratch
  status:
    replicas: 0
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    annotations:
      elbowroom.dev/template-digest: 5b8f3969e8f7ccdc
    name: db
    namespace: shop
  spec:
    podManagementPolicy: OrderedReady
    replicas: 1
    selector:
      matchLabels:
        app: web
    serviceName: ""
    template:
      metadata:
        labels:
          app: web
      spec:
        containers:
        - name: web
          ports:
          - containerPort: 80
            hostPort: 8080
            protocol: TCP
          resources:
            limits:
              cpu: 500m
            requests:
              cpu: 500m
        initContainers:
        - name: proxy
          resources: {}
          restartPolicy: Always
        restartPolicy: Always
        schedulerName: default-scheduler
        terminationGracePeriodSeconds: 30
        tolerations:
        - key: dedicated
          operator: Exists
        topologySpreadConstraints:
        - labelSelector: {}
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: data
        - name: disk
          rbd:
            image: disk
            monitors: null
        - ephemeral:
            volumeClaimTemplate:
              metadata: {}
              spec:
                resources: {}
                storageClassName: fast
          name: scratch
    updateStrategy:
      rollingUpdate:
        partition: 0
      type: RollingUpdate
    volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        resources: {}
      status: {}
  status:
    availableReplicas: 0
    replicas: 0
- apiVersion: apps/v1
  kind: DaemonSet
  metadata:
    annotations:
      elbowroom.dev/template-digest: 5b8f3969e8f7ccdc
    name: logs
    namespace: shop
  spec:
    selector:
      matchLabels:
        app: web
    template:
      metadata:
        labels:
          app: web
      spec:
        containers:
        - name: web
          ports:
          - containerPort: 80
            hostPort: 8080
            protocol: TCP
          resources:
            limits:
              cpu: 500m
            requests:
              cpu: 500m
        initContainers:
        - name: proxy
          resources: {}
          restartPolicy: Always
        restartPolicy: Always
        schedulerName: default-scheduler
        terminationGracePeriodSeconds: 30
        tolerations:
        - key: dedicated
          operator: Exists
        topologySpreadConstraints:
        - labelSelector: {}
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: data
        - name: disk
          rbd:
            image: disk
            monitors: null
        - ephemeral:
            volumeClaimTemplate:
              metadata: {}
              spec:
                resources: {}
                storageClassName: fast
          name: scratch
    updateStrategy:
      rollingUpdate:
        maxSurge: 0
        maxUnavailable: 1
      type: RollingUpdate
  status:
    currentNumberScheduled: 0
    desiredNumberScheduled: 0
    numberMisscheduled: 0
    numberReady: 0
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: migrate
    namespace: shop
  spec:
    completions: 1
    parallelism: 1
    template:
      metadata:
        labels:
          app: web
      spec:
        containers:
        - name: web
          ports:
          - containerPort: 80
            hostPort: 8080
            protocol: TCP
          resources:
            limits:
              cpu: 500m
            requests:
              cpu: 500m
        initContainers:
        - name: proxy
          resources: {}
          restartPolicy: Always
        restartPolicy: Always
        schedulerName: default-scheduler
        terminationGracePeriodSeconds: 30
        tolerations:
        - key: dedicated
          operator: Exists
        topologySpreadConstraints:
        - labelSelector: {}
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: data
        - name: disk
          rbd:
            image: disk
            monitors: null
        - ephemeral:
            volumeClaimTemplate:
              metadata: {}
              spec:
                resources: {}
                storageClassName: fast
          name: scratch
  status: {}
- apiVersion: v1
  kind: ReplicationController
  metadata:
    name: legacy
    namespace: shop
  spec:
    replicas: 1
    selector:
      app: web
    template:
      metadata:
        labels:
          app: web
      spec:
        containers:
        - name: web
          ports:
          - containerPort: 80
            hostPort: 8080
            protocol: TCP
          resources:
            limits:
              cpu: 500m
            requests:
              cpu: 500m
        initContainers:
        - name: proxy
          resources: {}
          restartPolicy: Always
        restartPolicy: Always
        schedulerName: default-scheduler
        terminationGracePeriodSeconds: 30
        tolerations:
        - key: dedicated
          operator: Exists
        topologySpreadConstraints:
        - labelSelector: {}
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: data
        - name: disk
          rbd:
            image: disk
            monitors: null
        - ephemeral:
            volumeClaimTemplate:
              metadata: {}
              spec:
                resources: {}
                storageClassName: fast
          name: scratch
  status:
    replicas: 0
- apiVersion: v1
  kind: Pod
  metadata:
    annotations:
      karpenter.sh/do-not-disrupt: "true"
    labels:
      app: web
    name: web-6d4b-a
    namespace: shop
    ownerReferences:
    - apiVersion: apps/v1
      controller: true
      kind: ReplicaSet
      name: web-6d4b
      uid: rs-1
  spec:
    containers:
    - name: web
      ports:
      - containerPort: 80
        hostPort: 8080
        protocol: TCP
      resources:
        limits:
          cpu: 500m
        requests:
          cpu: 500m
    initContainers:
    - name: proxy
      resources: {}
      restartPolicy: Always
    restartPolicy: Always
    schedulerName: default-scheduler
    terminationGracePeriodSeconds: 30
    tolerations:
    - key: dedicated
      operator: Exists
    topologySpreadConstraints:
    - labelSelector: {}
      maxSkew: 1
      topologyKey: topology.kubernetes.io/zone
      whenUnsatisfiable: DoNotSchedule
    volumes:
    - name: data
      persistentVolumeClaim:
        claimName: data
    - name: disk
      rbd:
        image: disk
        monitors: null
    - ephemeral:
        volumeClaimTemplate:
          metadata: {}
          spec:
            resources: {}
            storageClassName: fast
      name: scratch
  status:
    conditions:
    - lastProbeTime: null
      lastTransitionTime: null
      message: 0/1 nodes are available
      reason: Unschedulable
      status: "False"
      type: PodScheduled
    - lastProbeTime: null
      lastTransitionTime: null
      status: "False"
      type: Ready
    containerStatuses:
    - allocatedResources:
        cpu: "1"
      image: ""
      imageID: ""
      lastState: {}
      name: web
      ready: false
      restartCount: 0
      state: {}
    phase: Pending
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata:
    name: web
    namespace: shop
  spec:
    minAvailable: 50%
    selector:
      matchLabels:
        app: web
  status:
    currentHealthy: 0
    desiredHealthy: 0
    disruptionsAllowed: 0
    expectedPods: 0
- apiVersion: v1
  kind: Service
  metadata:
    name: web
    namespace: shop
  spec:
    selector:
      app: web
  status:
    loadBalancer: {}
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata:
    name: web
    namespace: shop
  spec:
    ingress:
    - from:
      - podSelector:
          matchLabels:
            app: web
    podSelector:
      matchLabels:
        app: web
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    name: pods
    namespace: shop
  spec:
    hard:
      pods: "10"
  status: {}
- apiVersion: v1
  kind: LimitRange
  metadata:
    name: limits
    namespace: shop
  spec:
    limits:
    - default:
        cpu: "2"
      defaultRequest:
        cpu: "2"
      max:
        cpu: "2"
      type: Container
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: data
    namespace: shop
  spec:
    accessModes:
    - ReadWriteOnce
    resources: {}
    volumeName: pv-1
  status:
    phase: Pending
- apiVersion: v1
  kind: PersistentVolume
  metadata:
    name: pv-1
  spec:
    csi:
      driver: ebs.csi.aws.com
      volumeHandle: ""
    nodeAffinity:
      required:
        nodeSelectorTerms:
        - matchExpressions:
          - key: topology.kubernetes.io/zone
            operator: In
            values:
            - zone-a
  status: {}
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata:
    name: fast
  provisioner: ebs.csi.aws.com
  volumeBindingMode: Immediate
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata:
    name: high
  preemptionPolicy: PreemptLowerPriority
  value: 1000
- apiVersion: v1
  eventTime: "2026-03-01T11:00:00.250000Z"
  firstTimestamp: null
  involvedObject:
    kind: Pod
    name: web-6d4b-a
    namespace: shop
  kind: Event
  lastTimestamp: null
  message: 0/1 nodes are available
  metadata:
    name: web.1
    namespace: shop
  reason: FailedScheduling
  reportingComponent: ""
  reportingInstance: ""
  source:
    component: default-scheduler
itemCount: 22
