# Each alert has an entry of its name in docs/runbook.md.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: thanos-receive-controller
spec:
  groups:
    - name: thanos-receive-controller
      rules:
        - alert: ThanosReceiveControllerDown
          expr: |
            max by (namespace, job) (up{job=~".*thanos-receive-controller.*"}) == 0
            or on () absent(thanos_receive_controller_leader)
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: No controller is running, so the ring no longer follows the pods.

        - alert: ThanosReceiveControllerNoLeader
          expr: max by (namespace, job) (thanos_receive_controller_leader + thanos_receive_controller_dry_run) == 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: No replica in {{ $labels.namespace }} is in charge of the generated ConfigMap.

        # Events are optional, and polling makes up for list and watch on pods.
        - alert: ThanosReceiveControllerPermissionDenied
          expr: |
            max by (namespace, job, resource, verb) (
              thanos_receive_controller_permission_denied{resource!="events"}
              unless thanos_receive_controller_permission_denied{resource="pods", verb=~"list|watch"}
            ) == 1
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: The Role in {{ $labels.namespace }} does not allow {{ $labels.verb }} on {{ $labels.resource }}.

        - alert: ThanosReceiveControllerViewStale
          expr: max by (namespace, job) (thanos_receive_controller_problem_since_timestamp_seconds{problem=~".*_stale"}) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: A controller in {{ $labels.namespace }} cannot read the cluster, so its membership is frozen.

        - alert: ThanosReceiveControllerBaseUnusable
          expr: max by (namespace, job) (thanos_receive_controller_problem_since_timestamp_seconds{problem="base_unusable"}) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: The base ConfigMap in {{ $labels.namespace }} is missing or broken, so its edits are not published.

        - alert: ThanosReceiveControllerWritesFailing
          expr: max by (namespace, job) (thanos_receive_controller_problem_since_timestamp_seconds{problem="write_failing"}) > 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: The generated ConfigMap in {{ $labels.namespace }} needs a change that cannot be written.

        - alert: ThanosReceiveControllerQuorumLost
          expr: |
            min by (namespace, job, name) (thanos_receive_controller_hashring_write_quorum) == 0
            and max by (namespace, job, name) (thanos_receive_controller_hashring_desired_nodes) > 0
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: Ring {{ $labels.name }} in {{ $labels.namespace }} has lost write quorum.

        - alert: ThanosReceiveControllerJoinHeld
          expr: max by (namespace, job, name) (thanos_receive_controller_hashring_pending_nodes) > 0
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: Ring {{ $labels.name }} in {{ $labels.namespace }} has had pods outside it for 30 minutes.

        # A long rollout holds one replacement after another, each for no longer than the grace.
        - alert: ThanosReceiveControllerRemovalHeld
          expr: |
            sum by (namespace, job, name) (thanos_receive_controller_hashring_held_nodes{reason!="replacement"}) > 0
            or max by (namespace, job, name) (thanos_receive_controller_hashring_blocked) > 0
          for: 20m
          labels:
            severity: warning
          annotations:
            summary: A removal or another change of ring {{ $labels.name }} in {{ $labels.namespace }} is being held.

        - alert: ThanosReceiveControllerRingChurn
          expr: sum by (namespace, job, name) (increase(thanos_receive_controller_hashring_changes_total[1h])) > 15
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: Ring {{ $labels.name }} in {{ $labels.namespace }} has changed more than 15 times in an hour.

        # Thanos reports MD5 up to 0.40 and SHA-256 from 0.41, so either will do.
        - alert: ThanosReceiveControllerRoutersOnOldRing
          expr: |
            count_values by (namespace) ("hash", thanos_receive_config_hash)
            unless count_values by (namespace) ("hash", thanos_receive_controller_configmap_hash)
            unless count_values by (namespace) ("hash", thanos_receive_controller_configmap_sha256_hash)
            and on (namespace) thanos_receive_controller_configmap_hash
          for: 10m
          labels:
            severity: critical
          annotations:
            summary: Routers in {{ $labels.namespace }} are using a file other than the published one.

        - alert: ThanosReceiveControllerPlaceholderGetsWrites
          expr: max by (namespace, job, name) (thanos_receive_controller_hashring_placeholder) == 1
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: Ring {{ $labels.name }} in {{ $labels.namespace }} has no members, so its tenants' writes fail.

        - alert: ThanosReceiveControllerReaderCannotLoad
          expr: max by (namespace, job) (thanos_receive_controller_warnings{severity="breaks_reader"}) > 0
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: A router in {{ $labels.namespace }} has flags with which it cannot load the published file.

        - alert: ThanosReceiveControllerSettingRisksWrites
          expr: max by (namespace, job, kind) (thanos_receive_controller_warnings{severity="risks_writes"}) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: A setting in {{ $labels.namespace }} puts writes at risk ({{ $labels.kind }}).

        - alert: ThanosReceiveControllerPodFailing
          expr: max by (namespace, job, name, member) (thanos_receive_controller_member_failing) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: Pod {{ $labels.member }} of ring {{ $labels.name }} in {{ $labels.namespace }} is down or keeps restarting.

        # On volumes that go with their pod, each zone rightly waits for the store gateways.
        - alert: ThanosReceiveControllerRolloutStuck
          expr: |
            max by (namespace, job, name) (thanos_receive_controller_hashring_outdated_nodes) > 0
            unless max by (namespace, job, name) (thanos_receive_controller_hashring_outdated_nodes)
              < max by (namespace, job, name) (thanos_receive_controller_hashring_outdated_nodes offset 5m)
            unless max by (namespace, job, name) (thanos_receive_controller_hashring_lost_samples_nodes) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The rollout of ring {{ $labels.name }} in {{ $labels.namespace }} has replaced no pod for 15 minutes.

        # With a DNS cache that serves stale answers, routers can find a sound pod a minute after this verdict.
        - alert: ThanosReceiveControllerPodUnreachable
          expr: max by (namespace, job, name, member) (thanos_receive_controller_member_unreachable) > 0
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: Pod {{ $labels.member }} of ring {{ $labels.name }} in {{ $labels.namespace }} is Ready, but is slow or takes no writes.

        # A long node upgrade keeps a budget shut too, but with one pod after another.
        - alert: ThanosReceiveControllerBudgetShut
          expr: |
            (time() - (max by (namespace, job, name) (thanos_receive_controller_hashring_budget_shut_since_timestamp_seconds) > 0)) > 30 * 60
            and on (namespace, job, name) thanos_receive_controller_hashring_disruption_state{state="open"} == 0
          for: 1m
          labels:
            severity: warning
          annotations:
            summary: Ring {{ $labels.name }} in {{ $labels.namespace }} has had its budget shut for 30 minutes, so node drains wait.

        - alert: ThanosReceiveControllerGuardFailing
          expr: max by (namespace, job) (thanos_receive_controller_problem_since_timestamp_seconds{problem=~"budget_failing|eviction_failing"}) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: The controller in {{ $labels.namespace }} cannot keep its PodDisruptionBudgets or cannot evict pods.

        - alert: ThanosReceiveControllerScaleDownHeld
          expr: max by (namespace, job) (thanos_receive_controller_warnings{severity="scale_down_held"}) > 0
          for: 10m
          labels:
            severity: warning
          annotations:
            summary: A scale-down in {{ $labels.namespace }} keeps a pod, and needs a person to go on.

        - alert: ThanosReceiveControllerNotScaling
          expr: |
            max by (namespace, job) (thanos_receive_controller_warnings{severity="not_scaling"}) > 0
            or max by (namespace, job) (thanos_receive_controller_problem_since_timestamp_seconds{problem="scale_failing"}) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: A StatefulSet in {{ $labels.namespace }} is not scaled as its replicas annotation asks.

        - alert: ThanosReceiveControllerForwardsFailing
          expr: max by (namespace, job) (thanos_receive_controller_forwards_failing) == 1
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: A router in {{ $labels.namespace }} fails over 5% of its forwards, and no disrupted pod explains that.

        # Lost quorum explains such answers, and has its own alert.
        - alert: ThanosReceiveControllerRemoteWritesFailing
          expr: |
            max by (namespace, job) (thanos_receive_controller_reader_failed_writes_ratio) > 0.05
            unless on (namespace, job) (
              thanos_receive_controller_hashring_write_quorum == 0
              and on (namespace, job, name) thanos_receive_controller_hashring_desired_nodes > 0
            )
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: A router in {{ $labels.namespace }} answers over 5% of the remote writes with a 5xx.

        - alert: ThanosReceiveControllerRingAtMaximum
          expr: max by (namespace, job) (thanos_receive_controller_warnings{severity="too_many_series"}) > 0
          for: 5m
          labels:
            severity: warning
          annotations:
            summary: A ring in {{ $labels.namespace }} has too many series for the end of its range. Its Event and `status` name the largest tenants.

        # The warning itself has waited for three times --grow-after.
        - alert: ThanosReceiveControllerRingNotGrowing
          expr: max by (namespace, job) (thanos_receive_controller_warnings{severity="not_growing"}) > 0
          for: 2m
          labels:
            severity: warning
          annotations:
            summary: A ring in {{ $labels.namespace }} has too many series for its pods, and does not grow. Its Event and `status` give the reason.
