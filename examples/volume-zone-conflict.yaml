# Cluster:  Karpenter. The NodePool is written for its KWOK provider: on a cloud, put in your own node class
#           and zones. The volume is a stand-in, which only simulated nodes can mount.
# Problem:  The volume is in zone-b, and the NodePool launches only in zone-a.
# diagnose: VolumeZoneConflict: the volume of claim data is in zone-b
# Fix:      The printed patch adds the zone to the NodePool.
apiVersion: v1
kind: Namespace
metadata:
  name: volume-zone-conflict
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: volume-zone-conflict
spec:
  disruption: {consolidateAfter: Never}
  template:
    metadata:
      labels: {example: volume-zone-conflict}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [zone-a]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: volume-zone-conflict
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  claimRef: {namespace: volume-zone-conflict, name: data}
  csi: {driver: disk.example.com, volumeHandle: data}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: topology.kubernetes.io/zone, operator: In, values: [zone-b]}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  namespace: volume-zone-conflict
spec:
  volumeName: volume-zone-conflict
  storageClassName: ""
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  namespace: volume-zone-conflict
spec:
  replicas: 1
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      nodeSelector: {example: volume-zone-conflict}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: data}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
          volumeMounts:
            - {name: data, mountPath: /data}
