"""Checks on publishing a policy whose thresholds a tuner holds, or is expected to."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.paths import split_path
from taxoroute.policy import Policy
from taxoroute.policy.counterparts import counterparts
from taxoroute.policy.differences import Difference
from taxoroute.policy.history import History
from taxoroute.policy.override_spec import override_of
from taxoroute.policy.thresholds import floors_by_place
from taxoroute.problems import Command, PolicyKey, Problem, ProblemKind
from taxoroute.prose import listed


def holding_hazards(
    history: History, policy: Policy, changes: list[Difference]
) -> Iterator[Problem]:
    if not policy.held_series:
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
    if history.ruling and history.ruling.by_tuner and any(_is_of_held(policy, c) for c in changes):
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


def unheld_budgets(before: Policy, after: Policy, changes: list[Difference]) -> Iterator[Problem]:
    """A budget that comes with thresholds for its departments, as from `tune`, does act."""
    heirs = counterparts(before.names, after.names).heirs
    retuned = {split_path(each.subject)[0] for each in changes if each.kind == "threshold"}
    for series in (*after.models, *(each.series for each in after.overrides)):
        old = {(heirs.get(node), terms) for node, terms in _budget_terms(before, series)}
        known = set(heirs.values())
        changed = {node for node, _ in _budget_terms(after, series) - old if node in known}
        is_idle = changed and retuned.isdisjoint(map(after.tree.name, changed))
        if is_idle and series not in after.held_series:
            yield Problem(
                "a budget alone changes nothing about where tickets go: the overview and the "
                "alerts only compare the error with it",
                ". To have it kept, add ",
                PolicyKey("hold: true"),
                " or run ",
                Command("tune"),
                kind=ProblemKind.UNHELD_BUDGET,
            )
            return


def _budget_terms(policy: Policy, series: str) -> set[tuple[int, object]]:
    """Each department, with what the budget asks of it."""
    override = override_of(series)
    exists = override is None or override in policy.judge.overrides
    if not (budget := policy.judge.budget(series) if exists else None):
        return set()
    return {
        (department, (group.max_error, budget.error, budget.per_department))
        for group in policy.judge.budget_groups(budget)
        for department in group.departments
    }


def _is_of_held(policy: Policy, change: Difference) -> bool:
    """Whether it changes thresholds that a tuner holds."""
    held = [each.name for each in policy.held_overrides]
    if change.kind == "override" and change.before and change.subject in held:
        return (
            change.before.get("thresholds") is not None and change.after.get("thresholds") is None
        )
    if change.kind != "threshold":
        return False
    override = override_of(change.model or "")
    return bool(policy.held_models) if override is None else override in held


def _changed_floors(before: Policy | None, after: Policy) -> Iterator[Problem]:
    """A document does not say whose a threshold is, so editing the tuner's can blur the two."""
    heirs = counterparts(before.names, after.names) if before else {}
    gained: defaultdict[str | None, set[int]] = defaultdict(set)
    lost: defaultdict[str | None, set[int]] = defaultdict(set)
    for series in _held_series(after):
        old = _floored(before, series) if before and series in _held_series(before) else set()
        were, are = {heirs[node] for node in old if node in heirs}, _floored(after, series)
        gained[override_of(series)] |= are - were
        lost[override_of(series)] |= were - are
    if any(gained.values()):
        yield Problem(
            f"the tuner will never lower the threshold of {_names(after, gained)}",
            ", since a threshold above the loosest of its budget is a floor. To leave one to the "
            "tuner, make it equal to the loosest",
            kind=ProblemKind.NEW_FLOOR,
        )
    if any(lost.values()):
        yield Problem(
            f"the threshold of {_names(after, lost)} is no longer a floor, so the tuner may lower "
            "it. To keep a floor, give it a threshold above the loosest of its budget"
        )


def _held_series(policy: Policy) -> list[str]:
    """Until an override has thresholds of its own, its floors are the model's."""
    own = (each.series for each in policy.held_overrides if each.thresholds is not None)
    return [*policy.held_models, *own]


def _floored(policy: Policy, series: str) -> set[int]:
    budget = policy.judge.budget(series)
    assert budget is not None
    floors = floors_by_place(policy, series, policy.judge.budget_groups(budget))
    return set(policy.tree.node[floors > 0].tolist()) - {ROOT}


def _names(policy: Policy, by_override: Mapping[str | None, set[int]]) -> str:
    return listed(
        policy.tree.key(node) + ("" if override is None else f" in override {override!r}")
        for override, nodes in by_override.items()
        for node in sorted(nodes)
    )
