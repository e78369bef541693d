{{- if include "elbowroom.acts" . }}
{{- $name := include "elbowroom.fullname" . }}
# Only an eviction is ever refused, and that only for a while; the API server goes on if they do not answer.
# The issuer of the certificate fills in caBundle. The controller adds the match condition "concerned", which lists whose pods it may change.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
  annotations:
    # AKS would otherwise keep the webhook out of kube-system, where most DaemonSets are.
    admissions.enforcer/disabled: "true"
  {{- if .Values.webhook.certManager.enabled }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}-tls
  {{- end }}
webhooks:
  - name: pods.elbowroom.dev
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}, port: 443, path: /mutate-pods}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
    matchConditions:
      - name: built-in-controllers
        expression: 'request.userInfo.username in ["system:kube-controller-manager","system:serviceaccount:kube-system:daemon-set-controller","system:serviceaccount:kube-system:replicaset-controller","system:serviceaccount:kube-system:statefulset-controller"] || request.?dryRun.orValue(false) && "elbowroom.dev/rehearsed" in object.metadata.?annotations.orValue({})'
    failurePolicy: Ignore
    sideEffects: None
    timeoutSeconds: 2
    admissionReviewVersions: [v1]
  - name: annotations.elbowroom.dev
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}, port: 443, path: /check-annotations}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets]}
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [namespaces]}
    matchConditions:
      - name: annotated
        expression: >-
          [object.?metadata, object.?spec.?template.?metadata].exists(m, [m.?annotations, m.?labels].exists(keys,
          keys.orValue({}).exists(k, k.matches("(?i)^elbowroom|/repair$"))))
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 2
    admissionReviewVersions: [v1]
  - name: evictions.elbowroom.dev
    clientConfig:
      # The controller adds the path, which holds a secret.
      service: {namespace: {{ .Release.Namespace | quote }}, name: {{ $name }}, port: 443}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/eviction]}
    matchConditions:
      - name: not-its-own
        expression: '!("elbowroom.dev/own-eviction" in object.metadata.?annotations.orValue({}))'
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    timeoutSeconds: 5
    admissionReviewVersions: [v1]
{{- end }}
