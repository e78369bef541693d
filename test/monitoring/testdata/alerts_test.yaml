# For `promtool test rules`. The values of a series are a minute apart.
rule_files:
  - ../../../charts/elbowroom/files/alerts.yaml
evaluation_interval: 1m

tests:
  - name: DaemonSetNoRoom fires once across a change of leader, and resolves; a short one and another reason do not fire
    interval: 1m
    input_series:
      - series: 'elbowroom_findings{pod="a", namespace="elbowroom-system", workload_namespace="shop", workload_kind="DaemonSet", workload="web", reason="DaemonSetNoRoom", severity="warning"}'
        values: 1x4 stale
      - series: 'elbowroom_findings{pod="b", namespace="elbowroom-system", workload_namespace="shop", workload_kind="DaemonSet", workload="web", reason="DaemonSetNoRoom", severity="warning"}'
        values: _x7 1x40 stale
      - series: 'elbowroom_findings{pod="a", namespace="elbowroom-system", workload_namespace="shop", workload_kind="DaemonSet", workload="brief", reason="DaemonSetNoRoom", severity="warning"}'
        values: 1 1 stale
      - series: 'elbowroom_findings{pod="b", namespace="elbowroom-system", workload_namespace="shop", workload_kind="DaemonSet", workload="other", reason="InvalidAnnotation", severity="warning"}'
        values: 1x60
    alert_rule_test:
      - {alertname: ElbowroomDaemonSetNoRoom, eval_time: 9m}
      - alertname: ElbowroomDaemonSetNoRoom
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, workload_namespace: shop, workload_kind: DaemonSet, workload: web, reason: DaemonSetNoRoom}
            exp_annotations:
              summary: A DaemonSet pod has no room on its node.
              description: "DaemonSet shop/web has DaemonSetNoRoom. For the cause and the fix, run: kubectl elbowroom diagnose -n shop"
      - {alertname: ElbowroomDaemonSetNoRoom, eval_time: 52m}

  - name: RolloutDeadlock fires once across a change of leader, and resolves; a short one and another reason do not fire
    interval: 1m
    input_series:
      - series: 'elbowroom_findings{pod="a", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="web", reason="RolloutDeadlock", severity="warning"}'
        values: 1x4 stale
      - series: 'elbowroom_findings{pod="b", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="web", reason="RolloutDeadlock", severity="warning"}'
        values: _x7 1x40 stale
      - series: 'elbowroom_findings{pod="a", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="brief", reason="RolloutDeadlock", severity="warning"}'
        values: 1 1 stale
      - series: 'elbowroom_findings{pod="b", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="other", reason="InvalidAnnotation", severity="warning"}'
        values: 1x60
    alert_rule_test:
      - {alertname: ElbowroomRolloutDeadlock, eval_time: 14m}
      - alertname: ElbowroomRolloutDeadlock
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload_namespace: shop, workload_kind: Deployment, workload: web, reason: RolloutDeadlock}
            exp_annotations:
              summary: A rollout is blocked by its own old pods.
              description: "Deployment shop/web has RolloutDeadlock. For the cause and the fix, run: kubectl elbowroom diagnose -n shop"
      - {alertname: ElbowroomRolloutDeadlock, eval_time: 52m}

  - name: ReplicasClumped fires once across a change of leader, and resolves; a short one and another reason do not fire
    interval: 1m
    input_series:
      - series: 'elbowroom_findings{pod="a", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="web", reason="ReplicasClumped", severity="warning"}'
        values: 1x4 stale
      - series: 'elbowroom_findings{pod="b", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="web", reason="ReplicasClumped", severity="warning"}'
        values: _x7 1x40 stale
      - series: 'elbowroom_findings{pod="a", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="brief", reason="ReplicasClumped", severity="warning"}'
        values: 1 1 stale
      - series: 'elbowroom_findings{pod="b", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="other", reason="InvalidAnnotation", severity="warning"}'
        values: 1x60
    alert_rule_test:
      - {alertname: ElbowroomDiversityUnmet, eval_time: 29m}
      - alertname: ElbowroomDiversityUnmet
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload_namespace: shop, workload_kind: Deployment, workload: web, reason: ReplicasClumped}
            exp_annotations:
              summary: Replicas are not spread as their rules ask.
              description: "Deployment shop/web has ReplicasClumped. For the cause and the fix, run: kubectl elbowroom diagnose -n shop"
      - {alertname: ElbowroomDiversityUnmet, eval_time: 52m}

  - name: SpotConcentration fires once across a change of leader, and resolves; a short one and another reason do not fire
    interval: 1m
    input_series:
      - series: 'elbowroom_findings{pod="a", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="web", reason="SpotConcentration", severity="warning"}'
        values: 1x4 stale
      - series: 'elbowroom_findings{pod="b", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="web", reason="SpotConcentration", severity="warning"}'
        values: _x7 1x40 stale
      - series: 'elbowroom_findings{pod="a", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="brief", reason="SpotConcentration", severity="warning"}'
        values: 1 1 stale
      - series: 'elbowroom_findings{pod="b", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="other", reason="InvalidAnnotation", severity="warning"}'
        values: 1x60
    alert_rule_test:
      - {alertname: ElbowroomSpotConcentration, eval_time: 29m}
      - alertname: ElbowroomSpotConcentration
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload_namespace: shop, workload_kind: Deployment, workload: web, reason: SpotConcentration}
            exp_annotations:
              summary: One spot reclaim can take most of a workload.
              description: "Deployment shop/web has SpotConcentration. For the cause and the fix, run: kubectl elbowroom diagnose -n shop"
      - {alertname: ElbowroomSpotConcentration, eval_time: 52m}

  - name: PodTooLarge fires once across a change of leader, and resolves; a short one and another reason do not fire
    interval: 1m
    input_series:
      - series: 'elbowroom_findings{pod="a", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="web", reason="PodTooLarge", severity="warning"}'
        values: 1x4 stale
      - series: 'elbowroom_findings{pod="b", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="web", reason="PodTooLarge", severity="warning"}'
        values: _x7 1x40 stale
      - series: 'elbowroom_findings{pod="a", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="brief", reason="PodTooLarge", severity="warning"}'
        values: 1 1 stale
      - series: 'elbowroom_findings{pod="b", namespace="elbowroom-system", workload_namespace="shop", workload_kind="Deployment", workload="other", reason="InvalidAnnotation", severity="warning"}'
        values: 1x60
    alert_rule_test:
      - {alertname: ElbowroomPodsBlocked, eval_time: 14m}
      - alertname: ElbowroomPodsBlocked
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload_namespace: shop, workload_kind: Deployment, workload: web, reason: PodTooLarge}
            exp_annotations:
              summary: Pods are Pending, and no node is coming for them.
              description: "Deployment shop/web has PodTooLarge. For the cause and the fix, run: kubectl elbowroom diagnose -n shop"
      - {alertname: ElbowroomPodsBlocked, eval_time: 52m}

  - name: a repair is stuck after an hour
    interval: 1m
    input_series:
      - series: 'elbowroom_oldest_open_repair_age_seconds{pod="a"}'
        values: 0+60x70 0x10
    alert_rule_test:
      - {alertname: ElbowroomRepairStuck, eval_time: 65m}
      - alertname: ElbowroomRepairStuck
        eval_time: 66m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A repair has been open for over an hour.
              description: "To see what it waits for, run: kubectl get remediations -A"
      - {alertname: ElbowroomRepairStuck, eval_time: 71m}

  - name: two failures in a row fire, and one does not
    interval: 1m
    input_series:
      - series: 'elbowroom_consecutive_failed_repairs{pod="a", workload_namespace="shop", workload_kind="Deployment", workload="web"}'
        values: 1x9 2x10 stale
    alert_rule_test:
      - {alertname: ElbowroomRepairFailing, eval_time: 14m}
      - alertname: ElbowroomRepairFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload_namespace: shop, workload_kind: Deployment, workload: web}
            exp_annotations:
              summary: Repairs of a workload keep failing.
              description: "The last 2 repairs of Deployment shop/web failed. For the cause, run: kubectl get remediations -n shop"
      - {alertname: ElbowroomRepairFailing, eval_time: 25m}

  - name: down needs every replica gone, and is not also stale
    interval: 1m
    input_series:
      - series: 'elbowroom_build_info{pod="a"}'
        values: 1x4 stale
      - series: 'elbowroom_build_info{pod="b"}'
        values: 1x19 stale _x15 1x5
    alert_rule_test:
      - {alertname: ElbowroomDown, eval_time: 29m}
      - alertname: ElbowroomDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Prometheus reaches no replica of Elbowroom.
              description: "Pods are still admitted and scheduled, but nothing is reported or repaired, and the other Elbowroom alerts cannot fire."
      - {alertname: ElbowroomStale, eval_time: 30m}
      - {alertname: ElbowroomDown, eval_time: 38m}

  - name: a leader whose passes have stopped is stale
    interval: 1m
    input_series:
      - series: 'elbowroom_build_info{pod="a"}'
        values: 1x40
      - series: 'elbowroom_last_pass_timestamp_seconds{pod="a"}'
        values: 0+60x10 600x14 1560+60x10
    alert_rule_test:
      - {alertname: ElbowroomStale, eval_time: 19m}
      - alertname: ElbowroomStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Elbowroom runs, but no leader is judging the cluster.
              description: "Findings are missing or out of date, and no repair starts. Check the lease and the log of the controller."
      - {alertname: ElbowroomStale, eval_time: 27m}

  - name: replicas with no leader are stale
    interval: 1m
    input_series:
      - series: 'elbowroom_build_info{pod="a"}'
        values: 1x10
      - series: 'elbowroom_build_info{pod="b"}'
        values: 1x10
    alert_rule_test:
      - {alertname: ElbowroomStale, eval_time: 4m}
      - alertname: ElbowroomStale
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Elbowroom runs, but no leader is judging the cluster.
              description: "Findings are missing or out of date, and no repair starts. Check the lease and the log of the controller."
      - {alertname: ElbowroomDown, eval_time: 10m}

  - name: a drain that stays blocked fires, and one that only waits its turn does not
    interval: 1m
    input_series:
      - series: 'elbowroom_findings{pod="a", workload_namespace="shop", workload_kind="Deployment", workload="web", reason="DrainBlocked", severity="warning"}'
        values: 1x40
      - series: 'elbowroom_findings{pod="a", workload_namespace="shop", workload_kind="Deployment", workload="brief", reason="DrainBlocked", severity="warning"}'
        values: 1x10 stale
    alert_rule_test:
      - {alertname: ElbowroomDrainBlocked, eval_time: 29m}
      - alertname: ElbowroomDrainBlocked
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, workload_namespace: shop, workload_kind: Deployment, workload: web, reason: DrainBlocked}
            exp_annotations:
              summary: A pod keeps its node from being drained.
              description: "Deployment shop/web has DrainBlocked. For the cause and the fix, run: kubectl elbowroom diagnose -n shop"

  - name: one wait that is given up fires and resolves, and evictions that are held do not
    interval: 1m
    input_series:
      - series: 'elbowroom_surge_waits_total{pod="a",event="GaveUp"}'
        values: 0x9 1x30
      - series: 'elbowroom_surge_waits_total{pod="a",event="Held"}'
        values: 0+5x40
    alert_rule_test:
      - {alertname: ElbowroomSurgeGaveUp, eval_time: 9m}
      - alertname: ElbowroomSurgeGaveUp
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: An eviction waited for a replacement in vain.
              description: "For the pod and the cause, run: kubectl get events -A --field-selector reason=SurgeGaveUp"
      - {alertname: ElbowroomSurgeGaveUp, eval_time: 30m}

  - name: rehearsals that stay unanswered fire, and those of a restart do not
    interval: 1m
    input_series:
      - series: 'elbowroom_rehearsals_total{pod="a",result="Unanswered"}'
        values: 0x4 10x14 30+20x9 210x10
      - series: 'elbowroom_rehearsals_total{pod="a",result="Refused"}'
        values: 0+5x40
    alert_rule_test:
      - {alertname: ElbowroomWebhookUnreachable, eval_time: 7m}
      - {alertname: ElbowroomWebhookUnreachable, eval_time: 10m}
      - {alertname: ElbowroomWebhookUnreachable, eval_time: 24m}
      - alertname: ElbowroomWebhookUnreachable
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The API server does not reach Elbowroom's webhook.
              description: "Pods are admitted unchanged, and no move starts. Check that the control plane may connect to the controller's webhook port."
      - {alertname: ElbowroomWebhookUnreachable, eval_time: 33m}
