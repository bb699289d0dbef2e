"""From a batch's decisions and labels to ledger records, each with its partition."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from taxoroute.hierarchy.level_choices import NO_CHOICES, choices_of
from taxoroute.ledger.records import (
    DECISION_ROW,
    UNCERTAINTY,
    DecisionRecord,
    LabelEntry,
    LabelRecord,
    LedgerRecord,
    Move,
    pack,
)
from taxoroute.messages import Decided, Label, Origins, id_hashes
from taxoroute.messages.layout import all_alike

# A quarter of a broker's default limit, and one short write for the scorer.
MAX_RECORD_BYTES = 256 * 1024

Positions = NDArray[np.intp]


def pack_decisions(
    policy_id: str, topic: str, decided: Decided, origins: Origins, partitions: int
) -> list[tuple[int, bytes]]:
    """Pack decisions as (ledger partition, value). An id's decisions keep their order."""
    rows = np.empty(len(decided.ids), DECISION_ROW)
    rows["timestamp"] = origins.timestamps[decided.rows]
    rows["partition"] = origins.partitions[decided.rows]
    rows["offset"] = origins.offsets[decided.rows]
    rows["place"] = decided.place
    rows["confidence"] = decided.confidence
    ids = np.array(decided.ids, object)
    homes = decided.hashes % np.uint32(partitions)
    choices = np.concatenate(decided.choices) if decided.choices else NO_CHOICES
    one_model = all_alike(decided.models)

    def record(series: str, positions: Positions) -> DecisionRecord:
        packed = ids[positions].tolist(), rows.take(positions).tobytes()
        named = positions[:1] if one_model else positions
        models = list(map(decided.models.__getitem__, named.tolist()))
        model, each = (models[0], None) if all_alike(models) else (series, models)
        head = policy_id, topic, partitions, model, *packed, each
        winners = None if decided.overrides is None else decided.overrides.take(positions).tobytes()
        if series not in decided.uncertainties:
            return DecisionRecord(*head, packed_overrides=winners)
        uncertainties = decided.uncertainties[series].take(positions).astype(UNCERTAINTY)
        held = uncertainties.tobytes(), choices_of(choices, positions).tobytes()
        scored = enumerate(positions.tolist() if decided.own_scores else ())
        own = {row: decided.own_scores[at] for row, at in scored if at in decided.own_scores}
        return DecisionRecord(*head, *held, own or None, winners)

    return [
        packed
        for series, positions in decided.by_series.items()
        for packed in _pack_by_home(partial(record, series), positions, homes)
    ]


def pack_labels(
    policy_id: str,
    topic: str,
    labels: Sequence[Label],
    origins: Origins,
    partitions: int,
    moves: Sequence[Move] = (),
    topic_id: str = "",
) -> list[tuple[int, bytes]]:
    """Pack labels as (ledger partition, value). An id's labels keep their order.

    Where the labels are the complaints of reassignments, `moves` has one for each.
    """
    orders = list(zip(*(column.tolist() for column in origins), strict=True))
    entries = [
        LabelEntry(
            each.id, each.name, each.complaint, orders[each.row], move, each.rank, each.source
        )
        for each, move in zip_longest(labels, moves)
    ]
    homes = id_hashes([label.id for label in labels]) % np.uint32(partitions)

    def record(positions: Positions) -> LabelRecord:
        own = [entries[at] for at in positions.tolist()]
        return LabelRecord(policy_id, topic, partitions, own, crc32(topic_id.encode()))

    return list(_pack_by_home(record, np.arange(len(labels)), homes))


def _pack_by_home(
    record: Callable[[Positions], LedgerRecord], positions: Positions, homes: NDArray[np.uint32]
) -> Iterator[tuple[int, bytes]]:
    homes = homes[positions]
    for home in np.bincount(homes).nonzero()[0].tolist():
        for value in _pack_to_fit(record, positions[homes == home]):
            yield home, value


def _pack_to_fit(record: Callable[[Positions], LedgerRecord], positions: Positions) -> list[bytes]:
    value = pack(record(positions))
    if len(value) <= MAX_RECORD_BYTES or len(positions) == 1:
        return [value]
    parts = np.array_split(positions, min(len(value) // MAX_RECORD_BYTES + 1, len(positions)))
    return [value for part in parts for value in _pack_to_fit(record, part)]
