{{- if include "elbowroom.acts" . }}
{{- $name := include "elbowroom.fullname" . }}
# A ReplicaSet that scales down as its pod is detached may still choose that pod. It would then wait five minutes to see a
# pod of its own go, and create none meanwhile. Refused, it looks again.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-detached
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
        - {key: elbowroom.dev/detached, operator: Exists}
    resourceRules:
      - {operations: [DELETE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: "*"}
  matchConditions:
    - name: replicaset-controller
      expression: request.userInfo.username == "system:serviceaccount:kube-system:replicaset-controller"
  validations:
    - reason: Forbidden
      message: Elbowroom is moving this pod, and its ReplicaSet no longer counts it
      expression: oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == "ReplicaSet" && owner.?controller.orValue(false))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-detached
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-detached
  validationActions: [Deny]
{{- end }}
