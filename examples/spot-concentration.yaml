# Cluster:  Karpenter. The NodePool is written for its KWOK provider: on a cloud, put in your own node class
#           and zones.
# Problem:  Karpenter packs both replicas onto its cheapest spot node.
# diagnose: SpotConcentration: both replicas run on spot c5.large in zone-a
# Fix:      The printed patch sets elbowroom.dev/spread, which needs the controller.
apiVersion: v1
kind: Namespace
metadata:
  name: spot-concentration
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: spot-concentration
spec:
  disruption: {consolidateAfter: Never}
  template:
    metadata:
      labels: {example: spot-concentration}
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
  name: shop
  namespace: spot-concentration
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      nodeSelector: {example: spot-concentration}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
