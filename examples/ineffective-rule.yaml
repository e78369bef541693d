# Cluster:  One node labelled example=ineffective-rule, and a second once the pods run.
# Problem:  The spread's selector is empty, so the rule does nothing.
# diagnose: IneffectiveRule: its labelSelector is empty, so the scheduler counts no pod
# Fix:      The printed patch gives it the Deployment's selector.
apiVersion: v1
kind: Namespace
metadata:
  name: ineffective-rule
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: ineffective-rule
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: ineffective-rule}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
