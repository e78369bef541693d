{{- if and .Values.podDisruptionBudget.enabled (gt (include "elbowroom.replicas" . | int) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "elbowroom.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # A controller that crashes must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "elbowroom.selectorLabels" . | nindent 6 }}
{{- end }}
