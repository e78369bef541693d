# One object of every kind that an inventory holds. Each SECRET marks something that must not reach a snapshot.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  annotations: {elbowroom.dev/spread: zone, example.com/owner: SECRET}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  creationTimestamp: "2026-03-01T10:00:00Z"
  labels: {topology.kubernetes.io/zone: zone-a}
  managedFields: [{manager: SECRET}]
spec:
  podCIDR: SECRET
  providerID: aws:///zone-a/i-1
  taints: [{key: dedicated, value: shop, effect: NoSchedule}]
status:
  capacity: {cpu: "4", memory: 16Gi, pods: "58"}
  addresses: [{type: InternalIP, address: SECRET}]
  images: [{names: [SECRET]}]
  nodeInfo: {kubeletVersion: v1.36.3, machineID: SECRET}
  conditions: [{type: Ready, status: "True", message: SECRET, lastHeartbeatTime: "2026-03-01T12:00:00Z"}]
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: default}
spec:
  disruption: {consolidateAfter: 30s}
  limits: {cpu: "100"}
  template:
    metadata:
      annotations: {example.com/token: SECRET}
    spec:
      expireAfter: Never
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [m5.xlarge], minValues: 1}]
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: default-x7k2p}
spec:
  expireAfter: 720h
status: {nodeName: worker-1, imageID: SECRET}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cluster-autoscaler-status, namespace: kube-system}
data:
  other: SECRET
  status: |
    autoscalerStatus: Running
    nodeGroups:
    - name: workers
---
apiVersion: v1
kind: ConfigMap
metadata: {name: SECRET, namespace: shop}
data: {status: SECRET}
---
apiVersion: v1
kind: Secret
metadata: {name: SECRET, namespace: shop}
stringData: {password: SECRET}
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata:
    name: web-6d4b-a
    namespace: shop
    labels: {app: web}
    annotations: {karpenter.sh/do-not-disrupt: "true", kubectl.kubernetes.io/last-applied-configuration: SECRET}
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-6d4b, uid: rs-1, controller: true}]
  spec: &spec
    serviceAccountName: SECRET
    imagePullSecrets: [{name: SECRET}]
    hostAliases: [{ip: SECRET}]
    tolerations: [{key: dedicated, operator: Exists}]
    topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}
    initContainers: [{name: proxy, image: SECRET, restartPolicy: Always, args: [SECRET]}]
    ephemeralContainers: [{name: debug, command: [SECRET]}]
    containers:
    - name: web
      image: SECRET
      command: [SECRET]
      env: [{name: SECRET, value: SECRET}]
      envFrom: [{secretRef: {name: SECRET}}]
      readinessProbe: {exec: {command: [SECRET]}}
      lifecycle: {preStop: {exec: {command: [SECRET]}}}
      volumeMounts: [{name: data, mountPath: SECRET}]
      ports: [{containerPort: 80, hostPort: 8080}, {containerPort: 81}]
      resources: {limits: {cpu: 500m}}
    volumes:
    - {name: data, persistentVolumeClaim: {claimName: data}}
    - {name: SECRET, secret: {secretName: SECRET}}
    - {name: disk, rbd: {image: disk, monitors: [SECRET], secretRef: {name: SECRET}}}
    - {name: scratch, ephemeral: {volumeClaimTemplate: {metadata: {annotations: {a: SECRET}}, spec: {storageClassName: fast}}}}
  status:
    phase: Pending
    message: SECRET
    podIP: SECRET
    containerStatuses: [{name: web, image: SECRET, allocatedResources: {cpu: "1"}, state: {terminated: {message: SECRET}}}]
    conditions:
    - {type: PodScheduled, status: "False", reason: Unschedulable, message: 0/1 nodes are available}
    - {type: Ready, status: "False", message: SECRET}
    - {type: Initialized, status: "False", message: SECRET}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, namespace: shop}
  spec:
    selector: &selector {matchLabels: {app: web}}
    template: &template
      metadata:
        labels: {app: web}
        annotations: {checksum/config: SECRET}
      spec: *spec
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: web-6d4b, namespace: shop, uid: rs-1}
  spec: {selector: *selector, template: *template}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, namespace: shop}
  spec:
    selector: *selector
    template: *template
    volumeClaimTemplates: [{metadata: {name: data, annotations: {a: SECRET}}}]
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: logs, namespace: shop}
  spec: {selector: *selector, template: *template}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: migrate, namespace: shop}
  spec: {template: *template}
- apiVersion: v1
  kind: ReplicationController
  metadata: {name: legacy, namespace: shop}
  spec: {template: *template}
- apiVersion: policy/v1
  kind: PodDisruptionBudget
  metadata: {name: web, namespace: shop}
  spec: {selector: *selector, minAvailable: 50%}
- apiVersion: v1
  kind: Service
  metadata: {name: web, namespace: shop}
  spec: {selector: {app: web}, clusterIP: SECRET}
  status: {loadBalancer: {ingress: [{hostname: SECRET}]}}
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: {name: web, namespace: shop}
  spec:
    podSelector: *selector
    ingress: [{from: [{ipBlock: {cidr: SECRET}}, {podSelector: *selector}]}]
- apiVersion: v1
  kind: ResourceQuota
  metadata: {name: pods, namespace: shop}
  spec: {hard: {pods: "10"}}
- apiVersion: v1
  kind: LimitRange
  metadata: {name: limits, namespace: shop}
  spec: {limits: [{type: Container, max: {cpu: "2"}}]}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data, namespace: shop}
  spec: {accessModes: [ReadWriteOnce], volumeName: pv-1, dataSource: {kind: VolumeSnapshot, name: SECRET}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: pv-1}
  spec:
    mountOptions: [SECRET]
    csi: {driver: ebs.csi.aws.com, volumeHandle: SECRET, volumeAttributes: {a: SECRET}, nodeStageSecretRef: {name: SECRET}}
    nodeAffinity:
      required: {nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [zone-a]}]}]}
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: worker-1}
  spec:
    drivers: [{name: ebs.csi.aws.com, nodeID: SECRET, allocatable: {count: 25}}]
- apiVersion: node.k8s.io/v1
  kind: RuntimeClass
  metadata: {name: sandbox}
  handler: runsc
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: fast}
  provisioner: ebs.csi.aws.com
  parameters: {kmsKeyId: SECRET}
- apiVersion: scheduling.k8s.io/v1
  kind: PriorityClass
  metadata: {name: high}
  value: 1000
  description: SECRET
- apiVersion: v1
  kind: Event
  metadata: {name: web.1, namespace: shop}
  involvedObject: {kind: Pod, namespace: shop, name: web-6d4b-a}
  reason: FailedScheduling
  message: 0/1 nodes are available
  source: {component: default-scheduler, host: SECRET}
  eventTime: "2026-03-01T11:00:00.250000Z"
- apiVersion: v1
  kind: Event
  metadata: {name: web.2, namespace: shop}
  reason: Pulled
  message: SECRET
