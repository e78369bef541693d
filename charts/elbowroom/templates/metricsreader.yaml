{{- $name := printf "%s-metrics-reader" (include "elbowroom.fullname" .) }}
# The controller serves its metrics to those who have this right.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
rules:
  - {nonResourceURLs: [/metrics], verbs: [get]}
{{- with .Values.monitoring.readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "elbowroom.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  {{- range . }}
  - {kind: ServiceAccount, namespace: {{ .namespace | quote }}, name: {{ .name | quote }}}
  {{- end }}
{{- end }}
