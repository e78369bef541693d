# Cluster:  One node labelled example=unschedulable.
# Problem:  The pod also selects a label that no node has.
# diagnose: Unschedulable: it fits no node that exists, with a count of nodes for each cause
# Fix:      Label a node, or correct the selector.
apiVersion: v1
kind: Namespace
metadata:
  name: unschedulable
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: unschedulable
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: unschedulable, disk: ssd}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
