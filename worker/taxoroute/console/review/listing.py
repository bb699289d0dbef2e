"""Questions to the index that many messages answer: a queue in its order, a search, and the like.

Each query gives one row of JSON, as many rows would each wait for the GIL with the index held.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from taxoroute.console.index import Index
from taxoroute.console.review.queues import Queues, Selection
from taxoroute.console.review.search_indexer import Glimpse, numbers_between
from taxoroute.console.review.tables import unpacked
from taxoroute.console.review.tickets import Candidate, Queue, Settlement
from taxoroute.console.review.words import Search

_OVERLAPS = 0.9, 0.6
"""Messages are close, or still alike, if this share of their scores is for the same leaves."""
_MOST_COMPARED = 1500
_MESSAGES = """(
SELECT queue, digest, id, open, department, model, since AS arrived, number, settled,
    leaf1, score1, leaf2, score2, leaf3, score3,
    EXISTS (SELECT 1 FROM tickets t WHERE t.queue = 'audit' AND t.id = m.id) AS blind,
    audited AND since > {recent} AND NOT EXISTS (
        SELECT 1 FROM messages a INDEXED BY threads WHERE a.queue = 'audit' AND a.id = m.id
    ) AS nearly_blind
FROM messages m {index}
)"""
_HIT = "m.queue, m.digest, m.id, m.arrived, m.open"
_IS_TOLD = "NOT (m.blind OR m.nearly_blind)"


class Hit(NamedTuple):
    queue: Queue
    digest: str
    id: str
    since: int
    is_open: int


class Row(NamedTuple):
    """It holds nothing that a blind reader may not see."""

    hit: Hit
    is_blind: bool
    texts: list[str] | None
    """None until the message has been read."""
    top: Candidate | None
    settled: Settlement | None


_decode_hits = msgspec.json.Decoder(list[Hit]).decode
_decode_rows = msgspec.json.Decoder(list[tuple[str, str, int, str, Glimpse | None]]).decode


class Listing:
    """A message that is marked for the audit and came after `recent` may be about to join it."""

    def __init__(self, index: Index, queues: Queues, recent: int) -> None:
        self._index, self._queues, self._recent = index, queues, recent

    def departments(self) -> list[str]:
        """All that a search can meet, also those that have no open ticket."""
        return [name for (name,) in self._index.rows("SELECT name FROM departments")]

    def waiting(self, selection: Selection, most: int) -> list[Hit]:
        """In the order that they are served in."""
        source, values = self._queues.fitting(selection)
        return self._hits(
            f"SELECT {_HIT} FROM (SELECT queue, id, department, model, rank {source}"
            f" ORDER BY rank, id LIMIT {most}) t"
            f" CROSS JOIN {self._messages('threads')} m USING (queue, id, department, model)"
            f" WHERE m.open = 1 AND {_unless_told_by(selection)}"
            f" ORDER BY rank, t.id, m.arrived LIMIT {most}",
            *values,
        )

    def holding(
        self, search: Search, selection: Selection, most: int, *, settled_too: bool = False
    ) -> list[Hit]:
        """The oldest open ones that hold the words, or with `settled_too` the newest of all."""
        if not search.phrases:
            return []
        where, values = selection.condition()
        values += numbers_between(selection.queue, selection.period)
        order = "DESC" if settled_too else "ASC"
        query = (
            f"SELECT {_HIT} FROM words CROSS JOIN {self._messages('numbered')} m"
            f" ON m.number = words.rowid WHERE m.open >= {int(not settled_too)} AND {where}"
            f" AND {_unless_told_by(selection)} AND words.rowid BETWEEN ? AND ? AND words MATCH ?"
        )
        first = f"ORDER BY words.rowid {order} LIMIT {most}"
        hits = self._hits(f"{query} {first}", *values, search.in_plain_text)
        hits += self._hits(f"{query} AND {_IS_TOLD} {first}", *values, search.with_telling_text)
        return sorted(dict.fromkeys(hits), key=lambda each: each.since, reverse=settled_too)[:most]

    def like(
        self, digest: str, search: Search | None, selection: Selection, most: int
    ) -> list[Hit]:
        """Open ones with similar scores, the closest first. None that is blind is compared."""
        own = self._index.rows(
            f"SELECT leaf1, score1, leaf2, score2, leaf3, score3 FROM {self._messages()} m"
            f" WHERE queue = 'triage' AND digest = ? AND leaf1 IS NOT NULL AND {_IS_TOLD}",
            digest,
        )
        if not own or (search and not search.phrases):
            return []
        pairs = zip(own[0][::2], own[0][1::2], strict=True)
        scores = {leaf: score for leaf, score in pairs if leaf is not None}
        where, values = selection.condition()
        if search:
            where += " AND +number IN (SELECT rowid FROM words WHERE words MATCH ?)"
            values.append(f"({search.in_plain_text}) OR ({search.with_telling_text})")
        leaves, hits = msgspec.json.encode(scores).decode(), dict[Hit, None]()
        for least in _OVERLAPS:  # The close ones first, as there may be too many to compare all.
            alike = (
                f"SELECT {_HIT}, {_overlap(scores)} AS overlap FROM json_each(?) own"
                f" CROSS JOIN {self._messages('alike')} m ON leaf1 = CAST(own.key AS INTEGER)"
                f" AND score1 BETWEEN own.value - {1 - least} AND own.value + {1 - least}"
                f" WHERE open AND {where} AND overlap >= {least} AND {_IS_TOLD}"
            )
            query = (
                f"SELECT {_HIT} FROM ({alike} LIMIT {_MOST_COMPARED}) m"
                f" ORDER BY digest != ?, overlap DESC, arrived LIMIT {most}"
            )
            hits |= dict.fromkeys(self._hits(query, leaves, *values, digest))
            if len(hits) >= most:
                break
        return list(hits)[:most]

    def rows(self, hits: Sequence[Hit]) -> list[Row]:
        """Without any that has left the queue since."""
        [(found,)] = self._index.rows(
            "SELECT json_group_array(json_array(queue, digest, blind OR nearly_blind, hex(settled),"
            " json((SELECT glimpse FROM words WHERE rowid = number))))"
            f" FROM json_each(?) CROSS JOIN {self._messages()}"
            " ON queue = json_extract(value, '$[0]') AND digest = json_extract(value, '$[1]')",
            msgspec.json.encode([each[:2] for each in hits]).decode(),
        )
        facts = {(row[0], row[1]): row[2:] for row in _decode_rows(found)}
        return [_row(each, *facts[each[:2]]) for each in hits if each[:2] in facts]

    def _messages(self, index: str = "") -> str:
        return _MESSAGES.format(recent=self._recent, index=index and f"INDEXED BY {index}")

    def _hits(self, query: str, *values: object) -> list[Hit]:
        whole = f"SELECT json_group_array(json_array({_HIT})) FROM ({query}) m"
        return _decode_hits(self._index.rows(whole, *values)[0][0])


def _overlap(scores: dict[int, float]) -> str:
    its_score = " ".join(f"WHEN {leaf} THEN {score}" for leaf, score in scores.items())
    shared = " + ".join(f"min(score{n}, CASE leaf{n} {its_score} ELSE 0 END)" for n in "123")
    return f"({shared}) / max(score1 + score2 + score3, {sum(scores.values())})"


def _unless_told_by(selection: Selection) -> str:
    """A blind ticket passes every department's filter. One that is nearly so passes none."""
    return "true" if selection.likeliest is None else "NOT m.nearly_blind"


def _row(hit: Hit, is_blind: int, settled: str, glimpse: Glimpse | None) -> Row:
    if is_blind:
        return Row(hit, True, glimpse.texts_when_blind if glimpse else None, None, None)
    texts, top = (glimpse.texts, glimpse.top) if glimpse else (None, None)
    return Row(hit, False, texts, top, unpacked(bytes.fromhex(settled)))
