"""The policies that took effect within the label horizon, for the marks on the charts."""

from typing import NamedTuple

from taxoroute.policy.history import History

_VERSIONS_PER_TURN = 10


class Change(NamedTuple):
    at: int
    by_tuner: bool
    author: str
    note: str


class Changes:
    """Whether a version was accepted is slow to tell, so one thread works that out beforehand."""

    def __init__(self, history: History, horizon: int) -> None:
        self._history, self._horizon = history, horizon
        self._read, self._first = 0, history.versions[:1]
        self._changes: list[Change] = []

    def read_on(self, now: int) -> bool:
        """Look at some more versions, and say whether those were the last."""
        versions, oldest = self._history.versions, now - self._horizon
        if versions[:1] != self._first:  # The topic was replaced.
            self._read, self._first, self._changes = 0, versions[:1], []
        while self._read < len(versions) and versions[self._read].timestamp < oldest:
            self._read += 1
        some = versions[self._read : self._read + _VERSIONS_PER_TURN]
        self._read += len(some)
        if self._changes and self._changes[0].at < oldest:
            self._changes = self.since(oldest)
        self._changes += [
            Change(each.timestamp, each.by_tuner, each.author, each.note)
            for each in some
            if each.is_accepted and not each.echo
        ]
        return self._read == len(versions)

    def since(self, start: int) -> list[Change]:
        """In the order in which they took effect."""
        return [each for each in self._changes if each.at > start]
