{{- if include "elbowroom.ownsGroups" . }}
# The controller lists its node groups here, for an upgrade and an uninstall, which cannot ask the cloud.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "elbowroom.fullname" . }}-groups
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
{{- end }}
