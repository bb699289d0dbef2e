"""The ledger's usual ids as columns: those with one decision, and at most one label that met it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, compress
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from taxoroute.figures.windows import Lookback
from taxoroute.hierarchy.arrays import Bools, Ints
from taxoroute.ledger import DecisionRecord, LabelRecord
from taxoroute.ledger.join import Decision, HeldLabel, JoinState, OverridePositions
from taxoroute.ledger.records import DECISION_ROW
from taxoroute.messages import Rank
from taxoroute.policy.overrides import WINNERS
from taxoroute.traffic.numbering import Numbering
from taxoroute.traffic.pairing import NO_LABEL, UNUSUAL

_MOST_NAMES = 4096  # They come from messages, so there can be as many as there are ids.


class UsualLabel(NamedTuple):
    name: str
    rank: Rank
    source: str
    policy: str


class LabelNumbers:
    """Numbers the labels that name a class, from 1. Any other is `UNUSUAL`."""

    def __init__(self) -> None:
        self._names, self._policies = Numbering[tuple[str, Rank, str]](), Numbering[str]()

    def of(self, record: LabelRecord) -> list[int]:
        names, first = self._names, 1 + self._policies[record.policy] * _MOST_NAMES
        triage, numbers = Rank.TRIAGE, list[int]()
        for each in record.labels:
            if each.name is None or each.complaint or each.rank is triage:
                numbers.append(UNUSUAL)
                continue
            key = each.name, each.rank, each.source
            has_room = key in names or len(names) < _MOST_NAMES
            numbers.append(first + names[key] if has_room else UNUSUAL)
        return numbers

    def label(self, number: int) -> UsualLabel | None:
        if number == NO_LABEL:
            return None
        policy, name = divmod(number - 1, _MOST_NAMES)
        return UsualLabel(*self._names.distinct[name], self._policies.distinct[policy])


class UsualIds:
    """Those of some records' rows that are `kept`. Each attribute has an entry for each."""

    def __init__(
        self,
        records: Sequence[DecisionRecord],
        kept: Bools,
        times: tuple[Ints, Ints],
        labels: Ints,
        label_of: Callable[[int], UsualLabel | None],
    ) -> None:
        self.ids = list(compress(chain.from_iterable(each.ids for each in records), kept.tolist()))
        self.at, self.met_at = (each[kept] for each in times)
        """The decision's ledger time, and the later of that and its label's."""
        self.labels, self.label_of = labels[kept], label_of
        makers = Numbering[tuple[str, str, str]]()
        numbers = makers.numbers((each.policy, each.topic, each.model) for each in records)
        self.makers = numbers.repeat([len(each.ids) for each in records])[kept]
        self.maker_of = makers.distinct.__getitem__
        """From an entry of `makers` to the decision's policy, input topic and model."""
        self.rows = np.frombuffer(b"".join(e.packed_rows for e in records), DECISION_ROW)[kept]
        winners = (e.packed_overrides or bytes(len(e.ids) * WINNERS.itemsize) for e in records)
        self._winners = np.frombuffer(b"".join(winners), WINNERS)[kept]

    def state(self, row: int) -> JoinState:
        """Its label has the time at which the two met, and no place on a topic."""
        policy, topic, model = self.maker_of(self.makers.item(row))
        winners = cast(OverridePositions, self._winners.item(row))
        numbers = cast(tuple[int, int, int, int, float], self.rows.item(row))
        ending = 0, topic, False, winners if any(winners) else None
        decision = Decision(model, policy, self.at.item(row), *numbers, *ending)
        if not (label := self.label_of(self.labels.item(row))):
            return JoinState((decision,))
        origin = label.policy, self.met_at.item(row), (0, 0, 0), "", 0
        return JoinState((decision,), HeldLabel(label.name, *origin, label.rank, label.source))

    def are_alive(self, window: Lookback) -> Bools:
        return self.at + window.lifetimes.horizon > window.clock

    def alike(self, *also: NDArray[np.integer | np.bool_]) -> Iterator[list[int]]:
        """The rows that differ only in id, time and source record, and agree in these columns."""
        winners = (self._winners[name] for name in WINNERS.names or ())
        columns = [self.makers, self.rows["place"], self.labels, *winners, *also]
        keys = np.array([each for each in columns if (each != each[0]).any()] or columns[:1])
        order = np.lexsort(keys)
        starts, rows = np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1, order.tolist()
        edges = [0, *starts.tolist(), len(rows)]
        return map(rows.__getitem__, map(slice, edges, edges[1:]))
