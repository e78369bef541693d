{{- if include "elbowroom.acts" . }}
{{- $name := include "elbowroom.fullname" . }}
# RBAC cannot limit a patch to some fields. Without this, the controller's account could have Secrets sent to the webhook.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-registration
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], resources: [mutatingwebhookconfigurations], resourceNames: [{{ $name }}]}
  matchConditions:
    - name: controller
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  validations:
    - message: Elbowroom may change only caBundle, the match condition "concerned" and the eviction webhook's path.
      expression: >-
        size(object.webhooks) == size(oldObject.webhooks) && oldObject.webhooks.all(before, object.webhooks.exists(after,
        size(dyn(after)) == size(dyn(before)) &&
        dyn(before).all(field, field in ["clientConfig", "matchConditions"] || dyn(before)[?field] == dyn(after)[?field]) &&
        (after.clientConfig.?service == before.clientConfig.?service || before.name == "evictions.elbowroom.dev" &&
        ["namespace", "name", "port"].all(field, dyn(before.clientConfig.service)[?field] == dyn(after.clientConfig.service)[?field])) &&
        before.matchConditions.all(condition, condition.name == "concerned" || condition in after.matchConditions)))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-registration
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-registration
  validationActions: [Deny]
{{- end }}
