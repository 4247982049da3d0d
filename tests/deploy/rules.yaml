# For `promtool test rules`. Each case lists all that fires, so it also shows that no other rule does.
rule_files: [../../helm/feditd/rules/site.yaml, ../../helm/feditd-coordinator/rules/coordinator.yaml]
evaluation_interval: 1m
tests:
  - name: a busy site with a steady backlog
    interval: 1m
    input_series:
      - &sequencer { series: 'feditd_role_up{job="feditd", instance="a", role="sequencer"}', values: 1x180 }
      - &scorer { series: 'feditd_role_up{job="feditd", instance="a", role="scorer"}', values: 1x180 }
      - &feed { series: 'feditd_role_up{job="feditd", instance="a", role="feed"}', values: 1x180 }
      - &housekeeping { series: 'feditd_role_up{job="feditd", instance="a", role="housekeeping"}', values: 1x180 }
      - &intake { series: 'feditd_role_up{job="feditd", instance="a", role="intake"}', values: 1x180 }
      - &measured { series: 'feditd_measured{job="feditd", part="pipeline"}', values: 1x180 }
      - &coordinator { series: 'feditd_coordinator_members{job="feditd-coordinator"}', values: 3x180 }
      - { series: 'feditd_lag{job="feditd", stage="intake"}', values: 5000x180 }
      - { series: 'feditd_lag{job="feditd", stage="sequencer"}', values: 5000x180 }
      - { series: 'feditd_lag{job="feditd", stage="scorer"}', values: 5000x180 }
      - { series: 'feditd_lines_total{job="feditd", instance="a", outcome="event"}', values: 0+600x180 }
      - { series: 'feditd_events_counted_total{job="feditd"}', values: 0+600x180 }
      - { series: 'feditd_events_dropped_total{job="feditd"}', values: 0x180 }
      - { series: 'feditd_scoring_seconds_count{job="feditd"}', values: 0+600x180 }
      - { series: 'feditd_lines_total{job="feditd", instance="a", outcome="rejected"}', values: 0+6x180 }
      - { series: 'feditd_federation_joined{job="feditd", task="days"}', values: 1x180 }
      - { series: 'feditd_federation_connected{job="feditd", task="days"}', values: 1x180 }
      - { series: 'feditd_analyst_precision{job="feditd"}', values: 0x180 }
      - { series: 'feditd_incidents_closed{job="feditd", resolution="benign"}', values: 3x180 }
      - { series: 'feditd_coordinator_round_timestamp_seconds{job="feditd-coordinator"}', values: 0x180 }
    promql_expr_test:
      - expr: &firing group by (alertname, role, stage) (ALERTS{alertstate="firing"})
        eval_time: 170m
        exp_samples: []
  - name: every process is gone
    interval: 1m
    input_series:
      - { series: 'up{job="feditd"}', values: 0x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="FeditdProcessDown"}', value: 1 }
          - { labels: '{alertname="FeditdUnmeasured"}', value: 1 }
          - { labels: '{alertname="FeditdCoordinatorDown"}', value: 1 }
          - { labels: '{alertname="FeditdRoleMissing", role="sequencer"}', value: 1 }
          - { labels: '{alertname="FeditdRoleMissing", role="scorer"}', value: 1 }
          - { labels: '{alertname="FeditdRoleMissing", role="feed"}', value: 1 }
          - { labels: '{alertname="FeditdRoleMissing", role="housekeeping"}', value: 1 }
  - name: work waits and nothing moves, though the API still takes lines
    interval: 1m
    input_series:
      - *sequencer
      - *scorer
      - *feed
      - *housekeeping
      - *intake
      - *measured
      - *coordinator
      - { series: 'feditd_lag{job="feditd", stage="intake"}', values: 7x180 }
      - { series: 'feditd_lag{job="feditd", stage="sequencer"}', values: 7x180 }
      - { series: 'feditd_lag{job="feditd", stage="scorer"}', values: 7x180 }
      - { series: 'feditd_lines_total{job="feditd", instance="a", outcome="event"}', values: 0+600x10 6000x170 }
      - { series: 'feditd_events_counted_total{job="feditd"}', values: 0+600x10 6000x170 }
      - { series: 'feditd_events_dropped_total{job="feditd"}', values: 0x180 }
      - { series: 'feditd_scoring_seconds_count{job="feditd"}', values: 0+600x10 6000x170 }
      - { series: 'feditd_lines_total{job="feditd", instance="api", outcome="event"}', values: 0+600x180 }
    promql_expr_test:
      - expr: *firing
        eval_time: 12m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="FeditdStageStuck", stage="intake"}', value: 1 }
          - { labels: '{alertname="FeditdStageStuck", stage="sequencer"}', value: 1 }
          - { labels: '{alertname="FeditdStageStuck", stage="scorer"}', value: 1 }
  - name: the shippers stop
    interval: 1m
    input_series:
      - *sequencer
      - *scorer
      - *feed
      - *housekeeping
      - *intake
      - *measured
      - *coordinator
      - { series: 'feditd_lag{job="feditd", stage="intake"}', values: 0x180 }
      - { series: 'feditd_lag{job="feditd", stage="sequencer"}', values: 0x180 }
      - { series: 'feditd_lag{job="feditd", stage="scorer"}', values: 0x180 }
      - { series: 'feditd_lines_total{job="feditd", instance="a", outcome="event"}', values: 0+600x10 6000x170 }
      - { series: 'feditd_events_counted_total{job="feditd"}', values: 0+600x10 6000x170 }
      - { series: 'feditd_events_dropped_total{job="feditd"}', values: 0x180 }
      - { series: 'feditd_scoring_seconds_count{job="feditd"}', values: 0+600x10 6000x170 }
    promql_expr_test:
      - expr: *firing
        eval_time: 100m
        exp_samples: []
      - expr: *firing
        eval_time: 140m
        exp_samples:
          - { labels: '{alertname="FeditdNoEvents"}', value: 1 }
  - name: the site is too small
    interval: 1m
    input_series:
      - *sequencer
      - *scorer
      - *feed
      - *housekeeping
      - *intake
      - *measured
      - *coordinator
      - { series: 'feditd_lines_total{job="feditd", instance="a", outcome="event"}', values: 0+600x180 }
      - { series: 'feditd_events_counted_total{job="feditd"}', values: 0+600x180 }
      - { series: 'feditd_events_dropped_total{job="feditd"}', values: 0x180 }
      - { series: 'feditd_scoring_seconds_count{job="feditd"}', values: 0+600x180 }
      - { series: 'feditd_lag{job="feditd", stage="scorer"}', values: 0+500x60 }
      - { series: 'feditd_event_to_finding_seconds_bucket{job="feditd", le="300"}', values: 0+1x60 }
      - { series: 'feditd_event_to_finding_seconds_bucket{job="feditd", le="1800"}', values: 0+10x60 }
      - { series: 'feditd_event_to_finding_seconds_bucket{job="feditd", le="+Inf"}', values: 0+10x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - { labels: '{alertname="FeditdFallingBehind", stage="scorer"}', value: 1 }
          - { labels: '{alertname="FeditdFindingsSlow"}', value: 1 }
  - name: a store is down
    interval: 1m
    input_series:
      - *sequencer
      - *scorer
      - *feed
      - *housekeeping
      - *intake
      - *measured
      - *coordinator
      - { series: 'feditd_role_up{job="feditd", role="trainer"}', values: 0x60 }
      - { series: 'feditd_role_failures_total{job="feditd", role="trainer"}', values: 0+12x60 }
      - { series: 'feditd_measured{job="feditd", part="database"}', values: 0x60 }
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="FeditdRoleFailing", role="trainer"}', value: 1 }
          - { labels: '{alertname="FeditdRoleFlapping", role="trainer"}', value: 1 }
          - { labels: '{alertname="FeditdUnmeasured"}', value: 1 }
  - name: sources and feeds go wrong
    interval: 1m
    input_series:
      - *sequencer
      - *scorer
      - *feed
      - *housekeeping
      - *intake
      - *measured
      - *coordinator
      - { series: 'feditd_lines_total{job="feditd", instance="a", outcome="event"}', values: 0+600x180 }
      - { series: 'feditd_events_counted_total{job="feditd"}', values: 0+600x180 }
      - { series: 'feditd_events_dropped_total{job="feditd"}', values: 0x180 }
      - { series: 'feditd_scoring_seconds_count{job="feditd"}', values: 0+600x180 }
      - { series: 'feditd_source_silent{job="feditd", source="mail"}', values: 1x60 }
      - { series: 'feditd_pull_failing{job="feditd", source="okta"}', values: 1x60 }
      - { series: 'feditd_wrong_clock_events{job="feditd", source="web", direction="ahead"}', values: 0x20 7x40 }
      - { series: 'feditd_set_aside{job="feditd", stage="scoring"}', values: 0x20 1x40 }
      - { series: 'feditd_frame_losses{job="feditd"}', values: 0x20 1x40 }
      - { series: 'feditd_rebuild_due{job="feditd"}', values: 0x20 1x40 }
      - { series: 'feditd_frame_retention_fault{job="feditd"}', values: 1x60 }
      - { series: 'feditd_lines_total{job="feditd", instance="a", outcome="rejected"}', values: 0+60x60 }
      - { series: 'feditd_feed_delay_seconds{job="feditd", feed="siem"}', values: 0+60x60 }
      - { series: 'feditd_feed_refused{job="feditd", feed="siem"}', values: 0x20 1x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="FeditdSourceSilent"}', value: 1 }
          - { labels: '{alertname="FeditdPullFailing"}', value: 1 }
          - { labels: '{alertname="FeditdWrongClock"}', value: 1 }
          - { labels: '{alertname="FeditdRebuildDue"}', value: 1 }
          - { labels: '{alertname="FeditdFramesLost"}', value: 1 }
          - { labels: '{alertname="FeditdFrameRetention"}', value: 1 }
          - { labels: '{alertname="FeditdDataSetAside", stage="scoring"}', value: 1 }
          - { labels: '{alertname="FeditdLinesRejected"}', value: 1 }
          - { labels: '{alertname="FeditdFeedBehind"}', value: 1 }
          - { labels: '{alertname="FeditdFeedRefused"}', value: 1 }
  - name: learning goes wrong
    interval: 1m
    input_series:
      - *sequencer
      - *scorer
      - *feed
      - *housekeeping
      - *intake
      - *measured
      - *coordinator
      - { series: 'feditd_model_unusable{job="feditd"}', values: 1x90 }
      - { series: 'feditd_scores_drifted{job="feditd"}', values: 1x90 }
      - { series: 'feditd_analyst_precision{job="feditd"}', values: 0.01x90 }
      - { series: 'feditd_incidents_closed{job="feditd", resolution="benign"}', values: 99x90 }
      - { series: 'feditd_trainer_jobs_total{job="feditd", outcome="failed"}', values: 0x10 1x10 2x10 3x60 }
      - { series: 'feditd_federation_joined{job="feditd", task="days"}', values: 1x90 }
      - { series: 'feditd_coordinator_rounds_unfinished{job="feditd-coordinator"}', values: 3x90 }
    promql_expr_test:
      - expr: *firing
        eval_time: 80m
        exp_samples:
          - { labels: '{alertname="FeditdModelUnusable"}', value: 1 }
          - { labels: '{alertname="FeditdScoresDrifted"}', value: 1 }
          - { labels: '{alertname="FeditdPrecisionLow"}', value: 1 }
          - { labels: '{alertname="FeditdTrainerFailing"}', value: 1 }
          - { labels: '{alertname="FeditdFederationDisconnected"}', value: 1 }
          - { labels: '{alertname="FeditdRoundsFailing"}', value: 1 }
  - name: no round is held
    interval: 4m
    input_series:
      - { series: 'feditd_coordinator_round_timestamp_seconds{job="feditd-coordinator"}', values: 60x1100 }
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertname=~".*Rounds.*"})
        eval_time: 71h
        exp_samples: []
      - expr: group by (alertname) (ALERTS{alertname=~".*Rounds.*"})
        eval_time: 73h
        exp_samples:
          - { labels: '{alertname="FeditdRoundsStopped"}', value: 1 }
