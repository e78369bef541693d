{{- if .Values.monitoring.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "elbowroom.fullname" . }}
  namespace: {{ .Release.Namespace }}
  labels:
    {{- mergeOverwrite (include "elbowroom.labels" . | fromYaml) (.Values.monitoring.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    matchNames:
      - {{ .Release.Namespace | quote }}
  selector:
    matchLabels:
      {{- include "elbowroom.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      scheme: https
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        # Each replica signs its own certificate when it starts.
        insecureSkipVerify: true
      {{- with .Values.monitoring.serviceMonitor.interval }}
      interval: {{ . | quote }}
      {{- end }}
{{- end }}
