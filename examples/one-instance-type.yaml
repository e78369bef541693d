# Cluster:  Karpenter. The NodePool is written for its KWOK provider: on a cloud, put in your own node class
#           and zones.
# Then:     Once the pod runs:
#           kubectl -n one-instance-type scale deployment/cart --replicas=2
# Problem:  The second replica prefers another instance type, but fits the first node, so Karpenter is never
#           asked for one.
# diagnose: ReplicasClumped: both replicas run on c5.large nodes
# Fix:      The printed patch sets elbowroom.dev/spread, which needs the controller.
apiVersion: v1
kind: Namespace
metadata:
  name: one-instance-type
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: one-instance-type
spec:
  disruption: {consolidateAfter: Never}
  template:
    metadata:
      labels: {example: one-instance-type}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c5.large, m5.large]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [zone-a]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
  namespace: one-instance-type
spec:
  replicas: 1
  selector:
    matchLabels: {app: cart}
  template:
    metadata:
      labels: {app: cart}
    spec:
      nodeSelector: {example: one-instance-type}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: node.kubernetes.io/instance-type
                labelSelector:
                  matchLabels: {app: cart}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
