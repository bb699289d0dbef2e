"""docs/metrics.md, the catalogue and a real worker's `/metrics` all say the same."""

import re
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from taxoroute.figures.windows import WINDOWS
from taxoroute.metrics import console, routing, scoring, tuning
from taxoroute.metrics.series import declared_in
from tests.scorer.books import DOCUMENT
from tests.support.messages import label, scored
from tests.support.waiting import wait_until_equal

PAGE = (Path(__file__).parents[2] / "docs" / "metrics.md").read_text()


def documented():
    """Each series' type and labels. Those outside a table with a type are the figures' gauges."""
    series = {
        name: ("gauge", {"window", "override" if "_override_" in name else "model"})
        for name in re.findall(r"(?<!:)taxoroute_\w+", PAGE)
    }
    row = r"^\| `(taxoroute_\w+)(?:\{(.*)\})?` \| (counter|gauge|histogram) \|"
    for name, labels, kind in re.findall(row, PAGE, re.MULTILINE):
        series[name] = (kind, set(re.findall(r"\w+", labels)))
    return series


def exported(worker):
    return {
        family.name + "_total" * (family.type == "counter"): (
            family.type,
            {name for sample in family.samples for name in sample.labels} - {"le"},
        )
        for family in text_string_to_metric_families(worker.get("/metrics")[1])
        if family.samples and family.name.startswith("taxoroute_")
    }


def test_the_page_lists_the_catalogue():
    catalogue = [*declared_in(routing, scoring, tuning, console), *scoring.FIGURE_SERIES]
    assert documented() == {each.name: (each.kind, set(each.labels)) for each in catalogue}


def test_a_worker_starts_at_zero_without_ratios_and_then_exports_the_whole_page(system):
    budget = {"max_error": 0.02, "departments": {"Software": 0.05}, "hold": True, "learn": True}
    overrides = [{"name": "web", "when": {"probability": {"Web": 0.5}}, "max_depth": 2}]
    more = {"budget": budget, "audit_rate": 1, "overrides": overrides}
    system.install(DOCUMENT | more, partitions=1)
    worker = system.start_worker(tuner_interval="1s")
    metrics = worker.metrics()
    for model in ("default", "v2", "(other)"):
        levels = metrics.named("decided", window="1h", model=model)
        assert sorted((s.labels["department"], s.labels["depth"], s.value) for s in levels) == [
            ("(triage)", "0", 0),
            *((department, depth, 0) for department in ("Hardware", "Software") for depth in "12"),
        ]
        assert len(metrics.named("scored", model=model)) == len(WINDOWS) * (1 + 4 * 4)
        assert len(metrics.named("accuracy_denominator", model=model)) == len(WINDOWS)
    assert [s.value for s in metrics.named("override_decided", override="web")] == [0, 0, 0]
    of_tuner = {tuning.BUDGET.name, tuning.ANSWER_TRUST.name}
    ratios = {s.name for s in metrics if s.name.endswith("_ratio")} - of_tuner
    assert ratios == {scoring.ERROR_BUDGET.name}
    assert metrics.sum("error_budget_ratio", model="default", error="node") == 0.05

    system.produce("model-outputs", [scored("a", Web=0.75)])
    system.produce("labels", [label("a", "Web")])
    own = {name: each for name, each in documented().items() if "_console_" not in name}
    wait_until_equal(lambda: exported(worker), own)
    assert worker.metrics().sum("expected_error_ratio", window="all", model="default") == 0.25
    assert worker.status()["stages"]["scorer"]["overrides"]["1h"]["web"]["count"] == 1
    [node] = worker.status()["stages"]["scorer"]["nodes"]
    assert (node["path"], node["decided"], node["correct"]) == (["IT", "Software", "Web"], 1, 1)
