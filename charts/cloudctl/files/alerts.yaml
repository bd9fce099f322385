# A Prometheus rule file, usable as it is if the scrape job is named cloudctl. The chart puts in its own job.
# docs/alerts.md has an entry for each alert.
groups:
  - name: cloudctl
    rules:
      - alert: CloudctlNoLeader
        expr: |
          max by (job) (leader_election_master_status{job="cloudctl"}) == 0
          or absent(leader_election_master_status{job="cloudctl"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No pod of {{ $labels.job }} leads, so Nodes and instances are not being kept in step.

      - alert: CloudctlDequeueLatencyHigh
        expr: |
          histogram_quantile(0.9,
            sum by (job, name, le) (rate(workqueue_queue_duration_seconds_bucket{job="cloudctl"}[5m]))
          ) > 30
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Work waits over 30 s for the {{ $labels.name }} controller of {{ $labels.job }}.

      # Only the leader's gauge counts. A pause holds Nodes on purpose, and has an alert of its own.
      - alert: CloudctlNodeDeletionsHeld
        expr: |
          max by (job, reason) (
            cloudctl_node_deletions_held{job="cloudctl", reason!="paused"}
            and on (job, instance) leader_election_master_status{job="cloudctl"} == 1
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} keeps {{ $value }} Node(s) whose instance is not found: {{ $labels.reason }}."

      # The window outlasts the default audit period, so that a call made once an audit can fire it, and
      # `for` outlasts the window, so that one burst cannot.
      - alert: CloudctlAwsErrors
        expr: |
          sum by (job, request) (rate(cloudprovider_aws_api_request_errors_total{job="cloudctl"}[15m]))
          / sum by (job, request) (rate(cloudprovider_aws_api_request_duration_seconds_count{job="cloudctl"}[15m]))
          > 0.1
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the {{ $labels.request }} calls of {{ $labels.job }} fail."

      # `or` takes its right side only where its left has no sample, so the left must drop its zeros.
      - alert: CloudctlAuditFailing
        expr: |
          max by (job) (
            (cloudctl_audit_attempt{job="cloudctl"} > 0 or cloudctl_volume_audit_attempt{job="cloudctl"})
            and on (job, instance) leader_election_master_status{job="cloudctl"} == 1
          ) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The tag audit of {{ $labels.job }} keeps failing, so drift is not repaired.

      # An audit counts the drift that it then repairs, so `for` outlasts several default audit periods.
      - alert: CloudctlTagsMissing
        expr: |
          max by (job, kind) (
            cloudctl_resources_missing_tags{job="cloudctl"}
            and on (job, instance) leader_election_master_status{job="cloudctl"} == 1
          ) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} {{ $labels.kind }}(s) lack a tag that {{ $labels.job }} wants on them."

      - alert: CloudctlConfigRejected
        expr: |
          min by (job) (cloudctl_config_last_reload_successful{job="cloudctl"}) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} runs on its last good config, and a pod that restarts will not start."

      # `increase` misses what a process counts before its first scrape, so all of a young one's count is news.
      - alert: CloudctlRetirementFailed
        expr: |
          sum by (job) (increase(cloudctl_retirements_total{job="cloudctl", outcome="failed"}[30m])) > 0
          or sum by (job) (
            cloudctl_retirements_total{job="cloudctl", outcome="failed"}
            and on (job, instance) time() - process_start_time_seconds{job="cloudctl"} < 1800
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: A retirement by {{ $labels.job }} failed in the last 30 minutes.

      # The gauge is 0 between two leaders. The window bridges that, or each change would restart `for`.
      - alert: CloudctlPauseForgotten
        expr: |
          max by (job) (max_over_time(cloudctl_paused{job="cloudctl"}[5m])) == 1
        for: 3h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} has been paused for over 3 hours, so dead Nodes stay."

      # The gauge is 0 between two leaders, and the window bridges that.
      - alert: CloudctlInterruptionQueueFailing
        expr: |
          max by (job) (max_over_time(cloudctl_interruption_queue_failing{job="cloudctl"}[90s])) == 1
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.job }} cannot use its queue, so AWS may take instances before they are drained."

      # It has waited for `replacementTimeout` already. Here and below, a window bridges a change of leader.
      - alert: CloudctlRollStalled
        expr: |
          max by (job) (max_over_time(cloudctl_retirements_stalled{job="cloudctl"}[5m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A roll by {{ $labels.job }} has stalled or stopped.

      # `for` outlasts the window, so that one sample cannot fire it.
      - alert: CloudctlBreakerTripped
        expr: |
          max by (job) (max_over_time(cloudctl_breakers_tripped{job="cloudctl"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: So many Nodes are unhealthy that {{ $labels.job }} holds back repairs and rolls.

      # An installation for volumes alone needs no Node, and has no problem without one.
      - alert: CloudctlNoNodes
        expr: |
          max by (job) (max_over_time(cloudctl_nodes{job="cloudctl", state="skipped"}[5m])) > 0
          and max by (job) (max_over_time(cloudctl_nodes{job="cloudctl", state="ours"}[5m])) == 0
          and max by (job) (max_over_time(cloudctl_problems{job="cloudctl"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} skips every Node, so none is looked after."

      # An interruption can take the leader's own Node, and its successor count before its first scrape.
      - alert: CloudctlDrainIncomplete
        expr: |
          sum by (job) (increase(cloudctl_interruption_drains_total{job="cloudctl", outcome="incomplete"}[30m])) > 0
          or sum by (job) (
            cloudctl_interruption_drains_total{job="cloudctl", outcome="incomplete"}
            and on (job, instance) time() - process_start_time_seconds{job="cloudctl"} < 1800
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: In the last 30 minutes, {{ $labels.job }} could not move every pod off an interrupted Node in time.

      - alert: CloudctlInstancesUnregistered
        expr: |
          max by (job, group) (max_over_time(cloudctl_unregistered_instances{job="cloudctl"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.job }} finds {{ $value }} instance(s) with no Node in
            {{ with $labels.group }}the group {{ . }}{{ else }}no group{{ end }}.

      # A group's oldest Node may be one that maxAge leaves alone, so the daemon does the comparison.
      - alert: CloudctlNodesPastMaxAge
        expr: |
          max by (job) (max_over_time(cloudctl_max_age_overdue_seconds{job="cloudctl"}[5m])) > 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: A Node is past maxAge, and {{ $labels.job }} has had over a day to replace it.

      # One edit can change a key on every instance, so this counts the hours with a repair, not the repairs.
      - alert: CloudctlTagContested
        expr: |
          count_over_time((sum by (job, key) (increase(cloudctl_tag_repairs_total{job="cloudctl"}[1h])) > 0)[1d:1h]) >= 3
          and sum by (job, key) (increase(cloudctl_tag_repairs_total{job="cloudctl"}[2h])) > 0
        labels:
          severity: warning
        annotations:
          summary: Another tool keeps changing the tag {{ $labels.key }}, and {{ $labels.job }} keeps putting it back.

      # A webhook that is down is tried every 5 minutes. One that takes a message on a retry is no problem.
      - alert: CloudctlNotificationsFailing
        expr: |
          sum by (job) (increase(cloudctl_notifications_total{job="cloudctl", outcome="failed"}[15m])) > 0
          and max by (job) (max_over_time(cloudctl_problems{job="cloudctl"}[15m])) > 0
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} cannot post to a webhook, so its messages are lost."

      # A leader that has stopped publishing has stopped counting its problems too. `status` allows it 150 s.
      - alert: CloudctlProblems
        expr: |
          max by (job) (max_over_time(cloudctl_problems{job="cloudctl"}[5m])) > 0
          or max by (job) (max_over_time(cloudctl_status_age_seconds{job="cloudctl"}[5m])) > 150
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} has a problem that lasts. `cloudctl status` names it."
