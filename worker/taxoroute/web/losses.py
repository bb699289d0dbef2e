"""What a worker has counted as lost or ignored since it started, which no other figure shows."""

from collections.abc import Mapping
from typing import Any

from prometheus_client import CollectorRegistry

from taxoroute.metrics.routing import INPUT_LOST, UNKNOWN_CLASSES
from taxoroute.metrics.series import Series


def losses(registry: CollectorRegistry, scorer: Mapping[str, Any] | None) -> dict[str, Any]:
    """Read from the counters that the alerts watch, so that the two cannot disagree.

    The scorer's comes with its status. From another process, it would cost a whole scrape.
    """

    def counted(series: Series) -> list[tuple[dict[str, str], int]]:
        families = registry.restricted_registry([series.name]).collect()
        return [(s.labels, int(s.value)) for each in families for s in each.samples if s.value]

    return {
        "input_offsets": {labels["topic"]: count for labels, count in counted(INPUT_LOST)},
        "ledger_gaps": scorer["ledger_gaps"] if scorer else 0,
        "unknown_classes": sum(count for _, count in counted(UNKNOWN_CLASSES)),
    }
