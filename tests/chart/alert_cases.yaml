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

  - name: a stall fires at once, and stays while a new leader finds it again
    interval: 1m
    input_series:
      - {series: 'cloudctl_retirements_stalled{job="ours", instance="a"}', values: 0x4 1x9 stale}
      - {series: 'cloudctl_retirements_stalled{job="ours", instance="b"}', values: 0x17 1x9 0x9}
    alert_rule_test:
      - {alertname: CloudctlRollStalled, eval_time: 4m}
      - alertname: CloudctlRollStalled
        eval_time: 5m
        exp_alerts: &stalled
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: A roll by ours has stalled or stopped.
      - {alertname: CloudctlRollStalled, eval_time: 17m, exp_alerts: *stalled}
      - {alertname: CloudctlRollStalled, eval_time: 34m}

  - name: a breaker that stays tripped fires though the leader changes, and a short trip does not
    interval: 1m
    input_series:
      - {series: 'cloudctl_breakers_tripped{job="ours", instance="a"}', values: 0 1x2 0x15 1x4 0x25}
      - {series: 'cloudctl_breakers_tripped{job="ours", instance="b"}', values: 0x26 2x9 0x12}
    alert_rule_test:
      - {alertname: CloudctlBreakerTripped, eval_time: 8m}
      - {alertname: CloudctlBreakerTripped, eval_time: 11m}
      - alertname: CloudctlBreakerTripped
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: So many Nodes are unhealthy that ours holds back repairs and rolls.
      - {alertname: CloudctlBreakerTripped, eval_time: 44m}

  - name: no Node of ours fires though the leader changes, until one is
    interval: 1m
    input_series:
      - {series: 'cloudctl_nodes{job="ours", instance="a", state="ours"}', values: 0x30}
      - {series: 'cloudctl_nodes{job="ours", instance="a", state="skipped"}', values: 3x4 0x25}
      - {series: 'cloudctl_problems{job="ours", instance="a"}', values: 1x4 0x25}
      - {series: 'cloudctl_nodes{job="ours", instance="b", state="ours"}', values: 0x14 1x15}
      - {series: 'cloudctl_nodes{job="ours", instance="b", state="skipped"}', values: 0x6 3x23}
      - {series: 'cloudctl_problems{job="ours", instance="b"}', values: 0x6 1x23}
    alert_rule_test:
      - {alertname: CloudctlNoNodes, eval_time: 9m}
      - alertname: CloudctlNoNodes
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: ours skips every Node, so none is looked after.
      - {alertname: CloudctlNoNodes, eval_time: 16m}

  - name: a cluster with no Nodes, and then an installation that needs none
    interval: 1m
    input_series:
      - {series: 'cloudctl_nodes{job="ours", instance="a", state="ours"}', values: 0x60}
      - {series: 'cloudctl_nodes{job="ours", instance="a", state="skipped"}', values: 0x29 3x30}
      - {series: 'cloudctl_problems{job="ours", instance="a"}', values: 1x19 0x40}
    alert_rule_test:
      - {alertname: CloudctlNoNodes, eval_time: 15m}
      - {alertname: CloudctlNoNodes, eval_time: 55m}

  - name: an incomplete drain fires for half an hour, though its leader goes, and a whole one never
    interval: 1m
    input_series:
      - series: 'cloudctl_interruption_drains_total{job="ours", instance="a", outcome="incomplete"}'
        values: 0x9 1x4 stale
      - {series: 'cloudctl_interruption_drains_total{job="ours", instance="a", outcome="drained"}', values: 0+1x14 stale}
      - {series: 'cloudctl_interruption_drains_total{job="ours", instance="b", outcome="incomplete"}', values: 0x50}
    alert_rule_test:
      - {alertname: CloudctlDrainIncomplete, eval_time: 9m}
      - alertname: CloudctlDrainIncomplete
        eval_time: 10m
        exp_alerts: &incomplete
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: In the last 30 minutes, ours could not move every pod off an interrupted Node in time.
      - {alertname: CloudctlDrainIncomplete, eval_time: 30m, exp_alerts: *incomplete}
      - {alertname: CloudctlDrainIncomplete, eval_time: 45m}

  - name: what a new pod has counted before its first scrape fires, and an old pod's past does not
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="ours", instance="a"}', values: -86400x60}
      - {series: 'cloudctl_interruption_drains_total{job="ours", instance="a", outcome="incomplete"}', values: 7x60}
      - {series: 'cloudctl_retirements_total{job="ours", instance="a", outcome="failed"}', values: 7x60}
      - {series: 'process_start_time_seconds{job="ours", instance="b"}', values: _x10 580x50}
      - {series: 'cloudctl_interruption_drains_total{job="ours", instance="b", outcome="incomplete"}', values: _x10 1x50}
      - {series: 'cloudctl_retirements_total{job="ours", instance="b", outcome="failed"}', values: _x10 1x50}
    alert_rule_test:
      - {alertname: CloudctlDrainIncomplete, eval_time: 9m}
      - {alertname: CloudctlRetirementFailed, eval_time: 9m}
      - {alertname: CloudctlDrainIncomplete, eval_time: 11m, exp_alerts: *incomplete}
      - alertname: CloudctlRetirementFailed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: A retirement by ours failed in the last 30 minutes.
      - {alertname: CloudctlDrainIncomplete, eval_time: 45m}
      - {alertname: CloudctlRetirementFailed, eval_time: 45m}

  - name: instances that stay without a Node fire though the leader changes, and one that joins late does not
    interval: 1m
    input_series:
      - {series: 'cloudctl_unregistered_instances{job="ours", instance="a", group="workers"}', values: 2x7 stale}
      - {series: 'cloudctl_unregistered_instances{job="ours", instance="b", group="workers"}', values: _x10 2x10 stale}
      - {series: 'cloudctl_unregistered_instances{job="ours", instance="a", group=""}', values: 1x7 stale}
      - {series: 'cloudctl_unregistered_instances{job="ours", instance="b", group=""}', values: _x10 1x10 0x10}
      - {series: 'cloudctl_unregistered_instances{job="ours", instance="a", group="slow"}', values: 1x6 stale}
    alert_rule_test:
      - {alertname: CloudctlInstancesUnregistered, eval_time: 14m}
      - alertname: CloudctlInstancesUnregistered
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: ours, group: workers, severity: warning}
            exp_annotations:
              summary: ours finds 2 instance(s) with no Node in the group workers.
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: ours finds 1 instance(s) with no Node in no group.
      - {alertname: CloudctlInstancesUnregistered, eval_time: 27m}

  - name: a Node that is a day overdue fires though the leader changes, until the next is the oldest
    interval: 1m
    input_series:
      - {series: 'cloudctl_max_age_overdue_seconds{job="ours", instance="a"}', values: 82800+60x99 0x60}
      - {series: 'cloudctl_max_age_overdue_seconds{job="ours", instance="b"}', values: 0x101 88920+60x27 600+60x30}
    alert_rule_test:
      - {alertname: CloudctlNodesPastMaxAge, eval_time: 115m}
      - alertname: CloudctlNodesPastMaxAge
        eval_time: 125m
        exp_alerts:
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: A Node is past maxAge, and ours has had over a day to replace it.
      - {alertname: CloudctlNodesPastMaxAge, eval_time: 140m}

  - name: a key that is reset again and again fires though the leader changes, and one large edit does not
    interval: 1m
    input_series:
      - {series: 'cloudctl_tag_repairs_total{job="ours", instance="a", key="team"}', values: 0x29 1x59 2x9 stale}
      - {series: 'cloudctl_tag_repairs_total{job="ours", instance="b", key="team"}', values: 0x209 1x200}
      - {series: 'cloudctl_tag_repairs_total{job="ours", instance="a", key="once"}', values: 0x54 0+50x9 450x34 stale}
      - {series: 'cloudctl_tag_repairs_total{job="ours", instance="b", key="once"}', values: 0x410}
    alert_rule_test:
      - {alertname: CloudctlTagContested, eval_time: 125m}
      - alertname: CloudctlTagContested
        eval_time: 245m
        exp_alerts:
          - exp_labels: {job: ours, key: team, severity: warning}
            exp_annotations:
              summary: Another tool keeps changing the tag team, and ours keeps putting it back.
      - {alertname: CloudctlTagContested, eval_time: 335m}

  - name: a problem that lasts fires though the leader changes, and one that passes does not
    interval: 1m
    input_series:
      - {series: 'cloudctl_problems{job="ours", instance="a"}', values: 0 1x7 0x10 2x7 0x30}
      - {series: 'cloudctl_problems{job="ours", instance="b"}', values: 0x29 1x9 0x18}
      - {series: 'cloudctl_status_age_seconds{job="ours", instance="a"}', values: 62x27 0x30}
    alert_rule_test:
      - {alertname: CloudctlProblems, eval_time: 16m}
      - {alertname: CloudctlProblems, eval_time: 34m}
      - alertname: CloudctlProblems
        eval_time: 35m
        exp_alerts: &problems
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: ours has a problem that lasts. `cloudctl status` names it.
      - {alertname: CloudctlProblems, eval_time: 46m}

  - name: a status that no leader can publish fires, though each begins its age anew
    interval: 1m
    input_series:
      - {series: 'cloudctl_problems{job="ours", instance="a"}', values: 0x30}
      - {series: 'cloudctl_status_age_seconds{job="ours", instance="a"}', values: 0+60x9 0x20}
      - {series: 'cloudctl_status_age_seconds{job="ours", instance="b"}', values: 0x9 0+60x20}
    alert_rule_test:
      - {alertname: CloudctlProblems, eval_time: 17m}
      - {alertname: CloudctlProblems, eval_time: 18m, exp_alerts: *problems}

  - name: a webhook that stays down fires though the leader changes, and a short outage does not
    interval: 1m
    input_series:
      - series: 'cloudctl_notifications_total{job="ours", instance="a", outcome="failed"}'
        values: 0 3 6x27 7x4 8x4 stale
      - series: 'cloudctl_notifications_total{job="ours", instance="b", outcome="failed"}'
        values: 0x45 1x4 2x4 3x30
      - {series: 'cloudctl_problems{job="ours", instance="a"}', values: 0 1x2 0x25 1x9 stale}
      - {series: 'cloudctl_problems{job="ours", instance="b"}', values: 0x45 1x14 0x25}
    alert_rule_test:
      - {alertname: CloudctlNotificationsFailing, eval_time: 22m}
      - alertname: CloudctlNotificationsFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: ours, severity: warning}
            exp_annotations:
              summary: ours cannot post to a webhook, so its messages are lost.
      - {alertname: CloudctlNotificationsFailing, eval_time: 75m}

  - name: a webhook that takes each message on a retry is quiet
    interval: 1m
    input_series:
      - {series: 'cloudctl_notifications_total{job="ours", instance="a", outcome="failed"}', values: 0+1x40}
      - {series: 'cloudctl_problems{job="ours", instance="a"}', values: 0x40}
    alert_rule_test:
      - {alertname: CloudctlNotificationsFailing, eval_time: 40m}
