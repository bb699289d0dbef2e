"""Summed over two workers, the rules give the verdict that Python gives on all the counts."""

import json
from collections import Counter
from random import Random

from deploy.checks.servers import DEPLOY, run
from taxoroute.evaluation import Outcome, Verdict
from taxoroute.figures import keys
from taxoroute.figures.counts import RANKS
from taxoroute.figures.follow_ups import FOLLOWED, FOLLOWED_ELSEWHERE
from taxoroute.figures.series import limits_series
from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.verdict import judge_budgets
from taxoroute.policy import Policy
from taxoroute.policy.override_spec import override_series
from taxoroute.scorer.gauges import ScoringCollector, ScoringSnapshot
from tests.figures.test_agreement import BUDGETS
from tests.scorer.books import DOCUMENT


def random_totals(random, models):
    """One worker's."""
    for model, department in ((m, d) for m in models for d in ("Hardware", "Software")):
        if random.random() < 0.1:
            continue
        yield keys.DecidedKey(model, department, 2, True), [500] * 3
        for rank in RANKS:
            labels = random.choice([0, 7, 19, 41, 173])
            for outcome in Outcome:
                share = 1 if outcome == "correct" else random.choice([0, 0, 0, 0, 0.01, 0.13])
                verdict = Verdict(outcome, 0, 0, 0, -1)
                yield keys.ScoredKey(model, department, 2, verdict, rank), [int(labels * share)] * 3
            for mark in (FOLLOWED, FOLLOWED_ELSEWHERE):
                followed = random.choice([0, 0, labels // 3])
                yield keys.FollowedKey(model, department, mark, rank, ""), [followed] * 3
            yield keys.UnknownKey(model, department, rank), [random.choice([0, 0, 0, 0, 9])] * 3


def scraped(policy, totals, job, partition):
    snapshot = ScoringSnapshot({partition: True}, TotalsSummary(totals), policy)
    for family in ScoringCollector(lambda: snapshot).collect():
        if "budget" in family.name or "partition" in family.name:
            for sample in family.samples:
                labels = sample.labels | {"job": job, "instance": partition}
                yield series(sample.name, **labels), sample.value
    yield series("taxoroute_ledger_partitions", job=job, instance=partition), 2


def series(name, **labels):
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def test_the_rules_give_the_verdict_and_alert_on_each_broken_budget(tmp_path):
    given, states, alerts, seen = [], [], [], Counter()
    for job in range(150):
        random, budget = Random(job), BUDGETS[job % len(BUDGETS)]
        more = {"models": {"v2": {"shadow": random.random() < 0.5}}}
        models = random.choice([["default"], ["default", "v2"], ["(other)"]])
        if job % 5 == 0:
            more["overrides"] = [{"name": "gold", "when": {"/a": 1}, "budget": {"max_error": 0.03}}]
            models.append(limits_series(override_series("gold")))
            models += [limits_series(override_series("gone"))] if job % 15 == 0 else []
        policy = Policy(DOCUMENT | more | ({"budget": budget} if budget else {}))
        workers = [list(random_totals(random, models)) for _ in range(2)]
        for partition, totals in enumerate(workers):
            given += scraped(policy, totals, job, partition)
        counts = TotalsSummary([*workers[0], *workers[1]]).departments("24h")
        verdict = judge_budgets(policy, counts, {})
        states.append({"labels": series("", job=job, state=verdict.state), "value": 1})
        seen[verdict.state] += 1
        for each in verdict.faults:
            seen[each.check.state, each.check.rank] += 1
            if each.check.state == "broken":
                seen["together"] += each.group == "(all)" and len(verdict.findings) > len(models)
                seen["override"] += not each.is_of_model
                labels = series("", job=job, model=each.model, department=each.group)
                alerts.append({"labels": labels, "value": 1})
    kinds = ["holds", "unsure", "none", "together", ("unsure", 3), *(("broken", r) for r in RANKS)]
    assert all(seen[kind] for kind in [*kinds, "override"]), seen

    over = 'ALERTS{alertname="TaxorouteErrorOverBudget"}'
    expected = {
        "sum by (job, state) (job_state:taxoroute_verdict:info)": states,
        f"sum by (job, model, department) ({over})": alerts,
    }
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{float(n)}x1"} for name, n in given],
        "promql_expr_test": [
            {"expr": expr, "eval_time": "1m", "exp_samples": samples}
            for expr, samples in expected.items()
        ],
    }
    file = {"rule_files": [str(DEPLOY / "prometheus/rules.yaml")], "tests": [test]}
    (tmp_path / "verdict.json").write_text(json.dumps(file))
    run("promtool", "test", "rules", tmp_path / "verdict.json")
