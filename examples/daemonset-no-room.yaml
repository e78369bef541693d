# Cluster:  One node of 4 CPUs labelled example=daemonset-no-room.
# Then:     Once the pods run:
#           kubectl -n daemonset-no-room set resources daemonset/agent --requests=cpu=1500m
# Problem:  The DaemonSet outgrows what its node has left. No autoscaler acts for a DaemonSet's pod.
# diagnose: DaemonSetNoRoom: no room for its pod on 1 node: needs 1500m cpu
# Fix:      Once there is a second node for its victim, the printed patch lets it preempt. The controller
#           would instead move a pod away, replacement first.
apiVersion: v1
kind: Namespace
metadata:
  name: daemonset-no-room
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: daemonset-no-room
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: daemonset-no-room}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 1}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
  namespace: daemonset-no-room
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      nodeSelector: {example: daemonset-no-room}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
