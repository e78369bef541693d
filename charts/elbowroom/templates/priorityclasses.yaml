{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: elbowroom-controller
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
value: 1000000
preemptionPolicy: Never
description: Keeps Elbowroom's own pods from being preempted.
{{- end }}
{{- /* The controller knows these three by name. */}}
{{- if include "elbowroom.acts" . }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: elbowroom-daemonset
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
value: 1000000000
preemptionPolicy: Never
description: Keeps DaemonSet pods from being preempted. Granted by Elbowroom.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: elbowroom-daemonset-preempting
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
value: 1000000000
preemptionPolicy: PreemptLowerPriority
description: Lets DaemonSet pods preempt. Granted by Elbowroom.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: elbowroom-placeholder
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
value: -10
preemptionPolicy: Never
description: For Elbowroom's placeholders, which any pod may preempt.
{{- end }}
