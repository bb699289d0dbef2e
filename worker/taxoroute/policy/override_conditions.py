"""What an override asks of one field, and whether a value meets it."""

import re
import reprlib
from collections.abc import Iterable
from typing import Any, NamedTuple

MAX_NUMBER = 2**53 - 1
"""The policy's id is taken over JSON in which every number is a float."""

OPERATORS = ("at_least", "below", "prefix", "not", "exists")

Reading = str | float | bytes
"""A value as it is compared. True and false are bytes, since Python takes True for 1."""
Readings = tuple[Reading, ...]
"""None for a field that is missing or null, and two for a key or header that spells a number."""

OTHER = b"other"
"""A list, an object, or bytes that are not text."""

_JSON_NUMBER = re.compile(rb"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_TRUTHS = {True: b"true", False: b"false"}
_WORDS_FOR_TRUTHS = ("true", "false", "yes", "no", "y", "n", "on", "off", "1", "0")


def readings_of(value: Any) -> Readings:
    """Of a JSON value, or of the bytes of a key or a header."""
    if value is None:
        return ()
    if isinstance(value, bool):
        return (_TRUTHS[value],)
    if isinstance(value, str | int | float):
        return (value,)
    if not isinstance(value, bytes):
        return (OTHER,)
    try:
        text = value.decode()
    except UnicodeDecodeError:
        return (OTHER,)
    if _JSON_NUMBER.fullmatch(value):
        return text, float(text)
    return (text, value) if value in _TRUTHS.values() else (text,)


class Condition(NamedTuple):
    """All that is set must hold."""

    one_of: frozenset[Reading] | None = None
    none_of: frozenset[Reading] = frozenset()
    at_least: float | None = None
    below: float | None = None
    prefix: str | None = None
    exists: bool | None = None

    def holds(self, value: Any) -> bool:
        return self.holds_for(readings_of(value))

    def holds_for(self, readings: Readings) -> bool:
        if self.one_of is not None:
            return not self.one_of.isdisjoint(readings)
        return (
            self.exists in (None, bool(readings))
            and self.none_of.isdisjoint(readings)
            and (self.prefix is None or any(map(self._has_prefix, readings)))
            and (not self.bounds or any(map(self._is_in_range, readings)))
        )

    @property
    def bounds(self) -> list[float]:
        return [bound for bound in (self.at_least, self.below) if bound is not None]

    @property
    def operands(self) -> frozenset[Reading]:
        """Every value that it names, but for its prefix."""
        return self.none_of.union(self.one_of or (), self.bounds)

    def _has_prefix(self, reading: Reading) -> bool:
        return isinstance(reading, str) and reading.startswith(self.prefix or "")

    def _is_in_range(self, reading: Reading) -> bool:
        return (
            isinstance(reading, int | float)
            and (self.at_least is None or reading >= self.at_least)
            and (self.below is None or reading < self.below)
        )


def condition_of(written: Any) -> Condition:
    """From a value, a list or a map of operators. `ValueError` says what is wrong with it."""
    if not isinstance(written, dict):
        return Condition(one_of=_listed(written))
    if not written or not written.keys() <= set(OPERATORS):
        unknown = [key for key in written if key not in OPERATORS]
        cause = f"{reprlib.repr(unknown[0])} is no operator" if unknown else "the map is empty"
        raise ValueError(
            f"{cause}. Give a value, a list, or any of {', '.join(OPERATORS)}. "
            "For a field inside an object, make the pointer longer"
        )
    condition = Condition(
        none_of=_listed(written["not"]) if "not" in written else frozenset(),
        **{key: _operand(key, value) for key, value in written.items() if key != "not"},
    )
    if condition.exists is False and (condition.bounds or condition.prefix):
        raise ValueError("a missing field meets no other operator. Remove `exists: false`")
    if len(bounds := condition.bounds) == 2 and bounds[0] >= bounds[1]:
        raise ValueError(f"no number is at least {bounds[0]} and below {bounds[1]}. Mend one")
    return condition


def _operand(operator: str, value: Any) -> Any:
    if operator == "exists":
        is_sound, expected = isinstance(value, bool), "true or false"
    elif operator == "prefix":
        is_sound, expected = isinstance(value, str) and value != "", "some text; put it in quotes"
    else:
        is_sound, expected = type(value) in (int, float), "a number without quotes"
    if not is_sound:
        raise ValueError(f"`{operator}` is {reprlib.repr(value)}, but expected {expected}")
    _refuse_inexact([value])
    return value


def _listed(written: Any) -> frozenset[Reading]:
    values = written if isinstance(written, list) else [written]
    kinds = set(map(type, values))
    if not values:
        raise ValueError("the list is empty. Add a value, or remove the condition")
    if type(None) in kinds:
        raise ValueError(
            "a value is empty or null, and a field that is null counts as missing. "
            "Give a value, or use `exists`"
        )
    if not kinds <= {str, int, float, bool}:
        raise ValueError("a value must be text, a number, true or false. Write one flat list")
    texts = {value.lower() for value in values if type(value) is str}
    if bool in kinds and texts and texts.isdisjoint(_WORDS_FOR_TRUTHS):
        raise ValueError(
            "true or false stands among texts. Some YAML tools read no, yes, on and off so: "
            "put the word in quotes"
        )
    _refuse_inexact(values)
    return frozenset(reading for value in values for reading in readings_of(value))


def _refuse_inexact(values: Iterable[Any]) -> None:
    for value in values:
        if type(value) in (int, float) and not abs(value) <= MAX_NUMBER:
            raise ValueError(
                f"a number must lie within ±{MAX_NUMBER:,}, beyond which JSON loses digits. "
                "Send such a field as text, and put the value in quotes"
            )
