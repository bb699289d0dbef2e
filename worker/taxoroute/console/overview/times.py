"""Times as people read them."""

import datetime as dt
from typing import NamedTuple

from taxoroute.figures.windows import MINUTE, SECOND

_LAST_SECOND = 2**37


class Times(NamedTuple):
    """Writes times in the reader's zone."""

    zone: dt.tzinfo

    def date(self, at: int) -> dt.date:
        return self._local(at).date()

    def midnight(self, date: dt.date) -> int:
        """When that day begins, even where the clocks skip its first hour."""
        return round(dt.datetime.combine(date, dt.time(), self.zone).timestamp()) * SECOND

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

    def _local(self, at: int) -> dt.datetime:
        """A record can carry any time, even one that no calendar has."""
        return dt.datetime.fromtimestamp(min(max(at // SECOND, 0), _LAST_SECOND), self.zone)
