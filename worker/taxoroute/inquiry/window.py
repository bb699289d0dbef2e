"""A period of ledger time that ends now, and means what a window of the scorer's means."""

import time
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple, Self

from taxoroute.figures.windows import HOUR, tick_length
from taxoroute.ledger.join import Lifetimes
from taxoroute.ledger.reader import Extent
from taxoroute.prose import counted, moment
from taxoroute.settings import Settings, spelling


class Window(NamedTuple):
    """Times are in milliseconds since the epoch."""

    start: int
    """What happened after this is in the window."""
    length: int
    now: int
    clock: int
    """The scorer's last tick. What has expired by then is in no window."""
    lifetimes: Lifetimes

    @classmethod
    def ending(cls, now: int, length: int, lifetimes: Lifetimes) -> Self:
        """It moves by ticks, as the scorer's do, unless it is so short that a tick would matter."""
        clock = now - now % tick_length(lifetimes)
        start = (clock if length >= HOUR else now) - length
        return cls(max(start, 0), length, now, clock, lifetimes)

    @classmethod
    def last(cls, length: timedelta, settings: Settings) -> Self:
        lifetimes = Lifetimes.of(settings.label_horizon, settings.label_wait)
        return cls.ending(round(time.time() * 1000), length // timedelta(milliseconds=1), lifetimes)

    @property
    def previous_start(self) -> int:
        """Of the period before, which is as long."""
        return max(self.start - self.length, 0)

    def shortfall(self, start: int, extent: Extent) -> str | None:
        """Why not all that was decided after this time can be counted."""
        expired = self.clock - self.lifetimes.horizon
        if extent.begins is not None and extent.begins > max(start, expired):
            if extent.cut:
                return f"Kafka has deleted ledger records from before {moment(extent.begins)}"
            return f"the ledger begins at {moment(extent.begins)}"
        if expired > start:
            return f"decisions from before {moment(expired)} are past {spelling('label_horizon')}"
        return None

    def cautions(self, extent: Extent) -> Iterator[str]:
        if cause := self.shortfall(self.start, extent):
            yield f"only part of the period is covered: {cause}"
        if extent.damaged:
            yield (
                f"passed over {counted(extent.damaged, 'damaged ledger record')}, as the scorer "
                "does. Only taxoroute's router may write to the ledger"
            )

    def why_empty(self, settings: Settings, extent: Extent) -> str:
        if extent.begins is None:
            return (
                f"{settings.ledger_topic} is empty. Check --app-id, and ask `taxoroute doctor` "
                "whether a router is at work"
            )
        return (
            f"{settings.ledger_topic} has no decision since {moment(self.start)}. Give a longer "
            "--since, or ask `taxoroute doctor` whether a router is at work"
        )
