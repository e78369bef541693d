{{- /* The hook has an account of its own, which exists only while it runs: the controller may neither scale itself nor remove its webhook. */ -}}
{{- define "elbowroom.hookAccess" -}}
labels:
  {{- include "elbowroom.labels" . | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: "-1"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if include "elbowroom.acts" . }}
{{- $name := include "elbowroom.fullname" . }}
{{- $hook := printf "%s-uninstall" $name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $hook }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "elbowroom.hookAccess" . | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $hook }}
  {{- include "elbowroom.hookAccess" . | nindent 2 }}
rules:
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [{{ $name }}], verbs: [delete]}
  - {apiGroups: [elbowroom.dev], resources: [remediations], verbs: [list]}
  - {apiGroups: [elbowroom.dev], resources: [remediations/status], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get]}
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims], verbs: [get, list]}
  {{- include "elbowroom.capacityRules" . | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $hook }}
  {{- include "elbowroom.hookAccess" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $hook }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ $hook }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $hook }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "elbowroom.hookAccess" . | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ $name }}], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $hook }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "elbowroom.hookAccess" . | nindent 2 }}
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
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 600
  # Its log lists the capacity that is still in use, so it outlives the release by a day.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        {{- /* Another name keeps it out of the controller's Service, and of the pods that it waits for. */}}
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
{{- end }}
