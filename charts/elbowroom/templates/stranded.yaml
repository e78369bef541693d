{{- /* Fails an upgrade, before it changes anything, if no controller could take back what is there afterwards. */ -}}
{{- if not .Values.leaveCapacity }}
{{- $left := list }}
{{- if and (include "elbowroom.stopsActing" .) (.Capabilities.APIVersions.Has "karpenter.sh/v1/NodePool") }}
  {{- range (lookup "karpenter.sh/v1" "NodePool" "" "").items }}
    {{- $pool := .metadata.name }}
    {{- $marks := .metadata.annotations | default dict }}
    {{- with get $marks "elbowroom.dev/added-instance-types" }}
      {{- $left = printf "the instance types %q of NodePool %s" . $pool | append $left }}
    {{- end }}
    {{- if get $marks "elbowroom.dev/raised-limits" }}
      {{- $left = printf "the raised limits of NodePool %s" $pool | append $left }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and .Release.IsUpgrade (not (include "elbowroom.ownsGroups" .)) }}
  {{- range lookup "v1" "ConfigMap" .Release.Namespace (printf "%s-groups" (include "elbowroom.fullname" .)) | dig "data" "groups" "" | splitList "\n" | compact }}
    {{- $left = printf "the node group %q" . | append $left }}
  {{- end }}
{{- end }}
{{- if $left }}
  {{- $advice := "Empty instanceTypes and sourceGroups and zero limitRaisePercent first: the controller then adds nothing, and takes each back once it is unused. To go ahead now and leave what is in use, add --set leaveCapacity=true. To stop repairs at once, set config.paused=true." }}
  {{- fail (printf "with these settings Elbowroom could not take back what it has added:\n- %s\n%s" (join "\n- " $left) $advice) }}
{{- end }}
{{- end }}
