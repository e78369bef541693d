{{- define "elbowroom.image" -}}
{{- $image := .Values.image -}}
{{- $repository := required "image.repository is required. No image of Elbowroom is published: build one (see docs/install.md), push it to your registry, and pass --set image.repository=REGISTRY/elbowroom" $image.repository -}}
{{- if $image.digest }}{{ $repository }}@{{ $image.digest }}{{ else }}{{ $repository }}:{{ $image.tag | default .Chart.AppVersion }}{{ end -}}
{{- end }}

{{/* What the controller's pods and the uninstall hook's have in common. */}}
{{- define "elbowroom.pod" -}}
priorityClassName: {{ .Values.priorityClassName | default "elbowroom-controller" | quote }}
automountServiceAccountToken: true
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ $key }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "elbowroom.container" -}}
image: {{ include "elbowroom.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [/elbowroom-controller]
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- with .Values.resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
