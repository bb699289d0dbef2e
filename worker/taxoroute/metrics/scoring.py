"""The scorer's series. Its gauges cover the ledger partitions that a worker reports ready."""

from typing import NamedTuple

from taxoroute.metrics.series import Series

DECIDED = Series(
    "taxoroute_decided",
    "gauge",
    "Decisions in the window: the newest for each id, model and node.",
    ("window", "model", "department", "depth"),
)
SCORED = Series(
    "taxoroute_scored",
    "gauge",
    "Decisions that met their label in the window, by outcome.",
    ("window", "model", "department", "depth", "outcome"),
)
COMPLAINTS = Series(
    "taxoroute_complaints",
    "gauge",
    "Decisions that met a complaint in the window. They feed no ratio.",
    ("window", "model", "department"),
)
UNROUTED = Series(
    "taxoroute_unrouted",
    "gauge",
    "Ids with only shadow answers under a live policy, so that they reached no topic.",
    ("window", "model"),
)
ROUTED_TWICE = Series(
    "taxoroute_routed_twice",
    "gauge",
    "Ids that two models routed, as a share changed between their answers, by the second model.",
    ("window", "model"),
)
REPEATED = Series(
    "taxoroute_repeated_outputs",
    "gauge",
    "Outputs for an id that the model had answered, by whether the department is the same.",
    ("window", "model", "went_to"),
)
LABELS = Series(
    "taxoroute_labels",
    "gauge",
    "Labels that are matched, unknown or waiting, or that expired in the last 24 hours.",
    ("state",),
)
LABEL_DELAY = Series(
    "taxoroute_label_delay_seconds",
    "histogram",
    "Time from a decision to its first label; 0 if the label came first.",
    buckets=(1, 10, 60, 300, 900, 3600, 14_400, 86_400, 259_200, 604_800, 1_209_600, 2_592_000),
)
ERROR_BUDGET = Series(
    "taxoroute_error_budget_ratio",
    "gauge",
    "The most error that the policy in force allows, of the kind node or department.",
    ("model", "error"),
)
BUDGET_LABELS = Series(
    "taxoroute_budget_labels",
    "gauge",
    "Routed decisions under a budget of the verdict that labels down to a rank judged in 24 hours.",
    ("model", "department", "rank"),
)
BUDGET_MISTAKES = Series(
    "taxoroute_budget_mistakes",
    "gauge",
    "Those of taxoroute_budget_labels that were wrong, or whose label names no class.",
    ("model", "department", "rank"),
)
BUDGET_FOLLOW_UPS = Series(
    "taxoroute_budget_follow_ups",
    "gauge",
    "Those of taxoroute_budget_labels that share their label with a later decision.",
    ("model", "department", "rank"),
)
BUDGET_LIMIT = Series(
    "taxoroute_budget_limit_ratio",
    "gauge",
    "The most error that each of those budgets allows.",
    ("model", "department"),
)
VERDICT = Series(
    "taxoroute_verdict",
    "gauge",
    "1 for the state of this worker's verdict, as in /status.json.",
    ("state",),
)
PARTITION_READY = Series(
    "taxoroute_scorer_partition_ready",
    "gauge",
    "For each ledger partition that this worker owns, 1 once it is in the counts.",
    ("partition",),
)
LEDGER_PARTITIONS = Series(
    "taxoroute_ledger_partitions", "gauge", "The ledger's partitions; 0 while it is missing."
)
LEDGER_GAPS = Series(
    "taxoroute_ledger_gaps_total",
    "counter",
    "Times that the scorer found ledger records deleted before it read them, or unreadable.",
)


class Figure(NamedTuple):
    """A ratio, with the parts that can be summed over workers."""

    ratio: Series
    numerator: Series
    denominator: Series


def _part(name: str, summary: str) -> Series:
    return Series(f"taxoroute_{name}", "gauge", summary, ("window", "model"))


def _for_overrides(series: Series) -> Series:
    name = series.name.replace("taxoroute_", "taxoroute_override_")
    return Series(name, "gauge", f"Under an override: {series.summary}", ("window", "override"))


def _figure(name: str, numerator: str, denominator: str) -> tuple[str, Figure]:
    return name, Figure(
        _part(f"{name}_ratio", f"{numerator}, over {denominator.lower()}."),
        _part(f"{name}_numerator", f"{numerator}."),
        _part(f"{name}_denominator", f"{denominator}."),
    )


_OVERLAP = "Nodes shared by the decided and true paths"
FIGURES = dict(
    [
        _figure("accuracy", "Correct decisions", "Scored decisions"),
        _figure("routed_error", "Wrong decisions", "Scored decisions below the root"),
        _figure(
            "department_error",
            "Decisions in the wrong department",
            "Labelled decisions below the root",
        ),
        _figure("coverage", "Decisions below the root", "All decisions"),
        _figure("leaf_rate", "Decisions at a leaf", "All decisions"),
        _figure(
            "mean_specificity",
            "The sum of decision depth / label depth",
            "Correct decisions that are in scope",
        ),
        _figure("hierarchical_precision", _OVERLAP, "Nodes on the decided paths"),
        _figure("hierarchical_recall", _OVERLAP, "Nodes on the true paths"),
        _figure("labelled_share", "Decisions that met their label", "All decisions"),
        _figure(
            "expected_error",
            "The sum of each decision's chance of being wrong",
            "Decisions below the root",
        ),
        _figure(
            "calibration_error",
            "The gap between expected and real correct decisions, summed over 15 bins",
            "Scored decisions below the root",
        ),
    ]
)
HIERARCHICAL_F = _part(
    "hierarchical_f_ratio", "The harmonic mean of hierarchical precision and recall."
)

OVERRIDE_DECIDED = Series(
    "taxoroute_override_decided",
    "gauge",
    "Delivered decisions in the window on which an override took effect.",
    ("window", "override"),
)
OVERRIDE_FIGURES = {
    name: Figure(*map(_for_overrides, FIGURES[name]))
    for name in ("coverage", "routed_error", "department_error")
}

FIGURE_SERIES = [
    *(series for figure in FIGURES.values() for series in figure),
    HIERARCHICAL_F,
    *(series for figure in OVERRIDE_FIGURES.values() for series in figure),
]
