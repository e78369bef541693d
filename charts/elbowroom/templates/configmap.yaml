{{- /* The controller would refuse these at its start. The schema could too, but not in words. */ -}}
{{- $capacity := .Values.config.capacity -}}
{{- if and $capacity.aws $capacity.azure }}{{ fail "config.capacity: set aws or azure, not both" }}{{ end -}}
{{- if and $capacity.sourceGroups (not (or $capacity.aws $capacity.azure)) }}{{ fail "config.capacity.sourceGroups needs config.capacity.aws or config.capacity.azure" }}{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "elbowroom.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
