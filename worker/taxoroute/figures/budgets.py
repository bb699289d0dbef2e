"""Whether the error budgets hold. Every page and command that says so asks this module."""

import math
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from taxoroute.evaluation import Ratio
from taxoroute.evaluation.departments import wilson_interval
from taxoroute.evaluation.figures import ErrorKind
from taxoroute.figures.counts import CountTree, DecisionCounts
from taxoroute.hierarchy.paths import NamePath
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.policy.budgets import ALL, REST
from taxoroute.prose import counted, percent, stated_percent

# On fewer labels, chance alone would often seem to break or keep a budget.
LEAST_LABELS = 100
_OTHERS = "the other departments"


class BudgetState(StrEnum):
    """Worst first."""

    BROKEN = "broken"
    UNSURE = "unsure"
    HOLDS = "holds"
    NONE = "none"


class BudgetCheck(NamedTuple):
    """An error, held against the most that a budget allows."""

    error: Ratio
    max_error: float | None
    unknown_labels: int = 0
    """How many named no class. Nobody knows whose they are, so each may be a mistake here."""
    is_combined: bool = False
    """Whether `max_error` is what several budgets allow together, weighted by their labels."""

    @property
    def state(self) -> BudgetState:
        wrong, labels = self.error
        if self.max_error is None:
            return BudgetState.NONE
        if self.has_few_labels:
            return BudgetState.UNSURE
        if wrong / labels > self.max_error:
            return BudgetState.BROKEN
        at_worst = (wrong + self.unknown_labels) / (labels + self.unknown_labels)
        return BudgetState.UNSURE if at_worst > self.max_error else BudgetState.HOLDS

    @property
    def has_few_labels(self) -> bool:
        return self.error.denominator < LEAST_LABELS

    @property
    def likely(self) -> tuple[float, float] | None:
        """The range of the error among all tickets, if the labelled ones are a fair sample."""
        return wilson_interval(self.error)

    @property
    def is_close(self) -> bool:
        """Whether chance alone could have put it on the other side of the budget."""
        likely, limit = self.likely, self.max_error
        return likely is not None and limit is not None and likely[0] <= limit <= likely[1]

    @property
    def allowed(self) -> str:
        """`max_error`, written out."""
        return stated_percent(self.max_error or 0, 3 if self.is_combined else 6)


class BudgetFinding(NamedTuple):
    """The check of one budget that a model must keep."""

    model: str
    departments: str | None
    """Those that must keep it, in words. None for all of them."""
    check: BudgetCheck


class ModelBudget:
    """One model's budgets under a policy, which need not be the policy that decided."""

    def __init__(self, policy: Policy, model: str, unknown_labels: int = 0) -> None:
        budget = policy.judge.budget(model)
        self.model, self._unknown_labels = model, unknown_labels
        self.kind: ErrorKind = budget.error if budget else "node"
        self.max_error = budget.max_error if budget else None
        groups = policy.judge.budget_groups(budget) if budget else []
        if groups and groups[-1].name in (ALL, REST):
            groups.pop()
        # Departments of one name are counted together, and so must keep the strictest budget.
        loosest_first = sorted(groups, key=lambda group: -group.max_error)
        self._own = {group.name: group.max_error for group in loosest_first}

    def is_binding(self, path: NamePath) -> bool:
        """Whether this node must keep a budget by itself. Any other only shares in one."""
        return not path or (len(path) == 1 and path[0] in self._own)

    def check(self, counts: CountTree) -> BudgetCheck:
        """A node is held against its department's budget, and the root against all of them."""
        path, error = counts.path, counts.whole.error(self.kind)
        unknown = self._unknown_labels if self.is_binding(path) else 0
        if path:
            return BudgetCheck(error, self._own.get(path[0], self.max_error), unknown)
        if self.max_error is None or not error.denominator:
            return BudgetCheck(error, self.max_error, unknown)
        extra = math.fsum(
            (self._own[name] - self.max_error) * part.whole.error(self.kind).denominator
            for name, part in (counts.parts.items() if self._own else ())
            if name in self._own
        )
        return BudgetCheck(error, self.max_error + extra / error.denominator, unknown, bool(extra))

    def findings(self, counts: CountTree) -> list[BudgetFinding]:
        """From the counts of the root. A department that got no ticket has broken nothing."""
        in_all = BudgetFinding(self.model, None, self.check(counts))
        if not (self._own and counts.parts):
            return [in_all]
        findings, others = [], DecisionCounts()
        for name, part in sorted(counts.parts.items()):
            if name in self._own:
                findings.append(BudgetFinding(self.model, name, self.check(part)))
            else:  # Also one that has since been renamed or removed.
                others.update(part.whole)
        if others:
            check = BudgetCheck(others.error(self.kind), self.max_error, self._unknown_labels)
            findings.append(BudgetFinding(self.model, _OTHERS, check))
        # Departments that each have too few labels can together show that some budget is broken.
        states = {each.check.state for each in findings}
        is_hidden = BudgetState.BROKEN not in states and BudgetState.UNSURE in states
        if is_hidden and in_all.check.state == BudgetState.BROKEN:
            findings.append(in_all)
        return findings


class BudgetVerdict(NamedTuple):
    """It holds only if every budget is known to."""

    findings: list[BudgetFinding]
    caveat: str | None = None
    """Why the counts are not all that there is. They can then show a breach, and nothing else."""

    @property
    def state(self) -> BudgetState:
        states = {each.check.state for each in self.findings}
        if self.caveat and states:
            states.add(BudgetState.UNSURE)
        return next((state for state in BudgetState if state in states), BudgetState.NONE)

    @property
    def faults(self) -> list[BudgetFinding]:
        """The budgets that are broken, and then those that cannot be told."""
        states = BudgetState.BROKEN, BudgetState.UNSURE
        return [each for state in states for each in self.findings if each.check.state == state]

    @property
    def reasons(self) -> list[str]:
        if not self.findings:
            return ["The policy has no budget for a live model."]
        told = self.findings if self.state == BudgetState.HOLDS else self.faults
        return [*map(self.reason, told), *filter(None, [self.caveat])]

    def scope(self, finding: BudgetFinding) -> str | None:
        """Whose budget it is, to follow "in". None for all departments of the only model."""
        if all(each.model == DEFAULT_MODEL for each in self.findings):
            return finding.departments
        return " of ".join(filter(None, [finding.departments, f"model {finding.model}"]))

    def reason(self, finding: BudgetFinding) -> str:
        check, start = finding.check, f"In {self.scope(finding) or 'all'},"
        wrong, labels = map(int, check.error)
        if check.has_few_labels:
            return (
                f"{start} there are too few labels to tell: {labels}, "
                f"where a verdict takes {LEAST_LABELS}."
            )
        found = (
            f"{start} {percent(check.error.value)} went wrong ({wrong:,} of {labels:,}), "
            f"and the budget allows {check.allowed}."
        )
        if check.state == BudgetState.UNSURE:
            unknown = counted(check.unknown_labels, "label")
            return f"{found} But {unknown} named no class, and as mistakes would break it."
        return found

    def to_data(self) -> dict[str, Any]:
        return {"state": self.state.value, "reasons": self.reasons}


def live_models(policy: Policy, counted_models: Iterable[str]) -> list[str]:
    """Those declared or counted, but for shadows. In a shadow run, those that would be live."""
    shadows = {name for name, spec in policy.spec.models.items() if spec.shadow}
    return sorted({*policy.models, *counted_models} - shadows)


def judge_budgets(
    policy: Policy,
    counts: Mapping[str, CountTree],
    unknown_labels: int,
    models: Iterable[str] | None = None,
) -> BudgetVerdict:
    """`counts` are by model, and need go no deeper than the departments.

    The verdict is on `models`, or else on every live one. A model that routed nothing has broken
    nothing, but if none did, nothing is known.
    """
    names = live_models(policy, counts) if models is None else sorted(set(models))
    limited = [name for name in names if policy.judge.budget(name)]
    busy = [name for name in limited if name in counts and counts[name].parts]
    return BudgetVerdict(
        [
            finding
            for name in busy or limited[:1]
            for finding in ModelBudget(policy, name, unknown_labels).findings(
                counts.get(name, CountTree())
            )
        ]
    )
