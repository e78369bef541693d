{{/* The writes to nodes and NodePools that the configuration allows. The uninstall hook needs them too, to take them back. */}}
{{- define "elbowroom.capacityRules" -}}
{{- $capacity := .Values.config.capacity }}
# A cordon keeps freed room for a DaemonSet's pod, and a hold keeps an autoscaler from removing a reserved node.
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
{{- if or $capacity.instanceTypes $capacity.limitRaisePercent }}
# Added instance types, and raised limits.
- {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [patch]}
{{- end }}
{{- if include "elbowroom.addsPools" . }}
# Companion pools, once they are unused.
- {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [delete]}
{{- end }}
{{- end }}

{{/* Not empty where the controller may create NodePools. */}}
{{- define "elbowroom.addsPools" -}}
{{- if and .Values.config.capacity.instanceTypes .Values.config.capacity.maxAddedPools }}true{{ end -}}
{{- end }}
