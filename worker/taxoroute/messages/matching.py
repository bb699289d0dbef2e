"""Which overrides' conditions the fields of a batch meet.

A field's conditions tell only a few kinds of value apart. Each kind is judged once, as a row with a
byte for each override, and the rows of a batch are joined into a matrix.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import repeat
from math import inf, nextafter
from types import NoneType
from typing import Any

import numpy as np

from taxoroute.hierarchy.arrays import Bools
from taxoroute.messages.encodings import Decoder
from taxoroute.messages.fields import Location, header
from taxoroute.messages.framing import Headers
from taxoroute.messages.rejects import BadMessageError
from taxoroute.policy import Policy
from taxoroute.policy.override_conditions import OTHER, Condition, Reading, Readings, readings_of

_REMEMBERED_ROWS = 20_000
_LONGEST_REMEMBERED = 256
_UNLISTED: Any = object()
_NUMBERS = {int, float, NoneType}


class Memo(dict[Any, bytes]):
    """Works a value out when it is first asked for. A hit costs no call in Python."""

    def __init__(self, row: Callable[[Any], bytes]) -> None:
        self._row = row

    def __missing__(self, key: Any) -> bytes:
        row = self._row(key)
        if len(self) > _REMEMBERED_ROWS:
            self.clear()
        if not isinstance(key, str | bytes) or len(key) <= _LONGEST_REMEMBERED:
            self[key] = row
        return row


class _FieldMatcher:
    """`conditions` has each override's for this field, or None."""

    def __init__(self, conditions: tuple[Condition | None, ...]) -> None:
        self._conditions = conditions
        own = [each for each in conditions if each is not None]
        operands = {operand for each in own for operand in each.operands}
        self._listed = {
            each: each for each in (None, *operands) if not isinstance(each, int | float)
        }
        self._numbers = sorted(each for each in operands if isinstance(each, int | float))
        self._prefixes = {each.prefix for each in own if each.prefix}
        self._lengths = sorted({len(each) for each in self._prefixes}, reverse=True)
        self._only_texts = not self._prefixes and all(isinstance(each, str) for each in operands)
        # A number of each rank: below the first that is named, that one, just above it, and so on.
        self._ranked = [-inf, *(n for each in self._numbers for n in (each, nextafter(each, inf)))]
        self._by_kind = Memo(self._judge)
        self._by_value = Memo(self._row)
        self._by_rank = Memo(lambda rank: self._row(self._ranked[rank] if rank >= 0 else None))

    def rows(self, values: Sequence[Any]) -> bytes:
        """Each value's row, end to end."""
        kinds = set(map(type, values)) - {NoneType}
        if kinds <= {str} and self._only_texts:
            values = list(map(self._listed.get, values, repeat(_UNLISTED)))
        if kinds <= {str, bytes, bool}:  # With a number among the keys, True would be 1.
            return b"".join(map(self._by_value.__getitem__, values))
        numbers, odd = list(values), []
        if not kinds <= _NUMBERS:
            odd = [at for at, each in enumerate(values) if type(each) not in _NUMBERS]
        for at in odd:
            numbers[at] = None
        try:
            rows = list(map(self._by_rank.__getitem__, self._ranks(numbers)))
        except OverflowError:
            return b"".join(map(self._row, values))
        for at in odd:
            value = values[at]
            rows[at] = self._by_value[_UNLISTED if type(value) in (list, dict) else value]
        return b"".join(rows)

    def _ranks(self, values: Sequence[float | None]) -> list[int]:
        """A missing one has -1. Only numbers beyond all that a policy can name are rounded."""
        numbers, named = np.array(values, np.float64), np.array(self._numbers, np.float64)
        found = named.searchsorted(numbers) + named.searchsorted(numbers, "right")
        ranks: list[int] = np.where(np.isnan(numbers), -1, found).tolist()
        return ranks

    def _row(self, value: Any) -> bytes:
        return self._by_kind[tuple(map(self._kind, readings_of(value)))]

    def _kind(self, reading: Reading) -> Reading:
        """A value that meets the same conditions."""
        if reading in self._listed:
            return reading
        if isinstance(reading, str):
            for length in self._lengths:
                if (start := reading[:length]) in self._prefixes:
                    return start + "\ud800"  # No policy can hold this character.
        elif not isinstance(reading, bytes):
            numbers = self._numbers
            return self._ranked[bisect_left(numbers, reading) + bisect_right(numbers, reading)]
        return OTHER

    def _judge(self, readings: Readings) -> bytes:
        return bytes(each is None or each.holds_for(readings) for each in self._conditions)


_field_matcher = lru_cache(maxsize=64)(_FieldMatcher)  # A tuner's versions share them.


class Matcher:
    def __init__(self, policy: Policy, decoder: Decoder) -> None:
        self._width = len(policy.overrides)
        fields = dict.fromkeys(field for each in policy.overrides for field in each.conditions)
        self.locations = [Location(field, decoder) for field in fields]
        self.pointers = [each.pointer for each in self.locations if each.pointer]
        """The fields that are in the message itself, which its reader must give."""
        self._matchers = [
            _field_matcher(tuple(each.conditions.get(field) for each in policy.overrides))
            for field in fields
        ]

    def matches(
        self,
        pointed: Iterable[Sequence[Any]],
        keys: Sequence[bytes | None],
        headers: Sequence[Headers | None],
    ) -> Bools:
        """A row an output, and a column an override. `pointed` has a column for each pointer."""
        matches, columns = np.ones((len(keys), self._width), np.bool_), iter(pointed)
        for location, matcher in zip(self.locations, self._matchers, strict=True):
            values = next(columns) if location.pointer else _outside(location, keys, headers)
            matches &= np.frombuffer(matcher.rows(values), np.bool_).reshape(matches.shape)
        return matches


def _outside(
    location: Location, keys: Sequence[bytes | None], headers: Sequence[Headers | None]
) -> Sequence[Any]:
    def value(key: bytes | None, own: Headers | None) -> Any:
        try:
            return location.get(None, key, own)
        except BadMessageError:  # A key that cannot be read is missing, and spoils no output.
            return None

    if location.text.startswith("header:"):
        return list(map(header, headers, repeat(location.text.removeprefix("header:"))))
    return list(map(value, keys, headers))
