# One job is one installation. Each alert has an entry under its name in docs/runbook.md.
groups:
  - name: taxoroute
    rules:
      # Sums over workers are exact only while each ledger partition is ready on exactly one.
      - record: job:taxoroute_scoring:complete
        expr: |
          group by (job) (
            count by (job) (sum by (job, partition) (taxoroute_scorer_partition_ready) == 1)
            == max by (job) (taxoroute_ledger_partitions)
          )
      - record: job:taxoroute_router_lag:sum
        expr: sum by (job) (taxoroute_consumer_lag{stage="router"})
      # Under a large policy a series appears with its first count, which rate() would miss.
      - record: job_model:taxoroute_decisions:rate5m
        expr: |
          sum by (job, model) (
            (taxoroute_decisions_total unless taxoroute_decisions_total offset 5m) / 300
            and on (job, instance) taxoroute_build_info offset 5m
            or rate(taxoroute_decisions_total[5m])
          )
      - record: job_model_window:taxoroute_accuracy:ratio
        expr: |
          sum by (job, model, window) (taxoroute_accuracy_numerator)
          / (sum by (job, model, window) (taxoroute_accuracy_denominator) > 0)
          and on (job) job:taxoroute_scoring:complete
      - record: job_model_window:taxoroute_coverage:ratio
        expr: |
          sum by (job, model, window) (taxoroute_coverage_numerator)
          / (sum by (job, model, window) (taxoroute_coverage_denominator) > 0)
          and on (job) job:taxoroute_scoring:complete
      - record: job_model_window:taxoroute_routed_error:ratio
        expr: |
          sum by (job, model, window) (taxoroute_routed_error_numerator)
          / (sum by (job, model, window) (taxoroute_routed_error_denominator) > 0)
          and on (job) job:taxoroute_scoring:complete
      - record: job_model_window:taxoroute_department_error:ratio
        expr: |
          sum by (job, model, window) (taxoroute_department_error_numerator)
          / (sum by (job, model, window) (taxoroute_department_error_denominator) > 0)
          and on (job) job:taxoroute_scoring:complete
      - record: job_model_window:taxoroute_expected_error:ratio
        expr: |
          sum by (job, model, window) (taxoroute_expected_error_numerator)
          / (sum by (job, model, window) (taxoroute_expected_error_denominator) > 0)
          and on (job) job:taxoroute_scoring:complete

      # The verdict of docs/scoring.md, over all workers. `department` names a budget: a department
      # that has its own, "(rest)" or "(all)". Where there are several, "(all)" is their sum.
      # An override with a budget is a `model` here, and its tickets are in no other's.
      - record: job_model_department_rank:taxoroute_budget_labels:sum
        expr: |
          sum by (job, model, department, rank) (taxoroute_budget_labels)
          or label_replace(sum by (job, model, rank) (taxoroute_budget_labels), "department", "(all)", "", "")
      - record: job_model_department_rank:taxoroute_budget_mistakes:sum
        expr: |
          sum by (job, model, department, rank) (taxoroute_budget_mistakes)
          or label_replace(sum by (job, model, rank) (taxoroute_budget_mistakes), "department", "(all)", "", "")
      - record: job_model_department_rank:taxoroute_budget_follow_ups:sum
        expr: |
          sum by (job, model, department, rank) (taxoroute_budget_follow_ups)
          or label_replace(sum by (job, model, rank) (taxoroute_budget_follow_ups), "department", "(all)", "", "")
      # A label is evidence once, however many decisions it judges.
      - record: job_model_department_rank:taxoroute_budget_labels:distinct
        expr: |
          job_model_department_rank:taxoroute_budget_labels:sum - job_model_department_rank:taxoroute_budget_follow_ups:sum
          or job_model_department_rank:taxoroute_budget_labels:sum
      # Each budget goes by the best rank that has enough labels.
      - record: job_model_department_rank:taxoroute_budget_labels:best
        expr: |
          (
            job_model_department_rank:taxoroute_budget_labels:distinct{rank="1"} >= 100
            or ignoring (rank) job_model_department_rank:taxoroute_budget_labels:distinct{rank="2"} >= 100
            or ignoring (rank) job_model_department_rank:taxoroute_budget_labels:distinct{rank="3"}
          ) and on (job) job:taxoroute_scoring:complete
      - record: job_model_department_rank:taxoroute_budget_error:ratio
        expr: |
          job_model_department_rank:taxoroute_budget_mistakes:sum
          / job_model_department_rank:taxoroute_budget_labels:sum
          and job_model_department_rank:taxoroute_budget_labels:best >= 100
      - record: job_model_department_rank:taxoroute_budget_limit:ratio
        expr: |
          (job_model_department_rank:taxoroute_budget_labels:best >= bool 0)
          * ignoring (rank) group_left () min by (job, model, department) (taxoroute_budget_limit_ratio)
          or label_replace(
            sum by (job, model, rank) (taxoroute_budget_labels * ignoring (rank) group_left () taxoroute_budget_limit_ratio),
            "department", "(all)", "", ""
          ) / (job_model_department_rank:taxoroute_budget_labels:sum and job_model_department_rank:taxoroute_budget_labels:best > 0)
      - record: job_model:taxoroute_budget_unsure:count
        expr: |
          count by (job, model) (
            (
              job_model_department_rank:taxoroute_budget_labels:best < 100
              or job_model_department_rank:taxoroute_budget_labels:best{rank="3"}
              or job_model_department_rank:taxoroute_budget_labels:best{model="(other)"}
            ) and on (job, model, department) taxoroute_budget_limit_ratio
          )
      # Budgets that each have too few labels can together show that one of them is broken.
      - record: job_model_department_rank:taxoroute_budget_broken:ratio
        expr: |
          job_model_department_rank:taxoroute_budget_error:ratio
          > job_model_department_rank:taxoroute_budget_limit:ratio
          and on (job, model, department) taxoroute_budget_limit_ratio
          or on (job, model)
          job_model_department_rank:taxoroute_budget_error:ratio
          > job_model_department_rank:taxoroute_budget_limit:ratio
          and on (job, model) job_model:taxoroute_budget_unsure:count
      - record: job_state:taxoroute_verdict:info
        expr: |
          label_replace(group by (job) (job_model_department_rank:taxoroute_budget_broken:ratio), "state", "broken", "", "")
          or on (job) label_replace(
            group by (job) (job_model_department_rank:taxoroute_budget_labels:best)
            unless on (job) (job_model:taxoroute_budget_unsure:count or taxoroute_mostly_dead_letters == 1),
            "state", "holds", "", ""
          )
          or on (job) label_replace(group by (job) (taxoroute_error_budget_ratio), "state", "unsure", "", "")
          or on (job) label_replace(job:taxoroute_scoring:complete, "state", "none", "", "")

      - alert: TaxorouteRouterStalled
        # A router is unready, or commits nothing of what waits, or none runs. Any stage shows
        # that there should be one: routers that exit at once are never scraped.
        expr: |
          group by (job) (
            taxoroute_stage_ready{stage="router"} == 0
            or (
              max by (job, instance) (taxoroute_consumer_lag{stage="router"}) > 1
              and on (job, instance) rate(taxoroute_transactions_total{result="committed"}[2m]) == 0
            )
            or (
              max_over_time(taxoroute_stage_ready[6h])
              unless on (job) taxoroute_stage_ready{stage="router"}
            )
          )
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: outputs are not being routed"
          runbook: docs/runbook.md#taxorouterouterstalled
      - alert: TaxorouteNothingRouted
        expr: max by (job) (taxoroute_mostly_dead_letters) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: all or most outputs become dead letters"
          runbook: docs/runbook.md#taxoroutenothingrouted
      - alert: TaxorouteLagGrowing
        expr: job:taxoroute_router_lag:sum > 1000 and deriv(job:taxoroute_router_lag:sum[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanize }} records wait, and more come than go"
          runbook: docs/runbook.md#taxoroutelaggrowing
      - alert: TaxorouteInputLost
        # A worker often finds the loss as it starts, before its first scrape.
        expr: |
          sum by (job, topic) (increase(taxoroute_input_lost_total[1h])) > 0
          or sum by (job, topic) (taxoroute_input_lost_total > 0 unless taxoroute_input_lost_total offset 1h)
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: records on {{ $labels.topic }} were deleted before they were read"
          runbook: docs/runbook.md#taxorouteinputlost
      - alert: TaxorouteTicketsUnrouted
        # Behind a backlog, a live model's answer may be waiting to be read. A tuner's is no such.
        expr: |
          sum by (job, model) (taxoroute_unrouted{window="1h"}) > 0
          unless on (job) sum by (job) (taxoroute_consumer_lag{stage!="tuner"}) > 10000
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanize }} tickets reached no topic, as all their answers were shadows, the first from model {{ $labels.model }}"
          runbook: docs/runbook.md#taxorouteticketsunrouted
      - alert: TaxorouteDeadLetters
        expr: sum by (job, reason) (increase(taxoroute_dead_letters_total[15m])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: dead letters with the reason {{ $labels.reason }}"
          runbook: docs/runbook.md#taxoroutedeadletters
      # These two are silent in an installation that has never had the topic.
      - alert: TaxorouteReassignmentsUnread
        expr: |
          min by (job, topic) (taxoroute_reassignments_readable) == 0
          and max by (job, topic) (max_over_time(taxoroute_reassignments_readable[7d])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: {{ $labels.topic }} can no longer be read, so tickets that people move reach no queue"
          runbook: docs/runbook.md#taxoroutereassignmentsunread
      - alert: TaxorouteAuditCopiesLost
        expr: |
          sum by (job, result) (increase(taxoroute_audit_copies_total{result!="written"}[15m])) > 0
          and on (job) sum by (job) (max_over_time(taxoroute_audit_copies_total{result="written"}[7d])) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: audit copies are left out as {{ $labels.result }}"
          runbook: docs/runbook.md#taxorouteauditcopieslost
      - alert: TaxorouteUnknownClasses
        expr: sum by (job, model) (rate(taxoroute_unknown_classes_total[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: model {{ $labels.model }} scores classes that the taxonomy lacks"
          runbook: docs/runbook.md#taxorouteunknownclasses
      - alert: TaxoroutePolicyRefused
        expr: max by (job) (taxoroute_policy_refused) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: the newest policy was refused, and an older one rules"
          runbook: docs/runbook.md#taxoroutepolicyrefused
      - alert: TaxoroutePoliciesDiffer
        expr: count by (job) (group by (job, policy) (taxoroute_policy_info)) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: workers are on {{ $value }} different policies"
          runbook: docs/runbook.md#taxoroutepoliciesdiffer
      - alert: TaxorouteErrorOverBudget
        # A budget that a tuner holds has the next alert instead.
        expr: |
          max without (rank) (job_model_department_rank:taxoroute_budget_broken:ratio)
          unless on (job, model) taxoroute_tuner_budget_ratio
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: model {{ $labels.model }} is {{ $value | humanizePercentage }} wrong in {{ $labels.department }}, which is over budget"
          runbook: docs/runbook.md#taxorouteerroroverbudget
      - alert: TaxorouteHeldErrorOverBudget
        # The tuner aims just under the budget, so allow a tenth more, and three standard errors.
        expr: |
          max without (rank) (
            job_model_department_rank:taxoroute_budget_broken:ratio
            > 1.1 * job_model_department_rank:taxoroute_budget_limit:ratio + 3 * sqrt(
              job_model_department_rank:taxoroute_budget_limit:ratio
              * (1 - job_model_department_rank:taxoroute_budget_limit:ratio)
              / job_model_department_rank:taxoroute_budget_labels:best
            )
          ) and on (job, model) taxoroute_tuner_budget_ratio
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: model {{ $labels.model }} is {{ $value | humanizePercentage }} wrong in {{ $labels.department }}, over the budget that is held"
          runbook: docs/runbook.md#taxoroutehelderroroverbudget
      - alert: TaxorouteTunerNotActing
        # None runs, or each is stalled or still catching up.
        expr: max by (job) (taxoroute_hold) == 1 unless on (job) taxoroute_tuner_active == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: the policy says hold, but no tuner acts"
          runbook: docs/runbook.md#taxoroutetunernotacting
      - alert: TaxorouteTunerLabelsStopped
        expr: max by (job, model) (taxoroute_tuner_labels_stopped) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: no audit labels come for model {{ $labels.model }}, so its budget is not being held"
          runbook: docs/runbook.md#taxoroutetunerlabelsstopped
      - alert: TaxorouteBudgetUnreachable
        # A threshold can stay at `never` while labels only hint that another would do.
        expr: |
          group by (job, model) (taxoroute_tuner_budget_unreachable == 1 or taxoroute_tuner_threshold == 2)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: a budget of model {{ $labels.model }} sends all its tickets to triage, or has stopped at min_coverage"
          runbook: docs/runbook.md#taxoroutebudgetunreachable
      - alert: TaxorouteErrorFarFromExpected
        expr: |
          abs(
            job_model_window:taxoroute_routed_error:ratio{window="24h"}
            - job_model_window:taxoroute_expected_error:ratio{window="24h"}
          ) > 0.05
          and on (job, model)
          sum by (job, model) (taxoroute_routed_error_denominator{window="24h"}) >= 500
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: the real error of model {{ $labels.model }} is far from what its confidences promise"
          runbook: docs/runbook.md#taxorouteerrorfarfromexpected
      - alert: TaxorouteTriageJumped
        expr: |
          job_model_window:taxoroute_coverage:ratio{window="24h"}
          - ignoring (window) job_model_window:taxoroute_coverage:ratio{window="1h"} > 0.15
          and on (job, model) sum by (job, model) (taxoroute_coverage_denominator{window="1h"}) >= 200
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: model {{ $labels.model }} sends far more to triage than usual"
          runbook: docs/runbook.md#taxoroutetriagejumped
      - alert: TaxorouteLabelsStopped
        # Only where labels have ever matched: a new installation waits days for its first.
        expr: |
          sum by (job) (increase(taxoroute_labels_read_total[24h])) == 0
          and on (job) sum by (job) (taxoroute_labels{state="matched"}) > 0
          and on (job) max by (job) (max_over_time(job_model:taxoroute_decisions:rate5m[24h])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: no label has come for a day"
          runbook: docs/runbook.md#taxoroutelabelsstopped
      - alert: TaxorouteLabelsNotMatching
        # `unless`, because a large policy has no taxoroute_scored until a label matches.
        expr: |
          sum by (job) (taxoroute_labels{state=~"waiting|expired"}) >= 100
          unless sum by (job) (taxoroute_labels{state=~"waiting|expired"})
            <= max by (job) (sum by (job, model) (taxoroute_scored{window="24h"}))
          and on (job) job:taxoroute_scoring:complete
          or
          sum by (job) (taxoroute_labels{state="unknown"}) >= 100
          and sum by (job) (taxoroute_labels{state="unknown"})
            > 0.1 * sum by (job) (taxoroute_labels{state="matched"})
          and on (job) job:taxoroute_scoring:complete
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: labels come, but meet no decision or no class"
          runbook: docs/runbook.md#taxoroutelabelsnotmatching
      - alert: TaxorouteScorerPartitionsMissing
        expr: group by (job) (taxoroute_build_info) unless job:taxoroute_scoring:complete
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: part of the ledger is not scored, so the figures are incomplete"
          runbook: docs/runbook.md#taxoroutescorerpartitionsmissing
      - alert: TaxorouteTriageWaiting
        expr: max by (job) (taxoroute_console_oldest_open_seconds) > 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: a ticket has waited in triage for {{ $value | humanizeDuration }}"
          runbook: docs/runbook.md#taxoroutetriagewaiting
      - alert: TaxorouteTriageSlow
        expr: max by (job) (taxoroute_console_wait_seconds{percentile="50"}) > 8 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: half of the tickets in triage wait for {{ $value | humanizeDuration }} or more"
          runbook: docs/runbook.md#taxoroutetriageslow
      - alert: TaxorouteTriageGrowing
        # By each day's lowest count, so that a rush which is worked off raises nothing.
        expr: |
          min by (job) (min_over_time(taxoroute_console_open{queue="triage"}[1d])) > 100
          > 1.5 * min by (job) (min_over_time(taxoroute_console_open{queue="triage"}[1d] offset 1d))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: triage is growing, and has held at least {{ $value }} tickets for a day"
          runbook: docs/runbook.md#taxoroutetriagegrowing
      - alert: TaxorouteTriageNotKept
        # A console that has stopped answering keeps nothing new, and cannot tell a ticket's age.
        expr: |
          max by (job) (taxoroute_console_keeping * taxoroute_console_current) == 0
          or group by (job) (last_over_time(taxoroute_console_current[1d]))
            unless group by (job) (taxoroute_console_keeping)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: no console is keeping the open tickets of triage safe"
          runbook: docs/runbook.md#taxoroutetriagenotkept
