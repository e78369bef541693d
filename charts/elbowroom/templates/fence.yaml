{{- if and (include "elbowroom.acts" .) .Values.rehearsal.enabled }}
{{- $name := include "elbowroom.fullname" . }}
# The right to create pods is rendered only here, with the policy that keeps it to dry runs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-fence
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: "*"}
  matchConditions:
    - name: elbowroom
      expression: request.userInfo.username == {{ printf "system:serviceaccount:%s:%s" .Release.Namespace $name | quote }}
  validations:
    - reason: Forbidden
      message: Elbowroom may create a pod only as a dry run, or as a placeholder in its own namespace
      expression: >-
        request.operation != "CREATE" || request.?dryRun.orValue(false) ||
        request.namespace == {{ .Release.Namespace | quote }} && object.spec.?priorityClassName.orValue("") == "elbowroom-placeholder" &&
        "elbowroom.dev/placeholder-for" in object.metadata.?labels.orValue({})
    - reason: Forbidden
      message: Elbowroom may not change a pod's spec, but to let one that has no node yet tolerate its own taint
      expression: >-
        request.operation != "UPDATE" || object.spec == oldObject.spec ||
        !has(oldObject.spec.nodeName) &&
        dyn(object.spec).all(field, field == "tolerations" || field in dyn(oldObject.spec) && dyn(object.spec)[field] == dyn(oldObject.spec)[field]) &&
        dyn(oldObject.spec).all(field, field in dyn(object.spec)) &&
        object.spec.tolerations.all(t, t in oldObject.spec.?tolerations.orValue([]) ||
        t.?key.orValue("") == "status-taint.cluster-autoscaler.kubernetes.io/elbowroom-reserved")
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-fence
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-fence
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-rehearse
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-rehearse
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-rehearse}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}}
{{- end }}
