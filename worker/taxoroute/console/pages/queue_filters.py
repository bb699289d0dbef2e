"""The filters that narrow a queue, whether it is served a ticket at a time or as a list."""

import time
from collections import Counter
from typing import Any

from flask import abort, request

from taxoroute.console.pages.access import policy, workspace
from taxoroute.console.pages.frame import reviewable
from taxoroute.console.review.queues import LIKELIEST, MOST_COUNTED, Selection
from taxoroute.console.review.tickets import Queue, department_today
from taxoroute.figures.windows import DAY, HOUR

_FILTERS = {"triage": ("department", "model", "age"), "audit": ("model", "age")}
_EVER = 2**50
AGES = {
    "hour": ("the last hour", -_EVER, HOUR),
    "day": ("the last day", -_EVER, DAY),
    "over-day": ("over a day old", DAY, _EVER),
    "over-3-days": ("over 3 days old", 3 * DAY, _EVER),
}
_MOST_MODELS = 50


def chosen_filters(queue: Queue) -> dict[str, Any]:
    return {name: request.args[name] for name in _FILTERS[queue] if request.args.get(name)}


def selection_of(queue: Queue) -> Selection:
    selection, chosen = reviewable(queue), chosen_filters(queue)
    if "department" in chosen:
        named = workspace().queues.counts_by("department", selection)
        own = [n for n in named if department_today(n, policy().names) == chosen["department"]]
        selection = selection._replace(likeliest=own)
    if "age" in chosen:
        _, least, most = AGES.get(chosen["age"]) or abort(404, "There is no such filter.")
        now = time.time_ns() // 1_000_000
        selection = selection._replace(period=(now - most, now - least))
    return selection._replace(model=chosen.get("model"))


def count_text(selection: Selection) -> str:
    count = workspace().queues.count(selection)
    return f"over {MOST_COUNTED:,}" if selection.period and count > MOST_COUNTED else f"{count:,}"


def filter_choices(queue: Queue) -> dict[str, dict[str, str]]:
    """The text of each value that each filter can take, which includes the one that it has."""
    queues, selection, chosen = workspace().queues, reviewable(queue), chosen_filters(queue)
    departments: Counter[str] = Counter()
    for name, count in queues.counts_by(LIKELIEST, selection).items():
        departments[department_today(name, policy().names)] += count
    models = dict(queues.counts_by("model", selection).most_common(_MOST_MODELS))
    counted = {
        name: {value: f"{value} ({counts.get(value, 0):,})" for value in sorted(values) if value}
        for name, counts in (("department", departments), ("model", models))
        for values in [{*counts, chosen.get(name, "")}]
    }
    if queue == "audit":
        del counted["department"]
    return counted | {"age": {value: text for value, (text, *_) in AGES.items()}}
