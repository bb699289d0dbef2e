"""Thousands of policies that differ only in their tuning, held and checked at the cost of few.

A tuner changes thresholds often, a calibration seldom, and the taxonomy never. So a stored policy
is cut into its sections, and each distinct section is kept, parsed and checked once.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from hashlib import sha256
from threading import Lock
from typing import Annotated, Any, TypeVar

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
from taxoroute.policy.override_spec import MAX_OVERRIDES, OverrideSpec
from taxoroute.policy.overrides import check_limits
from taxoroute.policy.policy import Policy, check_budgets
from taxoroute.policy.references import digest_in, digest_of
from taxoroute.policy.refusals import check_form, refusing


@dataclass(frozen=True)
class _Overrides:
    """Each one's members. The tuner changes the thresholds of a few, and the rest are shared."""

    each: tuple["_Members", ...]


_Members = tuple[tuple[str, "_Json"], ...]
_Json = bytes | _Members | _Overrides
"""A value's text, or what it was cut into."""

_TUNING = ("thresholds", "budget", "reliability")
"""No other key's validity may depend on these, or `check` would disagree with `load`."""
_ANY_TAXONOMY = {"root": "root", "paths": ["leaf"]}
_SECTIONS_CACHED = 64
_OVERRIDES_CACHED = 2 * MAX_OVERRIDES
_SHORT_OVERRIDE = 8192
_T = TypeVar("_T")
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

        Gives the policy without its tuning, which has the same tree, models, overrides and topics.
        """
        if not isinstance(self._json, tuple) or self.id is None:
            return self.load(plan)
        untuned = _load_untuned(_without_tuning(self._json), plan)
        if isinstance(untuned, str):
            raise PolicyError(untuned)
        _check_tuning(self.document(), untuned)
        if isinstance(overrides := dict(self._json).get("overrides"), _Overrides):
            for each in overrides.each:
                check_limits(_limits_of(each), untuned.judge)
        return untuned


class PolicyStore:
    """Keeps one copy of each distinct section of a topic's records. Threads may share one."""

    def __init__(self) -> None:
        self._sections: dict[bytes, bytes] = {}
        self._matrices = _Matrices()
        self._overrides: dict[bytes, _Members] = {}
        """By the digest of their text."""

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
        """The policy is cut, and so are `models`, each model, `overrides` and each override."""
        if path == ("overrides",) and (texts := _elements(text)):
            overrides = tuple(map(self._cut_override, texts))
            if all(overrides):
                return _Overrides(overrides)
        if path[:1] in ((), ("models",)) and len(path) <= 2 and (members := _members(text)):
            return tuple((key, self._cut(value, (*path, key))) for key, value in members.items())
        whole = bytes(text)
        return self._sections.setdefault(whole, whole)

    def _cut_override(self, text: msgspec.Raw) -> _Members:
        if (digest := sha256(text).digest()) not in self._overrides:
            members = (_members(text) or {}).items()
            cut = ((key, self._cut(value, ("overrides", key))) for key, value in members)
            self._overrides[digest] = tuple(cut)
        return self._overrides[digest]


class _MemberName:
    """Equal only to itself, so that a key which stands twice is seen twice."""

    def __init__(self, _: type, text: str) -> None:
        self.text = sys.intern(text)


_OBJECT = msgspec.json.Decoder(dict[_MemberName, msgspec.Raw], dec_hook=_MemberName)
_LIST = msgspec.json.Decoder(Annotated[list[msgspec.Raw], msgspec.Meta(max_length=MAX_OVERRIDES)])


def _elements(text: bytes | msgspec.Raw) -> list[msgspec.Raw] | None:
    try:
        elements: list[msgspec.Raw] = _LIST.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return elements


def _members(text: bytes | msgspec.Raw) -> dict[str, msgspec.Raw] | None:
    """None for all but a sound object. What is amiss with it shows when it is parsed."""
    try:
        found = _OBJECT.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    members = {key.text: value for key, value in found.items()}
    return members if len(members) == len(found) else None


def _calibrations(policy: _Json) -> Iterator[bytes]:
    """Only the policy and its models are tuples, so no other member has that name and is text."""
    for key, value in policy if isinstance(policy, tuple) else ():
        if not isinstance(value, bytes):
            yield from _calibrations(value)
        elif key == "calibration":
            yield value


def _with_calibrations(policy: _Json, found: dict[bytes, bytes]) -> _Json:
    def replaced(key: str, value: _Json) -> _Json:
        if isinstance(value, bytes) and key == "calibration":
            return found.get(value, value)
        return _with_calibrations(value, found)

    return tuple((k, replaced(k, v)) for k, v in policy) if isinstance(policy, tuple) else policy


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
    if isinstance(json, _Overrides):
        return b"[%b]" % b",".join(map(_text, json.each))
    return b"{%b}" % b",".join(b"%b:%b" % (msgspec.json.encode(k), _text(v)) for k, v in json)


def _data(json: _Json) -> Any:
    if isinstance(json, _Overrides):
        return list(map(_override_data, json.each))
    return _parsed(json) if isinstance(json, bytes) else {key: _data(each) for key, each in json}


def _canonical(json: _Json) -> bytes:
    if isinstance(json, bytes):
        return _canonical_section(json)
    if isinstance(json, _Overrides):
        return b"[%b]" % b",".join(map(_canonical_override, json.each))
    return canonical_object({key: _canonical(each) for key, each in json})


def _cached_if_short(read: Callable[[_Members], _T]) -> Callable[[_Members], _T]:
    """A long override has its sections cached, so that its versions share the longest."""
    cached = lru_cache(_OVERRIDES_CACHED)(read)
    is_short = lru_cache(_OVERRIDES_CACHED)(lambda members: len(_text(members)) <= _SHORT_OVERRIDE)
    return lambda members: (cached if is_short(members) else read)(members)


_override_data = _cached_if_short(_data)
_canonical_override = _cached_if_short(_canonical)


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


def _without_tuning(members: _Members) -> _Json:
    def untuned(json: _Json) -> _Json:
        return tuple(m for m in json if m[0] not in _TUNING) if isinstance(json, tuple) else json

    kept: list[tuple[str, _Json]] = []
    for key, value in members:
        if key == "models" and isinstance(value, tuple):
            kept.append((key, tuple((name, untuned(own)) for name, own in value)))
        elif isinstance(value, _Overrides):
            kept.append((key, _Overrides(tuple(map(_untuned_override, value.each)))))
        elif key == "thresholds":
            kept.append((key, b"1"))
        elif key not in _TUNING:
            kept.append((key, value))
    return tuple(kept)


@lru_cache(_OVERRIDES_CACHED)
def _untuned_override(members: _Members) -> _Members:
    """It still has limits if it had any, so it has the same effects."""
    plain = {"thresholds": b"1", "budget": b'{"max_error":1}'}
    return tuple(
        (key, value if value == b"null" else plain.get(key, value)) for key, value in members
    )


@lru_cache(_OVERRIDES_CACHED)
def _limits_of(members: _Members) -> OverrideSpec:
    """An override with its tuning alone, since a long list of values takes long to check."""
    own = {key: _data(value) for key, value in members if key in ("name", *_TUNING)}
    override = own | {"when": {"key": ""}, "max_depth": 0}
    spec = check_form({"taxonomy": _ANY_TAXONOMY, "thresholds": 1, "overrides": [override]})
    return spec.overrides[0]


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
