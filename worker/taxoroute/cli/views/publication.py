"""A plan to publish, how it ended, and the history, put into words."""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from taxoroute.cli.views.preview import change_rows, diff_lines, move_lines, override_lines
from taxoroute.cli.views.text import columns, indented, say
from taxoroute.console.rights import gain
from taxoroute.hierarchy import ROOT
from taxoroute.policy import Policy
from taxoroute.policy.calibrations import dropped_learning
from taxoroute.policy.counterparts import counterparts
from taxoroute.policy.differences import differences
from taxoroute.policy.history import History
from taxoroute.problems import Problem
from taxoroute.prose import counted, inert, listed, moment
from taxoroute.publishing.description import Description
from taxoroute.publishing.guard import TopicChange, routes_nothing
from taxoroute.publishing.learning_hazards import learned_calibration
from taxoroute.publishing.plan import DeadLetters, Plan, Refusal, Unchecked
from taxoroute.publishing.publication import Applied, Ending


class HistoryEntry(NamedTuple):
    policy: str | None
    offset: int
    time: str
    author: str | None
    note: str | None
    in_force: bool
    shadow: bool
    refusal: str | None
    lost: bool
    by_tuner: bool


def show_plan(plan: Plan) -> None:
    settings, policy = plan.config.settings, plan.policy
    if plan.before:
        say(diff_lines(plan.before, policy, settings.topic_plan, plan.changes))
    else:
        nodes = counted(len(policy.tree.nodes), "node")
        say([f"Policy {policy.id}, of {nodes}, is the first on {settings.config_topic}."])
    if plan.moves:
        say(move_lines(plan.moves, "recent"))
    say(override_lines(plan.overrides, plan.mismatches, "recent"))
    if plan.policy.held_series:
        say(_tuner_lines(plan))
    sys.stdout.flush()
    for warning in (*plan.warnings, *(_wider_access(plan.before, policy) if plan.before else ())):
        print(f"warning: {inert(warning)}", file=sys.stderr)


def _tuner_lines(plan: Plan) -> Iterator[str]:
    from taxoroute.tuner.forecast import forecast  # Most policies never need it.

    if (found := forecast(plan)) is None:
        return
    yield ""
    if isinstance(found, Problem):
        yield f"Note: {found}"
        return
    whose = "today's" if found.is_whole else "only the newest"
    basis = f"By {whose} {counted(found.labels, 'label')}, the tuner would then"
    if changes := differences(plan.policy, found.policy, plan.config.settings.topic_plan):
        yield f"{basis} move these:"
        yield from indented(columns(change_rows(Description(plan.policy, found.policy, changes))))
        yield from move_lines(found.moves, "recent") if found.moves else ()
    else:
        yield f"{basis} move no threshold."
    if found.waits:
        yield "A budget has too few labels to act on, so more may move once they have come."


def _wider_access(before: Policy, after: Policy) -> Iterator[str]:
    """Only the console knows its groups, so here each department stands for one."""
    old, nodes = before.tree, counterparts(before.names, after.names)
    homes = Counter(after.tree.department[nodes.heirs.get(n, ROOT)] for n in old.children(ROOT))
    for own in old.children(ROOT):
        if homes[after.tree.department[nodes.heirs.get(own, ROOT)]] > 1:
            gained = gain([old.name(own)], before, after).nodes
            if names := [old.name(node) for node in gained if old.depth[node] == 1]:
                yield (
                    f"groups that the console limits to {old.name(own)} will also be able to read "
                    f"the tickets of {listed(names)}"
                )


def refusal_text(plan: Plan) -> str:
    reasons = ". Also, ".join(f"{each.cause}. {_remedy(each)}" for each in plan.refusals)
    return inert(f"policy {plan.policy.id} was not published: {reasons}")


def _remedy(refusal: Refusal) -> str:
    evidence = refusal.evidence
    if isinstance(evidence, TopicChange):
        keep = "; or keep a topic with `routes`" if evidence.added and evidence.abandoned else ""
        return f"Once those who read the topics are ready, repeat with --allow-topic-change{keep}"
    if isinstance(evidence, DeadLetters):
        return "The warnings say why. To let that happen, repeat with --allow-unrouted"
    grant = "Grant Read on the outputs topic to have that checked. "
    mend = (
        f"To send those tickets to triage, give {listed(evidence.models)} `max_depth: 0` in place "
        "of `shadow: true`"
    )
    if evidence.canary:
        mend = f"`share` needs both {evidence.canary} and the old model to answer every id"
    return (
        f"{grant if isinstance(evidence, Unchecked) else ''}{mend}. "
        "To let them reach no topic, repeat with --allow-unrouted"
    )


def applied_lines(plan: Plan, applied: Applied) -> Iterator[str]:
    yield from (f"Created topic {name}" for name in applied.created_topics)
    if applied.ending == Ending.ALREADY_IN_FORCE:
        yield f"Policy {plan.policy.id} is already in force."
    elif applied.ending == Ending.PUBLISHED:
        shadow = " It is a shadow policy: nothing is routed." if routes_nothing(plan.policy) else ""
        yield f"Published policy {plan.policy.id}.{shadow}"
        yield from _unforeseen_losses(plan, applied)


def _unforeseen_losses(plan: Plan, applied: Applied) -> Iterator[str]:
    """A person's publish wins over what the tuner learned after the plan was shown."""
    replaced = plan.config.history.before(applied.ruling) if applied.ruling else None
    if not (replaced and plan.before and replaced.by_tuner):
        return
    unseen = dropped_learning(replaced.document(), plan.before.document)
    for series, labels in unseen.items():
        yield (
            f"It replaced {learned_calibration(series, labels)}, which came meanwhile. "
            f"`taxoroute policy show {replaced.policy_id} --yaml` prints the policy that had it."
        )


def overtaken_text(plan: Plan, applied: Applied, remedy: str) -> str:
    ruling = applied.ruling
    winner = f" Policy {ruling.policy_id} is in force" if ruling else " No policy is in force"
    author = f", from {ruling.author}" if ruling and ruling.author else ""
    return inert(
        f"policy {plan.policy.id} was not published: someone changed the policy meanwhile, and "
        f"this would undo that.{winner}{author}. {remedy}"
    )


def history_entries(history: History) -> list[HistoryEntry]:
    """Newest first."""
    ruling = history.ruling
    return [
        HistoryEntry(
            policy=version.policy_id,
            offset=version.offset,
            time=moment(version.timestamp),
            author=version.author or None,
            note=version.note or None,
            in_force=version is ruling,
            refusal=version.refusal,
            shadow=version.shadow,
            lost=version.lost,
            by_tuner=version.by_tuner,
        )
        for version in reversed(history.versions)
        if not (version.echo and version.lost)
    ]


def history_lines(entries: list[HistoryEntry], *, fold: bool = False) -> Iterator[str]:
    """A table, with the cause of each refusal beneath its row, and what was folded into it."""
    shown = list(_folded(entries)) if fold else [(each, each.refusal) for each in entries]
    cells = ((each.policy, each.time, _state(each), each.author, each.note) for each, _ in shown)
    titles = ("policy", "time", "state", "author", "note")
    header, *rows = columns([titles, *([cell or "-" for cell in row] for row in cells)])
    yield header
    for row, (_, remark) in zip(rows, shown, strict=True):
        yield row
        if remark:
            yield f"  {remark}"


def _folded(entries: list[HistoryEntry]) -> Iterator[tuple[HistoryEntry, str | None]]:
    """Of a run of the tuner's versions, only the newest that took effect."""
    for by_tuner, grouped in groupby(entries, attrgetter("by_tuner")):
        run = list(grouped)
        if by_tuner and len(run) > 2:
            rest = f"and {len(run) - 1:,} more by the tuner since {run[-1].time}; --all lists them"
            yield next((each for each in run if not each.lost), run[0]), rest
        else:
            yield from ((each, each.refusal) for each in run)


def _state(entry: HistoryEntry) -> str:
    if entry.lost:
        return "lost a race"
    state = "refused" if entry.refusal else "in force" if entry.in_force else "replaced"
    return f"{state}, shadow" if entry.shadow else state
