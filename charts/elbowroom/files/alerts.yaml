# Prometheus rules; docs/alerts.md has a runbook for each.
#
# "max by" makes one alert of what several replicas say. The three-minute window carries an alert across
# a change of leader, whose findings have to settle anew.
groups:
  - name: elbowroom
    rules:
      - alert: ElbowroomDaemonSetNoRoom
        expr: |
          max by (workload_namespace, workload_kind, workload, reason) (
            max_over_time(elbowroom_findings{reason="DaemonSetNoRoom"}[3m])
          ) > 0
        for: 10m
        labels:
          severity: critical
          namespace: '{{ $labels.workload_namespace }}'
        annotations:
          summary: A DaemonSet pod has no room on its node.
          description: >-
            {{ $labels.workload_kind }} {{ $labels.workload_namespace }}/{{ $labels.workload }} has {{ $labels.reason }}.
            For the cause and the fix, run: kubectl elbowroom diagnose -n {{ $labels.workload_namespace }}

      - alert: ElbowroomRolloutDeadlock
        expr: |
          max by (workload_namespace, workload_kind, workload, reason) (
            max_over_time(elbowroom_findings{reason="RolloutDeadlock"}[3m])
          ) > 0
        for: 15m
        labels:
          severity: warning
          namespace: '{{ $labels.workload_namespace }}'
        annotations:
          summary: A rollout is blocked by its own old pods.
          description: >-
            {{ $labels.workload_kind }} {{ $labels.workload_namespace }}/{{ $labels.workload }} has {{ $labels.reason }}.
            For the cause and the fix, run: kubectl elbowroom diagnose -n {{ $labels.workload_namespace }}

      - alert: ElbowroomDiversityUnmet
        expr: |
          max by (workload_namespace, workload_kind, workload, reason) (
            max_over_time(elbowroom_findings{reason=~"ReplicasClumped|NotEnoughDomains|UnreachableDomain"}[3m])
          ) > 0
        for: 30m
        labels:
          severity: warning
          namespace: '{{ $labels.workload_namespace }}'
        annotations:
          summary: Replicas are not spread as their rules ask.
          description: >-
            {{ $labels.workload_kind }} {{ $labels.workload_namespace }}/{{ $labels.workload }} has {{ $labels.reason }}.
            For the cause and the fix, run: kubectl elbowroom diagnose -n {{ $labels.workload_namespace }}

      - alert: ElbowroomSpotConcentration
        expr: |
          max by (workload_namespace, workload_kind, workload, reason) (
            max_over_time(elbowroom_findings{reason="SpotConcentration"}[3m])
          ) > 0
        for: 30m
        labels:
          severity: warning
          namespace: '{{ $labels.workload_namespace }}'
        annotations:
          summary: One spot reclaim can take most of a workload.
          description: >-
            {{ $labels.workload_kind }} {{ $labels.workload_namespace }}/{{ $labels.workload }} has {{ $labels.reason }}.
            For the cause and the fix, run: kubectl elbowroom diagnose -n {{ $labels.workload_namespace }}

      - alert: ElbowroomPodsBlocked
        expr: |
          max by (workload_namespace, workload_kind, workload, reason) (
            max_over_time(elbowroom_findings{reason=~"PodTooLarge|HostPortConflict|VolumeZoneConflict|CapacityLimitReached|CapacityUnavailable|NodeGroupMismatch|Unschedulable"}[3m])
          ) > 0
        for: 15m
        labels:
          severity: warning
          namespace: '{{ $labels.workload_namespace }}'
        annotations:
          summary: Pods are Pending, and no node is coming for them.
          description: >-
            {{ $labels.workload_kind }} {{ $labels.workload_namespace }}/{{ $labels.workload }} has {{ $labels.reason }}.
            For the cause and the fix, run: kubectl elbowroom diagnose -n {{ $labels.workload_namespace }}

      - alert: ElbowroomDrainBlocked
        expr: |
          max by (workload_namespace, workload_kind, workload, reason) (
            max_over_time(elbowroom_findings{reason="DrainBlocked"}[3m])
          ) > 0
        for: 30m
        labels:
          severity: warning
          namespace: '{{ $labels.workload_namespace }}'
        annotations:
          summary: A pod keeps its node from being drained.
          description: >-
            {{ $labels.workload_kind }} {{ $labels.workload_namespace }}/{{ $labels.workload }} has {{ $labels.reason }}.
            For the cause and the fix, run: kubectl elbowroom diagnose -n {{ $labels.workload_namespace }}

      - alert: ElbowroomSurgeGaveUp
        expr: sum(increase(elbowroom_surge_waits_total{event="GaveUp"}[15m])) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: An eviction waited for a replacement in vain.
          description: >-
            For the pod and the cause, run: kubectl get events -A --field-selector reason=SurgeGaveUp

      - alert: ElbowroomRepairStuck
        expr: max(elbowroom_oldest_open_repair_age_seconds) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A repair has been open for over an hour.
          description: >-
            To see what it waits for, run: kubectl get remediations -A

      - alert: ElbowroomRepairFailing
        expr: |
          max by (workload_namespace, workload_kind, workload) (
            max_over_time(elbowroom_consecutive_failed_repairs[3m])
          ) >= 2
        for: 5m
        labels:
          severity: warning
          namespace: '{{ $labels.workload_namespace }}'
        annotations:
          summary: Repairs of a workload keep failing.
          description: >-
            The last {{ $value }} repairs of {{ $labels.workload_kind }} {{ $labels.workload_namespace }}/{{ $labels.workload }} failed.
            For the cause, run: kubectl get remediations -n {{ $labels.workload_namespace }}

      - alert: ElbowroomWebhookUnreachable
        expr: sum(increase(elbowroom_rehearsals_total{result="Unanswered"}[3m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The API server does not reach Elbowroom's webhook.
          description: >-
            Pods are admitted unchanged, and no move starts.
            Check that the control plane may connect to the controller's webhook port.

      - alert: ElbowroomDown
        expr: absent(elbowroom_build_info)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Prometheus reaches no replica of Elbowroom.
          description: >-
            Pods are still admitted and scheduled, but nothing is reported or repaired, and the other Elbowroom alerts cannot fire.

      - alert: ElbowroomStale
        expr: |
          count(elbowroom_build_info)
          unless
          (time() - max(elbowroom_last_pass_timestamp_seconds) < 300)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Elbowroom runs, but no leader is judging the cluster.
          description: >-
            Findings are missing or out of date, and no repair starts.
            Check the lease and the log of the controller.
