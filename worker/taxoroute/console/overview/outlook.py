"""What the period's verdict cannot say: whether a breach is over, and how soon one would show."""

from collections.abc import Iterable, Mapping

from taxoroute.figures.budgets import BudgetState
from taxoroute.figures.counts import CountTree, NodeCount
from taxoroute.figures.verdict import judge_budgets
from taxoroute.figures.windows import DAY
from taxoroute.policy import Policy
from taxoroute.policy.budgets import REST
from taxoroute.prose import span
from taxoroute.tuning.holding.reaction import reaction_to_doubling


def recovered_since(
    policy: Policy,
    model: str,
    points: Mapping[int, list[NodeCount]],
    step: int,
    moves: Iterable[int],
) -> int | None:
    """Since when the model's budgets have held, if they were broken before and the tuner moved.

    It goes back from now in stretches that have just enough labels for a verdict, so that good
    hours cannot carry bad ones. `moves` are the times of the tuner's.
    """
    since, stretch = None, []
    for point in sorted(points, reverse=True):
        stretch += points[point]
        state = judge_budgets(policy, {model: CountTree(stretch)}, {}, [model]).state
        if state == BudgetState.HOLDS:
            since, stretch = point * step, []
        elif state == BudgetState.BROKEN:
            is_answered = since is not None and any(at < since + step for at in moves)
            return since if is_answered else None
    return None


def reaction(
    policy: Policy, model: str, counts: CountTree, labels_per_day: float, horizon: int
) -> str | None:
    """How long the tuner would take to see that the error has doubled. `counts` are the root's."""
    budget, audit_rate = policy.judge.budget(model), policy.spec.audit_rate
    if not (budget and audit_rate and counts.whole.decided):
        return None
    groups, decided = policy.judge.budget_groups(budget), counts.whole.decided
    routed = {name: part.whole.decided for name, part in counts.parts.items()}
    shares = [
        sum(routed.get(policy.tree.name(at), 0) for at in group.departments) / decided
        for group in groups
    ]
    found = reaction_to_doubling(labels_per_day, audit_rate, horizon / DAY, groups, shares)
    if found is None:
        return None
    name = "the other departments" if found.group.name == REST else found.group.name
    start = (
        f"At about {labels_per_day:,.{0 if labels_per_day >= 10 else 1}f} audit labels a day, "
        f"a doubling of the error{f' in {name}' if groups[1:] else ''} would"
    )
    if found.days is None:
        effect, gain = "not show", "make it show"
    else:
        effect, gain = f"typically take {span(found.days * DAY / 1000)} to show", "halve that"
    if not found.halving_rate:
        return f"{start} {effect}. No audit rate alone would {gain}."
    return f"{start} {effect}. An audit rate of {found.halving_rate:g} would {gain}."
