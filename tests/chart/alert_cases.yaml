# For `promtool test rules`. The release's job is "ours", and there is one sample a minute.
# A check with no exp_alerts expects silence.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a handover is quiet, and standbys alone are not, whoever else leads
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="ours", instance="a"}', values: 1x4 0x30}
      - {series: 'leader_election_master_status{job="ours", instance="b"}', values: 0x6 1x7 0x20}
      - {series: 'leader_election_master_status{job="scheduler", instance="a"}', values: 1x35}
    alert_rule_test:
      - {alertname: CloudctlNoLeader, eval_time: 6m}
      - {alertname: CloudctlNoLeader, eval_time: 14m}
      - alertname: CloudctlNoLeader
        eval_time: 21m
        exp_alerts: &no_leader
          - exp_labels: {job: ours, severity: critical}
            exp_annotations:
              summary: No pod of ours leads, so Nodes and instances are not being kept in step.

  - name: no pod at all
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="ours", instance="a"}', values: 1x4 stale}
    alert_rule_test:
      - {alertname: CloudctlNoLeader, eval_time: 11m, exp_alerts: *no_leader}

  - name: a slow queue fires, but not an idle one, a passing backlog or another program's
    interval: 1m
    input_series:
      - {series: 'workqueue_queue_duration_seconds_bucket{job="ours", name="tagging", le="30.0"}', values: 0+5x30}
      - {series: 'workqueue_queue_duration_seconds_bucket{job="ours", name="tagging", le="60.0"}', values: 0+10x30}
      - {series: 'workqueue_queue_duration_seconds_bucket{job="ours", name="tagging", le="+Inf"}', values: 0+10x30}
      - {series: 'workqueue_queue_duration_seconds_bucket{job="ours", name="lifecycle", le="30.0"}', values: 0x30}
      - {series: 'workqueue_queue_duration_seconds_bucket{job="ours", name="lifecycle", le="60.0"}', values: 0x2 900x27}
      - {series: 'workqueue_queue_duration_seconds_bucket{job="ours", name="lifecycle", le="+Inf"}', values: 0x2 900x27}
      - {series: 'workqueue_queue_duration_seconds_bucket{job="other", name="node", le="60.0"}', values: 0+10x30}
      - {series: 'workqueue_queue_duration_seconds_bucket{job="other", name="node", le="+Inf"}', values: 0+10x30}
    alert_rule_test:
      - {alertname: CloudctlDequeueLatencyHigh, eval_time: 10m}
      - alertname: CloudctlDequeueLatencyHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: ours, name: tagging, severity: warning}
            exp_annotations:
              summary: Work waits over 30 s for the tagging controller of ours.

  - name: only the leader's held deletions and failed audits count
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="ours", instance="a"}', values: 1x60}
      - {series: 'leader_election_master_status{job="ours", instance="b"}', values: 0x60}
      - {series: 'cloudctl_node_deletions_held{job="ours", instance="a", reason="wrong_account"}', values: 3x60}
      - {series: 'cloudctl_node_deletions_held{job="ours", instance="a", reason="cap"}', values: 5x10 0x49}
      - {series: 'cloudctl_node_deletions_held{job="ours", instance="b", reason="cap"}', values: 5x60}
      - {series: 'cloudctl_audit_attempt{job="ours", instance="a"}', values: 1x5 0x9 1+1x44}
      - {series: 'cloudctl_audit_attempt{job="ours", instance="b"}', values: 4x60}
    alert_rule_test:
      - {alertname: CloudctlNodeDeletionsHeld, eval_time: 10m}
      - alertname: CloudctlNodeDeletionsHeld
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: ours, reason: wrong_account, severity: warning}
            exp_annotations:
              summary: "ours keeps 3 Node(s) whose instance is not found: wrong_account."
      - {alertname: CloudctlAuditFailing, eval_time: 35m}
      - alertname: CloudctlAuditFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: The tag audit of ours keeps failing, so drift is not repaired.

  - name: the volumes' audit counts too, and only the leader's
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="ours", instance="a"}', values: 1x80}
      - {series: 'leader_election_master_status{job="ours", instance="b"}', values: 0x80}
      - {series: 'cloudctl_audit_attempt{job="ours", instance="a"}', values: 0x80}
      - {series: 'cloudctl_volume_audit_attempt{job="ours", instance="a"}', values: 0x39 1+1x40}
      - {series: 'cloudctl_volume_audit_attempt{job="ours", instance="b"}', values: 4x80}
    alert_rule_test:
      - {alertname: CloudctlAuditFailing, eval_time: 65m}
      - alertname: CloudctlAuditFailing
        eval_time: 75m
        exp_alerts:
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: The tag audit of ours keeps failing, so drift is not repaired.

  - name: tags that stay missing fire, but not drift that is repaired or a former leader's count
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="ours", instance="a"}', values: 1x70}
      - {series: 'leader_election_master_status{job="ours", instance="b"}', values: 0x70}
      - {series: 'cloudctl_resources_missing_tags{job="ours", instance="a", kind="volume"}', values: 3x70}
      - {series: 'cloudctl_resources_missing_tags{job="ours", instance="a", kind="instance"}', values: 9x19 0x9 2x40}
      - {series: 'cloudctl_resources_missing_tags{job="ours", instance="b", kind="instance"}', values: 7x70}
    alert_rule_test:
      - {alertname: CloudctlTagsMissing, eval_time: 55m}
      - alertname: CloudctlTagsMissing
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: ours, kind: volume, severity: warning}
            exp_annotations:
              summary: 3 volume(s) lack a tag that ours wants on them.

  - name: a rare call that always fails fires, but not one burst or a low rate
    interval: 1m
    input_series:
      - series: 'cloudprovider_aws_api_request_errors_total{job="ours", request="DescribeTags"}'
        values: &once_an_audit 0 1x9 2x9 3x9 4x9
      - series: 'cloudprovider_aws_api_request_duration_seconds_count{job="ours", request="DescribeTags"}'
        values: *once_an_audit
      - series: 'cloudprovider_aws_api_request_errors_total{job="ours", request="CreateTags"}'
        values: &burst 0x2 50x37
      - series: 'cloudprovider_aws_api_request_duration_seconds_count{job="ours", request="CreateTags"}'
        values: *burst
      - series: 'cloudprovider_aws_api_request_errors_total{job="ours", request="DescribeInstances"}'
        values: 0+1x40
      - series: 'cloudprovider_aws_api_request_duration_seconds_count{job="ours", request="DescribeInstances"}'
        values: 0+20x40
    alert_rule_test:
      - {alertname: CloudctlAwsErrors, eval_time: 17m}
      - alertname: CloudctlAwsErrors
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ours, request: DescribeTags, severity: warning}
            exp_annotations:
              summary: 100% of the DescribeTags calls of ours fail.

  - name: one pod rejects the config until it is mended
    interval: 1m
    input_series:
      - {series: 'cloudctl_config_last_reload_successful{job="ours", instance="a"}', values: 1x20}
      - {series: 'cloudctl_config_last_reload_successful{job="ours", instance="b"}', values: 1 0x9 1x9}
    alert_rule_test:
      - alertname: CloudctlConfigRejected
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: ours runs on its last good config, and a pod that restarts will not start.
      - {alertname: CloudctlConfigRejected, eval_time: 12m}

  - name: a failed retirement fires for half an hour, and other outcomes never
    interval: 1m
    input_series:
      - {series: 'cloudctl_retirements_total{job="ours", outcome="failed"}', values: 0x9 1x40}
      - {series: 'cloudctl_retirements_total{job="ours", outcome="succeeded"}', values: 0+1x50}
      - {series: 'cloudctl_retirements_total{job="ours", outcome="cancelled"}', values: 0+1x50}
    alert_rule_test:
      - {alertname: CloudctlRetirementFailed, eval_time: 9m}
      - alertname: CloudctlRetirementFailed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: A retirement by ours failed in the last 30 minutes.
      - {alertname: CloudctlRetirementFailed, eval_time: 45m}

  - name: a long pause fires though the leader changes, and the Nodes that it holds do not
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="ours", instance="a"}', values: 1x99 0x120}
      - {series: 'leader_election_master_status{job="ours", instance="b"}', values: 0x101 1x118}
      - {series: 'cloudctl_paused{job="ours", instance="a"}', values: 1x99 0x120}
      - {series: 'cloudctl_paused{job="ours", instance="b"}', values: 0x101 1x98 0x19}
      - {series: 'cloudctl_node_deletions_held{job="ours", instance="a", reason="paused"}', values: 3x99 0x120}
    alert_rule_test:
      - {alertname: CloudctlNodeDeletionsHeld, eval_time: 60m}
      - {alertname: CloudctlPauseForgotten, eval_time: 175m}
      - alertname: CloudctlPauseForgotten
        eval_time: 185m
        exp_alerts:
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: ours has been paused for over 3 hours, so dead Nodes stay.
      - {alertname: CloudctlPauseForgotten, eval_time: 210m}

  - name: two shorter pauses do not add up
    interval: 1m
    input_series:
      - {series: 'cloudctl_paused{job="ours", instance="a"}', values: 1x119 0x14 1x119}
    alert_rule_test:
      - {alertname: CloudctlPauseForgotten, eval_time: 250m}

  - name: a queue that keeps failing fires though the leader changes, and one failed call does not
    interval: 1m
    input_series:
      - {series: 'cloudctl_interruption_queue_failing{job="ours", instance="a"}', values: 0 1 0x7 1 1 0x10}
      - {series: 'cloudctl_interruption_queue_failing{job="ours", instance="b"}', values: 0x12 1x3 0x5}
    alert_rule_test:
      - {alertname: CloudctlInterruptionQueueFailing, eval_time: 4m}
      - alertname: CloudctlInterruptionQueueFailing
        eval_time: 14m
        exp_alerts:
          - exp_labels: {job: ours, severity: critical}
            exp_annotations:
              summary: ours cannot use its queue, so AWS may take instances before they are drained.
      - {alertname: CloudctlInterruptionQueueFailing, eval_time: 20m}
