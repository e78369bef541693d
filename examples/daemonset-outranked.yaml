# Cluster:  One node labelled example=daemonset-outranked.
# Problem:  The application has a priority and the DaemonSet has none, so on a full node the DaemonSet's pod
#           is the one that is preempted.
# diagnose: DaemonSetOutranked: its pod can be preempted on 1 node
# Fix:      The printed patch gives it the lowest PriorityClass that is high enough.
apiVersion: v1
kind: Namespace
metadata:
  name: daemonset-outranked
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: example-apps
value: 1000
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: example-agents
value: 2000
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: daemonset-outranked
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: daemonset-outranked}
      priorityClassName: example-apps
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
  namespace: daemonset-outranked
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      nodeSelector: {example: daemonset-outranked}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
