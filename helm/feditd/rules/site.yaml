# The chart puts its own job in place of "feditd". docs/operations.md says what to do about each alert.
groups:
  - name: feditd-pipeline
    rules:
      - alert: FeditdProcessDown
        expr: up{job="feditd"} == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} does not answer Prometheus." }
      - alert: FeditdRoleMissing
        expr: >-
          absent(feditd_role_up{job="feditd", role="sequencer"})
          or absent(feditd_role_up{job="feditd", role="scorer"})
          or absent(feditd_role_up{job="feditd", role="feed"})
          or absent(feditd_role_up{job="feditd", role="housekeeping"})
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "No process runs the role {{ $labels.role }}." }
      - alert: FeditdRoleFailing
        expr: max by (job, role) (feditd_role_up{job="feditd"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "The role {{ $labels.role }} works in no process." }
      - alert: FeditdRoleFlapping
        expr: sum by (job, role) (changes(feditd_role_failures_total{job="feditd"}[30m])) > 10
        labels: { severity: warning }
        annotations: { summary: "The role {{ $labels.role }} keeps failing." }
      - alert: FeditdUnmeasured
        expr: max by (job, part) (feditd_measured{job="feditd"}) == 0 or absent(feditd_measured{job="feditd"})
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "Lag, sources or incidents cannot be read, so their alerts are blind." }
      - alert: FeditdStageStuck
        expr: >-
          max by (job, stage) (feditd_lag{job="feditd", stage="intake"}) > 0
            unless on (job) (rate(feditd_lines_total{job="feditd"}[5m]) > 0
              and on (job, instance) feditd_role_up{job="feditd", role="intake"})
          or max by (job, stage) (feditd_lag{job="feditd", stage="sequencer"}) > 0
            unless on (job) rate(feditd_events_counted_total{job="feditd"}[5m])
              + rate(feditd_events_dropped_total{job="feditd"}[5m]) > 0
          or max by (job, stage) (feditd_lag{job="feditd", stage="scorer"}) > 0
            unless on (job) rate(feditd_scoring_seconds_count{job="feditd"}[5m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "Work waits for the {{ $labels.stage }}, which has done none." }
      - alert: FeditdFallingBehind
        expr: >-
          max by (job, stage) (min_over_time(feditd_lag{job="feditd"}[10m])) > 1000
          and max by (job, stage) (deriv(feditd_lag{job="feditd"}[10m])) > 0
        for: 20m
        labels: { severity: warning }
        annotations: { summary: "Work for the {{ $labels.stage }} arrives faster than it is done." }
      - alert: FeditdFindingsSlow
        expr: >-
          histogram_quantile(0.95, sum by (job, le) (rate(feditd_event_to_finding_seconds_bucket{job="feditd"}[10m]))) > 300
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Events wait over five minutes for their score." }
      - alert: FeditdDataSetAside
        expr: max by (job, stage) (feditd_set_aside{job="feditd"}) > 0
        labels: { severity: critical }
        annotations: { summary: "Some data is set aside, since {{ $labels.stage }} always fails on it." }
      - alert: FeditdFramesLost
        expr: max by (job) (feditd_frame_losses{job="feditd"}) > 0
        labels: { severity: critical }
        annotations: { summary: "Frames were deleted from Kafka before they were counted." }
      - alert: FeditdFrameRetention
        expr: max by (job) (feditd_frame_retention_fault{job="feditd"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Frames may be deleted too early, or are kept too long." }
  - name: feditd-sources
    rules:
      - alert: FeditdNoEvents
        expr: sum by (job) (increase(feditd_events_counted_total{job="feditd"}[1h])) == 0
        for: 1h
        labels: { severity: critical }
        annotations: { summary: "No event has been counted for two hours." }
      - alert: FeditdSourceSilent
        expr: max by (job, source) (feditd_source_silent{job="feditd"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "The source {{ $labels.source }} has had no event for over three dates." }
      - alert: FeditdPullFailing
        expr: max by (job, source) (feditd_pull_failing{job="feditd"}) == 1
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "The source {{ $labels.source }} is not being pulled." }
      - alert: FeditdWrongClock
        expr: max by (job, source, direction) (feditd_wrong_clock_events{job="feditd"}) > 0
        labels: { severity: warning }
        annotations: { summary: "A clock of the source {{ $labels.source }} is {{ $labels.direction }}." }
      - alert: FeditdRebuildDue
        expr: max by (job) (feditd_rebuild_due{job="feditd"}) > 0
        labels: { severity: warning }
        annotations: { summary: "Stored days were counted under other settings than today's." }
      - alert: FeditdLinesRejected
        expr: >-
          sum by (job) (rate(feditd_lines_total{job="feditd", outcome="rejected"}[15m]))
          / sum by (job) (rate(feditd_lines_total{job="feditd", outcome!="ignored"}[15m])) > 0.05
          or sum by (job) (rate(feditd_flow_lines_total{job="feditd", outcome="rejected"}[15m]))
          / sum by (job) (rate(feditd_flow_lines_total{job="feditd", outcome!="ignored"}[15m])) > 0.05
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Over 5% of lines cannot be read." }
  - name: feditd-feeds
    rules:
      - alert: FeditdFeedBehind
        expr: max by (job, feed) (feditd_feed_delay_seconds{job="feditd"}) > 600
        labels: { severity: critical }
        annotations: { summary: "A finding has waited over ten minutes for the feed {{ $labels.feed }}." }
      - alert: FeditdFeedRefused
        expr: max by (job, feed) (feditd_feed_refused{job="feditd"}) > 0
        labels: { severity: warning }
        annotations: { summary: "The feed {{ $labels.feed }} refused messages." }
  - name: feditd-learning
    rules:
      - alert: FeditdModelUnusable
        expr: max by (job) (feditd_model_unusable{job="feditd"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The active model cannot be loaded, and an earlier one scores." }
      - alert: FeditdScoresDrifted
        expr: max by (job) (feditd_scores_drifted{job="feditd"}) == 1
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "Scores or the flag rate have shifted markedly." }
      - alert: FeditdPrecisionLow
        expr: >-
          max by (job) (feditd_analyst_precision{job="feditd"}) < 0.05
          and max by (job) (feditd_incidents_closed{job="feditd", resolution="benign"}) >= 50
        for: 1h
        labels: { severity: info }
        annotations: { summary: "Analysts confirm under 5% of the incidents that they decide." }
      - alert: FeditdTrainerFailing
        expr: sum by (job) (increase(feditd_trainer_jobs_total{job="feditd", outcome="failed"}[3h])) > 2
        labels: { severity: warning }
        annotations: { summary: "The trainer keeps failing." }
      - alert: FeditdFederationDisconnected
        expr: >-
          max by (job, task) (feditd_federation_joined{job="feditd"}) == 1
          unless max by (job, task) (feditd_federation_connected{job="feditd"}) == 1
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "The site is not connected to its federation of {{ $labels.task }}." }
