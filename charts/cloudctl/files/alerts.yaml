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

      - alert: CloudctlRetirementFailed
        expr: |
          sum by (job) (increase(cloudctl_retirements_total{job="cloudctl", outcome="failed"}[30m])) > 0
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
