# Cluster:  One node labelled example=drain-blocked.
# Problem:  The budget asks for the only replica, so every drain and upgrade of its node hangs.
# diagnose: DrainBlocked: PodDisruptionBudget web never allows an eviction
# Fix:      elbowroom.dev/surge: "true" on the Deployment, which needs the controller.
apiVersion: v1
kind: Namespace
metadata:
  name: drain-blocked
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: drain-blocked
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: drain-blocked}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: web
  namespace: drain-blocked
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: web}
