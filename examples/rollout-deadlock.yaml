# Cluster:  Two nodes labelled example=rollout-deadlock.
# Then:     Once the pods run:
#           kubectl -n rollout-deadlock rollout restart deployment/web
# Problem:  Each node holds an old pod that repels the new one, and with 2 replicas the default maxUnavailable
#           of 25% rounds down to none.
# diagnose: RolloutDeadlock: the new revision could run but for the old one's pods
# Fix:      The printed patch sets maxSurge: 0 and maxUnavailable: 1.
apiVersion: v1
kind: Namespace
metadata:
  name: rollout-deadlock
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: rollout-deadlock
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: rollout-deadlock}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: web}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
