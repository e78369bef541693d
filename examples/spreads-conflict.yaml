# Cluster:  Three nodes in one zone and one in another, labelled example=spreads-conflict.
# Problem:  Even by zone is 2 and 2. Even by node is 3 and 1.
# diagnose: NotEnoughDomains: its hard spreads by zone and by node cannot both hold for 4 replicas
# Fix:      The printed patch raises maxSkew by node. Another node in the small zone would do too.
apiVersion: v1
kind: Namespace
metadata:
  name: spreads-conflict
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: spreads-conflict
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: spreads-conflict}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: web}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
