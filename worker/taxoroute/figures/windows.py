"""The stretches of ledger time that figures are counted over. Each ends now."""

import time
from datetime import timedelta
from typing import NamedTuple, Self

from taxoroute.ledger.join import Lifetimes
from taxoroute.prose import duration
from taxoroute.settings import Settings

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

WINDOWS: dict[str, int | None] = {"1h": HOUR, "24h": DAY, "all": None}


_STEPS = (SECOND, 10 * SECOND, MINUTE, 5 * MINUTE, HOUR, 6 * HOUR, DAY)
_MOST_POINTS = 60


def tick_length(lifetimes: Lifetimes) -> int:
    """The step by which windows move. Lifetimes of seconds, as in a trial, need a finer one."""
    return MINUTE if min(lifetimes) >= HOUR else SECOND


class Window(NamedTuple):
    """One of `WINDOWS` or `WEEK`, under a label horizon."""

    name: str
    position: int
    length: int

    @property
    def title(self) -> str:
        return "last 24 hours" if self.length == DAY else f"last {duration(self.length)}"

    @property
    def step(self) -> int:
        """How long a point of its charts is."""
        fitting = (step for step in _STEPS if self.length <= step * _MOST_POINTS)
        return next(fitting, -(-self.length // (_MOST_POINTS * DAY)) * DAY)


WEEK = Window("7d", len(WINDOWS), 7 * DAY)
"""Only the console counts it."""


def all_windows(horizon: int) -> dict[str, Window]:
    return {
        name: Window(name, position, min(length or horizon, horizon))
        for position, (name, length) in enumerate(WINDOWS.items())
    }


def distinct_windows(horizon: int) -> dict[str, Window]:
    """The console's, shortest first. One that reaches the horizon would only repeat `all`."""
    *shorter, whole = all_windows(horizon).values()
    fitting = (each for each in (*shorter, WEEK) if each.length < horizon)
    return {each.name: each for each in (*fitting, whole)}


class Lookback(NamedTuple):
    """A window of any length, at one moment. Times are in milliseconds since the epoch."""

    start: int
    """What happened after this is in the window."""
    length: int
    now: int
    clock: int
    """The last tick. What has expired by then is in no window."""
    lifetimes: Lifetimes

    @classmethod
    def ending(cls, now: int, length: int, lifetimes: Lifetimes) -> Self:
        """It moves by ticks, as `WINDOWS` do, unless it is so short that a tick would matter."""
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
