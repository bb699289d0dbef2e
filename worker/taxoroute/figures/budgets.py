"""Each budget of a model or an override, held against the counts of its decisions."""

import math
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple, Self

from taxoroute.evaluation import Ratio
from taxoroute.evaluation.departments import wilson_interval
from taxoroute.evaluation.figures import ErrorKind, error_ratio
from taxoroute.figures.counts import RANKS, UNKNOWN, CountTree, DecisionCounts
from taxoroute.figures.follow_ups import FOLLOWED, FOLLOWED_ELSEWHERE
from taxoroute.figures.series import apart_series, is_model, limits_series
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.paths import NamePath
from taxoroute.messages import Rank
from taxoroute.policy import OTHER_MODEL, Policy
from taxoroute.policy.budgets import ALL, REST
from taxoroute.policy.override_spec import override_of, override_series
from taxoroute.prose import stated_percent

# On fewer labels, chance alone would often seem to break or keep a budget.
LEAST_LABELS = 100


_IN_WORDS = {ALL: None, REST: "the other departments"}
_BASES = {
    Rank.BLIND: "blind labels alone",
    Rank.TRUSTED: "blind and trusted labels",
    Rank.SAW_ROUTE: "all labels",
}


def model_in_words(model: str) -> str:
    """Of an override's series too."""
    if (override := override_of(model)) is not None:
        return f"override {override}"
    return "undeclared models" if model == OTHER_MODEL else f"model {model}"


class BudgetState(StrEnum):
    """Worst first."""

    BROKEN = "broken"
    UNSURE = "unsure"
    HOLDS = "holds"
    NONE = "none"


class BudgetCheck(NamedTuple):
    """An error, held against the most that a budget allows."""

    error: Ratio
    """Wrong decisions, among those that a label has judged."""
    max_error: float | None
    rank: Rank = Rank.TRUSTED
    """The error goes by the labels of this rank and of the better ones."""
    unknown_labels: int = 0
    """How many of its mistakes are labels that name no class."""
    is_combined: bool = False
    """Whether `max_error` is what several budgets allow together, weighted by their decisions."""
    is_pooled: bool = False
    """Whether it is of undeclared models, each of which must keep the budget by itself."""
    passed_over: tuple[Ratio, ...] = ()
    """The error by the labels that `error` leaves out, down to each worse rank."""
    follow_ups: int = 0
    """How many of its decisions share their label with another."""

    @property
    def labels(self) -> int:
        """Each counts once, however many decisions it judges."""
        return int(self.error.denominator) - self.follow_ups

    @property
    def state(self) -> BudgetState:
        wrong, decisions = self.error
        if self.max_error is None:
            return BudgetState.NONE
        if self.has_few_labels:
            return BudgetState.UNSURE
        if wrong / decisions > self.max_error:
            return BudgetState.BROKEN
        return BudgetState.HOLDS if self.rank.is_fair and not self.is_pooled else BudgetState.UNSURE

    @property
    def contradiction(self) -> Ratio | None:
        """The error by the labels that were passed over, if they alone show a clear breach."""
        if self.max_error is None or self.state == BudgetState.BROKEN:
            return None
        for error in reversed(self.passed_over):
            likely = wilson_interval(error)
            if error.denominator >= LEAST_LABELS and likely and likely[0] > self.max_error:
                return error
        return None

    @property
    def basis(self) -> str:
        return _BASES[self.rank]

    @property
    def has_few_labels(self) -> bool:
        return self.labels < LEAST_LABELS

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
    """The check of one budget that a model or an override must keep."""

    model: str
    """Its series."""
    group: str
    """A department that has a budget of its own, or else `ALL` or `REST`."""
    check: BudgetCheck
    is_rest: bool = False
    """Whether it leaves out tickets that are under an override's budget."""

    @property
    def is_of_model(self) -> bool:
        return is_model(self.model)

    @property
    def departments(self) -> str | None:
        """Those that must keep it, in words. None for all of them."""
        return _IN_WORDS.get(self.group, self.group)


def budgeted_overrides(policy: Policy) -> list[str]:
    """The series of those that have a budget, in the policy's order."""
    return list(filter(policy.judge.budget, map(override_series, policy.judge.overrides)))


def _budget_error(outcomes: Mapping[str, int], kind: ErrorKind) -> Ratio:
    """A label that names no class is a mistake."""
    (wrong, decisions), unknown = error_ratio(outcomes, kind), outcomes.get(UNKNOWN, 0)
    return Ratio(wrong + unknown, decisions + unknown)


class ModelBudget:
    """A model's or an override's budgets under a policy, which need not be the one that decided."""

    def __init__(
        self,
        policy: Policy,
        model: str,
        counts: CountTree | None = None,
        apart: CountTree | None = None,
    ) -> None:
        """`counts` are the root's, and need go no deeper than the departments.

        `apart` has those of the model's `apart_series`, as deep as any node that will be checked.
        """
        budget = policy.judge.budget(model)
        self.is_rest = bool(apart and apart.parts and budgeted_overrides(policy))
        """Whether some of its tickets are left to the budgets of overrides."""
        self._apart = apart if self.is_rest else None
        self.model, self._counts = model, self.judged(counts or CountTree())
        self._trust, self._names = policy.judge.trust, policy.names
        self._departments = set(map(policy.tree.name, policy.tree.children(ROOT)))
        self.kind: ErrorKind = budget.error if budget else "node"
        self.max_error = budget.max_error if budget else None
        groups = policy.judge.budget_groups(budget) if budget else []
        if groups and groups[-1].name in (ALL, REST):
            groups.pop()
        # Departments of one name are counted together, and so must keep the strictest budget.
        loosest_first = sorted(groups, key=lambda group: -group.max_error)
        self._own = {group.name: group.max_error for group in loosest_first}
        self._rest = REST if self._own else ALL
        self.groups: dict[str, DecisionCounts] = {}
        """The counts under each budget. A department that got no ticket has broken nothing."""
        for name, part in sorted(self._counts.parts.items()):
            self.groups.setdefault(self._group_of(name), DecisionCounts()).update(part.whole)
        self._ranks = {name: self._best_rank(name, each) for name, each in self.groups.items()}

    @classmethod
    def among(cls, policy: Policy, series: str, counts: Mapping[str, CountTree]) -> Self:
        """That of a model or of an override, from the counts of every series."""
        if is_model(series):
            return cls(policy, series, counts.get(series), counts.get(apart_series(series)))
        return cls(policy, series, counts.get(limits_series(series)))

    def judged(self, counts: CountTree) -> CountTree:
        """Of the counts at a node, those that no override's budget judges."""
        apart = self._apart
        for name in counts.path:
            apart = apart and apart.parts.get(name)
        return counts.without(apart) if apart else counts

    def limit(self, group: str) -> float | None:
        return self._own.get(group, self.max_error)

    def error(self, counts: DecisionCounts, down_to: Rank) -> Ratio:
        """By the labels that have this rank or a better one under the policy."""
        return _budget_error(counts.outcomes(down_to, self._trust), self.kind)

    def by_rank(self, group: str, counts: DecisionCounts, down_to: Rank) -> BudgetCheck:
        """One budget's check, were it to go by the labels of this rank and of the better ones."""
        outcomes = counts.outcomes(down_to, self._trust)
        error = _budget_error(outcomes, self.kind)
        if group == ALL and self._own and self.groups:  # A sum, as in the Prometheus rules.
            parts = (self.by_rank(name, each, down_to) for name, each in self.groups.items())
            follow_ups = sum(each.follow_ups for each in parts)
        else:
            elsewhere = 0 if group in self._own else outcomes.get(FOLLOWED_ELSEWHERE, 0)
            follow_ups = outcomes.get(FOLLOWED, 0) + elsewhere
        return BudgetCheck(
            error,
            self.limit(group),
            down_to,
            outcomes.get(UNKNOWN, 0),
            is_pooled=self.model == OTHER_MODEL,
            follow_ups=min(follow_ups, int(error.denominator)),
        )

    @property
    def name(self) -> str:
        return model_in_words(self.model)

    def is_binding(self, path: NamePath) -> bool:
        """Whether this node must keep a budget by itself. Any other only shares in one."""
        return not path or (len(path) == 1 and path[0] in self._own)

    def check(self, counts: CountTree) -> BudgetCheck:
        """A node is held against its department's budget, and the root against all of them.

        It goes by the same labels as that budget, so that the parts add up to the whole.
        """
        if counts.path:
            return self._check(self._group_of(counts.path[0]), self.judged(counts).whole)
        return self._check_root(self.judged(counts))

    def _check_root(self, counts: CountTree) -> BudgetCheck:
        check = self._check(ALL, counts.whole, self._best_rank(ALL, counts.whole))
        if self.max_error is None or not check.error.denominator:
            return check
        extra = math.fsum(
            (self._own[group] - self.max_error) * self.error(part.whole, check.rank).denominator
            for name, part in (counts.parts.items() if self._own else ())
            if (group := self._group_of(name)) in self._own
        )
        together = self.max_error + extra / check.error.denominator
        return check._replace(max_error=together, is_combined=bool(extra))

    def findings(self) -> list[BudgetFinding]:
        in_all = BudgetFinding(self.model, ALL, self._check_root(self._counts), self.is_rest)
        if not (self._own and self.groups):
            return [in_all]
        findings = [
            BudgetFinding(self.model, name, self._check(name, self.groups[name]), self.is_rest)
            for name in sorted(self.groups, key=lambda name: name == REST)
        ]
        # Departments that each have too few labels can together show that some budget is broken.
        states = {each.check.state for each in findings}
        is_hidden = BudgetState.BROKEN not in states and BudgetState.UNSURE in states
        if is_hidden and in_all.check.state == BudgetState.BROKEN:
            findings.append(in_all)
        return findings

    def worst(self) -> BudgetCheck:
        """Of its findings, the check of one in the worst state."""
        checks = (each.check for each in self.findings())
        return min(checks, key=lambda check: list(BudgetState).index(check.state))

    def _group_of(self, department: str) -> str:
        """One that is gone goes by the node that its name now means, or else with the rest."""
        names = self._names
        if department not in self._departments and (node := names.find(department)) is not None:
            department = names.tree.department_name(node) or department
        return department if department in self._own else self._rest

    def _check(self, group: str, counts: DecisionCounts, rank: Rank | None = None) -> BudgetCheck:
        rank = rank or self._ranks.get(group) or self._best_rank(group, counts)
        check = self.by_rank(group, counts, rank)
        wider = (self.error(counts, each) for each in RANKS if each > rank)
        passed_over = (
            Ratio(wrong - check.error.numerator, decisions - check.error.denominator)
            for wrong, decisions in wider
        )
        return check._replace(passed_over=tuple(passed_over))

    def _best_rank(self, group: str, counts: DecisionCounts) -> Rank:
        """The best that has enough labels or, failing that, all that there are."""
        labels = {rank: self.by_rank(group, counts, rank).labels for rank in RANKS}
        enough = min(LEAST_LABELS, labels[Rank.SAW_ROUTE])
        return next(rank for rank in RANKS if labels[rank] >= enough) if enough else Rank.TRUSTED
