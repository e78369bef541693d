# One object of each kind, with the fields that a real cluster fills in. The benchmarks copy and rename them.
apiVersion: v1
kind: Node
metadata:
  name: node-0
  creationTimestamp: "2026-03-01T10:00:00Z"
  resourceVersion: "10"
  uid: 0a1b2c3d-0000-4000-8000-0000000
  labels: {kubernetes.io/hostname: node-0, kubernetes.io/os: linux, node.kubernetes.io/instance-type: m5.4xlarge, topology.kubernetes.io/zone: zone-a}
status:
  allocatable: {cpu: 15890m, memory: 61Gi, pods: "110"}
  capacity: {cpu: "16", memory: 64Gi, pods: "110"}
  conditions:
  - {type: Ready, status: "True", reason: KubeletReady, lastHeartbeatTime: "2026-03-01T10:00:00Z", lastTransitionTime: "2026-03-01T10:00:00Z"}
  nodeInfo: {kubeletVersion: v1.36.3}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-0
  creationTimestamp: "2026-03-01T10:00:00Z"
  resourceVersion: "10"
  uid: 0a1b2c3d-0000-4000-8000-0000000
  labels: {app: app-0}
  namespace: shop
spec:
  replicas: 10
  selector: {matchLabels: {app: app-0}}
  template:
    metadata: {labels: {app: app-0}}
    spec:
      containers:
      - name: app
        image: registry.example/team/app-0:1.4.2
        imagePullPolicy: IfNotPresent
        env: [{name: LOG_LEVEL, value: info}, {name: DATABASE_HOST, value: db-0.internal}]
        ports: [{containerPort: 8080, name: http, protocol: TCP}]
        readinessProbe: {httpGet: {path: /ready, port: 8080, scheme: HTTP}, failureThreshold: 3, periodSeconds: 10}
        resources: {limits: {memory: 512Mi}, requests: {cpu: 100m, memory: 256Mi}}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
status: {availableReplicas: 10, readyReplicas: 10, replicas: 10}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: app-0-5dbf477db9
  creationTimestamp: "2026-03-01T10:00:00Z"
  resourceVersion: "10"
  uid: 0a1b2c3d-0000-4000-8000-0000000
  labels: {app: app-0, pod-template-hash: 5dbf477db9}
  namespace: shop
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: app-0, uid: 0a1b2c3d-0000-4000-8000-0000000, controller: true, blockOwnerDeletion: true}]
spec:
  replicas: 10
  selector: {matchLabels: {app: app-0, pod-template-hash: 5dbf477db9}}
  template:
    metadata: {labels: {app: app-0, pod-template-hash: 5dbf477db9}}
    spec:
      containers:
      - name: app
        image: registry.example/team/app-0:1.4.2
        imagePullPolicy: IfNotPresent
        env: [{name: LOG_LEVEL, value: info}, {name: DATABASE_HOST, value: db-0.internal}]
        ports: [{containerPort: 8080, name: http, protocol: TCP}]
        readinessProbe: {httpGet: {path: /ready, port: 8080, scheme: HTTP}, failureThreshold: 3, periodSeconds: 10}
        resources: {limits: {memory: 512Mi}, requests: {cpu: 100m, memory: 256Mi}}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
status: {availableReplicas: 10, readyReplicas: 10, replicas: 10}
---
apiVersion: v1
kind: Pod
metadata:
  name: app-0-5dbf477db9-0
  creationTimestamp: "2026-03-01T10:00:00Z"
  resourceVersion: "10"
  uid: 0a1b2c3d-0000-4000-8000-0000000
  labels: {app: app-0, pod-template-hash: 5dbf477db9}
  namespace: shop
  generateName: app-0-5dbf477db9-
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: app-0-5dbf477db9, uid: 0a1b2c3d-0000-4000-8000-0000000, controller: true, blockOwnerDeletion: true}]
spec:
  serviceAccountName: default
  containers:
  - name: app
    image: registry.example/team/app-0:1.4.2
    imagePullPolicy: IfNotPresent
    env: [{name: LOG_LEVEL, value: info}, {name: DATABASE_HOST, value: db-0.internal}]
    ports: [{containerPort: 8080, name: http, protocol: TCP}]
    readinessProbe: {httpGet: {path: /ready, port: 8080, scheme: HTTP}, failureThreshold: 3, periodSeconds: 10}
    resources: {limits: {memory: 512Mi}, requests: {cpu: 100m, memory: 256Mi}}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
  dnsPolicy: ClusterFirst
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  terminationGracePeriodSeconds: 30
  nodeName: node-0
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  tolerations:
  - {effect: NoExecute, key: node.kubernetes.io/not-ready, operator: Exists, tolerationSeconds: 300}
  - {effect: NoExecute, key: node.kubernetes.io/unreachable, operator: Exists, tolerationSeconds: 300}
  volumes:
  - name: kube-api-access-0
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken: {expirationSeconds: 3607, path: token}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
      - downwardAPI: {items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]}
status:
  conditions:
  - {type: PodReadyToStartContainers, status: "True", lastProbeTime: null, lastTransitionTime: "2026-03-01T10:00:00Z"}
  - {type: Initialized, status: "True", lastProbeTime: null, lastTransitionTime: "2026-03-01T10:00:00Z"}
  - {type: Ready, status: "True", lastProbeTime: null, lastTransitionTime: "2026-03-01T10:00:00Z"}
  - {type: ContainersReady, status: "True", lastProbeTime: null, lastTransitionTime: "2026-03-01T10:00:00Z"}
  - {type: PodScheduled, status: "True", lastProbeTime: null, lastTransitionTime: "2026-03-01T10:00:00Z"}
  containerStatuses:
  - name: app
    containerID: containerd://5f70bf18a086007016e948b04aed3b82103a36bea41755b6cddfaf10ac0
    image: registry.example/team/app-0:1.4.2
    ready: true
    restartCount: 0
    imageID: registry.example/team/app@sha256:5f70bf18a086007016e948b04aed3b82103a36bea41755b6cddfaf10ace3c6ef
    allocatedResources: {cpu: 100m, memory: 256Mi}
    resources: {limits: {memory: 512Mi}, requests: {cpu: 100m, memory: 256Mi}}
    state: {running: {startedAt: "2026-03-01T10:00:00Z"}}
  hostIP: 10.0.0.1
  phase: Running
  podIP: 10.1.0.1
  qosClass: Burstable
  startTime: "2026-03-01T10:00:00Z"
