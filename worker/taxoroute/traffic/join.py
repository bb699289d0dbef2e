"""Join recorded outputs with their labels, by the scorer's own rule and in bounded memory.

The rule (`ledger/join.py`) takes one id's records in their order of arrival. So everything is
first set aside and sorted by id. The outputs that count are then read back with their scores.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import compress, repeat
from typing import NamedTuple, Self

import numpy as np

from taxoroute.evaluation.outcomes import WRONG
from taxoroute.figures.identities import Identity, find_class, identify
from taxoroute.figures.series import OverrideSeries, follow_up_marks, is_by_rule
from taxoroute.figures.sources import SourceComparison, second_opinions
from taxoroute.hierarchy import UNKNOWN, Scores
from taxoroute.hierarchy.arrays import Bools, Ints
from taxoroute.ledger import LabelEntry
from taxoroute.ledger.join import (
    Decision,
    JoinState,
    LabelArrival,
    OverridePositions,
    in_one_tree,
    positions_of,
    settle,
)
from taxoroute.messages import Group, Outputs, Rank, read_labels, read_outputs
from taxoroute.policy import Policy
from taxoroute.policy.override_decisions import choose_with_overrides
from taxoroute.traffic.intake import Dropped, Intake
from taxoroute.traffic.sources import RecordedBatch, Traffic
from taxoroute.traffic.spool import Row, ScoreSpool, SortedRows

# In a label's row, these stand where an output's has the number of its matrix.
_LABEL, _COMPLAINT = -1, -2
_MOST_COMPARISONS = 10_000  # Sources come from messages, so there may be as many as there are ids.


class Treatment(NamedTuple):
    """What an output's figures depend on, beside its scores and its label. Few outputs differ."""

    overrides: OverridePositions | None = None
    is_shadow: bool = False
    """Both as in `Decision`."""
    marks: tuple[tuple[str, str], ...] = ()
    """Each series with its mark of `follow_ups`."""
    matches: bytes = b""
    """Its row of `Outputs.matches`, in a sample that is to be decided under another calibration."""


class JoinedGroup(NamedTuple):
    """Outputs of one model and one width, row by row with their labels."""

    model: str
    ids: list[str]
    scores: Scores
    """Probabilities before calibration."""
    labels: list[str | None]
    """As written in the label, or None for an output that has none."""
    timestamps: Ints
    """In a file, the lines."""
    ranks: list[Rank | None]
    """Of the labels."""
    treatments: list[Treatment]


class _Output(Decision, frozen=True):
    """With where its scores were set aside."""

    matrix: int = 0
    row: int = 0
    matches: bytes = b""


class Join:
    """Add outputs and labels in any order, then read `counted` once. `Join.of` does the adding."""

    def __init__(self, policy: Policy, traffic: Traffic) -> None:
        self.policy = policy
        self.outputs = Intake(traffic.outputs.name)
        self.labels = Intake(traffic.labels.name if traffic.labels else "")
        """Both accounts are complete once `counted` has begun to yield."""
        self.complaints = 0
        """How many ids have one."""
        self.sources: Counter[SourceComparison] = Counter()
        self._lifetimes = traffic.lifetimes
        self._arrivals = SortedRows(width=11, keys=2)
        self._counted = SortedRows(width=8, keys=2)
        self._scores = ScoreSpool()
        self._overrides = OverrideSeries.of(policy.judge)
        self._treatments: list[Treatment] = []
        self._number = cache(self._add_treatment)
        """A row holds its treatment's number."""

    @classmethod
    @contextmanager
    def of(cls, policy: Policy, traffic: Traffic) -> Iterator[Self]:
        with cls(policy, traffic) as join:
            for batch in traffic.labels.batches(policy) if traffic.labels else ():
                join.add_labels(batch)
            for batch in traffic.outputs.batches(policy):
                join.add_outputs(batch)
            yield join

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for spool in (self._arrivals, self._counted, self._scores):
            spool.close()

    def add_labels(self, batch: RecordedBatch, wanted: Callable[[str], bool] | None = None) -> None:
        """With `wanted`, add only the labels of a sample of ids, and no complaint."""
        labels, rejects = read_labels(self.policy, batch.records)
        for reject in rejects:
            batch.on_reject(reject)
        self.labels.count_unused_labels(batch.records, labels, rejects)
        if wanted:
            scoring = [label for label in labels if label.feeds_figures]
            labels = [label for label in scoring if wanted(label.id)]
            self.labels.dropped[Dropped.UNSAMPLED] += len(scoring) - len(labels)
        times = _times(batch)
        self._arrivals.add(
            (each.id, *times[each.row], each.name, kind, each.source, each.rank, None)
            for each in labels
            for kind in [_COMPLAINT if each.complaint else _LABEL]
        )

    def add_outputs(
        self, batch: RecordedBatch, wanted: Callable[[Group, list[str]], Bools] | None = None
    ) -> Outputs:
        """Give all that the batch holds. `wanted` picks rows, and accounts for the others."""
        outputs = read_outputs(self.policy, batch.records)
        for reject in outputs.rejects:
            batch.on_reject(reject)
        self.outputs.count_unused(outputs)
        spooled: dict[int, tuple[int, int, int, int]] = {}
        for group in outputs.groups:
            positions, scores = group.positions.tolist(), group.scores
            self.outputs.unplaced_mass += float(scores.values.sum(where=scores.nodes == UNKNOWN))
            if wanted:
                kept = wanted(group, [outputs.ids[position] for position in positions])
                positions, scores = list(compress(positions, kept)), scores.take(kept)
            if positions:
                matrix = self._scores.add(scores)
                decided = self._decide(
                    group.model, scores, outputs, positions, is_sample=bool(wanted)
                )
                rows = zip(repeat(matrix), range(len(positions)), *decided, strict=False)
                spooled.update(zip(positions, rows, strict=True))
        times, records = _times(batch), outputs.rows.tolist()
        self._arrivals.add(
            (outputs.ids[at], *times[records[at]], outputs.models[at], *spooled[at])
            for at in sorted(spooled)
        )
        return outputs

    def counted(self, sampled: Callable[[str], bool] = lambda id_: True) -> Iterator[JoinedGroup]:
        """Every output that counts, with the label that counts for it."""
        self._counted.add(
            row
            for id_, rows in self._arrivals.grouped()
            for row in (self._settle(id_, rows) if sampled(id_) else self._leave_out(rows))
        )
        matrices = enumerate(self._scores)
        for matrix, found in self._counted.grouped():
            scores = next(scores for number, scores in matrices if number == matrix)
            columns = map(list, zip(*found, strict=True))
            _, rows, ids, models, labels, timestamps, ranks, numbers = columns
            scores = scores.take(np.array(rows))
            ranks = [rank and Rank(rank) for rank in ranks]
            treatments, times = [self._treatments[each] for each in numbers], np.array(timestamps)
            yield JoinedGroup(models[0], ids, scores, labels, times, ranks, treatments)

    def _decide(
        self, name: str, scores: Scores, outputs: Outputs, positions: list[int], *, is_sample: bool
    ) -> tuple[list[int], list[int]]:
        """Places and numbers of treatments. An id's outputs count once for each node."""
        policy, model = self.policy, self.policy.model(name)
        places: list[int] = []
        winners: list[OverridePositions | None] = []
        for first, part in model.in_parts(scores):
            found = None
            if outputs.matches is None:
                decisions = model.choose(part)
            else:
                fields = outputs.matches[positions[first : first + len(part.rows)]]
                matches = policy.override_table.with_probabilities(
                    fields, part, is_stopped=model.is_stopped
                )
                decisions, found = choose_with_overrides(policy, model, part, matches)
            places += decisions.place.tolist()
            winners += positions_of(found, len(part.rows))
        shadows = policy.judge.shadowed_if_live(name, [outputs.ids[at] for at in positions])
        met: Iterable[bytes] = repeat(b"")
        if is_sample and outputs.matches is not None:
            met = map(np.ndarray.tobytes, outputs.matches[positions])
        return places, list(map(self._number, winners, shadows.tolist(), repeat(()), met))

    def _add_treatment(
        self,
        overrides: OverridePositions | None,
        is_shadow: bool,
        marks: tuple[tuple[str, str], ...],
        matches: bytes,
    ) -> int:
        self._treatments.append(Treatment(overrides, is_shadow, marks, matches))
        return len(self._treatments) - 1

    def _leave_out(self, rows: Iterable[Row]) -> Iterable[Row]:
        for *_, matrix, _, _, _ in rows:
            (self.outputs if matrix >= 0 else self.labels).dropped[Dropped.UNSAMPLED] += 1
        return ()

    def _settle(self, id_: str, rows: Iterable[Row]) -> Iterator[Row]:
        """Apply the rule to one id, and move what it keeps out of the count of those replaced."""
        accounted = None
        for state in settle(self._events(id_, rows), self._lifetimes, in_one_tree):
            name, rank = (state.label.name, state.label.rank) if state.label else (None, None)
            self.complaints += bool(state.complaint and state.complaint.name is not None)
            if state.label and state.label is not accounted:  # It may outlive one of its outputs.
                accounted = state.label
                self._account_for_label(id_, name, matched=bool(state.decisions))
            if name is not None and state.other_labels:
                self._compare_sources(state, name)
            if state.decisions and not state.label:
                self.outputs.unmatched_id = self.outputs.unmatched_id or id_
            for each, marks in zip(state.decisions, self._marks(state.decisions), strict=True):
                assert isinstance(each, _Output)
                self.outputs.dropped[Dropped.REPLACED] -= 1
                self.outputs.used += 1
                number = self._number(each.overrides, each.is_shadow, marks, each.matches)
                yield each.matrix, each.row, id_, each.model, name, each.timestamp, rank, number

    def _marks(self, decisions: tuple[Decision, ...]) -> list[tuple[tuple[str, str], ...]]:
        if len(decisions) == 1:
            return [()]
        judge, counting = self.policy.judge, self._overrides.counting
        series = [counting(judge.series(e.model), e.overrides, e.is_shadow) for e in decisions]
        departments = [judge.tree.department_name(each.place) for each in decisions]
        marks = follow_up_marks(decisions, series, departments)
        return [tuple(sorted(each.items())) for each in marks]

    def _compare_sources(self, state: JoinState, name: str) -> None:
        judge = self.policy.judge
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
        found = find_class(name, [self.policy.judge.vocabulary])
        return found if isinstance(found, str) else identify(self.policy.tree, found[1])

    def _events(self, id_: str, rows: Iterable[Row]) -> Iterator[Decision | LabelArrival]:
        for _, at, timestamp, partition, offset, topic, text, matrix, *more in rows:
            if matrix >= 0:
                row, place, number = more
                overrides, is_shadow, _, matches = self._treatments[number]
                self.outputs.dropped[Dropped.REPLACED] += 1
                decided = place, 0, 0, topic, is_shadow, overrides, matrix, row, matches
                yield _Output(text, "", at, timestamp, partition, offset, *decided)
            else:
                (source, rank, _), order = more, (timestamp, partition, offset)
                self.labels.dropped[Dropped.REPLACED] += matrix == _LABEL and rank != Rank.TRIAGE
                sent = LabelEntry(id_, text, matrix == _COMPLAINT, order, None, Rank(rank), source)
                yield LabelArrival.of(sent, "", at, topic)

    def _account_for_label(self, id_: str, name: str | None, *, matched: bool) -> None:
        labels = self.labels
        labels.dropped[Dropped.REPLACED] -= 1
        if name is None:
            labels.dropped[Dropped.WITHDRAWAL] += 1
        elif not matched:
            labels.dropped[Dropped.UNMATCHED] += 1
            labels.unmatched_id = labels.unmatched_id or id_
        elif self.policy.judge.truth(name) is None:
            labels.dropped[Dropped.UNKNOWN] += 1
            labels.unknown_names[name] += 1
        else:
            labels.used += 1


def _times(batch: RecordedBatch) -> list[Row]:
    """Each record's arrival, timestamp, partition, offset and topic."""
    columns = (column.tolist() for column in (batch.arrivals, *batch.origins))
    return list(zip(*columns, repeat(batch.topic)))
