"""Takes labels and moves from the ledger, so that what another tool settled is settled here."""

import sqlite3
from collections.abc import Mapping
from datetime import timedelta

import msgspec
from confluent_kafka import Message

from taxoroute.bulk_insert import insert_rows
from taxoroute.console.index import Index, rows_about
from taxoroute.console.review.openness import reconsider
from taxoroute.console.review.tickets import Queue
from taxoroute.hierarchy import ROOT
from taxoroute.ledger.join import EMPTY, JoinState, LabelArrival, arrival_in
from taxoroute.ledger.reader import unpack_all
from taxoroute.ledger.records import LabelRecord, holds_decisions
from taxoroute.messages import Rank
from taxoroute.settings import Settings

_HELD_LABELS = "SELECT id, labels FROM labels_and_moves WHERE queue = 'audit' AND id IN ({})"
_encode = msgspec.msgpack.Encoder().encode
_decode_labels = msgspec.msgpack.Decoder(JoinState).decode
_LabelOrMoveRow = tuple[str | None, str | None, int, int, int, int, bytes | None]
"""The columns of `labels_and_moves` that follow the id."""


class LabelAndMoveSink:
    def __init__(self, index: Index, settings: Settings) -> None:
        self.index = index
        self._wait = settings.label_wait // timedelta(milliseconds=1)

    def take(self, database: sqlite3.Connection, topic: str, messages: list[Message]) -> None:
        """Moves count as they were delivered, and labels by the join's rule."""
        moves: dict[str, _LabelOrMoveRow] = {}
        labels: list[tuple[LabelArrival, int, int]] = []
        unpacked = unpack_all(each for each in messages if not holds_decisions(each.value()))
        for partition, offset, at, record in unpacked:
            if not isinstance(record, LabelRecord):
                continue
            for each in record.labels:
                if move := each.move:
                    name = None if move.place == ROOT else each.name
                    moves[each.id] = name, move.by, each.order[0], at, partition, offset, None
                elif not each.complaint and each.rank is not Rank.TRIAGE:
                    labels.append((arrival_in(record, each, at), partition, offset))
        _put_labels_or_moves(database, "triage", moves)
        _put_labels_or_moves(database, "audit", self._joined(database, labels))

    def _joined(
        self, database: sqlite3.Connection, labels: list[tuple[LabelArrival, int, int]]
    ) -> dict[str, _LabelOrMoveRow]:
        """Only a fair label settles an audit: whoever saw the route has audited nothing."""
        held = rows_about(database, _HELD_LABELS, [arrival.sent.id for arrival, _, _ in labels])
        states = {id_: _decode_labels(state) for id_, state in held}
        rows: dict[str, _LabelOrMoveRow] = {}
        for arrival, partition, offset in labels:
            id_ = arrival.sent.id
            state = states[id_] = states.get(id_, EMPTY).with_label(arrival)
            label = state.label or arrival.label
            said = label.name if label.rank.is_fair else None, None, label.order[0]
            rows[id_] = *said, label.at + self._wait, partition, offset, _encode(state)
        return rows

    def expire(self, database: sqlite3.Connection, topic: str, firsts: Mapping[int, int]) -> None:
        """A ticket that outlives what settled it stays settled, until the index is built again."""
        moved = [(partition, first) for partition, first in firsts.items() if first]
        database.executemany(
            "DELETE FROM labels_and_moves WHERE partition = ? AND offset < ?", moved
        )

    def forget(self, database: sqlite3.Connection, topic: str) -> None:
        database.execute("DELETE FROM labels_and_moves")


def _put_labels_or_moves(
    database: sqlite3.Connection, queue: Queue, by_id: dict[str, _LabelOrMoveRow]
) -> None:
    rows = [(queue, id_, *row) for id_, row in sorted(by_id.items())]
    insert_rows(database, "REPLACE INTO labels_and_moves VALUES {}", f"(?{', ?' * 8})", rows)
    reconsider(database, queue, list(by_id))
