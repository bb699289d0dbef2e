"""The policies that took effect within the label horizon, for the marks on the charts."""

from typing import NamedTuple

from taxoroute.policy.history import History
from taxoroute.policy.version import Version

_VERSIONS_PER_TURN = 10


class PolicyChange(NamedTuple):
    at: int
    by_tuner: bool
    author: str
    note: str


class PolicyChanges:
    """Whether a version was accepted is slow to tell, so one thread works that out beforehand."""

    def __init__(self, history: History, horizon: int) -> None:
        self._history, self._horizon = history, horizon
        self._read = 0
        self._last_read: list[Version] = []
        self._changes: list[PolicyChange] = []

    def read_on(self, now: int) -> bool:
        """Look at some more versions, and say whether those were the last."""
        versions, oldest = self._history.versions, now - self._horizon
        if versions[self._read - 1 : self._read] != self._last_read:  # The topic was replaced.
            self._read, self._changes = 0, []
        while self._read < len(versions) and versions[self._read].timestamp < oldest:
            self._read += 1
        some = versions[self._read : self._read + _VERSIONS_PER_TURN]
        self._read += len(some)
        self._last_read = versions[self._read - 1 : self._read]
        if self._changes and self._changes[0].at < oldest:
            self._changes = self.since(oldest)
        self._changes += [
            PolicyChange(each.timestamp, each.by_tuner, each.author, each.note)
            for each in some
            if each.is_accepted and not each.echo
        ]
        return self._read == len(versions)

    def since(self, start: int) -> list[PolicyChange]:
        """In the order in which they took effect."""
        return [each for each in self._changes if each.at > start]
