"""What labels say of every threshold at once.

A labelled output is cut into *spans*: ranges of the threshold over which its decision stays the
same. The last span of each is triage. So counting spans gives what any threshold would have done.
"""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.hierarchy.rules import SLACK
from taxoroute.messages import Rank
from taxoroute.tuning.holding.thresholds import TRIAGE


class JudgedChoice(NamedTuple):
    """What the rule would choose for an output at one depth, judged by its label."""

    probability: float
    allowed: bool
    """False where it misses a person's own threshold, or its department is gone."""
    group: int
    depth: int
    judged: bool
    wrong: bool
    unknown: bool
    """The taxonomy lacks the label's class, so the decision counts as a mistake."""


class Labelled(NamedTuple):
    key: int
    """Of the id, the model and the node. A later label with the same key replaces this one."""
    decided_at: int
    labelled_at: int
    was_triage: bool
    choices: list[JudgedChoice] | None
    """From the top down. None withdraws the label."""
    rank: Rank = Rank.TRUSTED


class Spans(NamedTuple):
    """Columns, in order of the labels' arrival.

    That order is a fair sample even where mistakes take longer to label. The order of the
    decisions is not, since its newest part would hold only the quick labels.
    """

    key: Ints
    decided_at: Ints
    labelled_at: Ints
    was_triage: Bools
    rank: Ints
    low: Floats
    high: Floats
    """The span holds for thresholds above `low`, up to and including `high`."""
    group: Ints
    depth: Ints
    judged: Bools
    wrong: Bools
    unknown: Bools
    weight: Floats
    """In audit labels. It is 1 unless triage answers count."""

    @classmethod
    def none(cls) -> Self:
        kinds = (int, int, int, bool, int, float, float, int, int, bool, bool, bool, float)
        return cls(*(np.empty(0, kind) for kind in kinds))

    @property
    def labels(self) -> Bools:
        """One span of each label."""
        return np.asarray(self.group == TRIAGE)

    @property
    def of_audit(self) -> Bools:
        """The others are of triage answers."""
        return np.asarray(self.rank != Rank.TRIAGE)

    @property
    def label_count(self) -> int:
        return int(self.labels.sum())

    def take(self, rows: Bools | Ints | slice) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = slice(None) if rows.all() else np.flatnonzero(rows)
        return type(self)._make(column[rows] for column in self)

    def at(self, thresholds: Floats | float) -> Bools:
        """The spans that are the decisions under this threshold, or under one for each span."""
        return np.asarray((self.low < thresholds) & (thresholds <= self.high))

    def totals(self, grid: Floats, *columns: Ints | Bools | Floats) -> list[Floats]:
        """For each threshold of a rising grid, each column's sum over the decisions."""
        first, last = (grid.searchsorted(each, "right") for each in (self.low, self.high))
        size = len(grid) + 1
        return [
            np.cumsum(np.bincount(first, column, size) - np.bincount(last, column, size))[:-1]
            for column in columns
        ]

    def updated(self, labelled: list[Labelled], *, descend: bool, most: int) -> Self:
        """With these labels too, and without the oldest of any rank that has more than `most`."""
        newest = {each.key: each for each in labelled}
        keys = np.sort(list(newest))
        found = self.take(keys.take(keys.searchsorted(self.key), mode="clip") != self.key)
        if rows := list(_spans(newest.values(), descend=descend)):
            found = type(self)._make(map(np.append, found, zip(*rows, strict=True)))
        if (np.diff(found.labelled_at) < 0).any():
            found = found.take(np.argsort(found.labelled_at, kind="stable"))
        kept = np.ones(len(found.key), np.bool_)
        for rank in Rank:  # Else many poor labels would push out a few good ones.
            own = found.rank == rank
            first = _first_of_newest(own & found.labels, most)
            kept[:first] &= ~own[:first]
        return found.take(kept)

    def up_to(self, rank: Rank, most: int) -> Self:
        """The newest `most` labels that have this rank or a better one."""
        found = self.take(self.rank <= rank)
        return found.take(slice(_first_of_newest(found.labels, most), None))


def _first_of_newest(labels: Bools, most: int) -> int:
    """The row at which the spans of the newest `most` of these labels begin."""
    ends = np.flatnonzero(labels)
    return int(ends[-most - 1]) + 1 if len(ends) > most else 0


def _spans(labelled: Iterable[Labelled], *, descend: bool) -> Iterator[tuple[float, ...]]:
    for *label, choices, rank in labelled:
        if choices is None:
            continue
        label.append(rank)
        highs = [choice.probability + SLACK if choice.allowed else -1.0 for choice in choices]
        low = -1.0
        for high, choice in reversed(
            [*zip(accumulate(highs, min) if descend else highs, choices, strict=True)]
        ):
            if high > low:
                judged, wrong = choice.judged or choice.unknown, choice.wrong or choice.unknown
                outcome = judged, wrong, choice.unknown
                yield *label, low, high, choice.group, choice.depth, *outcome, 1
                low = high
        yield *label, low, np.inf, TRIAGE, 0, False, False, False, 1
