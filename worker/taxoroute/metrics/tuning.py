"""The tuner's series. Those about a model come only from the tuner that acts."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import Metric

from taxoroute.hierarchy.thresholds import as_number
from taxoroute.metrics.series import Series

_MODEL, _GROUP = ("model",), ("model", "department")

ACTIVE = Series(
    "taxoroute_tuner_active", "gauge", "1 on the tuner that acts, once it has caught up."
)
THRESHOLD = Series(
    "taxoroute_tuner_threshold",
    "gauge",
    "The threshold in force, for each budget that is held; 2 stands for never.",
    _GROUP,
)
BUDGET = Series("taxoroute_tuner_budget_ratio", "gauge", "The error that is to be held.", _GROUP)
ERROR = Series(
    "taxoroute_tuner_error_ratio",
    "gauge",
    "The audit sample's error under the threshold in force: its estimate, low and high at 95%.",
    (*_GROUP, "bound"),
)
LABELS = Series(
    "taxoroute_tuner_labels", "gauge", "The audit labels that the tuner goes by.", _MODEL
)
LABEL_AGE = Series(
    "taxoroute_tuner_label_age_seconds", "gauge", "Time since the newest audit label.", _MODEL
)
LABELS_STOPPED = Series(
    "taxoroute_tuner_labels_stopped",
    "gauge",
    "1 while labels are overdue or none are asked for, so that the budget is not being held.",
    _MODEL,
)
UNREACHABLE = Series(
    "taxoroute_tuner_budget_unreachable",
    "gauge",
    "1 while a budget takes routing nothing, or less than min_coverage.",
    _MODEL,
)
LEARNING_LABELS = Series(
    "taxoroute_tuner_learning_labels",
    "gauge",
    "Under `learn`, the audit labels and triage answers to learn from, and the answers set aside.",
    (*_MODEL, "kind"),
)
ANSWER_TRUST = Series(
    "taxoroute_tuner_answer_trust_ratio",
    "gauge",
    "Under `learn`, how far triage answers count as evidence.",
    _MODEL,
)
POLICIES = Series(
    "taxoroute_tuner_policies", "gauge", "The versions on the config topic that a tuner published."
)
LAST_ACTION = Series(
    "taxoroute_tuner_last_action_timestamp_seconds",
    "gauge",
    "When a tuner last published a policy; 0 if none has.",
)

_ALL = (
    ACTIVE,
    THRESHOLD,
    BUDGET,
    ERROR,
    LABELS,
    LABEL_AGE,
    LABELS_STOPPED,
    UNREACHABLE,
    LEARNING_LABELS,
    ANSWER_TRUST,
    POLICIES,
    LAST_ACTION,
)


def tuner_families(status: Mapping[str, Any]) -> Iterator[Metric]:
    """From the tuner's part of `/status.json`, so that the two always agree."""
    families = {series: series.family() for series in _ALL}
    for series, labels, value in _samples(status):
        if value is not None:
            families[series].add_metric(labels, float(value))
    yield from families.values()


def _samples(status: Mapping[str, Any]) -> Iterator[tuple[Series, list[str], float | None]]:
    yield ACTIVE, [], status["state"] == "acting"
    yield POLICIES, [], status["policies_published"]
    yield LAST_ACTION, [], status["last_action"]["at"] if status["last_action"] else 0
    for name, model in status["models"].items():
        yield LABELS, [name], model["labels"]
        yield LABEL_AGE, [name], model["label_age_seconds"]
        yield LABELS_STOPPED, [name], model["caution"] in ("labels_stopped", "no_audit")
        yield UNREACHABLE, [name], model["unreachable"]
        if learning := model.get("learning"):
            yield LEARNING_LABELS, [name, "audit"], learning["labels"] - learning["answers"]
            yield LEARNING_LABELS, [name, "triage"], learning["answers"]
            yield LEARNING_LABELS, [name, "set_aside"], learning["set_aside"]
            yield ANSWER_TRUST, [name], learning["trust"]
        for group in model["groups"]:
            labels = [name, group["department"]]
            yield THRESHOLD, labels, as_number(group["threshold"])
            yield BUDGET, labels, group["max_error"]
            yield ERROR, [*labels, "estimate"], group["error"]
            for bound, value in zip(("low", "high"), group["interval"] or (), strict=False):
                yield ERROR, [*labels, bound], value
