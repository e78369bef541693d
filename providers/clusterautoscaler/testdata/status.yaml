time: 2026-03-02 12:00:00.5 +0000 UTC
autoscalerStatus: Running
clusterWide:
  health:
    status: Healthy
    nodeCounts:
      registered:
        total: 5
        ready: 5
        notStarted: 0
      longUnregistered: 0
      unregistered: 2
  scaleUp:
    status: InProgress
nodeGroups:
- name: eks-web-1a2b
  health:
    status: Healthy
    nodeCounts:
      registered:
        total: 2
        ready: 2
        notStarted: 0
      longUnregistered: 0
      unregistered: 2
    cloudProviderTarget: 4
    minSize: 0
    maxSize: 5
    lastTransitionTime: "2026-03-02T10:00:00Z"
  scaleUp:
    status: InProgress
    lastTransitionTime: "2026-03-02T11:58:00Z"
  scaleDown:
    status: NoCandidates
    lastTransitionTime: "2026-03-02T10:00:00Z"
- name: aks-spot-123-vmss
  health:
    status: Healthy
    nodeCounts:
      registered:
        total: 0
        ready: 0
        notStarted: 0
      longUnregistered: 0
      unregistered: 0
    cloudProviderTarget: 0
    minSize: 0
    maxSize: 3
    lastTransitionTime: "2026-03-02T10:00:00Z"
  scaleUp:
    status: Backoff
    lastTransitionTime: "2026-03-02T11:58:00Z"
  scaleDown:
    status: NoCandidates
    lastTransitionTime: "2026-03-02T10:00:00Z"
- name: https://example.com/zones/a/instanceGroups/gke-shop-main-4c1d-grp
  health:
    status: Unhealthy
    nodeCounts:
      registered:
        total: 3
        ready: 3
        notStarted: 0
      longUnregistered: 0
      unregistered: 0
    cloudProviderTarget: 3
    minSize: 0
    maxSize: 3
    lastTransitionTime: "2026-03-02T10:00:00Z"
  scaleUp:
    status: NoActivity
    lastTransitionTime: "2026-03-02T11:58:00Z"
  scaleDown:
    status: NoCandidates
    lastTransitionTime: "2026-03-02T10:00:00Z"
