{{- if .Values.monitoring.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "elbowroom.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    {{- mergeOverwrite (include "elbowroom.labels" . | fromYaml) (.Values.monitoring.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  elbowroom.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
