apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "elbowroom.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
# Only a pod that asks for the token gets it.
automountServiceAccountToken: false
