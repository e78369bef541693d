{{- if include "elbowroom.acts" . }}
{{- $name := include "elbowroom.fullname" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
rules:
  # Leader election. RBAC cannot keep a create to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [elbowroom], verbs: [get, update]}
  # Placeholders, which reserve a place before an eviction.
  - {apiGroups: [""], resources: [pods], verbs: [create]}
  {{- if include "elbowroom.ownsGroups" . }}
  # The list of its node groups.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-groups], verbs: [patch]}
  {{- end }}
  {{- if eq (include "elbowroom.issuer" .) "self" }}
  # The webhook's certificate.
  - {apiGroups: [""], resources: [secrets], resourceNames: [{{ $name }}-webhook], verbs: [get, update]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}}
{{- end }}
