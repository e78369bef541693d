# Cluster:  One node labelled example=waiting-for-capacity, under 15 minutes old and with the taint
#           node.cilium.io/agent-not-ready:NoSchedule.
# Problem:  None that lasts: the taint is one that goes when the node has started.
# diagnose: WaitingForCapacity: NODE is starting
# Fix:      Wait.
apiVersion: v1
kind: Namespace
metadata:
  name: waiting-for-capacity
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: waiting-for-capacity
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: waiting-for-capacity}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
