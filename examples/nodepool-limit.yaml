# Cluster:  Karpenter. The NodePool is written for its KWOK provider: on a cloud, put in your own node class
#           and zones.
# Problem:  Each replica needs a node of 2 CPUs, and the NodePool may have 2 CPUs in all.
# diagnose: CapacityLimitReached: the pool's limit is 2000m cpu
# Fix:      The printed patch raises the limit.
apiVersion: v1
kind: Namespace
metadata:
  name: nodepool-limit
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: nodepool-limit
spec:
  limits: {cpu: 2}
  disruption: {consolidateAfter: Never}
  template:
    metadata:
      labels: {example: nodepool-limit}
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
  name: web
  namespace: nodepool-limit
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: nodepool-limit}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 1500m}
