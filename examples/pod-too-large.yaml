# Cluster:  One node of 4 CPUs labelled example=pod-too-large.
# Then:     Once the DaemonSet runs:
#           kubectl -n pod-too-large scale deployment/worker --replicas=1
# Problem:  The pod would fit an empty node, but no node is ever without the DaemonSet.
# diagnose: PodTooLarge: beside the DaemonSets, it is too large for every node
# Fix:      Add a larger node, or take the printed patch, which lowers the request.
apiVersion: v1
kind: Namespace
metadata:
  name: pod-too-large
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
  namespace: pod-too-large
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      nodeSelector: {example: pod-too-large}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 500m}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: pod-too-large
spec:
  replicas: 0
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      nodeSelector: {example: pod-too-large}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 3700m}
