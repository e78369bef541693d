# Cluster:  Two nodes labelled example=spread-skewed.
# Then:     Once the pods run, label a third node.
# Problem:  A hard spread is checked only when a pod is scheduled. A rollout does not reliably even it out,
#           because the old revision is counted too.
# diagnose: ReplicasClumped: replicas stand 2/1/0, against its hard spread by node (maxSkew 1)
# Fix:      The printed patch adds matchLabelKeys.
apiVersion: v1
kind: Namespace
metadata:
  name: spread-skewed
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: proxy
  namespace: spread-skewed
spec:
  replicas: 3
  selector:
    matchLabels: {app: proxy}
  template:
    metadata:
      labels: {app: proxy}
    spec:
      nodeSelector: {example: spread-skewed}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: proxy}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
