# Cluster:  Karpenter. The NodePool is written for its KWOK provider: on a cloud, put in your own node class
#           and zones.
# Problem:  Karpenter counts zone-c as an empty domain, although only another team's NodePool reaches it.
# diagnose: UnreachableDomain: as Karpenter sees it, its hard spread over zones counts zone-c
# Fix:      The printed patch adds node affinity that leaves zone-c out.
apiVersion: v1
kind: Namespace
metadata:
  name: foreign-zone
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: foreign-zone
spec:
  disruption: {consolidateAfter: Never}
  template:
    metadata:
      labels: {example: foreign-zone}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [zone-a, zone-b]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: other-team
spec:
  disruption: {consolidateAfter: Never}
  template:
    metadata:
      labels: {example: other-team}
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [zone-c]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: foreign-zone
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: foreign-zone}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 1500m}
