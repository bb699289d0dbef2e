"""How long messages wait in triage, by the same facts that say whether they are open."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import orjson

from taxoroute.console.index import Index
from taxoroute.figures.windows import DAY

TABLES = """
CREATE INDEX waits ON messages (first, since, settled_at, open, department) WHERE queue = 'triage';
"""
PERCENTILES = 50, 95
_UNITS = {"d": 86_400, "h": 3600, "min": 60, "s": 1}
# An undo does not start a wait anew, and a later move between departments does not lengthen it.
_WAITS = """
SELECT department, open, json_group_array(max(0, iif(open, ?1, coalesce((
    SELECT min(sent_at) FROM orders INDEXED BY orders_by_message WHERE digest = m.digest
    AND from_triage AND cause IS NULL AND sent_at BETWEEN since AND settled_at
), settled_at)) - first))
FROM messages m INDEXED BY waits WHERE queue = 'triage' AND (open OR settled_at IS NOT NULL) AND {}
GROUP BY 1, 2
"""


class Wait(NamedTuple):
    milliseconds: int
    is_least: bool
    """Whether so many still wait that it will turn out longer."""

    def __str__(self) -> str:
        """In two units, since 119 minutes are not "1 hour"."""
        rest, parts = round(self.milliseconds / 1000), list[tuple[int, str]]()
        for unit, size in _UNITS.items():
            count, rest = divmod(rest, size)
            parts += [(count, unit)] if count or parts else []
        return " ".join(f"{count} {unit}" for count, unit in parts[:2] if count) or "0 s"


@dataclass
class Waits:
    """In milliseconds. Those of open messages are as long as they have become by now."""

    settled: list[int] = field(default_factory=list)
    open: list[int] = field(default_factory=list)

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        whole = cls()
        for each in parts:
            whole.settled += each.settled
            whole.open += each.open
        return whole

    @property
    def count(self) -> int:
        return len(self.settled) + len(self.open)

    @cached_property
    def percentiles(self) -> list[Wait | None]:
        """Those of `PERCENTILES`, by Kaplan and Meier's estimate.

        To leave open messages out would hide the oldest, and to take their waits as ended would
        let a rush of new ones pass for quick work. So each counts as longer than it is so far.
        """
        if not self.count:
            return [None for _ in PERCENTILES]
        waits = np.array(self.settled + self.open)
        order = waits.argsort(kind="stable")
        waits, is_settled = waits[order], order < len(self.settled)
        still_waiting = np.cumprod(1 - is_settled / np.arange(self.count, 0, -1))
        found: list[Wait | None] = []
        for percentile in PERCENTILES:
            if (reached := waits[still_waiting <= 1 - percentile / 100 + 1e-9]).size:
                found.append(Wait(int(reached[0]), is_least=False))
            else:
                so_far = waits[math.ceil(self.count * percentile / 100) - 1]
                found.append(Wait(int(waits[is_settled].max(initial=so_far)), is_least=True))
        return found


def waits_begun(index: Index, start: int, end: int, now: int) -> dict[str, Waits]:
    """Of the messages that came in this time, by their likeliest department."""
    return _read(index, "first >= ?2 AND first < ?3", now, start, end)


def open_before(index: Index, start: int, now: int) -> dict[str, Waits]:
    return _read(index, "open AND first < ?2", now, start)


def recent_waits(index: Index, now: int) -> Waits:
    """Of the messages that are open, or were settled within a day."""
    return Waits.joined(_read(index, "(open OR settled_at > ?2)", now, now - DAY).values())


def _read(index: Index, condition: str, now: int, *times: int) -> dict[str, Waits]:
    found: defaultdict[str, Waits] = defaultdict(Waits)
    for department, is_open, waits in index.rows(_WAITS.format(condition), now, *times):
        own = found[department]
        (own.open if is_open else own.settled).extend(orjson.loads(waits))
    return found
