"""The history as the policy's pages show it, however many versions the tuner has added."""

from collections.abc import Iterator
from itertools import chain, dropwhile, groupby, islice, takewhile
from threading import Event
from typing import NamedTuple

from taxoroute.kafka.live_config import LiveConfig
from taxoroute.policy import Policy
from taxoroute.policy.history import History
from taxoroute.policy.version import TUNER, Version

_CHECKED_AHEAD = 200


class Standing(NamedTuple):
    ruling: Version
    persons: Version

    @property
    def in_force(self) -> Policy:
        return self.ruling.policy

    @property
    def base(self) -> Policy:
        return self.persons.policy


class Run(NamedTuple):
    """One version, or several of the tuner's in a row."""

    newest: Version
    oldest: Version
    size: int


def standing_in(history: History) -> Standing | None:
    ruling, persons = history.ruling, history.persons_version
    return Standing(ruling, persons) if ruling and persons else None


def accepted_with_id(history: History, policy_id: str) -> Version | None:
    """When it last took effect. People's are searched first, since there are few of them."""
    versions = chain(history.by_people(), reversed(history.versions))
    return next((v for v in versions if v.policy_id == policy_id and v.is_accepted), None)


def by_people_since(history: History, version: Version) -> list[Version]:
    """Oldest first."""
    newer = takewhile(lambda each: each is not version, reversed(history.versions))
    return [each for each in newer if each.author != TUNER and each.is_accepted][::-1]


def runs(history: History, start: Version | None, *, fold: bool) -> Iterator[Run]:
    """Newest first. Under `fold`, what the tuner published in a row is one run."""
    older = dropwhile(lambda each: start and each is not start, reversed(history.versions))
    for named_tuner, group in groupby(
        (each for each in older if not each.lost), lambda each: each.author == TUNER
    ):
        run = list(group)
        if fold and named_tuner and run[1:] and run[0].by_tuner and run[-1].by_tuner:
            yield Run(run[0], run[-1], len(run))
        else:
            yield from (Run(each, each, 1) for each in run)


def check_ahead(config: LiveConfig, stop: Event) -> None:
    """A job that readies the first pages of the history. Later ones are checked as they come."""
    while not (config.history.versions or stop.wait(0.25)):
        pass
    for run in islice(runs(config.history, None, fold=True), _CHECKED_AHEAD):
        if not run.newest.refusal and run.newest.policy_id and stop.wait(0.01):
            return
    stop.wait()
