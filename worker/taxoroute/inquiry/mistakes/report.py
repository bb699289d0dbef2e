"""The counts of two periods as plain data, with what a reader must know to trust them."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from taxoroute.evaluation import Outcome, Tally
from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.verdict import is_always_shadow, judge_budgets
from taxoroute.hierarchy.paths import join_path
from taxoroute.inquiry.mistakes.groups import Groups, MistakeGroups, TicketGroup
from taxoroute.inquiry.mistakes.nodes import NamedNode
from taxoroute.inquiry.mistakes.period_totals import BEFORE, NOW
from taxoroute.inquiry.shortfalls import ledger_cautions, shortfall
from taxoroute.ledger.reader import Extent
from taxoroute.policy import Policy
from taxoroute.prose import counted, moment, quoted

_STANDARD_ERRORS = 2


def report(
    counts: MistakeGroups, extent: Extent, in_force: Policy, most: int, outage: str | None = None
) -> dict[str, Any]:
    """The verdicts are on all of a model's decisions, whichever were chosen for the rest."""
    window, (chosen, everything) = counts.window, counts.summaries()
    now, before = _of_all_models(chosen, NOW), _of_all_models(chosen, BEFORE)
    trees, unknown_names = everything.departments(NOW), everything.unknown_names(NOW)

    def verdict(models: list[str] | None = None) -> dict[str, Any]:
        return judge_budgets(in_force, trees, unknown_names, models).with_caveat(outage).to_data()

    lists = {
        "confusions": counts.confusions,
        "missed": counts.missed,
        "unknown_labels": counts.unknown,
        "triage": counts.triage,
        "complaints": counts.complaints,
    }
    grown = _grown(counts.confusions, now.scored.total(), before.scored.total())
    row = partial(_row, _shared_names(lists.values()))
    by_model = {
        name: _figures(each.tally)
        | {"shadow": _is_shadow(in_force, name), "verdict": verdict([name])}
        for (period, name), each in sorted(chosen.counts.items())
        if period == NOW and (each.decided.total() or each.scored.total())
    }
    return {
        "since": moment(window.start),
        "until": moment(window.now),
        **_figures(now),
        "verdict": verdict(),
        "before": {
            "since": moment(window.previous_start),
            "complete": shortfall(window, window.previous_start, extent) is None,
            **_figures(before),
        },
        "by_model": by_model,
        "by_override": {
            name: _figures(each.tally)
            for name, each in chosen.overrides(NOW).items()
            if each.decided.total() or each.scored.total()
        },
        "unrouted": {
            "count": counts.unrouted_count,
            "ids": [id_ for _, id_ in heapq.nlargest(most, counts.unrouted)],
        },
        "sources": chosen.sources(NOW),
        **{name: list(map(row, _commonest(groups, most))) for name, groups in lists.items()},
        "grown": list(map(row, grown[:most])),
        "left_out": {
            **{name: max(len(_current(groups)) - most, 0) for name, groups in lists.items()},
            "grown": max(len(grown) - most, 0),
        },
        "unknown": counts.totals["unknown"],
        "complained": counts.totals["complaints"],
        "unmatched": counts.unmatched.count,
        "examples": {
            "triaged": counts.triaged.examples.ids(),
            "unmatched": counts.unmatched.examples.ids(),
        },
        "cautions": list(_cautions(counts, extent, by_model, in_force)),
    }


def has_labels(report: dict[str, Any]) -> bool:
    """Whether any label met a decision in the period."""
    counted_apart = (each["labelled"] for each in report["by_override"].values())
    in_lists = (report[name] for name in ("labelled", "unknown", "missed", "triage"))
    return any(in_lists) or any(counted_apart)


def omission(report: dict[str, Any]) -> str | None:
    if has_labels(report):
        return None
    lack = f"no label met a decision since {report['since']}, so no mistake can show"
    if unmatched := report["unmatched"]:
        return (
            f"{lack}. {counted(unmatched, 'label')} had an id that no decision has, such as "
            f"{quoted(report['examples']['unmatched'])}: `taxoroute doctor` compares the ids"
        )
    return f"{lack}. Complaints do not count: label a fair sample, or give a longer --since"


def _is_shadow(policy: Policy, model: str) -> bool:
    return not policy.shadow and is_always_shadow(policy, model)


def _of_all_models(summary: TotalsSummary, period: str) -> Tally:
    total = Tally()
    for (name, _), counts in summary.counts.items():
        if name == period:
            total.decided += counts.tally.decided
            total.scored += counts.tally.scored
    return total


def _figures(tally: Tally) -> dict[str, Any]:
    ratios, outcomes = tally.ratios(), tally.outcomes()
    routed, decided = ratios["coverage"]
    return {
        "decided": decided,
        "triaged": decided - routed,
        "labelled": tally.scored.total(),
        "wrong": ratios["routed_error"].numerator,
        "outcomes": {outcome.value: outcomes[outcome] for outcome in Outcome},
        **{name: ratios[name].value for name in ("routed_error", "department_error")},
    }


def _current(groups: Groups) -> list[TicketGroup]:
    return [group for group in groups.values() if group.count]


def _commonest(groups: Groups, most: int) -> list[TicketGroup]:
    return heapq.nsmallest(most, _current(groups), key=lambda group: (-group.count, _names(group)))


def _names(group: TicketGroup) -> list[str]:
    return [node.name for node in group.nodes]


def _grown(confusions: Groups, labelled: int, labelled_before: int) -> list[TicketGroup]:
    """Those whose share of the labels rose by more than chance explains, most added first.

    If nothing had changed, a confusion's tickets would split between the periods as all labels do.
    """
    if not (labelled and labelled_before):
        return []
    share = labelled / (labelled + labelled_before)

    def excess(group: TicketGroup) -> float:
        return group.count - share * (group.count + group.before)

    def is_clear(group: TicketGroup) -> bool:
        variance = (group.count + group.before) * share * (1 - share)
        return excess(group) >= _STANDARD_ERRORS * math.sqrt(variance)

    clear = filter(is_clear, _current(confusions))
    return sorted(clear, key=lambda group: (-excess(group), _names(group)))


def _shared_names(lists: Iterable[Groups]) -> set[str]:
    """Those that stand for several paths, as after a move, or under several parents."""
    named = {
        (node.name, node.identity)
        for groups in lists
        for group in groups.values()
        for node in group.nodes
    }
    return {name for name, uses in Counter(name for name, _ in named).items() if uses > 1}


def _row(shared_names: set[str], group: TicketGroup) -> dict[str, Any]:
    def name(node: NamedNode) -> str:
        is_shared = node.name in shared_names and not node.identity.id
        return join_path(node.path) if node.path and is_shared else node.name

    nodes = dict(zip(("decided", "label")[-len(group.nodes) :], group.nodes, strict=True))
    return {
        **{role: name(node) for role, node in nodes.items()},
        "count": group.count,
        "before": group.before,
        "examples": group.examples.ids(),
        **{f"{role}_path": node.path and list(node.path) for role, node in nodes.items()},
    }


def _cautions(
    counts: MistakeGroups, extent: Extent, by_model: dict[str, dict[str, Any]], in_force: Policy
) -> Iterator[str]:
    window = counts.window
    yield from ledger_cautions(
        window, extent._replace(damaged=extent.damaged + counts.totals["damaged"])
    )
    if cause := shortfall(window, window.previous_start, extent):
        said = "" if shortfall(window, window.start, extent) else f": {cause}"
        yield f"the period before is not fully on the ledger, so its counts may be low{said}"
    if counts.names.count_taxonomies(counts.families) > 1:
        yield (
            "the taxonomy changed within the two periods. A node is named as in the tree that "
            "decided, so a class that was moved, renamed or merged can show as grown"
        )
    if len(by_model) > 1:
        shadows = [name for name, figures in by_model.items() if figures["shadow"]]
        unrouted = ", though the share routes each id by only one" if in_force.judge.canary else ""
        if shadows:
            unrouted = f", and {quoted(shadows)} is a shadow, whose decisions are not routed"
        models = counted(len(by_model), "model")
        yield f"the lists add up {models}{unrouted}. Choose one with --model"
