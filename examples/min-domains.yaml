# Cluster:  Two nodes labelled example=min-domains, in two zones.
# Problem:  With fewer zones than minDomains, no zone may hold more than maxSkew pods.
# diagnose: NotEnoughDomains: its hard spread has minDomains 3 but can use only 2 zones
# Fix:      Add a zone, or take the printed patch, which lowers minDomains.
apiVersion: v1
kind: Namespace
metadata:
  name: min-domains
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: min-domains
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: min-domains}
      topologySpreadConstraints:
        - maxSkew: 1
          minDomains: 3
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
