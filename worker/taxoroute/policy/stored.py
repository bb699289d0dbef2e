"""Thousands of policies that differ only in their tuning, held and checked at the cost of few.

A tuner changes thresholds often, a calibration seldom, and the taxonomy never. So a stored policy
is cut into its sections, and each distinct section is kept, parsed and checked once.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from threading import Lock
from typing import Any

import msgspec

from taxoroute.calibration import Dirichlet
from taxoroute.errors import PolicyError
from taxoroute.hierarchy.thresholds import DEFAULT, by_node
from taxoroute.policy.destinations import TopicPlan, destinations
from taxoroute.policy.document import (
    MAX_POLICY_BYTES,
    Document,
    canonical_json,
    canonical_object,
    id_of,
    parse_document,
    policy_id,
)
from taxoroute.policy.policy import Policy, check_budgets
from taxoroute.policy.references import digest_in, digest_of
from taxoroute.policy.refusals import check_form, refusing

_Json = bytes | tuple[tuple[str, "_Json"], ...]
"""A value's text, or for an object that was cut, its members."""

_TUNING = ("thresholds", "budget", "reliability")
"""No other key's validity may depend on these, or `check` would disagree with `load`."""
_ANY_TAXONOMY = {"root": "root", "paths": ["leaf"]}
_SECTIONS_CACHED = 64
_LONGEST_REFERENCE = 256  # With room for white space.
_DIRICHLET = f'"{Dirichlet.method}"'.encode()


class _Matrices:
    """The Dirichlet calibrations in one topic's records, whatever became of those records.

    A digest takes milliseconds, and a worker that starts needs only the newest. So each is worked
    out when it is first asked for.
    """

    def __init__(self) -> None:
        self._unsearched: list[bytes] = []
        self._digests: dict[bytes, str | None] = {}
        self._by_digest: dict[str | None, bytes] = {}
        self._lock = Lock()

    def add(self, section: bytes) -> None:
        self._unsearched.append(section)

    def find(self, digest: str) -> bytes | None:
        while True:
            with self._lock:  # For one step, so that a long search cannot hold up a new policy.
                if digest in self._by_digest or not self._unsearched:
                    return self._by_digest.get(digest)
                section = self._unsearched.pop()
                self._by_digest.setdefault(self.digest(section), section)

    def digest(self, section: bytes) -> str | None:
        if section not in self._digests:
            try:
                self._digests[section] = digest_of(_canonical_section(section))
            except PolicyError:
                self._digests[section] = None
        return self._digests[section]


@dataclass(frozen=True)
class StoredPolicy:
    """Any bytes that were published as a policy. `PolicyStore` makes them.

    All but `holds` speak of the whole document, in which references are resolved.
    """

    _record: _Json
    _matrices: _Matrices = field(compare=False)

    @cached_property
    def _json(self) -> _Json:
        """A reference that cannot be resolved stays, and is refused when the policy is checked."""
        found = {
            section: matrix
            for section in _calibrations(self._record)
            if (digest := _digest_in(section)) and (matrix := self._matrices.find(digest))
        }
        if not found:
            return self._record
        whole = _with_calibrations(self._record, found)
        return text if len(text := _text(whole)) > MAX_POLICY_BYTES else whole

    def holds(self, digest: str) -> bool:
        """Whether the record itself has the calibration with this digest."""
        return any(self._matrices.digest(each) == digest for each in _matrices_in(self._record))

    @cached_property
    def id(self) -> str | None:
        """None unless it is a JSON object."""
        try:
            if isinstance(self._json, bytes):
                return policy_id(parse_document(self._json))
            return id_of(_canonical(self._json))
        except PolicyError:
            return None

    def document(self) -> Document:
        """Its sections are shared with other documents, so they must not be changed."""
        return parse_document(self._json) if isinstance(self._json, bytes) else _data(self._json)

    def load(self, plan: TopicPlan) -> Policy:
        """The policy, if workers accept it; else raises `PolicyError`."""
        return _load(self._json, plan)

    def check(self, plan: TopicPlan) -> Policy:
        """Raise `PolicyError` just when `load` would, but quickly.

        Gives the policy without its tuning, which has the same tree, models and topics.
        """
        if isinstance(self._json, bytes) or self.id is None:
            return self.load(plan)
        untuned = _load_untuned(_without_tuning(self._json), plan)
        if isinstance(untuned, str):
            raise PolicyError(untuned)
        _check_tuning(self.document(), untuned)
        return untuned


class PolicyStore:
    """Keeps one copy of each distinct section of a topic's records. Threads may share one."""

    def __init__(self) -> None:
        self._sections: dict[bytes, bytes] = {}
        self._matrices = _Matrices()

    def for_another_topic(self) -> "PolicyStore":
        """Its references do not reach this topic's records, which a new worker could not read."""
        other = PolicyStore()
        other._sections = self._sections
        return other

    def add(self, value: bytes) -> StoredPolicy:
        record = value if len(value) > MAX_POLICY_BYTES else self._cut(value, ())
        for matrix in _matrices_in(record):
            self._matrices.add(matrix)
        return StoredPolicy(record, self._matrices)

    def _cut(self, text: bytes | msgspec.Raw, path: tuple[str, ...]) -> _Json:
        """The policy is cut, and so are `models` and each model."""
        if path[:1] in ((), ("models",)) and len(path) <= 2 and (members := _members(text)):
            return tuple((key, self._cut(value, (*path, key))) for key, value in members.items())
        whole = bytes(text)
        return self._sections.setdefault(whole, whole)


class _MemberName:
    """Equal only to itself, so that a key which stands twice is seen twice."""

    def __init__(self, _: type, text: str) -> None:
        self.text = sys.intern(text)


_OBJECT = msgspec.json.Decoder(dict[_MemberName, msgspec.Raw], dec_hook=_MemberName)


def _members(text: bytes | msgspec.Raw) -> dict[str, msgspec.Raw] | None:
    """None for all but a sound object. What is amiss with it shows when it is parsed."""
    try:
        found = _OBJECT.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    members = {key.text: value for key, value in found.items()}
    return members if len(members) == len(found) else None


def _calibrations(policy: _Json) -> Iterator[bytes]:
    """Only the policy and its models are cut, so no other member has that name and is text."""
    for key, value in () if isinstance(policy, bytes) else policy:
        if not isinstance(value, bytes):
            yield from _calibrations(value)
        elif key == "calibration":
            yield value


def _with_calibrations(policy: _Json, found: dict[bytes, bytes]) -> _Json:
    def replaced(key: str, value: _Json) -> _Json:
        if isinstance(value, bytes) and key == "calibration":
            return found.get(value, value)
        return _with_calibrations(value, found)

    return policy if isinstance(policy, bytes) else tuple((k, replaced(k, v)) for k, v in policy)


def _matrices_in(policy: _Json) -> Iterator[bytes]:
    return (each for each in _calibrations(policy) if _DIRICHLET in each and not _digest_in(each))


def _digest_in(section: bytes) -> str | None:
    if len(section) <= _LONGEST_REFERENCE:
        with suppress(PolicyError):
            return digest_in(_parsed(section))
    return None


def _text(json: _Json) -> bytes:
    if isinstance(json, bytes):
        return json
    return b"{%b}" % b",".join(b"%b:%b" % (msgspec.json.encode(k), _text(v)) for k, v in json)


def _data(json: _Json) -> Any:
    return _parsed(json) if isinstance(json, bytes) else {key: _data(each) for key, each in json}


def _canonical(json: _Json) -> bytes:
    if isinstance(json, bytes):
        return _canonical_section(json)
    return canonical_object({key: _canonical(each) for key, each in json})


@lru_cache(_SECTIONS_CACHED)
def _parsed(section: bytes) -> Any:
    return parse_document(b'{"":%b}' % section)[""]


@lru_cache(_SECTIONS_CACHED)
def _canonical_section(section: bytes) -> bytes:
    return canonical_json(_parsed(section))


def _load(json: _Json, plan: TopicPlan) -> Policy:
    if not json:
        raise PolicyError("the record is empty: a policy can be replaced, but not deleted")
    policy = Policy.parse(_text(json))
    destinations(policy, plan)
    return policy


@lru_cache(8)
def _load_untuned(json: _Json, plan: TopicPlan) -> Policy | str:
    try:
        return _load(json, plan)
    except PolicyError as error:
        return str(error)


def _without_tuning(members: tuple[tuple[str, _Json], ...]) -> _Json:
    def untuned(json: _Json) -> _Json:
        return json if isinstance(json, bytes) else tuple(m for m in json if m[0] not in _TUNING)

    kept: list[tuple[str, _Json]] = []
    for key, value in members:
        if key == "models" and not isinstance(value, bytes):
            kept.append((key, tuple((name, untuned(own)) for name, own in value)))
        elif key == "thresholds":
            kept.append((key, b"1"))
        elif key not in _TUNING:
            kept.append((key, value))
    return tuple(kept)


def _check_tuning(document: Document, untuned: Policy) -> None:
    def tuning(section: Document) -> Document:
        return {key: section[key] for key in _TUNING if key in section}

    models = {name: tuning(own) for name, own in document.get("models", {}).items()}
    spec = check_form({"taxonomy": _ANY_TAXONOMY, **tuning(document), "models": models})
    check_budgets(spec, untuned.judge)
    of_models = {f"models.{name}.thresholds": own.thresholds for name, own in spec.models.items()}
    for place, thresholds in {"thresholds": spec.thresholds, **of_models}.items():
        if isinstance(thresholds, dict):
            del thresholds[DEFAULT]
            if not thresholds.keys() <= untuned.tree.nodes.keys():
                with refusing(place):
                    by_node(thresholds, untuned.names)
