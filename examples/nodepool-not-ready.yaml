# Cluster:  Karpenter. The NodePool is written for its KWOK provider: on a cloud, put in your own node class
#           and zones.
# Problem:  The NodePool names a node class that does not exist, so Karpenter skips it, and says nothing on
#           the pod.
# diagnose: CapacityUnavailable: it fits a new m5.large of NodePool/nodepool-not-ready, but the pool is not
#           Ready
# Fix:      Create the node class, or correct its name.
apiVersion: v1
kind: Namespace
metadata:
  name: nodepool-not-ready
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: nodepool-not-ready
spec:
  disruption: {consolidateAfter: Never}
  template:
    metadata:
      labels: {example: nodepool-not-ready}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: missing}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [zone-a]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: nodepool-not-ready
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: nodepool-not-ready}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
