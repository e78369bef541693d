{{- /*
The hook that takes everything back when the controller stops acting: before an uninstall, and before a change to observe.
It has an account of its own, which exists only while it runs: the controller may neither stop itself nor remove its webhook.
*/ -}}
{{- $name := include "elbowroom.fullname" . }}
{{- $acts := include "elbowroom.acts" . }}
{{- $hook := printf "%s-%s" $name (ternary "observe" "uninstall" (empty $acts)) }}
{{- $events := "" }}
{{- if $acts }}
  {{- $events = "pre-delete" }}
{{- else if include "elbowroom.stopsActing" . }}
  {{- $events = "pre-upgrade,pre-rollback" }}
{{- else if lookup "v1" "Namespace" "" "kube-system" }}
  {{- /* Helm only stores this one, for a later rollback to this revision. A tool that merely renders the chart might apply it. */}}
  {{- $events = "pre-rollback" }}
{{- end }}
{{- $lasting := dict "labels" (include "elbowroom.labels" . | fromYaml) }}
{{- $passing := dict "helm.sh/hook" $events "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" | dict "labels" $lasting.labels "annotations" }}
{{- /* Where they can, the roles go with the release, so that bindings which Helm has left after a failure grant nothing. */}}
{{- $roles := ternary $passing $lasting (empty $acts) }}
{{- if $events }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $hook }}
  namespace: {{ .Release.Namespace | quote }}
  {{- toYaml $passing | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $hook }}
  {{- toYaml $roles | nindent 2 }}
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [{{ $name }}], verbs: [delete]}
  - {apiGroups: [elbowroom.dev], resources: [remediations], verbs: [list]}
  - {apiGroups: [elbowroom.dev], resources: [remediations/status], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [get]}
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [get, list, patch, delete]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $hook }}
  {{- toYaml $passing | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $hook }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ $hook }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $hook }}
  namespace: {{ .Release.Namespace | quote }}
  {{- toYaml $roles | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [deployments], resourceNames: [{{ $name }}], verbs: [delete]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-groups], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $hook }}
  namespace: {{ .Release.Namespace | quote }}
  {{- toYaml $passing | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $hook }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ $hook }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $hook }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $events }}
    helm.sh/hook-delete-policy: before-hook-creation
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 2
  # With the pod's 30 seconds to stop, it has ended before Helm gives up after 5 minutes and takes its rights away.
  activeDeadlineSeconds: 240
  # Its log lists the capacity that is still in use, so it outlives the release by a day.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        {{- /* Another name keeps it out of the controller's Service. */}}
        {{- merge (dict "app.kubernetes.io/name" "elbowroom-uninstall") (include "elbowroom.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $hook }}
      restartPolicy: Never
      {{- include "elbowroom.pod" . | nindent 6 }}
      {{- with (.Values.affinity | default dict).nodeAffinity }}
      affinity:
        nodeAffinity:
          {{- toYaml . | nindent 10 }}
      {{- end }}
      containers:
        - name: uninstall
          {{- include "elbowroom.container" . | nindent 10 }}
          args:
            - --uninstall={{ $name }}
            - --namespace={{ .Release.Namespace }}
            - --groups-configmap={{ $name }}-groups
{{- end }}
