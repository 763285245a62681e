# For `promtool test rules`. Every alert has a case that fires and one that does not.
rule_files: [rules.json]
tests:
  - name: every replica is down
    interval: 1m
    input_series:
      - series: 'up{namespace="ns", job="thanos-receive-controller", pod="a"}'
        values: 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: critical}
            exp_annotations:
              summary: No controller is running, so the ring no longer follows the pods.

  - name: one replica is down
    interval: 1m
    input_series:
      - series: 'up{namespace="ns", job="thanos-receive-controller", pod="a"}'
        values: 0x60
      - series: 'up{namespace="ns", job="thanos-receive-controller", pod="b"}'
        values: 1x60
      - series: 'thanos_receive_controller_leader{namespace="ns", job="thanos-receive-controller", pod="b"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerDown
        eval_time: 6m
        exp_alerts: []

  - name: no replica is left to scrape
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_leader{namespace="ns", job="thanos-receive-controller"}'
        values: _x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No controller is running, so the ring no longer follows the pods.

  - name: both replicas stand by
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_leader{namespace="ns", job="thanos-receive-controller", pod="a"}'
        values: 0x60
      - series: 'thanos_receive_controller_dry_run{namespace="ns", job="thanos-receive-controller", pod="a"}'
        values: 0x60
      - series: 'thanos_receive_controller_leader{namespace="ns", job="thanos-receive-controller", pod="b"}'
        values: 0x60
      - series: 'thanos_receive_controller_dry_run{namespace="ns", job="thanos-receive-controller", pod="b"}'
        values: 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: critical}
            exp_annotations:
              summary: No replica in ns is in charge of the generated ConfigMap.

  - name: a dry run needs no leader
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_leader{namespace="ns", job="thanos-receive-controller"}'
        values: 0x60
      - series: 'thanos_receive_controller_dry_run{namespace="ns", job="thanos-receive-controller"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerNoLeader
        eval_time: 6m
        exp_alerts: []

  - name: pods are hidden altogether
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_permission_denied{namespace="ns", job="thanos-receive-controller", resource="pods", verb="get"}'
        values: 1x60
      - series: 'thanos_receive_controller_permission_denied{namespace="ns", job="thanos-receive-controller", resource="pods", verb="list"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerPermissionDenied
        eval_time: 11m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, resource: pods, verb: get, severity: warning}
            exp_annotations:
              summary: The Role in ns does not allow get on pods.

  - name: only what can be done without is denied
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_permission_denied{namespace="ns", job="thanos-receive-controller", resource="pods", verb="watch"}'
        values: 1x60
      - series: 'thanos_receive_controller_permission_denied{namespace="ns", job="thanos-receive-controller", resource="events", verb="create"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerPermissionDenied
        eval_time: 11m
        exp_alerts: []

  - name: the pods stay stale
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_problem_since_timestamp_seconds{namespace="ns", job="thanos-receive-controller", problem="pods_stale"}'
        values: 1700000000x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerViewStale
        eval_time: 11m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: warning}
            exp_annotations:
              summary: A controller in ns cannot read the cluster, so its membership is frozen.

  - name: the API server restarts
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_problem_since_timestamp_seconds{namespace="ns", job="thanos-receive-controller", problem="pods_stale"}'
        values: 1700000000x3 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerViewStale
        eval_time: 11m
        exp_alerts: []

  - name: a typo stays in the base
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_problem_since_timestamp_seconds{namespace="ns", job="thanos-receive-controller", problem="base_unusable"}'
        values: 1700000000x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerBaseUnusable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: warning}
            exp_annotations:
              summary: The base ConfigMap in ns is missing or broken, so its edits are not published.

  - name: a typo is mended at once
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_problem_since_timestamp_seconds{namespace="ns", job="thanos-receive-controller", problem="base_unusable"}'
        values: 1700000000x2 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerBaseUnusable
        eval_time: 6m
        exp_alerts: []

  - name: writes keep failing
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_problem_since_timestamp_seconds{namespace="ns", job="thanos-receive-controller", problem="write_failing"}'
        values: 1700000000x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerWritesFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: critical}
            exp_annotations:
              summary: The generated ConfigMap in ns needs a change that cannot be written.

  - name: one write fails
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_problem_since_timestamp_seconds{namespace="ns", job="thanos-receive-controller", problem="write_failing"}'
        values: 1700000000 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerWritesFailing
        eval_time: 6m
        exp_alerts: []

  - name: too many members are down
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_write_quorum{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 0x60
      - series: 'thanos_receive_controller_hashring_desired_nodes{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 6x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerQuorumLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, name: main, severity: critical}
            exp_annotations:
              summary: Ring main in ns has lost write quorum.

  - name: a ring is meant to be empty
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_write_quorum{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 0x60
      - series: 'thanos_receive_controller_hashring_desired_nodes{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerQuorumLost
        eval_time: 3m
        exp_alerts: []

  - name: a new pod never starts
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_pending_nodes{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerJoinHeld
        eval_time: 31m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, name: main, severity: warning}
            exp_annotations:
              summary: Ring main in ns has had pods outside it for 30 minutes.

  - name: new pods are slow to start
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_pending_nodes{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 3x15 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerJoinHeld
        eval_time: 31m
        exp_alerts: []

  - name: the budget holds dead pods
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_held_nodes{namespace="ns", job="thanos-receive-controller", name="main", reason="budget"}'
        values: 2x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRemovalHeld
        eval_time: 21m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, name: main, severity: warning}
            exp_annotations:
              summary: A removal or another change of ring main in ns is being held.

  - name: a rollout takes long
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_held_nodes{namespace="ns", job="thanos-receive-controller", name="main", reason="replacement"}'
        values: 1x60
      - series: 'thanos_receive_controller_hashring_blocked{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRemovalHeld
        eval_time: 21m
        exp_alerts: []

  - name: a setting cannot be published
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_blocked{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRemovalHeld
        eval_time: 21m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, name: main, severity: warning}
            exp_annotations:
              summary: A removal or another change of ring main in ns is being held.

  - name: the ring changes every minute
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_changes_total{namespace="ns", job="thanos-receive-controller", name="main", reason="unavailable"}'
        values: 0+1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRingChurn
        eval_time: 60m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, name: main, severity: warning}
            exp_annotations:
              summary: Ring main in ns has changed more than 15 times in an hour.

  - name: one pod flaps as fast as the rules allow
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_changes_total{namespace="ns", job="thanos-receive-controller", name="main", reason="unavailable"}'
        values: 0+0.1x60
      - series: 'thanos_receive_controller_hashring_changes_total{namespace="ns", job="thanos-receive-controller", name="main", reason="returned"}'
        values: 0+0.1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRingChurn
        eval_time: 60m
        exp_alerts: []

  - name: a router keeps an old file
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_configmap_hash{namespace="ns", job="thanos-receive-controller"}'
        values: 111111111111111x60
      - series: 'thanos_receive_controller_configmap_sha256_hash{namespace="ns", job="thanos-receive-controller"}'
        values: 222222222222222x60
      - series: 'thanos_receive_config_hash{namespace="ns", pod="a"}'
        values: 111111111111111x60
      - series: 'thanos_receive_config_hash{namespace="ns", pod="b"}'
        values: 333333333333333x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRoutersOnOldRing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {namespace: ns, hash: "333333333333333", severity: critical}
            exp_annotations:
              summary: Routers in ns are using a file other than the published one.

  - name: routers report either digest, lag briefly, or belong to no controller
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_configmap_hash{namespace="ns", job="thanos-receive-controller"}'
        values: 111111111111111x60
      - series: 'thanos_receive_controller_configmap_sha256_hash{namespace="ns", job="thanos-receive-controller"}'
        values: 222222222222222x60
      - series: 'thanos_receive_config_hash{namespace="ns", pod="a"}'
        values: 111111111111111x60
      - series: 'thanos_receive_config_hash{namespace="ns", pod="b"}'
        values: 222222222222222x60
      - series: 'thanos_receive_config_hash{namespace="ns", pod="c"}'
        values: 333333333333333x2 222222222222222x60
      - series: 'thanos_receive_config_hash{namespace="other", pod="d"}'
        values: 444444444444444x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRoutersOnOldRing
        eval_time: 11m
        exp_alerts: []

  - name: a placeholder gets tenants
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_placeholder{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerPlaceholderGetsWrites
        eval_time: 3m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, name: main, severity: critical}
            exp_annotations:
              summary: Ring main in ns has no members, so its tenants' writes fail.

  - name: a first install is a placeholder for a minute
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_placeholder{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 1 1 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerPlaceholderGetsWrites
        eval_time: 3m
        exp_alerts: []

  - name: a router cannot load the file
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="reader_cannot_load", severity="breaks_reader"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerReaderCannotLoad
        eval_time: 3m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: critical}
            exp_annotations:
              summary: A router in ns has flags with which it cannot load the published file.

  - name: every router can load the file
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="reader_cannot_load", severity="breaks_reader"}'
        values: 0x60
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="orphans", severity="risks_writes"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerReaderCannotLoad
        eval_time: 3m
        exp_alerts: []

  - name: an edit of the base keeps waiting
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="edit_waits", severity="risks_writes"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerSettingRisksWrites
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, kind: edit_waits, severity: warning}
            exp_annotations:
              summary: A setting in ns puts writes at risk (edit_waits).

  - name: replication factor 1 is meant
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="no_spare_copy", severity="note"}'
        values: 1x60
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="held", severity="held"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerSettingRisksWrites
        eval_time: 16m
        exp_alerts: []

  - name: the first pod of a rollout never turns available
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_outdated_nodes{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 0x5 5x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRolloutStuck
        eval_time: 22m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, name: main, severity: warning}
            exp_annotations:
              summary: The rollout of ring main in ns has replaced no pod for 15 minutes.

  - name: a slow rollout goes on
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_outdated_nodes{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 0x5 5x9 4x9 3x9 2x9
    alert_rule_test:
      - alertname: ThanosReceiveControllerRolloutStuck
        eval_time: 40m
        exp_alerts: []

  - name: a rollout on emptyDir waits for the store gateways
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_outdated_nodes{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 0x5 4x60
      - series: 'thanos_receive_controller_hashring_lost_samples_nodes{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 0x7 2x35
    alert_rule_test:
      - alertname: ThanosReceiveControllerRolloutStuck
        eval_time: 40m
        exp_alerts: []

  - name: a pod is down for a moment
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_member_failing{namespace="ns", job="thanos-receive-controller", name="main", member="a-1"}'
        values: 0 1x3 0x20
    alert_rule_test:
      - alertname: ThanosReceiveControllerPodFailing
        eval_time: 4m
        exp_alerts: []

  - name: a pod has lost its node
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_member_failing{namespace="ns", job="thanos-receive-controller", name="main", member="a-1"}'
        values: 0x3 1x20
    alert_rule_test:
      - alertname: ThanosReceiveControllerPodFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, name: main, member: a-1, severity: warning}
            exp_annotations:
              summary: Pod a-1 of ring main in ns is down or keeps restarting.

  - name: a template takes no writes
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_member_unreachable{namespace="ns", job="thanos-receive-controller", name="main", member="a-1"}'
        values: 0 0 1x10
    alert_rule_test:
      - alertname: ThanosReceiveControllerPodUnreachable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, name: main, member: a-1, severity: warning}
            exp_annotations:
              summary: Pod a-1 of ring main in ns is Ready, but is slow or takes no writes.

  - name: routers find a pod a minute too late
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_member_unreachable{namespace="ns", job="thanos-receive-controller", name="main", member="a-1"}'
        values: 0 0 1 1 0x10
    alert_rule_test:
      - alertname: ThanosReceiveControllerPodUnreachable
        eval_time: 3m
        exp_alerts: []

  - name: a member is down for good
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_budget_shut_since_timestamp_seconds{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 60x60
      - series: 'thanos_receive_controller_hashring_disruption_state{namespace="ns", job="thanos-receive-controller", name="main", state="open"}'
        values: 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerBudgetShut
        eval_time: 35m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, name: main, severity: warning}
            exp_annotations:
              summary: Ring main in ns has had its budget shut for 30 minutes, so node drains wait.

  - name: a node upgrade disrupts one pod after another
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_hashring_budget_shut_since_timestamp_seconds{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 1+60x60
      - series: 'thanos_receive_controller_hashring_disruption_state{namespace="ns", job="thanos-receive-controller", name="main", state="open"}'
        values: 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerBudgetShut
        eval_time: 50m
        exp_alerts: []

  - name: a budget cannot be written
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_problem_since_timestamp_seconds{namespace="ns", job="thanos-receive-controller", problem="budget_failing"}'
        values: 60x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerGuardFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: warning}
            exp_annotations:
              summary: The controller in ns cannot keep its PodDisruptionBudgets or cannot evict pods.

  - name: one eviction fails
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_problem_since_timestamp_seconds{namespace="ns", job="thanos-receive-controller", problem="eviction_failing"}'
        values: 60 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerGuardFailing
        eval_time: 6m
        exp_alerts: []

  - name: a bucket stays broken
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="retiring_held", severity="scale_down_held"}'
        values: 3x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerScaleDownHeld
        eval_time: 11m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: warning}
            exp_annotations:
              summary: A scale-down in ns keeps a pod, and needs a person to go on.

  - name: one upload fails
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="retiring_held", severity="scale_down_held"}'
        values: 1 1 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerScaleDownHeld
        eval_time: 11m
        exp_alerts: []

  - name: a sync restores the replicas again and again
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="rival_scaler", severity="not_scaling"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerNotScaling
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: warning}
            exp_annotations:
              summary: A StatefulSet in ns is not scaled as its replicas annotation asks.

  - name: the Role does not allow scaling
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_problem_since_timestamp_seconds{namespace="ns", job="thanos-receive-controller", problem="scale_failing"}'
        values: 60x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerNotScaling
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: warning}
            exp_annotations:
              summary: A StatefulSet in ns is not scaled as its replicas annotation asks.

  - name: a follower is applied before its leader
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="bad_replicas", severity="not_scaling"}'
        values: 1 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerNotScaling
        eval_time: 6m
        exp_alerts: []

  - name: a router cannot reach the receivers
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_forwards_failing{namespace="ns", job="thanos-receive-controller"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerForwardsFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: warning}
            exp_annotations:
              summary: A router in ns fails over 5% of its forwards, and no disrupted pod explains that.

  - name: forwards fail until a crash is noticed
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_forwards_failing{namespace="ns", job="thanos-receive-controller"}'
        values: 1 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerForwardsFailing
        eval_time: 3m
        exp_alerts: []

  - name: a tenant has no ring, beside a ring that has retired
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_reader_failed_writes_ratio{namespace="ns", job="thanos-receive-controller", reader="r"}'
        values: 0.2+0x60
      - series: 'thanos_receive_controller_hashring_write_quorum{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 0x60
      - series: 'thanos_receive_controller_hashring_desired_nodes{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRemoteWritesFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: critical}
            exp_annotations:
              summary: A router in ns answers over 5% of the remote writes with a 5xx.

  - name: lost quorum explains the failed writes
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_reader_failed_writes_ratio{namespace="ns", job="thanos-receive-controller", reader="r"}'
        values: 0.2+0x60
      - series: 'thanos_receive_controller_hashring_write_quorum{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 0x60
      - series: 'thanos_receive_controller_hashring_desired_nodes{namespace="ns", job="thanos-receive-controller", name="main"}'
        values: 6x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRemoteWritesFailing
        eval_time: 3m
        exp_alerts: []

  - name: a few remote writes fail
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_reader_failed_writes_ratio{namespace="ns", job="thanos-receive-controller", reader="r"}'
        values: 0.04+0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRemoteWritesFailing
        eval_time: 3m
        exp_alerts: []

  - name: a ring stays over its target at the end of its range
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="at_maximum", severity="too_many_series"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRingAtMaximum
        eval_time: 6m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: warning}
            exp_annotations:
              summary: A ring in ns has too many series for the end of its range. Its Event and `status` name the largest tenants.

  - name: a ring is over its target for a moment
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="at_maximum", severity="too_many_series"}'
        values: 1 1 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRingAtMaximum
        eval_time: 6m
        exp_alerts: []

  - name: a ring stays over its target and does not grow
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="not_growing", severity="not_growing"}'
        values: 1x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRingNotGrowing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {namespace: ns, job: thanos-receive-controller, severity: warning}
            exp_annotations:
              summary: A ring in ns has too many series for its pods, and does not grow. Its Event and `status` give the reason.

  - name: a ring grows after all
    interval: 1m
    input_series:
      - series: 'thanos_receive_controller_warnings{namespace="ns", job="thanos-receive-controller", kind="not_growing", severity="not_growing"}'
        values: 1 1 0x60
    alert_rule_test:
      - alertname: ThanosReceiveControllerRingNotGrowing
        eval_time: 3m
        exp_alerts: []
