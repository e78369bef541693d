{{- /* A template, since Helm never upgrades what is in a crds folder. */ -}}
{{- if .Values.crds.install }}
{{- $crd := .Files.Get "crd/elbowroom.dev_remediations.yaml" | fromYaml }}
apiVersion: {{ $crd.apiVersion }}
kind: {{ $crd.kind }}
metadata:
  name: {{ $crd.metadata.name }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
  {{- if .Values.crds.keep }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
  {{- end }}
spec:
  {{- toYaml $crd.spec | nindent 2 }}
{{- end }}
