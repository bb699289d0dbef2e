"""The ids of recorded traffic that need the scorer's whole rule, such as those sent twice.

The rule (`ledger/join.py`) takes one id's records in their order of arrival, so these are set aside
and sorted.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import NamedTuple

from taxoroute.evaluation.outcomes import WRONG
from taxoroute.figures.identities import Identity, find_class, identify
from taxoroute.figures.series import OverrideSeries, follow_up_marks, is_by_rule
from taxoroute.figures.sources import SourceComparison, second_opinions
from taxoroute.ledger import LabelEntry
from taxoroute.ledger.join import (
    Decision,
    JoinState,
    LabelArrival,
    Lifetimes,
    OverridePositions,
    in_one_tree,
    settle,
)
from taxoroute.messages import Rank
from taxoroute.policy import Policy
from taxoroute.traffic.intake import Dropped, Intake
from taxoroute.traffic.numbering import Numbering
from taxoroute.traffic.spool import Row, SortedRows

# In a label's row, these stand where an output's has the number of its batch.
_LABEL, _COMPLAINT = -1, -2
_MOST_COMPARISONS = 10_000  # Sources come from messages, so there may be as many as there are ids.


class Treatment(NamedTuple):
    """What an output's figures depend on, beside its scores and its label. Few outputs differ."""

    overrides: OverridePositions | None = None
    is_shadow: bool = False
    """Both as in `Decision`."""
    marks: tuple[tuple[str, str], ...] = ()
    """Each series with its mark of `follow_ups`."""


Settled = tuple[str | None, Rank | None, Treatment]
"""An output's label, the rank of that label, and its own treatment."""


LabelKind = tuple[str | None, bool, Rank, str]
"""A label's name, whether it is a complaint, its rank and its source."""


class _Output(Decision, frozen=True):
    """With where its scores were set aside."""

    batch: int = 0
    row: int = 0


class UnusualIds:
    """Add all of their records, then read `counted` once. It keeps the accounts of those records.

    A record begins with its id, arrival, turn, timestamp, partition, offset and topic.
    """

    def __init__(self, policy: Policy, outputs: Intake, labels: Intake) -> None:
        self.complaints = 0
        """How many ids have one."""
        self.sources: Counter[SourceComparison] = Counter()
        self._policy, self._outputs, self._labels = policy, outputs, labels
        self._arrivals = SortedRows(width=12, keys=3)
        self._counted = SortedRows(width=5, keys=2)
        self._overrides = OverrideSeries.of(policy.judge)
        self._treatments = Numbering[Treatment]()

    def add_labels(self, records: Iterable[Row], kinds: Iterable[LabelKind]) -> None:
        self._arrivals.add(
            (*record, name, _COMPLAINT if complaint else _LABEL, source, rank, None)
            for record, (name, complaint, rank, source) in zip(records, kinds, strict=True)
        )

    def add_outputs(
        self,
        records: Iterable[Row],
        model: str,
        batch: int,
        rows: list[int],
        places: list[int],
        treatments: list[Treatment],
    ) -> None:
        numbers = map(self._treatments.__getitem__, treatments)
        own = zip(repeat(model), repeat(batch), rows, places, numbers)
        self._arrivals.add(map(tuple.__add__, records, own))

    def counted(self, lifetimes: Lifetimes) -> Iterator[tuple[int, dict[int, Settled]]]:
        """Each batch in turn that has outputs which count, with those by their rows."""
        grouped, treatments = self._arrivals.grouped(), self._treatments.distinct
        self._counted.add(
            row for id_, rows in grouped for row in self._settle(id_, rows, lifetimes)
        )
        for batch, found in self._counted.grouped():
            yield (
                batch,
                {
                    row: (name, rank and Rank(rank), treatments[number])
                    for _, row, name, rank, number in found
                },
            )

    def close(self) -> None:
        self._arrivals.close()
        self._counted.close()

    def _settle(self, id_: str, rows: Iterable[Row], lifetimes: Lifetimes) -> Iterator[Row]:
        """Apply the rule to one id, and move what it keeps out of the count of those replaced."""
        accounted = None
        for state in settle(self._events(id_, rows), lifetimes, in_one_tree):
            name, rank = (state.label.name, state.label.rank) if state.label else (None, None)
            self.complaints += bool(state.complaint and state.complaint.name is not None)
            if state.label and state.label is not accounted:  # It may outlive one of its outputs.
                accounted = state.label
                self._account_for_label(id_, name, matched=bool(state.decisions))
            if name is not None and state.other_labels:
                self._compare_sources(state, name)
            if state.decisions and not state.label:
                self._outputs.note_unmatched([id_])
            for each, marks in zip(state.decisions, self._marks(state.decisions), strict=True):
                assert isinstance(each, _Output)
                self._outputs.dropped[Dropped.REPLACED] -= 1
                self._outputs.used += 1
                number = self._treatments[Treatment(each.overrides, each.is_shadow, marks)]
                yield each.batch, each.row, name, rank, number

    def _marks(self, decisions: tuple[Decision, ...]) -> list[tuple[tuple[str, str], ...]]:
        if len(decisions) == 1:
            return [()]
        judge, counting = self._policy.judge, self._overrides.counting
        series = [counting(judge.series(e.model), e.overrides, e.is_shadow) for e in decisions]
        departments = [judge.tree.department_name(each.place) for each in decisions]
        marks = follow_up_marks(decisions, series, departments)
        return [tuple(sorted(each.items())) for each in marks]

    def _compare_sources(self, state: JoinState, name: str) -> None:
        judge = self._policy.judge
        for other in second_opinions(state):
            agrees = self._class_of(other.name or "") == self._class_of(name)
            for each in state.decisions:
                verdict = judge.verdict(each.place, name)
                is_misrouted = verdict is not None and verdict.outcome in WRONG
                found = SourceComparison(other.source, is_misrouted, agrees)
                has_room = found in self.sources or len(self.sources) < _MOST_COMPARISONS
                if has_room and not (each.is_shadow or is_by_rule(each.overrides)):
                    self.sources[found] += 1

    def _class_of(self, name: str) -> Identity | str:
        found = find_class(name, [self._policy.judge.vocabulary])
        return found if isinstance(found, str) else identify(self._policy.tree, found[1])

    def _events(self, id_: str, rows: Iterable[Row]) -> Iterator[Decision | LabelArrival]:
        for _, at, _, timestamp, partition, offset, topic, text, batch, *more in rows:
            if batch >= 0:
                row, place, number = more
                overrides, is_shadow, _ = self._treatments.distinct[number]
                self._outputs.dropped[Dropped.REPLACED] += 1
                decided = place, 0, 0, topic, is_shadow, overrides, batch, row
                yield _Output(text, "", at, timestamp, partition, offset, *decided)
            else:
                (source, rank, _), order = more, (timestamp, partition, offset)
                self._labels.dropped[Dropped.REPLACED] += batch == _LABEL and rank != Rank.TRIAGE
                sent = LabelEntry(id_, text, batch == _COMPLAINT, order, None, Rank(rank), source)
                yield LabelArrival.of(sent, "", at, topic)

    def _account_for_label(self, id_: str, name: str | None, *, matched: bool) -> None:
        labels = self._labels
        labels.dropped[Dropped.REPLACED] -= 1
        if name is None:
            labels.dropped[Dropped.WITHDRAWAL] += 1
        elif not matched:
            labels.dropped[Dropped.UNMATCHED] += 1
            labels.note_unmatched([id_])
        elif self._policy.judge.truth(name) is None:
            labels.dropped[Dropped.UNKNOWN] += 1
            labels.unknown_names[name] += 1
        else:
            labels.used += 1
