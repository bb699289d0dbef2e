"""The lines of a report: one for each day, their total, and one for each department."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from taxoroute.console.index import Index
from taxoroute.console.overview.totals import Quarters
from taxoroute.console.report.coverage import Coverage, Day
from taxoroute.console.report.waits import Waits, open_before, waits_begun
from taxoroute.figures.budgets import BudgetCheck, ModelBudget
from taxoroute.figures.counts import CountTree, NodeCount
from taxoroute.figures.series import DELIVERED, apart_series
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.paths import NamePath
from taxoroute.policy import Policy

TRIAGE = ""
"""Stands where a department's name would."""


class Scope(NamedTuple):
    """Whose tickets a report is about."""

    policy: Policy
    model: str
    """The one whose error is given. The other figures are of all that was delivered."""
    today: Callable[[str], str]
    """From a department's name at any time to its name now."""
    is_allowed: Callable[[str], bool]
    department: str | None

    def includes(self, name: str) -> bool:
        return self.is_allowed(name) if self.department is None else name == self.department


class Line(NamedTuple):
    tickets: int
    moved_in: int
    moved_out: int
    check: BudgetCheck
    waits: Waits | None


class Report(NamedTuple):
    days: dict[Day, Line]
    total: Line
    departments: dict[str, Line]
    """Over all days, unless the report is about one."""
    triaged: int
    """How many of the total's tickets went to no department."""
    older_open: int
    """How many came before the first day, and still wait."""


@dataclass
class _Tally:
    """What was read of some days, by today's departments."""

    scope: Scope
    tickets: Counter[str] = field(default_factory=Counter)
    moved_in: Counter[str] = field(default_factory=Counter)
    moved_out: Counter[str] = field(default_factory=Counter)
    answers: list[NodeCount] = field(default_factory=list)
    apart: list[NodeCount] = field(default_factory=list)
    waits: defaultdict[str, list[Waits]] = field(default_factory=lambda: defaultdict(list))
    has_waits: bool = False

    def add_decisions(self, quarters: Quarters) -> None:
        for path, key, amount in quarters.counts(DELIVERED):
            self.tickets[self._name(path)] += amount if isinstance(key, int) else 0
        for left, reached, amount in quarters.moves():
            origin, target = self._name(left), self._name(reached)
            if origin != target:
                self.moved_out[origin] += amount
                self.moved_in[target] += amount
        self.answers += self._routed(quarters.counts(self.scope.model))
        self.apart += self._routed(quarters.counts(apart_series(self.scope.model)))

    def add_waits(self, by_department: dict[str, Waits]) -> None:
        self.has_waits = True
        for name, waits in by_department.items():
            self.waits[name and self.scope.today(name)].append(waits)

    def absorb(self, other: "_Tally") -> None:
        self.tickets.update(other.tickets)
        self.moved_in.update(other.moved_in)
        self.moved_out.update(other.moved_out)
        self.answers += other.answers
        self.apart += other.apart
        self.has_waits |= other.has_waits
        for name, waits in other.waits.items():
            self.waits[name] += waits

    @property
    def names(self) -> set[str]:
        """Those within the scope that have any figure."""
        known = {*self.tickets, *self.moved_in, *self.moved_out, *self.waits, *self._counts.parts}
        return set(filter(self.scope.includes, known))

    @cached_property
    def budget(self) -> ModelBudget:
        return ModelBudget(self.scope.policy, self.scope.model, self._counts, CountTree(self.apart))

    def counts(self, department: str | None) -> CountTree:
        if department is None:
            return self._counts
        return self._counts.parts.get(department) or CountTree((), (department,))

    def line(self, names: Iterable[str], check: BudgetCheck) -> Line:
        names = list(names)
        waits = (each for name in names for each in self.waits.get(name, ()))
        return Line(
            sum(self.tickets[name] for name in names),
            sum(self.moved_in[name] for name in names if name != TRIAGE),
            sum(self.moved_out[name] for name in names if name != TRIAGE),
            check,
            Waits.joined(waits) if self.has_waits else None,
        )

    @cached_property
    def _counts(self) -> CountTree:
        return CountTree(self.answers)

    def _name(self, path: NamePath) -> str:
        return self.scope.today(path[0]) if path else TRIAGE

    def _routed(self, counts: list[NodeCount]) -> list[NodeCount]:
        """One department goes by the labels that its budget does, so all of them are kept."""
        scope, named = self.scope, ((self._name(path), key, n) for path, key, n in counts if path)
        return [
            ((name,), key, amount)
            for name, key, amount in named
            if scope.department is not None or scope.is_allowed(name)
        ]


def read_report(ledger: Index, queues: Index, coverage: Coverage, scope: Scope) -> Report:
    """Each query is of one day, so that nobody waits long for an index. The total is their sum."""
    whole, tallies, waits_since = _Tally(scope), dict[Day, _Tally](), coverage.waits_since
    for day in coverage.days():
        tally = tallies[day] = _Tally(scope)
        with ledger.transaction():
            tally.add_decisions(Quarters(ledger, day.start, day.end))
        if waits_since is not None and waits_since < day.end:
            start = max(day.start, waits_since, coverage.kept_since)
            tally.add_waits(waits_begun(queues, start, day.end, coverage.now))
        whole.absorb(tally)
    check = whole.budget.check(whole.counts(scope.department))
    older = _Tally(scope)
    if tallies and waits_since is not None:
        start = max(min(tallies).start, waits_since, coverage.kept_since)
        older.add_waits(open_before(queues, start, coverage.now))
    return Report(
        {day: each.line(each.names, _check_of_day(each, check)) for day, each in tallies.items()},
        whole.line(whole.names, check),
        {
            name: whole.line([name], whole.budget.check(whole.counts(name)))
            for name in (departments_of(scope, whole.names) if scope.department is None else ())
        },
        whole.tickets[TRIAGE] if scope.includes(TRIAGE) else 0,
        sum(each.count for name in older.names for each in older.waits[name]),
    )


def departments_of(scope: Scope, counted: Iterable[str] = ()) -> list[str]:
    """Those of the policy that the reader may see, in its order, and then those that are gone."""
    tree = scope.policy.tree
    names = dict.fromkeys([*map(tree.name, tree.children(ROOT)), *sorted(counted)])
    return [name for name in names if name != TRIAGE and scope.is_allowed(name)]


def _check_of_day(day: _Tally, whole: BudgetCheck) -> BudgetCheck:
    """By the same labels as the whole range, so that the days add up to it."""
    counts = day.budget.judged(day.counts(day.scope.department)).whole
    return BudgetCheck(day.budget.error(counts, whole.rank), whole.max_error, whole.rank)
