apiVersion: v1
kind: Service
metadata:
  name: {{ include "elbowroom.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "elbowroom.selectorLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics, protocol: TCP}
    {{- if include "elbowroom.acts" . }}
    - {name: webhook, port: 443, targetPort: webhook, protocol: TCP}
    {{- end }}
