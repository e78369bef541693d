# Cluster:  One node labelled example=invalid-annotation.
# Problem:  The annotation has a word where a number belongs, and so asks for nothing.
# diagnose: InvalidAnnotation: elbowroom.dev/spread on the Deployment, with the wrong part and the accepted
#           forms
# Fix:      Write "zone=2".
apiVersion: v1
kind: Namespace
metadata:
  name: invalid-annotation
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: invalid-annotation
  annotations:
    elbowroom.dev/spread: zone=two
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: invalid-annotation}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
