"""A ledger record as bytes: a signature, a version and one MessagePack array.

This is a stored format (docs/formats.md). Field order is part of it.
"""

from operator import attrgetter
from typing import Annotated

import msgspec
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy.level_choices import LEVEL_CHOICE, LevelChoices
from taxoroute.hierarchy.packed_scores import PACKED_SCORE
from taxoroute.messages import Rank
from taxoroute.policy.overrides import WINNERS, Winners

SIGNATURE = b"TXL"
VERSION = 1

DECISION_ROW = np.dtype(
    [
        ("timestamp", "<i8"),
        ("partition", "<i4"),
        ("offset", "<i8"),
        ("place", "<u4"),
        ("confidence", "<f4"),
    ]
)
UNCERTAINTY = np.dtype("<f2")

Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class LedgerError(TaxorouteError):
    """Bytes on the ledger topic that are not a ledger record."""


class NewerLedgerError(TaxorouteError):
    """A ledger record from a later release, which must not be skipped."""


class _Record(msgspec.Struct, array_like=True, frozen=True, gc=False):
    policy: str
    """The id of the policy in force when the router read the input."""
    topic: str
    """The input topic."""
    partitions: Annotated[int, msgspec.Meta(ge=1)]
    """The ledger's partition count, as the router saw it. Ids hash elsewhere under another."""


class DecisionRecord(_Record, tag="decisions", frozen=True):
    """One model's decisions from one batch, for one ledger partition."""

    model: str
    ids: list[str]
    packed_rows: bytes
    models: list[str] | None = None
    """Each id's model, where undeclared ones share the record. `model` is then their series."""
    packed_doubts: bytes | None = None
    packed_rungs: bytes = b""
    """Both are for the tuner, and only where it holds the model's budget."""
    own_scores: dict[Annotated[int, msgspec.Meta(ge=0)], bytes] | None = None
    """Where it learns, the packed scores of each audited or triaged decision, by position."""
    packed_overrides: bytes | None = None
    """Only where the policy has overrides."""

    @property
    def overrides(self) -> Winners | None:
        """For each id, which override set its `node`, its `limits` and its `topic`."""
        packed = self.packed_overrides
        return None if packed is None else np.frombuffer(packed, WINNERS)

    @property
    def rows(self) -> NDArray[np.void]:
        """A `DECISION_ROW` for each id."""
        return np.frombuffer(self.packed_rows, DECISION_ROW)

    @property
    def doubts(self) -> NDArray[np.float16]:
        """Each output's uncertainty: 1 less the probability of its likeliest department."""
        return np.frombuffer(self.packed_doubts or b"", UNCERTAINTY)

    @property
    def rungs(self) -> LevelChoices:
        """The level choices of the audited decisions."""
        return np.frombuffer(self.packed_rungs, LEVEL_CHOICE)

    def __post_init__(self) -> None:
        if len(self.packed_rows) != len(self.ids) * DECISION_ROW.itemsize:
            raise ValueError("it has not one row for each id")
        if self.models is not None and len(self.models) != len(self.ids):
            raise ValueError("it has not one model for each id")
        if self.packed_doubts is not None and len(self.doubts) != len(self.ids):
            raise ValueError("it has not one uncertainty for each id")
        if self.overrides is not None and len(self.overrides) != len(self.ids):
            raise ValueError("it has not one entry of overrides for each id")
        if self.packed_rungs and self.rungs["row"].max() >= len(self.ids):
            raise ValueError("it has a level choice without an id")
        for row, scores in (self.own_scores or {}).items():
            if row >= len(self.ids) or not scores or len(scores) % PACKED_SCORE.itemsize:
                raise ValueError("it has scores that are cut short, or without an id")


class Move(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """A reassignment that was delivered."""

    origin: list[str]
    """The path that the ticket was at, as its order gave it."""
    place: Annotated[int, msgspec.Meta(ge=0)]
    """Where it went, under the record's policy."""
    by: str | None
    note: str | None
    override: Annotated[int, msgspec.Meta(ge=0)] = 0
    """The position of the override that set its topic, from 1, or else 0."""


class LabelEntry(msgspec.Struct, array_like=True, frozen=True, gc=False):
    id: str
    name: str | None
    """The class as it was sent. None withdraws a label."""
    complaint: bool
    order: tuple[Int64, Int64, Int64]
    """The input record's timestamp, partition and offset."""
    move: Move | None = None
    """The reassignment that this complaint comes from."""
    rank: Rank = Rank.TRUSTED
    source: str = ""


class LabelRecord(_Record, tag="labels", frozen=True):
    """The labels from one batch, for one ledger partition."""

    labels: list[LabelEntry]
    topic_hash: int | None = None
    """Of the input topic's id. A topic that is created again counts its offsets anew."""


LedgerRecord = DecisionRecord | LabelRecord

_PREFIX = SIGNATURE + bytes([VERSION])
_PLAIN_FIELDS = attrgetter("id", "name", "complaint", "order")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(LedgerRecord).decode


def pack(record: LedgerRecord) -> bytes:
    """Last elements that say nothing are left out, and not written as nil."""
    if isinstance(record, DecisionRecord):
        return _PREFIX + _encode(("decisions", *astuple(record)[: _used_fields(record)]))
    *head, labels, topic_hash = astuple(record)
    is_plain = not any(each.move or each.source for each in labels)
    entries = list(map(_PLAIN_FIELDS if is_plain else _entry_fields, labels))
    return _PREFIX + _encode(("labels", *head, entries, topic_hash))


def _used_fields(record: DecisionRecord) -> int | None:
    if record.packed_overrides is not None:
        return None
    if record.own_scores:
        return -1
    if record.packed_doubts is not None:
        return -2
    return -5 if record.models is None else -4


def _entry_fields(entry: LabelEntry) -> object:
    if entry.move is None or entry.move.override:
        return entry
    return (*_PLAIN_FIELDS(entry), astuple(entry.move)[:-1], entry.rank, entry.source)


def holds_decisions(value: bytes | None) -> bool:
    """By its first bytes, which spares unpacking it."""
    return b"decisions" in (value or b"")[:18]


def unpack(value: bytes | None) -> LedgerRecord:
    """Read a ledger record. Any other bytes raise `LedgerError`, or `NewerLedgerError`."""
    if value is None or len(value) < len(_PREFIX) or not value.startswith(SIGNATURE):
        raise LedgerError("not a ledger record: only taxoroute's router may write to the ledger")
    version = value[len(SIGNATURE)]
    if version > VERSION:
        raise NewerLedgerError(
            f"a ledger record has format {version}, and this release reads up to {VERSION}: "
            "upgrade taxoroute, scorers before routers"
        )
    try:
        record: LedgerRecord = _decode(memoryview(value)[len(_PREFIX) :])
    except (ValueError, RecursionError) as error:
        raise LedgerError(f"a damaged ledger record: {error}") from error
    return record
