"""The message that a department reads, joined from parts that are encoded once per policy."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import orjson
from msgspec.json import Encoder
from msgspec.json import encode as to_json

from taxoroute.hierarchy import ROOT, UNKNOWN, Tree
from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.hierarchy.candidates import CANDIDATES
from taxoroute.messages.decided import Decided
from taxoroute.messages.framing import Headers
from taxoroute.messages.ids import Id
from taxoroute.messages.layout import all_alike
from taxoroute.messages.records import without_headers
from taxoroute.policy import Model, Policy

DECISION_HEADER = "taxoroute.decision"

_REMEMBERED_PARTS = 32_768
_to_lines = Encoder().encode_lines


class _Parts:
    """A part of a message for each place, encoded when it is first needed.

    UNKNOWN indexes a spare last entry.
    """

    def __init__(self, tree: Tree, encode: Callable[[int], bytes]) -> None:
        self._encode = encode
        self._parts = np.empty(tree.size + 1, object)
        self._is_encoded = np.zeros(tree.size + 1, np.bool_)

    def at(self, places: Ints) -> list[bytes]:
        if not self._is_encoded[places].all():
            if np.count_nonzero(self._is_encoded) > _REMEMBERED_PARTS:
                self._parts[:], self._is_encoded[:] = None, False
            for place in set(places[~self._is_encoded[places]].tolist()):
                self._parts[place] = self._encode(place)
            self._is_encoded[places] = True
        parts: list[bytes] = self._parts[places].tolist()
        return parts


class RoutedEncoder:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._nodes = _Parts(policy.tree, self._encode_node)
        self._before_next = _Parts(policy.tree, self._encode_before_next)
        self._after_next: dict[str, _Parts] = {}
        self._candidates = CandidateEncoder(policy.tree)

    def encode(self, decided: Decided, sources: Sequence[bytes]) -> list[bytes]:
        """One message for each decision. `sources` holds each record's `source`, as JSON."""
        return self._join(decided, sources, repeat(b',"message":'), decided.bodies)

    def encode_decisions(self, decided: Decided, sources: Sequence[bytes]) -> list[bytes]:
        """The same without `message`, to travel beside the original record."""
        return self._join(decided, sources)

    def _join(
        self, decided: Decided, sources: Sequence[bytes], *message: Iterable[bytes]
    ) -> list[bytes]:
        if not decided.ids:
            return []
        # NaN is written as null, which is all that `next` says at a leaf.
        next_confidence = np.where(decided.next_place == UNKNOWN, np.nan, decided.next_confidence)
        parts = zip(
            _openings(decided.given_ids),
            self._nodes.at(decided.place),
            _numbers(decided.confidence),
            self._names(decided.models),
            self._before_next.at(decided.next_place),
            _numbers(next_confidence),
            self._thresholds(decided),
            decided.own(sources),
            *message,
            self._endings(decided),
            strict=False,  # Some repeat for ever.
        )
        return list(map(b"".join, parts))

    def _encode_node(self, place: int) -> bytes:
        return b',%b,"confidence":' % to_json(node_fields(self._policy.tree, place))[1:-1]

    def _names(self, models: list[str]) -> Iterable[bytes]:
        """Each decision's `policy` and `model` fields."""
        start = b',"policy":"%b","model":' % self._policy.id.encode()
        if all_alike(models):
            return repeat(start + to_json(models[0]))
        return map(start.__add__, map(to_json, models))

    def _encode_before_next(self, place: int) -> bytes:
        if place == UNKNOWN:
            return b',"next":'
        return b',"next":{"node":%b,"confidence":' % to_json(self._policy.tree.name(place))

    def _thresholds(self, decided: Decided) -> list[bytes]:
        """What stands after the next node's confidence, which is each model's own."""
        parts = [b""] * len(decided.ids)
        for series, positions in decided.by_series.items():
            if series not in self._after_next:
                encode = partial(_encode_after_next, self._policy.model(series))
                self._after_next[series] = _Parts(self._policy.tree, encode)
            if len(positions) == len(parts):
                return self._after_next[series].at(decided.next_place)
            _put(parts, positions, self._after_next[series].at(decided.next_place[positions]))
        return parts

    def _endings(self, decided: Decided) -> list[bytes]:
        """Most messages just end. Those that people will see have `candidates`."""
        endings = [b"}"] * len(decided.ids)
        triage = (decided.place == ROOT) & ~decided.audit
        for mask, start in ((decided.audit, b',"audit":true,'), (triage, b",")):
            if len(rows := np.flatnonzero(mask)):
                lists = self._candidates.encode(
                    decided.candidates.take(rows, axis=0),
                    decided.candidate_confidence.take(rows, axis=0),
                    start=start + b'"candidates":',
                    end=b"}",
                )
                _put(endings, rows, lists)
        return endings


class CandidateEncoder:
    def __init__(self, tree: Tree) -> None:
        def opening(before: bytes, place: int) -> bytes:
            return b'%b{"path":%b,"confidence":' % (before, to_json(tree.path(place)))

        self._first = _Parts(tree, partial(opening, b"["))
        self._later = _Parts(tree, partial(opening, b"},"))

    def encode(
        self, places: Ints, confidences: Floats, *, start: bytes = b"", end: bytes = b""
    ) -> list[bytes]:
        """Each row as a JSON list between `start` and `end`, without the leaves that have 0."""
        if not len(places):
            return []
        if confidences.all():
            return self._join(places, confidences, start, end)
        lists = [b"%b[]%b" % (start, end)] * len(places)
        lengths = np.count_nonzero(confidences, axis=1)
        for length in range(1, CANDIDATES + 1):
            if len(rows := np.flatnonzero(lengths == length)):
                alike = self._join(places[rows, :length], confidences[rows, :length], start, end)
                _put(lists, rows, alike)
        return lists

    def _join(self, places: Ints, confidences: Floats, start: bytes, end: bytes) -> list[bytes]:
        numbers = iter(_numbers(confidences.ravel()))
        columns: list[Iterable[bytes]] = [repeat(start)]
        for rank, column in enumerate(places.T):
            # `zip` takes from an iterator as often as it is listed, so each tuple is one row.
            columns += (self._later if rank else self._first).at(column), numbers
        return list(map(b"".join, zip(*columns, repeat(b"}]" + end))))


def node_fields(tree: Tree, place: int) -> dict[str, Any]:
    """The fields that say which node a message is for."""
    fields = {
        "node": tree.name(place),
        "path": tree.path(place),
        "depth": int(tree.depth[place]),
        "is_leaf": bool(tree.is_leaf[place]),
        "department": tree.department_name(place),
    }
    if (node_id := tree.id(place)) is not None:
        fields["node_id"] = node_id
    return fields


def with_decision(headers: Headers | None, decision: bytes) -> Headers:
    return [*without_headers(headers, DECISION_HEADER), (DECISION_HEADER, decision)]


def _encode_after_next(model: Model, place: int) -> bytes:
    if place == UNKNOWN:
        return b',"source":'
    return b',"threshold":%b},"source":' % to_json(float(model.thresholds[place]))


def _openings(ids: list[Id]) -> list[bytes]:
    """How each message begins."""
    return (b'{"id":' + _to_lines(ids).replace(b"\n", b'\n{"id":')).split(b"\n")[:-1]


def _put(column: list[bytes], positions: Ints, parts: list[bytes]) -> None:
    deque(map(column.__setitem__, positions.tolist(), parts), maxlen=0)


def _numbers(values: Floats) -> list[bytes]:
    """Format a whole column in one call."""
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
