{{- $name := include "elbowroom.fullname" . }}
{{- if include "elbowroom.acts" . }}
---
# A DaemonSet's pod whose template may not name the class can have it only from the webhook.
# Nothing here depends on the configuration, so no upgrade can refuse a pod that an older replica has granted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-daemonset-priority
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  {{- .Files.Get "policies/daemonset-priority.yaml" | trim | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-daemonset-priority
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-daemonset-priority
  validationActions: [Deny]
{{- end }}
{{- if not .Values.priorityClassName }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-controller-priority
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  matchConditions:
    - name: has-the-class
      expression: object.spec.?priorityClassName.orValue("") == "elbowroom-controller"
  validations:
    - expression: request.namespace == {{ .Release.Namespace | quote }}
      message: the PriorityClass elbowroom-controller is only for Elbowroom's own pods
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-controller-priority
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-controller-priority
  validationActions: [Deny]
{{- end }}
