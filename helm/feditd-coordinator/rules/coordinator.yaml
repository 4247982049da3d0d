# The chart puts its own job in place of "feditd-coordinator".
groups:
  - name: feditd-coordinator
    rules:
      - alert: FeditdCoordinatorDown
        expr: absent(feditd_coordinator_members{job="feditd-coordinator"})
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "The coordinator does not answer Prometheus." }
      - alert: FeditdRoundsFailing
        expr: feditd_coordinator_rounds_unfinished{job="feditd-coordinator"} >= 3
        labels: { severity: warning }
        annotations: { summary: "The last rounds have all failed." }
      - alert: FeditdRoundsStopped
        expr: time() - (feditd_coordinator_round_timestamp_seconds{job="feditd-coordinator"} > 0) > 3 * 86400
        labels: { severity: warning }
        annotations: { summary: "No round has been agreed for three days." }
