"""The periods that can be chosen, which are the scorer's windows, and times as people read them."""

from datetime import datetime, tzinfo
from typing import NamedTuple

from taxoroute.figures.windows import DAY, HOUR, MINUTE, SECOND, WINDOWS
from taxoroute.ledger.join import Lifetimes
from taxoroute.prose import counted

_STEPS = (SECOND, 10 * SECOND, MINUTE, 5 * MINUTE, HOUR, 6 * HOUR, DAY)
_MOST_POINTS = 60
_LAST_SECOND = 2**37
_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND, "millisecond": 1}


class Period(NamedTuple):
    name: str
    window: int
    """Its position in `WINDOWS`."""
    length: int
    step: int
    """How long a point of its charts is."""

    @property
    def title(self) -> str:
        return "last 24 hours" if self.length == DAY else f"last {duration(self.length)}"


def periods_of(lifetimes: Lifetimes) -> dict[str, Period]:
    """A window that is no shorter than the horizon would only repeat `all`."""
    return {
        name: Period(name, window, length or lifetimes.horizon, _step(length or lifetimes.horizon))
        for window, (name, length) in enumerate(WINDOWS.items())
        if length is None or length < lifetimes.horizon
    }


def _step(length: int) -> int:
    fitting = (step for step in _STEPS if length <= step * _MOST_POINTS)
    return next(fitting, -(-length // (_MOST_POINTS * DAY)) * DAY)


def duration(milliseconds: int) -> str:
    """Exactly, to follow "the last" or "each"."""
    unit, size = next(each for each in _UNITS.items() if milliseconds % each[1] == 0)
    return unit if milliseconds == size else counted(milliseconds // size, unit)


class Times(NamedTuple):
    """Writes times in the reader's zone."""

    zone: tzinfo

    def day(self, at: int) -> str:
        moment = self._local(at)
        return f"{moment.day} {moment:%b}"

    def hour(self, at: int, step: int = MINUTE) -> str:
        moment = self._local(at)
        return f"{moment:%H:%M:%S}" if step < MINUTE else f"{moment:%H:%M}"

    def moment(self, at: int, step: int = MINUTE) -> str:
        return f"{self.day(at)} {self.hour(at, step)}"

    def between(self, start: int, end: int, step: int) -> str:
        until = self.hour if self.day(start) == self.day(end) else self.moment
        return f"{self.moment(start, step)} to {until(end, step)}"

    def _local(self, at: int) -> datetime:
        """A record can carry any time, even one that no calendar has."""
        return datetime.fromtimestamp(min(max(at // SECOND, 0), _LAST_SECOND), self.zone)
