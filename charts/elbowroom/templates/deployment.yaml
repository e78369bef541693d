{{- $name := include "elbowroom.fullname" . }}
{{- $issuer := include "elbowroom.issuer" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "elbowroom.labels" . | nindent 4 }}
spec:
  replicas: {{ include "elbowroom.replicas" . }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "elbowroom.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "elbowroom.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- /* The configuration is read once. And a pod of its own in mid-move would hold up the hook that stops it. */}}
        {{- $own := dict "checksum/config" (toYaml .Values.config | sha256sum) "elbowroom.dev/repair" "false" }}
        {{- merge $own (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "elbowroom.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      affinity:
        {{- if .Values.affinity }}
        {{- toYaml .Values.affinity | nindent 8 }}
        {{- else }}
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            # Not karpenter.sh/nodepool: Karpenter launches no node for a pod that prefers to be without that label.
            - weight: 50
              preference:
                matchExpressions:
                  - {key: karpenter.sh/registered, operator: DoesNotExist}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "elbowroom.selectorLabels" . | nindent 20 }}
        {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: controller
          {{- include "elbowroom.container" . | nindent 10 }}
          args:
            - --config=/etc/elbowroom/config/config.yaml
            - --namespace={{ .Release.Namespace }}
            - --metrics-bind-address=:{{ .Values.ports.metrics }}
            - --health-probe-bind-address=:{{ .Values.ports.health }}
            {{- if include "elbowroom.acts" . }}
            - --leader-elect
            - --webhook-bind-address=:{{ .Values.webhook.port }}
            - --webhook-name={{ $name }}
            {{- end }}
            {{- if eq $issuer "self" }}
            - --webhook-cert-secret={{ $name }}-webhook
            {{- else if $issuer }}
            - --webhook-cert-dir=/etc/elbowroom/tls
            {{- end }}
            {{- if include "elbowroom.ownsGroups" . }}
            - --groups-configmap={{ $name }}-groups
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: ELBOWROOM_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
            {{- with .Values.slack.secretName }}
            - name: ELBOWROOM_SLACK_URL
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: {{ quote $.Values.slack.secretKey }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}, protocol: TCP}
            - {name: health, containerPort: {{ .Values.ports.health }}, protocol: TCP}
            {{- if $issuer }}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}, protocol: TCP}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if $issuer }}
          # The API server goes on calling a pod until it has left the Service.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/elbowroom/config, readOnly: true}
            {{- if eq $issuer "cert-manager" }}
            - {name: tls, mountPath: /etc/elbowroom/tls, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ $name }}
        {{- if eq $issuer "cert-manager" }}
        - name: tls
          secret:
            secretName: {{ $name }}-tls
        {{- end }}
