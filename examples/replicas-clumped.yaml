# Cluster:  One node labelled example=replicas-clumped.
# Then:     Once the pods run, label a second node.
# Problem:  Two replicas prefer separate nodes. There was only one when they started, and nothing moves a
#           running pod.
# diagnose: ReplicasClumped: both replicas run on NODE, against its preferred anti-affinity by node
# Fix:      The printed patch adds a hard spread.
apiVersion: v1
kind: Namespace
metadata:
  name: replicas-clumped
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: replicas-clumped
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: replicas-clumped}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: web}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
