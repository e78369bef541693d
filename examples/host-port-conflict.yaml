# Cluster:  One node labelled example=host-port-conflict.
# Then:     Once the DaemonSet runs:
#           kubectl -n host-port-conflict scale deployment/web --replicas=1
# Problem:  A DaemonSet holds the port on every node.
# diagnose: HostPortConflict: DaemonSet/agent holds host port 9200/TCP
# Fix:      Change one of the ports. No patch is printed, since clients depend on them.
apiVersion: v1
kind: Namespace
metadata:
  name: host-port-conflict
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
  namespace: host-port-conflict
spec:
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      nodeSelector: {example: host-port-conflict}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
          ports:
            - {containerPort: 9200, hostPort: 9200}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: host-port-conflict
spec:
  replicas: 0
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {example: host-port-conflict}
      containers:
        - name: main
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            requests: {cpu: 100m}
          ports:
            - {containerPort: 9200, hostPort: 9200}
