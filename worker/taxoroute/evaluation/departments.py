"""What each department receives, how much of that is wrong, and what is mistaken for what."""

import math
from collections import Counter
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

from taxoroute.evaluation.examples import NewestIds
from taxoroute.evaluation.figures import Pairs, Ratio, Tally
from taxoroute.evaluation.outcomes import OUT_OF_SCOPE, WRONG, Truth, judge
from taxoroute.hierarchy import ROOT, Tree

CONFUSIONS_LISTED = 10
_Z = NormalDist().inv_cdf(0.975)


def wilson_interval(ratio: Ratio) -> tuple[float, float] | None:
    """The 95% interval of a share. It stays honest at 0 of 5, where the plain one is empty."""
    hits, count = ratio
    if not count:
        return None
    centre = hits + _Z**2 / 2
    spread = _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4)
    low, high = ((centre + side * spread) / (count + _Z**2) for side in (-1, 1))
    return (low if hits else 0.0), (high if hits < count else 1.0)


def department_figures(tree: Tree, pairs: Pairs) -> dict[str, dict[str, Any]]:
    """By department. `recall` is the share of its own tickets that reached it."""
    tallies = {department: Tally() for department in tree.children(ROOT)}
    own: Counter[int] = Counter()
    reached: Counter[int] = Counter()
    for (place, truth), count in pairs.items():
        department = int(tree.department[place])
        if place != ROOT:
            tallies[department].add_decided(tree.depth[place], tree.is_leaf[place], count)
        if truth is None:
            continue
        if place != ROOT:
            tallies[department].add_scored(tree.depth[place], judge(tree, place, truth), count)
        for owner in tallies.keys() & tree.lineage(truth.node).keys():
            own[owner] += count
            reached[owner] += count * (owner == department)

    figures = {}
    names = Counter(map(tree.name, tallies))
    for department, tally in tallies.items():
        ratios = tally.ratios()
        shares = {name: ratios[name] for name in ("routed_error", "department_error")}
        shares["recall"] = Ratio(reached[department], own[department])
        name = tree.name(department)
        figures[name if names[name] == 1 else tree.key(department)] = {
            "count": tally.decided.total(),
            "labelled": tally.scored.total(),
            "wrong": ratios["routed_error"].numerator,
            **{name: share.value for name, share in shares.items()},
            **{f"{name}_interval": wilson_interval(share) for name, share in shares.items()},
        }
    return figures


def confusions(
    tree: Tree, pairs: Pairs, examples: Mapping[tuple[int, Truth | None], NewestIds]
) -> list[dict[str, Any]]:
    """The commonest wrong decisions, by their paths below the root. Out of scope has no path."""
    judged = [
        (-count, place, truth, judge(tree, place, truth).outcome)
        for (place, truth), count in pairs.items()
        if truth is not None
    ]
    wrong = [one for one in judged if one[3] in WRONG]
    return [
        {
            "label": None if truth == OUT_OF_SCOPE else tree.path(truth.node)[1:],
            "decision": tree.path(place)[1:],
            "outcome": outcome.value,
            "count": -negative_count,
            "examples": examples[place, truth].ids(),
        }
        for negative_count, place, truth, outcome in sorted(wrong)[:CONFUSIONS_LISTED]
    ]
