# Cluster:  One node labelled example=daemonset-rollout-deadlock.
# Then:     Once the pods run:
#           kubectl -n daemonset-rollout-deadlock rollout restart daemonset/agent
# Problem:  With maxSurge the new pod starts beside the old one, which still holds the host port.
# diagnose: RolloutDeadlock: with maxSurge the old pod stays until the new one is Ready
# Fix:      The printed patch sets maxSurge: 0 and maxUnavailable: 1.
apiVersion: v1
kind: Namespace
metadata:
  name: daemonset-rollout-deadlock
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
  namespace: daemonset-rollout-deadlock
spec:
  updateStrategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      nodeSelector: {example: daemonset-rollout-deadlock}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
          ports:
            - {containerPort: 9200, hostPort: 9200}
