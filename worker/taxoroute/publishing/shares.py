"""Which ids each model routes under a `share`, and what a change of policy does to that."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from taxoroute.hierarchy.arrays import Bools
from taxoroute.messages import id_hashes
from taxoroute.policy import OTHER_MODEL, Policy
from taxoroute.problems import Command, Problem
from taxoroute.prose import stated_percent


def shadow_answers(policy: Policy, models: list[str], ids: list[str]) -> Bools:
    """Which of these answers the policy would not route, even if it were live."""
    found, hashes = np.zeros(len(ids), np.bool_), id_hashes(ids)
    series = np.array(list(map(policy.judge.series, models)), object)
    for name in set(series):
        own = series == name
        found[own] = policy.judge.shadowed_if_live(name, hashes[own])
    return found


def canary_behind(policy: Policy, shadowed: list[str]) -> str | None:
    """The model that has a share, if that is why one of these models gives shadow answers."""
    canary, models = policy.judge.canary, map(policy.model, shadowed)
    return canary[0] if canary and not all(each.shadow for each in models) else None


def parts_of_ids(before: Policy, after: Policy) -> Iterator[tuple[float, set[str], set[str]]]:
    """Each part's size, and the models that route it before and after.

    An id's hash is a point between 0 and 1, and the canary routes those under its share.
    """
    canaries = filter(None, (before.judge.canary, after.judge.canary))
    models = {*before.models, *after.models, OTHER_MODEL}
    for low, high in pairwise(sorted({0, 1, *(share for _, share in canaries)})):
        old, new = ({name for name in models if _routes(p, name, low)} for p in (before, after))
        yield high - low, old, new


def part_changing_model(before: Policy, after: Policy) -> float:
    """The share of the ids that one model gives up and another takes."""
    return sum(size for size, old, new in parts_of_ids(before, after) if old - new and new - old)


def changed_share(before: Policy, after: Policy) -> Iterator[Problem]:
    has_share = after.judge.canary or before.judge.canary
    if has_share and (part := part_changing_model(before, after)):
        yield Problem(
            f"{stated_percent(part)} of the ids change model. One of them that is between its two "
            "answers at that moment is routed twice, or by neither",
            ". Afterwards, ",
            Command("doctor"),
            " lists those that neither routed, and ",
            Command("reassign --unrouted"),
            " delivers them",
        )


def _routes(policy: Policy, model: str, point: float) -> bool:
    if policy.model(model).shadow:
        return False
    canary = policy.judge.canary
    return canary is None or (model == canary[0]) == (point < canary[1])
