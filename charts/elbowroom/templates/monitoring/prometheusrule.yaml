{{- if .Values.monitoring.prometheusRule.enabled }}
{{- $rules := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- with $url := .Values.monitoring.prometheusRule.runbookURL }}
{{- range $rules.groups }}
{{- range .rules }}
{{- $_ := set .annotations "runbook_url" (printf "%s#%s" $url (lower .alert)) }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "elbowroom.fullname" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- mergeOverwrite (include "elbowroom.labels" . | fromYaml) (.Values.monitoring.prometheusRule.labels | default dict) | toYaml | nindent 4 }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
