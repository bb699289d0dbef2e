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
from taxoroute.messages.fields import Forwarding
from taxoroute.messages.framing import Headers
from taxoroute.messages.ids import Id
from taxoroute.messages.layout import all_alike
from taxoroute.messages.matching import Memo
from taxoroute.messages.records import without_headers
from taxoroute.policy import Policy
from taxoroute.policy.overrides import WINNERS, Override

DECISION_HEADER = "taxoroute.decision"
OVERRIDES, ALSO_MATCHED = "overrides", "also_matched"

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
        self._overrides = OverridesEncoder(policy)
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
            *self._overrides.columns(decided),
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
        """What stands after the next node's confidence, which is a model's or an override's."""
        parts = self._thresholds_of_models(decided)
        if decided.overrides is not None:
            self._overrides.put_thresholds(parts, decided.overrides["limits"], decided.next_place)
        return parts

    def _thresholds_of_models(self, decided: Decided) -> list[bytes]:
        parts = [b""] * len(decided.ids)
        for series, positions in decided.by_series.items():
            if series not in self._after_next:
                encode = partial(_encode_after_next, self._policy.model(series).thresholds)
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


class OverridesEncoder:
    """What overrides change in a routed message."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        own = [each.spec.thresholds is not None for each in policy.overrides]
        self._has_thresholds = np.array([False, *own])
        self._carried = np.flatnonzero([must_be_carried(policy, each) for each in policy.overrides])
        self._listed = Memo(self._encode_listed)
        self._after_next = Memo(self._encode_after_next)

    def columns(self, decided: Decided) -> list[Iterable[bytes]]:
        """Each decision's `overrides` and `also_matched`, if the policy has any overrides."""
        if decided.overrides is None or decided.matches is None:
            return []
        winners = decided.overrides.view(np.uint8).reshape(len(decided.ids), -1)
        keys = np.hstack([winners, np.packbits(decided.matches[:, self._carried], axis=1)])
        keys = np.ascontiguousarray(keys).view(f"V{keys.shape[1]}").ravel()
        return [map(self._listed.__getitem__, keys.tolist())]

    def put_thresholds(self, parts: list[bytes], winners: Ints, next_places: Ints) -> None:
        rows = np.flatnonzero(self._has_thresholds[winners] & (next_places != UNKNOWN))
        keys = next_places[rows] * len(self._has_thresholds) + winners[rows]
        _put(parts, rows, list(map(self._after_next.__getitem__, keys.tolist())))

    def _encode_listed(self, key: bytes) -> bytes:
        [winners] = np.frombuffer(key, WINNERS, 1).tolist()
        bits = np.unpackbits(np.frombuffer(key, np.uint8, offset=WINNERS.itemsize))
        matched = (self._carried[bits.nonzero()[0]] + 1).tolist()
        fields = override_fields(self._policy, winners, matched)
        return b",%b" % to_json(fields)[1:-1] if fields else b""

    def _encode_after_next(self, key: int) -> bytes:
        place, position = divmod(key, len(self._has_thresholds))
        thresholds = self._policy.overrides[position - 1].thresholds
        assert thresholds is not None
        return _encode_after_next(thresholds, place)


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


def override_fields(
    policy: Policy, winners: Iterable[int], matched: Iterable[int]
) -> dict[str, list[str]]:
    """From the positions of those that took effect, and of the matches that a move will need."""
    overrides = policy.overrides
    lists = {
        OVERRIDES: [overrides[at - 1].name for at in sorted(set(winners) - {0})],
        ALSO_MATCHED: list(dict.fromkeys(overrides[at - 1].digest for at in matched)),
    }
    return {field: own for field, own in lists.items() if own}


def must_be_carried(policy: Policy, override: Override) -> bool:
    """Whether it may set the topic of a move, by something that a routed message may not show."""
    forwarding = Forwarding(policy.spec.forward)
    return override.spec.sets_topic and (
        policy.spec.emit == "original"  # A move asks no registry.
        or bool(override.probability)
        or not all(map(forwarding.keeps, override.conditions))
    )


def with_decision(headers: Headers | None, decision: bytes) -> Headers:
    return [*without_headers(headers, DECISION_HEADER), (DECISION_HEADER, decision)]


def with_decisions(
    every_header: Sequence[Headers | None] | None, decisions: list[bytes]
) -> list[Headers | None]:
    if every_header:
        return list(map(with_decision, every_header, decisions))
    return [[(DECISION_HEADER, each)] for each in decisions]


def _encode_after_next(thresholds: Floats, place: int) -> bytes:
    if place == UNKNOWN:
        return b',"source":'
    return b',"threshold":%b},"source":' % to_json(float(thresholds[place]))


def _openings(ids: list[Id]) -> list[bytes]:
    """How each message begins."""
    return (b'{"id":' + _to_lines(ids).replace(b"\n", b'\n{"id":')).split(b"\n")[:-1]


def _put(column: list[bytes], positions: Ints, parts: list[bytes]) -> None:
    deque(map(column.__setitem__, positions.tolist(), parts), maxlen=0)


def _numbers(values: Floats) -> list[bytes]:
    """Format a whole column in one call."""
    return orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
