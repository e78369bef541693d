# Cluster:  Two nodes labelled example=not-enough-nodes.
# Problem:  Three replicas each demand a node of their own.
# diagnose: NotEnoughDomains: 3 replicas need 3 nodes, and only 2 exist or may be launched
# Fix:      Add a node. The printed patch, a stopgap, runs two replicas.
apiVersion: v1
kind: Namespace
metadata:
  name: not-enough-nodes
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: not-enough-nodes
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: not-enough-nodes}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: web}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
