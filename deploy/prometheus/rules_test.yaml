# promtool test rules deploy/prometheus/rules_test.yaml
# In each test the job "bad" must alert, and each other job shows a near miss that must not.
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: ratios come from sums, and only while each partition is ready exactly once
    interval: 1m
    input_series:
      - {series: 'taxoroute_ledger_partitions{job="ok"}', values: 2x20}
      - {series: 'taxoroute_scorer_partition_ready{job="ok",instance="a",partition="0"}', values: 1x20}
      - {series: 'taxoroute_scorer_partition_ready{job="ok",instance="b",partition="1"}', values: 1x20}
      - {series: 'taxoroute_accuracy_numerator{job="ok",instance="a",model="m",window="all"}', values: 1x20}
      - {series: 'taxoroute_accuracy_denominator{job="ok",instance="a",model="m",window="all"}', values: 2x20}
      - {series: 'taxoroute_accuracy_numerator{job="ok",instance="b",model="m",window="all"}', values: 6x20}
      - {series: 'taxoroute_accuracy_denominator{job="ok",instance="b",model="m",window="all"}', values: 6x20}
      - {series: 'taxoroute_build_info{job="ok"}', values: 1x20}
      - {series: 'taxoroute_ledger_partitions{job="bad"}', values: 2x20}
      - {series: 'taxoroute_scorer_partition_ready{job="bad",instance="a",partition="0"}', values: 1x20}
      - {series: 'taxoroute_scorer_partition_ready{job="bad",instance="b",partition="0"}', values: 1x20}
      - {series: 'taxoroute_accuracy_numerator{job="bad",model="m",window="all"}', values: 1x20}
      - {series: 'taxoroute_accuracy_denominator{job="bad",model="m",window="all"}', values: 2x20}
      - {series: 'taxoroute_build_info{job="bad"}', values: 1x20}
    promql_expr_test:
      - expr: sum by (job) (job_model_window:taxoroute_accuracy:ratio)
        eval_time: 5m
        exp_samples: [{labels: '{job="ok"}', value: 0.875}]
      - expr: &firing count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TaxorouteScorerPartitionsMissing",job="bad"}', value: 1}]

  - name: a router stalls by being unready, stuck, gone or never up, but not by being idle
    interval: 1m
    input_series:
      - {series: 'taxoroute_stage_ready{job="bad-unready",stage="router"}', values: 0x10}
      - {series: 'taxoroute_stage_ready{job="bad-gone",stage="router"}', values: 1 1 stale}
      - {series: 'taxoroute_stage_ready{job="bad-never-up",stage="scorer"}', values: 1x10}
      - {series: 'taxoroute_consumer_lag{job="bad-stuck",instance="a",stage="router"}', values: 50x10}
      - {series: 'taxoroute_transactions_total{job="bad-stuck",instance="a",result="committed"}', values: 7x10}
      - {series: 'taxoroute_stage_ready{job="idle",stage="router"}', values: 1x10}
      - {series: 'taxoroute_stage_ready{job="idle",stage="tuner"}', values: 0x10}
      - {series: 'taxoroute_stage_ready{job="idle",stage="scorer"}', values: 1x10}
      - {series: 'taxoroute_consumer_lag{job="idle",instance="a",stage="router"}', values: 0x10}
      - {series: 'taxoroute_transactions_total{job="idle",instance="a",result="committed"}', values: 7x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="TaxorouteRouterStalled",job="bad-unready"}', value: 1}
          - {labels: '{alertname="TaxorouteRouterStalled",job="bad-gone"}', value: 1}
          - {labels: '{alertname="TaxorouteRouterStalled",job="bad-never-up"}', value: 1}
          - {labels: '{alertname="TaxorouteRouterStalled",job="bad-stuck"}', value: 1}

  - name: mostly dead letters alert while they last
    interval: 1m
    input_series:
      - {series: 'taxoroute_mostly_dead_letters{job="bad",instance="a"}', values: 1x10}
      - {series: 'taxoroute_mostly_dead_letters{job="bad",instance="b"}', values: 0x10}
      - {series: 'taxoroute_mostly_dead_letters{job="mended"}', values: 1x8 0x1}
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="TaxorouteNothingRouted",job="bad"}', value: 1}

  - name: lag alerts while it grows, not while it drains
    interval: 1m
    input_series:
      - {series: 'taxoroute_consumer_lag{job="bad",stage="router"}', values: 0+500x20}
      - {series: 'taxoroute_consumer_lag{job="draining",stage="router"}', values: 90000-500x20}
    alert_rule_test:
      - alertname: TaxorouteLagGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: "bad: 10k records wait, and more come than go"
              runbook: docs/runbook.md#taxoroutelaggrowing

  - name: unrouted tickets alert, unless they are old, or the live answer comes or may be waiting
    interval: 1m
    input_series:
      - {series: 'taxoroute_unrouted{job="bad",instance="a",model="v2",window="1h"}', values: 0 1x9}
      - {series: 'taxoroute_unrouted{job="bad",instance="b",model="v2",window="1h"}', values: 0 2x9}
      - {series: 'taxoroute_consumer_lag{job="bad",stage="router"}', values: 40x10}
      - {series: 'taxoroute_consumer_lag{job="bad",stage="tuner"}', values: 50000x10}
      - {series: 'taxoroute_unrouted{job="old",model="v2",window="1h"}', values: 0x10}
      - {series: 'taxoroute_unrouted{job="old",model="v2",window="24h"}', values: 9x10}
      - {series: 'taxoroute_unrouted{job="late",model="v2",window="1h"}', values: 0x5 4 4 0 4 4}
      - {series: 'taxoroute_unrouted{job="backlog",model="v2",window="1h"}', values: 9x10}
      - {series: 'taxoroute_consumer_lag{job="backlog",stage="router"}', values: 50000x10}
    alert_rule_test:
      - alertname: TaxorouteTicketsUnrouted
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: bad, model: v2, severity: critical}
            exp_annotations:
              summary: "bad: 3 tickets reached no topic, as all their answers were shadows, the first from model v2"
              runbook: docs/runbook.md#taxorouteticketsunrouted

  - name: counters alert when they rise
    interval: 1m
    input_series:
      - {series: 'taxoroute_dead_letters_total{job="bad",reason="no_id"}', values: 0x80 1x10}
      - {series: 'taxoroute_dead_letters_total{job="old",reason="no_id"}', values: 9x90}
      - {series: 'taxoroute_unknown_classes_total{job="bad",model="m"}', values: 0+5x90}
      - {series: 'taxoroute_unknown_classes_total{job="old",model="m"}', values: 9x90}
      - {series: 'taxoroute_input_lost_total{job="bad",topic="t"}', values: 0x80 4x10}
      - {series: 'taxoroute_input_lost_total{job="bad-at-start",topic="t"}', values: _x80 4x10}
      - {series: 'taxoroute_input_lost_total{job="old",topic="t"}', values: 4x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="TaxorouteDeadLetters",job="bad"}', value: 1}
          - {labels: '{alertname="TaxorouteUnknownClasses",job="bad"}', value: 1}
          - {labels: '{alertname="TaxorouteInputLost",job="bad"}', value: 1}
          - {labels: '{alertname="TaxorouteInputLost",job="bad-at-start"}', value: 1}

  - name: the topics for people alert once they fail, but not where there never were any
    interval: 1m
    input_series:
      - {series: 'taxoroute_reassignments_readable{job="bad",instance="old",topic="t"}', values: 1x5 stale}
      - {series: 'taxoroute_reassignments_readable{job="bad",instance="new",topic="t"}', values: _x6 0x24}
      - {series: 'taxoroute_reassignments_readable{job="never",topic="t"}', values: 0x30}
      - {series: 'taxoroute_reassignments_readable{job="mended",topic="t"}', values: 1x5 0x10 1x15}
      - {series: 'taxoroute_audit_copies_total{job="bad",result="written"}', values: 3x5 0x25}
      - {series: 'taxoroute_audit_copies_total{job="bad",result="topic_unavailable"}', values: 0x5 0+1x25}
      - {series: 'taxoroute_audit_copies_total{job="never",result="written"}', values: 0x30}
      - {series: 'taxoroute_audit_copies_total{job="never",result="topic_unavailable"}', values: 0+1x30}
      - {series: 'taxoroute_audit_copies_total{job="mended",result="written"}', values: 0+1x30}
      - {series: 'taxoroute_audit_copies_total{job="mended",result="too_large"}', values: 0 4x29}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TaxorouteReassignmentsUnread",job="bad"}', value: 1}
          - {labels: '{alertname="TaxorouteAuditCopiesLost",job="bad"}', value: 1}

  - name: policies alert when refused or split, not while one replaces another
    interval: 1m
    input_series:
      - {series: 'taxoroute_policy_refused{job="bad"}', values: 1x10}
      - {series: 'taxoroute_policy_info{job="bad",instance="a",policy="1"}', values: 1x10}
      - {series: 'taxoroute_policy_info{job="bad",instance="b",policy="2"}', values: 1x10}
      - {series: 'taxoroute_policy_refused{job="ok"}', values: 1x3 0x7}
      - {series: 'taxoroute_policy_info{job="ok",instance="a",policy="1"}', values: 1x10}
      - {series: 'taxoroute_policy_info{job="ok",instance="b",policy="2"}', values: _x8 1x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="TaxoroutePolicyRefused",job="bad"}', value: 1}
          - {labels: '{alertname="TaxoroutePoliciesDiffer",job="bad"}', value: 1}

  - name: an error is far from the expected one only over a sample
    interval: 1m
    input_series:
      - {series: 'taxoroute_ledger_partitions{job="j"}', values: 1x70}
      - {series: 'taxoroute_scorer_partition_ready{job="j",partition="0"}', values: 1x70}
      - {series: 'taxoroute_routed_error_numerator{job="j",model="bad",window="24h"}', values: 100x70}
      - {series: 'taxoroute_routed_error_denominator{job="j",model="bad",window="24h"}', values: 1000x70}
      - {series: 'taxoroute_expected_error_numerator{job="j",model="bad",window="24h"}', values: 20x70}
      - {series: 'taxoroute_expected_error_denominator{job="j",model="bad",window="24h"}', values: 1000x70}
      - {series: 'taxoroute_routed_error_numerator{job="j",model="few",window="24h"}', values: 10x70}
      - {series: 'taxoroute_routed_error_denominator{job="j",model="few",window="24h"}', values: 100x70}
      - {series: 'taxoroute_expected_error_numerator{job="j",model="few",window="24h"}', values: 20x70}
      - {series: 'taxoroute_expected_error_denominator{job="j",model="few",window="24h"}', values: 1000x70}
    promql_expr_test:
      - expr: &by_model count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="TaxorouteErrorFarFromExpected",model="bad"}', value: 1}

  - name: triage alerts when the hour differs from the day
    interval: 1m
    input_series:
      - {series: 'taxoroute_ledger_partitions{job="j"}', values: 1x15}
      - {series: 'taxoroute_scorer_partition_ready{job="j",partition="0"}', values: 1x15}
      - {series: 'taxoroute_coverage_numerator{job="j",model="bad",window="24h"}', values: 9000x15}
      - {series: 'taxoroute_coverage_denominator{job="j",model="bad",window="24h"}', values: 10000x15}
      - {series: 'taxoroute_coverage_numerator{job="j",model="bad",window="1h"}', values: 200x15}
      - {series: 'taxoroute_coverage_denominator{job="j",model="bad",window="1h"}', values: 400x15}
      - {series: 'taxoroute_coverage_numerator{job="j",model="few",window="24h"}', values: 9000x15}
      - {series: 'taxoroute_coverage_denominator{job="j",model="few",window="24h"}', values: 10000x15}
      - {series: 'taxoroute_coverage_numerator{job="j",model="few",window="1h"}', values: 2x15}
      - {series: 'taxoroute_coverage_denominator{job="j",model="few",window="1h"}', values: 4x15}
    promql_expr_test:
      - expr: *by_model
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TaxorouteTriageJumped",model="bad"}', value: 1}]

  - name: labels have stopped only where they once came
    interval: 1m
    input_series:
      - {series: 'taxoroute_labels_read_total{job="bad"}', values: 50x70}
      - {series: 'taxoroute_labels{job="bad",state="matched"}', values: 50x70}
      - {series: 'taxoroute_decisions_total{job="bad"}', values: 0+10x70}
      - {series: 'taxoroute_labels_read_total{job="new"}', values: 0x70}
      - {series: 'taxoroute_labels{job="new",state="matched"}', values: 0x70}
      - {series: 'taxoroute_decisions_total{job="new"}', values: 0+10x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples: [{labels: '{alertname="TaxorouteLabelsStopped",job="bad"}', value: 1}]

  - name: alerts and rates hold where a series appears only with its first count
    interval: 1m
    input_series:
      - {series: 'taxoroute_build_info{job="bad-stopped",instance="a"}', values: 1x80}
      - {series: 'taxoroute_labels_read_total{job="bad-stopped"}', values: 50x80}
      - {series: 'taxoroute_labels{job="bad-stopped",state="matched"}', values: 50x80}
      - {series: 'taxoroute_decisions_total{job="bad-stopped",instance="a",model="m"}', values: _x8 30x72}
      # Prometheus meets this worker late, and its counts are old.
      - {series: 'taxoroute_build_info{job="idle",instance="a"}', values: _x8 1x72}
      - {series: 'taxoroute_labels_read_total{job="idle"}', values: _x8 50x72}
      - {series: 'taxoroute_labels{job="idle",state="matched"}', values: _x8 50x72}
      - {series: 'taxoroute_decisions_total{job="idle",instance="a",model="m"}', values: _x8 30x72}
      - {series: 'taxoroute_ledger_partitions{job="bad-ids"}', values: 1x80}
      - {series: 'taxoroute_scorer_partition_ready{job="bad-ids",partition="0"}', values: 1x80}
      - {series: 'taxoroute_labels{job="bad-ids",state="waiting"}', values: 500x80}
      - {series: 'taxoroute_labels{job="no-scorer",state="waiting"}', values: 500x80}
    promql_expr_test:
      - expr: sum by (job) (job_model:taxoroute_decisions:rate5m)
        eval_time: 10m
        exp_samples: [{labels: '{job="bad-stopped"}', value: 0.1}, {labels: '{job="idle"}', value: 0}]
      - expr: count by (alertname, job) (ALERTS{alertstate="firing",alertname=~"TaxorouteLabels.*"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="TaxorouteLabelsStopped",job="bad-stopped"}', value: 1}
          - {labels: '{alertname="TaxorouteLabelsNotMatching",job="bad-ids"}', value: 1}

  - name: labels fail to match by their ids or by their classes
    interval: 1m
    input_series:
      - {series: 'taxoroute_ledger_partitions{job="bad-ids"}', values: 1x70}
      - {series: 'taxoroute_scorer_partition_ready{job="bad-ids",partition="0"}', values: 1x70}
      - {series: 'taxoroute_labels{job="bad-ids",state="waiting"}', values: 500x70}
      - {series: 'taxoroute_scored{job="bad-ids",model="m",window="24h"}', values: 0x70}
      - {series: 'taxoroute_ledger_partitions{job="bad-classes"}', values: 1x70}
      - {series: 'taxoroute_scorer_partition_ready{job="bad-classes",partition="0"}', values: 1x70}
      - {series: 'taxoroute_labels{job="bad-classes",state="unknown"}', values: 500x70}
      - {series: 'taxoroute_labels{job="bad-classes",state="matched"}', values: 900x70}
      - {series: 'taxoroute_ledger_partitions{job="ok"}', values: 1x70}
      - {series: 'taxoroute_scorer_partition_ready{job="ok",partition="0"}', values: 1x70}
      - {series: 'taxoroute_labels{job="ok",state="waiting"}', values: 500x70}
      - {series: 'taxoroute_labels{job="ok",state="unknown"}', values: 500x70}
      - {series: 'taxoroute_labels{job="ok",state="matched"}', values: 90000x70}
      - {series: 'taxoroute_scored{job="ok",model="m",window="24h"}', values: 9000x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="TaxorouteLabelsNotMatching",job="bad-ids"}', value: 1}
          - {labels: '{alertname="TaxorouteLabelsNotMatching",job="bad-classes"}', value: 1}

  - name: a held budget alerts beyond chance, each on its own departments
    interval: 1m
    input_series:
      - {series: 'taxoroute_ledger_partitions{job="j"}', values: 1x35}
      - {series: 'taxoroute_scorer_partition_ready{job="j",partition="0"}', values: 1x35}
      # Just over by chance.
      - {series: 'taxoroute_tuner_budget_ratio{job="j",model="chance",department="(all)"}', values: 0.05x35}
      - {series: 'taxoroute_budget_limit_ratio{job="j",model="chance",department="(all)"}', values: 0.05x35}
      - {series: 'taxoroute_budget_mistakes{job="j",model="chance",department="(all)",rank="1"}', values: 56x35}
      - {series: 'taxoroute_budget_labels{job="j",model="chance",department="(all)",rank="1"}', values: 1000x35}
      - {series: 'taxoroute_tuner_budget_ratio{job="j",model="bad",department="(all)"}', values: 0.05x35}
      - {series: 'taxoroute_budget_limit_ratio{job="j",model="bad",department="(all)"}', values: 0.05x35}
      - {series: 'taxoroute_budget_mistakes{job="j",model="bad",department="(all)",rank="1"}', values: 100x35}
      - {series: 'taxoroute_budget_labels{job="j",model="bad",department="(all)",rank="1"}', values: 1000x35}
      # The total is over max_error, yet each budget is kept.
      - {series: 'taxoroute_tuner_budget_ratio{job="j",model="lenient",department="A"}', values: 0.2x35}
      - {series: 'taxoroute_budget_limit_ratio{job="j",model="lenient",department="A"}', values: 0.2x35}
      - {series: 'taxoroute_budget_mistakes{job="j",model="lenient",department="A",rank="1"}', values: 180x35}
      - {series: 'taxoroute_budget_labels{job="j",model="lenient",department="A",rank="1"}', values: 1000x35}
      - {series: 'taxoroute_tuner_budget_ratio{job="j",model="lenient",department="(rest)"}', values: 0.05x35}
      - {series: 'taxoroute_budget_limit_ratio{job="j",model="lenient",department="(rest)"}', values: 0.05x35}
      - {series: 'taxoroute_budget_mistakes{job="j",model="lenient",department="(rest)",rank="1"}', values: 40x35}
      - {series: 'taxoroute_budget_labels{job="j",model="lenient",department="(rest)",rank="1"}', values: 1000x35}
      # The total is under max_error, yet one department is over its own.
      - {series: 'taxoroute_tuner_budget_ratio{job="j",model="strict",department="A"}', values: 0.01x35}
      - {series: 'taxoroute_budget_limit_ratio{job="j",model="strict",department="A"}', values: 0.01x35}
      - {series: 'taxoroute_budget_mistakes{job="j",model="strict",department="A",rank="1"}', values: 40x35}
      - {series: 'taxoroute_budget_labels{job="j",model="strict",department="A",rank="1"}', values: 1000x35}
      - {series: 'taxoroute_tuner_budget_ratio{job="j",model="strict",department="(rest)"}', values: 0.05x35}
      - {series: 'taxoroute_budget_limit_ratio{job="j",model="strict",department="(rest)"}', values: 0.05x35}
      - {series: 'taxoroute_budget_mistakes{job="j",model="strict",department="(rest)",rank="1"}', values: 40x35}
      - {series: 'taxoroute_budget_labels{job="j",model="strict",department="(rest)",rank="1"}', values: 1000x35}
      # No tuner holds this one.
      - {series: 'taxoroute_budget_limit_ratio{job="j",model="unheld",department="(all)"}', values: 0.05x35}
      - {series: 'taxoroute_budget_mistakes{job="j",model="unheld",department="(all)",rank="1"}', values: 56x35}
      - {series: 'taxoroute_budget_labels{job="j",model="unheld",department="(all)",rank="1"}', values: 1000x35}
    promql_expr_test:
      - expr: count by (alertname, model, department) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="TaxorouteHeldErrorOverBudget",model="bad",department="(all)"}', value: 1}
          - {labels: '{alertname="TaxorouteHeldErrorOverBudget",model="strict",department="A"}', value: 1}
          - {labels: '{alertname="TaxorouteErrorOverBudget",model="unheld",department="(all)"}', value: 1}

  - name: hold needs one tuner that acts, with labels and a budget within reach
    interval: 1m
    input_series:
      - {series: 'taxoroute_hold{job="bad-none"}', values: 1x20}
      - {series: 'taxoroute_hold{job="bad-stalled"}', values: 1x20}
      - {series: 'taxoroute_tuner_active{job="bad-stalled"}', values: 0x20}
      - {series: 'taxoroute_hold{job="idle"}', values: 0x20}
      - {series: 'taxoroute_tuner_active{job="idle"}', values: 0x20}
      - {series: 'taxoroute_hold{job="handover"}', values: 1x20}
      - {series: 'taxoroute_tuner_active{job="handover",instance="a"}', values: 1x5 0x15}
      - {series: 'taxoroute_tuner_active{job="handover",instance="b"}', values: 0x10 1x10}
      - {series: 'taxoroute_tuner_labels_stopped{job="bad",model="m"}', values: 1x20}
      - {series: 'taxoroute_tuner_budget_unreachable{job="bad",model="m"}', values: 1x20}
      - {series: 'taxoroute_tuner_threshold{job="bad-never",model="m",department="A"}', values: 2x20}
      - {series: 'taxoroute_tuner_threshold{job="recovered",model="m",department="A"}', values: 2x10 1x10}
      - {series: 'taxoroute_tuner_labels_stopped{job="recovered",model="m"}', values: 1x10 0x10}
      - {series: 'taxoroute_tuner_budget_unreachable{job="recovered",model="m"}', values: 1x10 0x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TaxorouteTunerNotActing",job="bad-none"}', value: 1}
          - {labels: '{alertname="TaxorouteTunerNotActing",job="bad-stalled"}', value: 1}
          - {labels: '{alertname="TaxorouteTunerLabelsStopped",job="bad"}', value: 1}
          - {labels: '{alertname="TaxorouteBudgetUnreachable",job="bad"}', value: 1}
          - {labels: '{alertname="TaxorouteBudgetUnreachable",job="bad-never"}', value: 1}

  - name: a ticket that waits alerts, and so does a console that cannot keep it or is gone
    interval: 1m
    input_series:
      - {series: 'taxoroute_console_oldest_open_seconds{job="bad-old"}', values: 86000+60x30}
      - {series: 'taxoroute_console_oldest_open_seconds{job="ok"}', values: 3600+60x30}
      - {series: 'taxoroute_console_current{job="ok"}', values: 1x30}
      - {series: 'taxoroute_console_keeping{job="ok"}', values: 1x30}
      - {series: 'taxoroute_console_current{job="bad-topic"}', values: 1x30}
      - {series: 'taxoroute_console_keeping{job="bad-topic"}', values: 0x30}
      - {series: 'taxoroute_console_current{job="bad-gone"}', values: 1x2}
      - {series: 'taxoroute_console_keeping{job="bad-gone"}', values: 1x2}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TaxorouteTriageWaiting",job="bad-old"}', value: 1}
          - {labels: '{alertname="TaxorouteTriageNotKept",job="bad-topic"}', value: 1}
          - {labels: '{alertname="TaxorouteTriageNotKept",job="bad-gone"}', value: 1}

  - name: triage alerts when most tickets wait long, and when it grows from one day to the next
    interval: 5m
    input_series:
      - {series: 'taxoroute_console_wait_seconds{job="bad-slow",percentile="50"}', values: 30000x600}
      - {series: 'taxoroute_console_wait_seconds{job="ok",percentile="50"}', values: 28000x600}
      - {series: 'taxoroute_console_wait_seconds{job="ok",percentile="95"}', values: 80000x600}
      - {series: 'taxoroute_console_open{job="bad-growing",queue="triage"}', values: 50+1x600}
      - {series: 'taxoroute_console_open{job="ok",queue="audit"}', values: 50+1x600}
      - {series: 'taxoroute_console_open{job="ok",queue="triage"}', values: 5000x600}
      - {series: 'taxoroute_console_open{job="ok-small",queue="triage"}', values: 1x300 90x300}
      - {series: 'taxoroute_console_open{job="ok-rush",queue="triage"}', values: 20x400 900x200}
    promql_expr_test:
      - expr: *firing
        eval_time: 50h
        exp_samples:
          - {labels: '{alertname="TaxorouteTriageSlow",job="bad-slow"}', value: 1}
          - {labels: '{alertname="TaxorouteTriageGrowing",job="bad-growing"}', value: 1}
