# Cluster:  One node labelled example=single-point-of-failure.
# Then:     Once the pods run, label a node in another zone.
# Problem:  Both replicas share a node, and no rule says that they should not.
# diagnose: SinglePointOfFailure: both replicas run on NODE, and go down with it
# Fix:      The printed patch adds a hard spread over zones.
apiVersion: v1
kind: Namespace
metadata:
  name: single-point-of-failure
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: single-point-of-failure
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: single-point-of-failure}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
