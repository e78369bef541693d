# Two replicas that would rather not share a node.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {elbowroom.dev/repair: "true"}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: web}}
      containers:
      - {name: web, image: "web:1", resources: {requests: {cpu: 50m}}}
---
# Four replicas that fill a node, under a budget that lets none be evicted.
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 4
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers:
      - {name: api, image: "api:1", resources: {requests: {cpu: 950m}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: api}
spec:
  minAvailable: 4
  selector: {matchLabels: {app: api}}
