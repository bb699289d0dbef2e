"""The policies that took effect within the label horizon, for the marks on the charts."""

from collections.abc import Iterable
from typing import NamedTuple

from taxoroute.calibration.learned import Learned
from taxoroute.policy import DEFAULT_MODEL
from taxoroute.policy.calibrations import calibration_of
from taxoroute.policy.document import Document
from taxoroute.policy.history import History
from taxoroute.policy.version import Version

_VERSIONS_PER_TURN = 10


class PolicyChange(NamedTuple):
    at: int
    by_tuner: bool
    author: str
    note: str
    learned: frozenset[str] = frozenset()
    """The models for which the tuner published a new calibration with it."""


class ChangeKinds(NamedTuple):
    by_people: list[PolicyChange]
    moves: list[PolicyChange]
    calibrations: list[PolicyChange]


def by_kind(changes: Iterable[PolicyChange], model: str) -> ChangeKinds:
    """As one model sees them: a calibration for another is just a move."""
    kinds = ChangeKinds([], [], [])
    for each in changes:
        own = kinds.calibrations if model in each.learned else kinds.moves
        (own if each.by_tuner else kinds.by_people).append(each)
    return kinds


def learned_in(document: Document) -> dict[str, Learned]:
    """By model, what the tuner recorded of its calibration. The document must be valid."""
    return {
        name: Learned.model_validate(data["learned"], extra="ignore")
        for name in (DEFAULT_MODEL, *document.get("models", {}))
        if (data := calibration_of(document, name)) and data.get("learned")
    }


class PolicyChanges:
    """Whether a version was accepted is slow to tell, so one thread works that out beforehand."""

    def __init__(self, history: History, horizon: int) -> None:
        self._history, self._horizon = history, horizon
        self._read = 0
        self._last_read: list[Version] = []
        self._changes: list[PolicyChange] = []
        self._learned: dict[str, Learned] | None = None

    def read_on(self, now: int) -> bool:
        """Look at some more versions, and say whether those were the last."""
        versions, oldest = self._history.versions, now - self._horizon
        if versions[self._read - 1 : self._read] != self._last_read:  # The topic was replaced.
            self._read, self._changes, self._learned = 0, [], None
        while self._read < len(versions) and versions[self._read].timestamp < oldest:
            self._read += 1
        some = versions[self._read : self._read + _VERSIONS_PER_TURN]
        self._read += len(some)
        self._last_read = versions[self._read - 1 : self._read]
        if self._changes and self._changes[0].at < oldest:
            self._changes = self.since(oldest)
        self._changes += [self._change(each) for each in some if each.is_accepted and not each.echo]
        return self._read == len(versions)

    def since(self, start: int) -> list[PolicyChange]:
        """In the order in which they took effect."""
        return [each for each in self._changes if each.at > start]

    def _change(self, version: Version) -> PolicyChange:
        if (before := self._learned) is None:
            earlier = self._history.before(version)
            before = learned_in(earlier.document()) if earlier else {}
        self._learned = now = learned_in(version.document())
        new = frozenset(name for name in now if version.by_tuner and now[name] != before.get(name))
        return PolicyChange(version.timestamp, version.by_tuner, version.author, version.note, new)
