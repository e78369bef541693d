{{- $name := include "elbowroom.fullname" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
rules:
  # What decides where a pod can run.
  - apiGroups: [""]
    resources: [namespaces, nodes, pods, replicationcontrollers, limitranges, resourcequotas, persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch]
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  # What the autoscalers say.
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims], verbs: [get, list, watch]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [list, watch]}
  - {apiGroups: [karpenter.azure.com], resources: [aksnodeclasses], verbs: [list, watch]}
  - {apiGroups: [eks.amazonaws.com], resources: [nodeclasses], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  # Findings, on the workload that they are about.
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # Who asks for the metrics, and whether they may. Both are questions, and store nothing.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- if include "elbowroom.acts" . }}
  # The record of each repair.
  - {apiGroups: [elbowroom.dev], resources: [remediations], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [elbowroom.dev], resources: [remediations/status], verbs: [update, patch]}
  # A move changes a pod's metadata. Only placeholders and pods without a node are deleted; the rest are evicted.
  - {apiGroups: [""], resources: [pods], verbs: [patch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # Whether a new pod has yet to be taken up by a load balancer.
  - {apiGroups: [elbv2.k8s.aws, eks.amazonaws.com], resources: [targetgroupbindings], verbs: [list]}
  # A taint keeps room for one pod, and a hold keeps an autoscaler from removing a reserved node.
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  # Added instance types, raised limits and companion pools, which it takes back also when the settings no longer allow them.
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [patch, delete]}
  {{- if and .Values.config.capacity.instanceTypes .Values.config.capacity.maxAddedPools }}
  # A companion for a pool that someone else owns.
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [create]}
  {{- end }}
  {{- end }}
  {{- if include "elbowroom.acts" . }}
  # In its own registration: which pods are sent to it, a secret path, and caBundle. A policy refuses the rest.
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [{{ $name }}], verbs: [get, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}}
