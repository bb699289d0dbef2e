"""An id's state as the store holds it. Its key and its fields are a stored format."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from taxoroute.evaluation import Verdict
from taxoroute.hierarchy.arrays import Ints
from taxoroute.ledger import DecisionRecord
from taxoroute.ledger.join import (
    Decision,
    HeldLabel,
    JoinState,
    Lifetimes,
    decisions_in,
    overrides_in,
)

STATE = b"i"

ShadowOnly = tuple[str, int] | None

_WORTH_COLUMNS = 48  # Fewer rows do not repay the calls to NumPy.
_ARRAY = 0x90  # MessagePack's mark of a short array, to which its length is added.
# The numbers of a `Decision`, each with MessagePack's mark for a type that holds any such value.
_NUMBERS = {
    "timestamp": (0xD3, ">i8"),
    "partition": (0xD2, ">i4"),
    "offset": (0xD3, ">i8"),
    "place": (0xCE, ">u4"),
    "confidence": (0xCA, ">f4"),
    "chance": (0xD2, ">i4"),
}


class StoredState(JoinState, frozen=True):
    """With what it takes to remove the id from the totals exactly as it was added."""

    translated: dict[str, Verdict] | None = None
    """By `Decision.key`, each verdict that rests on the history of the taxonomy."""
    shadow_only: ShadowOnly = None
    """While only shadow models have answered: the first of them, and its ledger time."""
    confused: dict[str, bytes] | None = None
    """Likewise, the key of the confusion under which a wrong decision is counted."""

    def is_unlabelled(self, expired_until: int) -> bool:
        """Whether it has only decisions, all of which are from after this time."""
        if self.label or self.complaint or self.other_labels or not self.decisions:
            return False
        return self.decisions[0].at > expired_until

    def only_label(self, at: int, lifetimes: Lifetimes) -> HeldLabel | None:
        """Its label, if it has nothing else, and that names a class and is still waiting."""
        label, has_more = self.label, self.decisions or self.complaint or self.other_labels
        if has_more or label is None or label.name is None:
            return None
        return label if label.at + lifetimes.wait > at else None

    def confusions(self) -> Iterator[tuple[bytes, int, Decision]]:
        """Each wrong decision, after its confusion's key and the time at which it had its label."""
        for each in self.decisions:
            if self.label and self.confused and (confusion := self.confused.get(each.key)):
                yield confusion, max(each.at, self.label.at), each


encode = msgspec.msgpack.Encoder().encode
decode_state = msgspec.msgpack.Decoder(StoredState).decode


def state_keys(ids: Iterable[str]) -> list[bytes]:
    return [STATE + id_.encode() for id_ in ids]


def id_in(key: bytes) -> str:
    return key[len(STATE) :].decode()


def first_states(
    record: DecisionRecord, at: int, chances: Ints, shadow_only: ShadowOnly, *, is_shadow: bool
) -> list[bytes]:
    """For each decision, the encoded state of an id of which nothing else is known.

    Those of one model differ only in their numbers, so they are written as the rows of one table.
    """
    if record.models or len(record.ids) < _WORTH_COLUMNS:
        decisions = decisions_in(record, at, chances.tolist(), is_shadow=is_shadow)
        return [encode(StoredState((each,), shadow_only=shadow_only)) for each in decisions]
    # Last fields that have their default are left out, which spares reading them.
    has_overrides = record.overrides is not None
    last = (record.topic, is_shadow) if is_shadow or has_overrides else (record.topic,)
    ending = (None, None, (), None, shadow_only) if shadow_only else ()
    head = record.model, record.policy, at
    lengths = 1 + len(ending), 1, len(head) + len(_NUMBERS) + len(last) + has_overrides
    text = bytes(_ARRAY + each for each in lengths) + _each(*head)
    starts = []
    for mark, kind in _NUMBERS.values():
        starts.append(len(text) + 1)
        text += bytes([mark]) + bytes(np.dtype(kind).itemsize)
    text += _each(*last) if has_overrides else _each(*last, *ending)
    kinds = [kind for _, kind in _NUMBERS.values()]
    row = np.dtype(
        {"names": list(_NUMBERS), "formats": kinds, "offsets": starts, "itemsize": len(text)}
    )
    table, rows = np.frombuffer(bytearray(text) * len(record.ids), row), record.rows
    for name in _NUMBERS:
        table[name] = chances if name == "chance" else rows[name]
    encoded: list[bytes] = table.view(f"V{len(text)}").tolist()
    if not has_overrides:
        return encoded
    pairs = zip(encoded, overrides_in(record), strict=True)
    return [start + _each(winners, *ending) for start, winners in pairs]


def _each(*values: object) -> bytes:
    return b"".join(map(encode, values))
