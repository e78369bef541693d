# Cluster:  Three nodes labelled example=tainted-domain, one of them with a NoSchedule taint.
# Problem:  The tainted node counts as an empty domain, so the spread stops at one pod on each of the others.
# diagnose: UnreachableDomain: its hard spread over nodes counts NODE, which the pod can never use
# Fix:      The printed patch adds nodeTaintsPolicy: Honor.
apiVersion: v1
kind: Namespace
metadata:
  name: tainted-domain
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: tainted-domain
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: tainted-domain}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
