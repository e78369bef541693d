# Whoever may view a namespace sees its repairs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "elbowroom.fullname" . }}-view
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [elbowroom.dev], resources: [remediations], verbs: [get, list, watch]}
{{- if include "elbowroom.acts" . }}
---
# For those who may ask for a repair with `kubectl elbowroom fix`. The chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "elbowroom.fullname" . }}-request
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
rules:
  - {apiGroups: [elbowroom.dev], resources: [remediations], verbs: [get, list, watch, create, delete]}
{{- end }}
