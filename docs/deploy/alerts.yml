# Prometheus alert rules. Every serve process reports the same queues, so gauges are taken with max.
groups:
  - name: indoubt
    rules:
      - alert: IndoubtQueueUnreadable
        expr: max by (queue) (indoubt_queue_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Queue {{ $labels.queue }} cannot be read, so its other figures are stale."
          action: Run `indoubt doctor`.

      - alert: IndoubtQueueDeep
        expr: max by (queue) (indoubt_queue_depth) >= 1000
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} jobs are waiting in {{ $labels.queue }}."
          action: Check that the target is reachable and the worker is healthy.

      - alert: IndoubtQueueStalled
        expr: >
          max by (queue) (indoubt_waiting_oldest_age_seconds) > 600
          unless sum by (queue) (increase(indoubt_submission_status_total{status!="queued"}[10m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Jobs are waiting in {{ $labels.queue }}, and none has moved for 10 minutes."
          action: Check that its worker runs, and that the target is neither paused nor down.

      - alert: IndoubtDeadLetters
        expr: >
          sum by (queue) (increase(indoubt_dead_letter_total[15m])) > 0
          and sum by (queue) (indoubt_jobs{state=~"held|dead"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Jobs are stopping in {{ $labels.queue }}."
          action: Find the cause on the console's first screen, fix it, then read back or requeue.

      - alert: IndoubtRetries
        expr: max by (queue, target) (sum without (attempt) (rate(indoubt_retry_attempts_total[5m]))) * 60 > 30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }} is retrying often against {{ $labels.target }}."
          action: The target is degraded. Check its breaker and any mirror.

      - alert: IndoubtHeldTooLong
        expr: max by (queue) (indoubt_held_oldest_age_seconds) > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A job in doubt in {{ $labels.queue }} is over an hour old."
          action: "Run `indoubt readback --where 'queue:{{ $labels.queue }} state:held'`."

      - alert: IndoubtTargetDown
        expr: max by (target) (indoubt_target_up) == 0 or max by (target) (indoubt_target_breaker_open) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Target {{ $labels.target }} does not answer, or its breaker is open."
          action: Restore access. Native jobs wait without spending attempts.

      - alert: IndoubtLogInconsistent
        expr: increase(indoubt_root_inconsistencies_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: A log contradicts a tree head that it signed earlier.
          action: Export the finding's evidence and take it to the log's operator.

      - alert: IndoubtVerificationFailed
        expr: increase(indoubt_entries_failed_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: An entry that had landed does not verify again.
          action: Open the finding in the console.

      - alert: IndoubtVerificationIncomplete
        expr: increase(indoubt_verification_run_failures_total[25h]) > 0
        labels: { severity: warning }
        annotations:
          summary: A verification run could not check all of its sample.
          action: See the server's log, then run `indoubt reverify`.

      - alert: IndoubtFindings
        expr: max(indoubt_findings) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} findings wait for an operator."
          action: Read them in the console, then dismiss them.
