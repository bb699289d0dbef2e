"""Counts, shares, lists and times as they stand in a sentence."""

from collections.abc import Iterable
from datetime import UTC, datetime

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))

_ESCAPES = {code: ascii(chr(code))[1:-1] for code in (*range(0x20), *range(0x7F, 0xA0))}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float | None, absent: str = "–") -> str:
    """A measured share. It is never rounded to none or to all: one in 5,000 is not "0.0%"."""
    if share is None:
        return absent
    text = f"{share:.1%}"
    if text == "0.0%" and share > 0:
        return "<0.1%"
    return ">99.9%" if text == "100.0%" and share < 1 else text


def stated_percent(share: float, digits: int = 6) -> str:
    """A share that someone chose, such as a budget, with the digits that they gave it."""
    return f"{float(f'{100 * share:.{digits}g}'):g}%"


def listed(names: Iterable[str], most: int = 6) -> str:
    """The first few names, and how many more there are."""
    everything = list(names)
    shown, more = ", ".join(everything[:most]), len(everything) - most
    return f"{shown} and {more:,} more" if more > 0 else shown


def quoted(names: Iterable[str], most: int = 10) -> str:
    """As `listed`, for users' text, whose spaces and commas must show."""
    return listed(map(repr, names), most)


def inert(text: str) -> str:
    """Names and notes come from any producer, so control characters are shown, not obeyed."""
    return text.translate(_ESCAPES)


def span(seconds: float) -> str:
    """A length of time, in its largest unit."""
    unit, size = next((each for each in _UNITS if seconds >= each[1]), ("second", 1))
    return counted(int(max(seconds, 0) // size), unit)


def duration(milliseconds: int) -> str:
    """A length of time exactly, to follow "the last" or "each"."""
    units = [(unit, 1000 * seconds) for unit, seconds in (*_UNITS, ("second", 1))]
    unit, size = next((each for each in units if milliseconds % each[1] == 0), ("millisecond", 1))
    return unit if milliseconds == size else counted(milliseconds // size, unit)


def moment(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
