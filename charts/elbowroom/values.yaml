# The controller's configuration file. Its permissions follow from mode and capacity.
config:
  # observe: reports, and writes nothing but events.
  # annotated: reports on all workloads, and acts for those that opted in.
  # all: acts for every workload that has not opted out.
  mode: annotated
  # Undoes open repairs and starts none.
  paused: false
  # How long a finding must stand before the controller warns or acts.
  settleTime: 60s
  # Names or globs of namespaces whose pods are never changed or moved.
  excludedNamespaces: []
  # Stands in for elbowroom.dev/spread where no annotation gives one.
  defaultSpread: ""
  # Lets `kubectl elbowroom fix` stand for a workload's opt-in, for that one repair.
  allowRequests: true
  # Whether holds and pins are durations, which lapse if the controller stops: auto (once Karpenter has read one), always or never.
  karpenterLeases: auto
  surge:
    # Whose evictions wait for a replacement. annotated: those with elbowroom.dev/surge. atRisk: also those that would lose
    # their last Ready replica, or whose budget never allows a disruption. all: every Deployment that has not opted out.
    workloads: annotated
    # The longest that an eviction waits.
    maxWait: 5m
  daemonSets:
    # Names or globs of the namespaces whose DaemonSets get room and priority.
    namespaces: []
    # Lets the granted priority preempt, which deletes pods with no replacement first.
    preempt: false
  capacity:
    # Names or globs of the types that may be added to a NodePool, or get a node group.
    instanceTypes: []
    # In US dollars. Zero sets no cap.
    maxHourlyPrice: 0
    maxAddedPools: 5
    maxNodesPerPool: 10
    # How far a NodePool's limit may be raised above what its owner set.
    limitRaisePercent: 0
    # How long added capacity stays unused before it is taken back.
    unusedTime: 30m
    placeholderImage: registry.k8s.io/pause:3.10
    # The node groups that may be cloned. They need `aws` or `azure` here; see the examples folder.
    sourceGroups: []
  limits:
    concurrentRepairs: 5
    movesPerHour: 120
    # The most nodes, zones or types that one spread annotation gets.
    maxDomains: 10
    moveTimeout: 10m
    # How long a repair's first new pod must stay Ready before a pod is stopped for it. The default is settleTime.
    # canaryTime: 60s

# Lets an upgrade to observe, or one that removes the cloud, go ahead though added capacity is still there.
leaveCapacity: false

image:
  # Required. No image is published: build one, and push it to your registry.
  repository: ""
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., which is used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

fullnameOverride: ""

# Observe mode always runs one, since it may not write the lease that elects a leader.
replicas: 2
podDisruptionBudget:
  enabled: true
# Empty means a class of the chart's own, which is above ordinary pods and never preempts.
priorityClassName: ""
# Memory grows with the number of pods in the cluster.
resources:
  requests:
    cpu: 100m
    memory: 320Mi
  limits:
    memory: 1536Mi
# Set it where the API server cannot reach pods' own addresses, as on EKS with an overlay network such as Calico's or Cilium's.
hostNetwork: false
# With hostNetwork, these and webhook.port must be free on the node.
ports:
  metrics: 8080
  health: 8081

nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Empty prefers a node for each replica, and nodes that Karpenter does not manage.
affinity: {}
topologySpreadConstraints: []
podLabels: {}
podAnnotations: {}
extraArgs: []
extraEnv: []

serviceAccount:
  annotations: {}

crds:
  install: true
  # Keeps the CRD, and so the record of past repairs, at an uninstall.
  keep: true

rehearsal:
  # Lets the controller create pods as dry runs, fenced by a ValidatingAdmissionPolicy. Without it, admission is only modelled.
  enabled: true

webhook:
  # The API server must be able to reach the pods on this port.
  port: 9443
  certManager:
    # Takes the certificate from cert-manager. Otherwise the controller issues and rotates its own.
    enabled: false
    # An issuer that fills in ca.crt. Empty makes a private authority for this webhook alone.
    issuerRef: {}

slack:
  # A Secret in the release's namespace that holds the URL of a Slack-compatible webhook.
  secretName: ""
  secretKey: url

monitoring:
  # The ServiceAccounts that may read the metrics, each as {namespace: ..., name: ...}.
  readers: []
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
    # Where your copy of docs/alerts.md is served.
    runbookURL: ""
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
