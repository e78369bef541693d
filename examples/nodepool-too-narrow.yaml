# Cluster:  Karpenter. The NodePool is written for its KWOK provider: on a cloud, put in your own node class
#           and zones.
# Problem:  Two replicas demand different instance types, and the NodePool allows one.
# diagnose: NotEnoughDomains: 2 replicas need 2 instance types, and only 1 exists or may be launched
# Fix:      The printed patch adds a type to the NodePool.
apiVersion: v1
kind: Namespace
metadata:
  name: nodepool-too-narrow
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: nodepool-too-narrow
spec:
  disruption: {consolidateAfter: Never}
  template:
    metadata:
      labels: {example: nodepool-too-narrow}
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
  namespace: nodepool-too-narrow
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: nodepool-too-narrow}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: node.kubernetes.io/instance-type
              labelSelector:
                matchLabels: {app: web}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
