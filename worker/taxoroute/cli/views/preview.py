"""A change of policy and its replay, put into words."""

from collections.abc import Iterator, Mapping
from typing import Any

from taxoroute.cli.views.text import columns, indented
from taxoroute.hierarchy.thresholds import threshold_text
from taxoroute.policy import Policy, TopicPlan
from taxoroute.policy.counterparts import counterparts
from taxoroute.policy.destinations import department_slug
from taxoroute.policy.differences import Difference, differences
from taxoroute.policy.override_spec import override_of
from taxoroute.prose import counted, listed, percent
from taxoroute.publishing.description import Description, key_change
from taxoroute.publishing.guard import TopicChange
from taxoroute.publishing.recent_fields import Mismatch
from taxoroute.publishing.replay import OverridePreview

_FIGURES = ("coverage", "routed_error", "department_error", "accuracy", "leaf_rate")


def diff_report(before: Policy, after: Policy, plan: TopicPlan) -> dict[str, Any]:
    return {
        "before": before.id,
        "after": after.id,
        "changes": [change._asdict() for change in differences(before, after, plan)],
        "topics": TopicChange.between(before, after, plan)._asdict(),
    }


def diff_lines(
    before: Policy, after: Policy, plan: TopicPlan, changes: list[Difference] | None = None
) -> Iterator[str]:
    yield f"Policy {before.id} → {after.id}"
    changes = differences(before, after, plan) if changes is None else changes
    told, topics = Description(before, after, changes), TopicChange.between(before, after, plan)
    rows = [
        *change_rows(told),
        *(("topic", f"{name} keeps {topic}") for name, topic in told.kept_topics(plan)),
        *(("sends to", topic) for topic in topics.added),
        *(("abandons", topic) for topic in topics.abandoned),
    ]
    yield from indented(columns(rows))
    if before.id == after.id:
        yield "  They are the same."
    elif not rows:
        yield "  They differ only in how they are written. The order of siblings decides ties."
    if told.starts_routing:
        yield "  Routing starts: outputs that arrive from then on go to their topics."
    if told.stops_routing:
        yield "  Routing stops: outputs that arrive from then on are scored, and sent nowhere."


def change_rows(told: Description) -> Iterator[tuple[str, str]]:
    for kind, subject, before, after, _ in told.changes:
        if kind in ("added", "removed"):
            yield kind, subject
        elif kind in ("renamed", "merged", "split"):
            yield kind, f"{before} → {after}"
        elif kind == "key":
            yield "changed", f"{subject}: {key_change(subject, before, after)}"
        elif kind in ("moved", "topic"):
            yield kind, f"{subject}: {before or '(new)'} → {after}"
    for nodes, before, after, model in told.thresholds():
        where = listed(nodes) if nodes else "every node"
        change = f"{threshold_text(before)} → {threshold_text(after)}"
        whose = f"override {name}" if (name := override_of(model or "")) else model
        yield "threshold", f"{where}{f', for {whose}' if whose else ''}: {change}"
    yield from _override_rows(told)
    yield from (("share", sentence) for sentence in told.shares())


def _override_rows(told: Description) -> Iterator[tuple[str, str]]:
    for name, before, after, details in told.overrides():
        yield (
            "changed" if before and after else "added" if after else "removed",
            f"override {name}: {after or before}",
        )
        if before and after and before != after:
            yield "", f"It was: {before}"
        yield from (("", sentence) for sentence in details)
    if order := told.override_order():
        yield "order", order


def renamed_topics(before: Policy, after: Policy) -> Iterator[str]:
    """An import cannot keep a department's topic, whose name depends on the workers' settings."""
    for node, now in counterparts(before.names, after.names).items():
        was, name = before.tree.name(node), after.tree.name(now)
        is_named_for_it = after.tree.depth[now] == 1 and now not in after.routes
        if is_named_for_it and department_slug(was) != department_slug(name):
            yield f"{name!r} gets a new topic, unless you give it that of {was!r} under `routes`."


def move_lines(replay: Mapping[str, Any], which: str = "replayed") -> Iterator[str]:
    outputs, changed = replay["outputs"], replay["change_queue"]
    share = f" ({percent(changed / outputs)})" if changed else ""
    condition = ", if both policies were live" if replay["as_if_live"] else ""
    yield ""
    total = counted(outputs, f"{which} output")
    yield f"Of {total}, {changed:,}{share} would change queue{condition}."
    yield from _move_table(replay["moves"])
    if count := replay.get("change_model"):
        yield f"{counted(count, 'id')} would be routed by the other model."
    if count := replay.get("one_answer_seen"):
        yield f"{counted(count, 'id')} would change model, but have only one answer here."
    if count := replay["change_node_only"]:
        yield f"{count:,} would stay in their queue, at another node."
    if count := replay["rejected_by_both"]:
        yield f"{count:,} would be dead letters under either policy. `taxoroute route` says why."


def override_lines(
    previews: list[OverridePreview], mismatches: list[Mismatch], which: str = "replayed"
) -> Iterator[str]:
    if previews:
        yield ""
        yield f"Of {counted(previews[0].tickets, f'{which} ticket')}:"
    causes = {each.name: each.sentences for each in mismatches}
    for name, _, matches, takes_effect, matched_before, moves in previews:
        once = "" if matched_before in (None, matches) else f" ({matched_before:,} before)"
        effect = "" if takes_effect == matches else f", and takes effect in {takes_effect:,}"
        yield f"  override {name} matches {f'{matches:,}' if matches else 'none'}{once}{effect}"
        yield from indented([*_move_table(moves), *indented(causes.get(name, ()))])


def _move_table(moves: list[dict[str, Any]]) -> Iterator[str]:
    rows = ((f"{move['count']:,}", move["from"], "→", move["to"]) for move in moves)
    return indented(columns(rows, right=[0]))


def figure_lines(replay: Mapping[str, Any]) -> Iterator[str]:
    for model in replay["before"] | replay["after"]:
        sides = [replay[side].get(model, {}) for side in ("before", "after")]
        rows = [
            (f"Model {model}", "before", "after"),
            ("  scored", *(f"{side.get('scored', 0):,}" for side in sides)),
        ]
        for name in _FIGURES:
            if any(side.get(name) is not None for side in sides):
                shares = (percent(side.get(name)) for side in sides)
                rows.append((f"  {name.replace('_', ' ')}", *shares))
        yield ""
        yield from columns(rows, right=[1, 2])
