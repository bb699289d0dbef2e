"""Checks on publishing a policy whose thresholds a tuner holds."""

from collections.abc import Iterator

from taxoroute.hierarchy import ROOT
from taxoroute.policy import Policy
from taxoroute.policy.counterparts import counterparts
from taxoroute.policy.differences import Difference
from taxoroute.policy.history import History
from taxoroute.policy.thresholds import floors_by_place
from taxoroute.problems import Command, PolicyKey, Problem, ProblemKind
from taxoroute.prose import listed


def holding_hazards(
    history: History, policy: Policy, changes: list[Difference]
) -> Iterator[Problem]:
    if not policy.held_models:
        return
    if not policy.spec.audit_rate:
        learns = any(policy.model(series).learns for series in policy.held_models)
        yield Problem(
            "the tuner has nothing to go by",
            ": `hold` and `learn` need labels of an audit sample, and do nothing until "
            if learns
            else ": `hold` needs labels of an audit sample, and does nothing until ",
            PolicyKey("audit_rate"),
            " is set",
            kind=ProblemKind.NO_AUDIT_SAMPLE,
        )
    if history.ruling and history.ruling.by_tuner and any(c.kind == "threshold" for c in changes):
        yield Problem(
            "this replaces the thresholds that the tuner set, and it will move none until it has "
            "new labels",
            ". To keep them, edit the policy that ",
            Command("policy show --yaml"),
            " prints",
            kind=ProblemKind.TUNER_OVERRULED,
        )
    persons = history.persons_version
    yield from _changed_floors(persons.policy if persons else None, policy)


def _changed_floors(before: Policy | None, after: Policy) -> Iterator[Problem]:
    """A document does not say whose a threshold is, so editing the tuner's can blur the two."""
    heirs = counterparts(before.names, after.names) if before else {}
    gained: set[int] = set()
    lost: set[int] = set()
    for series in after.held_models:
        old = _floored(before, series) if before and series in before.held_models else set()
        were, are = {heirs[node] for node in old if node in heirs}, _floored(after, series)
        gained |= are - were
        lost |= were - are
    if gained:
        yield Problem(
            f"the tuner will never lower the threshold of {_names(after, gained)}",
            ", since a threshold above the loosest of its budget is a floor. To leave one to the "
            "tuner, make it equal to the loosest",
            kind=ProblemKind.NEW_FLOOR,
        )
    if lost:
        yield Problem(
            f"the threshold of {_names(after, lost)} is no longer a floor, so the tuner may lower "
            "it. To keep a floor, give it a threshold above the loosest of its budget"
        )


def _floored(policy: Policy, series: str) -> set[int]:
    budget = policy.judge.budget(series)
    assert budget is not None
    floors = floors_by_place(policy, series, policy.judge.budget_groups(budget))
    return set(policy.tree.node[floors > 0].tolist()) - {ROOT}


def _names(policy: Policy, nodes: set[int]) -> str:
    return listed([policy.tree.key(node) for node in sorted(nodes)])
