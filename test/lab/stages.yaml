# What KWOK does in place of a kubelet. kwok.go fills in the ${...} values.
# A pod's stages pass it on through the reason of its ContainersReady condition.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: node-boots
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
    - jq: {key: .status.phase, operator: NotIn, values: [Running]}
  steps:
  - patch:
      subresource: status
      root: status
      template: |
        phase: Running
        addresses: [{type: InternalIP, address: {{ NodeIP | Quote }} }]
        nodeInfo: {architecture: amd64, operatingSystem: linux}
        conditions:
        - type: Ready
          status: "True"
          reason: KubeletReady
          lastHeartbeatTime: {{ Now | Quote }}
          lastTransitionTime: {{ Now | Quote }}
        {{- /* Karpenter's KWOK provider gives the pods' requests as the capacity, which defeats NodePool limits. */}}
        {{- $labels := or .metadata.labels dict }}
        {{- if hasKey $labels "karpenter.kwok.sh/instance-cpu" }}
        capacity:
          cpu: {{ index $labels "karpenter.kwok.sh/instance-cpu" | Quote }}
          memory: {{ index $labels "karpenter.kwok.sh/instance-memory" | Quote }}
          pods: {{ .status.allocatable.pods | Quote }}
        {{- end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-starts
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - jq: {key: .status.phase, operator: In, values: [Pending]}
  delay:
    durationMilliseconds: ${startDelay}
  steps:
  - patch:
      subresource: status
      root: status
      template: |
        phase: Running
        startTime: {{ Now | Quote }}
        hostIP: {{ NodeIP | Quote }}
        podIP: {{ if .spec.hostNetwork }}{{ NodeIP | Quote }}{{ else }}{{ PodIP | Quote }}{{ end }}
        conditions:
        - {type: Initialized, status: "True", lastTransitionTime: {{ Now | Quote }} }
        - {type: ContainersReady, status: "False", reason: ${probeDue}, lastTransitionTime: {{ Now | Quote }} }
        - {type: Ready, status: "False", reason: ContainersNotReady, lastTransitionTime: {{ Now | Quote }} }
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-is-probed
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - jq: {key: '.status.conditions[]? | select(.type == "ContainersReady") | .reason', operator: In, values: ["${probeDue}"]}
  steps:
  - patch:
      subresource: status
      root: status
      template: |
        {{- $fault := "" }}
        {{- if has "${neverReadyAddress}" (NodeIPsWith .spec.nodeName) }}{{ $fault = "${neverReadyNode}" }}{{ end }}
        {{- range .spec.containers }}{{ if contains "never-ready" .image }}{{ $fault = "NeverReadyImage" }}{{ end }}{{ end }}
        containerStatuses:
        {{- range .spec.containers }}
        - name: {{ .name | Quote }}
          image: {{ .image | Quote }}
          started: true
          ready: {{ not $fault }}
          state: {running: {startedAt: {{ $.status.startTime | Quote }} } }
        {{- end }}
        conditions:
        {{- if $fault }}
        - {type: ContainersReady, reason: {{ $fault }} }
        {{- else }}
        - {type: ContainersReady, status: "True", reason: null, lastTransitionTime: {{ Now | Quote }} }
        {{- if .spec.readinessGates }}
        - {type: Ready, reason: ReadinessGatesNotReady}
        {{- else }}
        - {type: Ready, status: "True", reason: null, lastTransitionTime: {{ Now | Quote }} }
        {{- end }}
        {{- end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-gates-open
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - jq: {key: '.status.conditions[]? | select(.type == "Ready") | .reason', operator: In, values: [ReadinessGatesNotReady]}
    - jq:
        key: '([.spec.readinessGates[]?.conditionType] - [.status.conditions[]? | select(.status == "True") | .type])[]'
        operator: DoesNotExist
  steps:
  - patch:
      subresource: status
      root: status
      template: |
        conditions:
        - {type: Ready, status: "True", reason: null, lastTransitionTime: {{ Now | Quote }} }
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-gate-shuts
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
    - jq: {key: '.status.conditions[]? | select(.type == "Ready") | .status', operator: In, values: ["True"]}
    - jq:
        key: '([.spec.readinessGates[]?.conditionType] - [.status.conditions[]? | select(.status == "True") | .type])[]'
        operator: Exists
  steps:
  - patch:
      subresource: status
      root: status
      template: |
        conditions:
        - {type: Ready, status: "False", reason: ReadinessGatesNotReady, lastTransitionTime: {{ Now | Quote }} }
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: pod-stops
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
    - jq: {key: .metadata.deletionTimestamp, operator: Exists}
  delay:
    durationMilliseconds: ${stopDelay}
  steps:
  - delete: true
