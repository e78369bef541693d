# Cluster:  Karpenter. The NodePool is written for its KWOK provider: on a cloud, put in your own node class
#           and zones.
# Problem:  The pod needs 3 CPUs, and the NodePool's only type has 2.
# diagnose: PodTooLarge: it is too large for every node
# Fix:      The printed patch adds a larger type to the NodePool.
apiVersion: v1
kind: Namespace
metadata:
  name: nodepool-too-small
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: nodepool-too-small
spec:
  disruption: {consolidateAfter: Never}
  template:
    metadata:
      labels: {example: nodepool-too-small}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [zone-a]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: nodepool-too-small
spec:
  replicas: 1
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      nodeSelector: {example: nodepool-too-small}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 3}
