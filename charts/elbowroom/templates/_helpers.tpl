{{/* The name of the release's objects. It leaves room for a suffix. */}}
{{- define "elbowroom.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-elbowroom" .Release.Name) (contains "elbowroom" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 50 | trimSuffix "-" -}}
{{- end }}

{{- define "elbowroom.selectorLabels" -}}
app.kubernetes.io/name: elbowroom
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "elbowroom.labels" -}}
{{ include "elbowroom.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | trunc 63 | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{/* Not empty in the modes that change things. */}}
{{- define "elbowroom.acts" -}}
{{- if ne .Values.config.mode "observe" }}true{{ end -}}
{{- end }}

{{/* Who issues the webhook's certificate: "self", "cert-manager", or empty where there is no webhook. */}}
{{- define "elbowroom.issuer" -}}
{{- if include "elbowroom.acts" . }}{{ ternary "cert-manager" "self" .Values.webhook.certManager.enabled }}{{ end -}}
{{- end }}

{{/* Without a lease, two observers would each write every event. */}}
{{- define "elbowroom.replicas" -}}
{{- if include "elbowroom.acts" . }}{{ .Values.replicas }}{{ else }}1{{ end -}}
{{- end }}

{{/* Not empty where the controller may create and delete node groups. */}}
{{- define "elbowroom.ownsGroups" -}}
{{- if and (include "elbowroom.acts" .) (or .Values.config.capacity.aws .Values.config.capacity.azure) }}true{{ end -}}
{{- end }}

{{/* Not empty in an upgrade to observe from a mode that acts, which alone has this Role. Always empty without a cluster to ask. */}}
{{- define "elbowroom.stopsActing" -}}
{{- if and .Release.IsUpgrade (not (include "elbowroom.acts" .)) -}}
{{- if lookup "rbac.authorization.k8s.io/v1" "Role" .Release.Namespace (include "elbowroom.fullname" .) }}true{{ end -}}
{{- end -}}
{{- end }}
