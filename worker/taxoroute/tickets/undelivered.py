"""Searching the ledger for tickets that reached no topic, because all their answers were shadows.

Under a `share`, that befalls some of the ids that are between their two answers when it changes.
"""

import time
from collections.abc import Iterable, Iterator
from itertools import repeat
from math import inf
from typing import NamedTuple

from taxoroute.figures.contributions import LIVE_ANSWER_WAIT
from taxoroute.kafka.cluster import Cluster, Moment
from taxoroute.ledger import DecisionRecord, LabelRecord
from taxoroute.ledger.join import Decision, decisions_in
from taxoroute.ledger.reader import LedgerReader, Logged
from taxoroute.policy.history import History

_MOST_REMEMBERED = 500_000


class UndeliveredTicket(NamedTuple):
    id: str
    answer: Decision
    """That of the model which routes the id now, or else the newest."""


class OutOfTimeError(Exception):
    """The search was not done by its deadline."""


def find_undelivered(
    cluster: Cluster,
    history: History,
    since: int,
    *,
    delivered_since: Moment = "earliest",
    deadline: float = inf,
    as_of: int | None = None,
) -> list[UndeliveredTicket]:
    """Those answered since this time, oldest first. `deadline` is by `time.monotonic`.

    A live answer must have been overdue `as_of` the time up to which the outputs have been routed.
    """
    overdue = (as_of or time.time() * 1000) - LIVE_ANSWER_WAIT
    reader = LedgerReader(cluster)
    lone = _lone_answers(_until(deadline, reader.read(since=since)), history)
    if lone:  # Their deliveries may be older, or have been forgotten on the way.
        records = reader.about(lone, containing=b"", since=delivered_since)
        for logged in _until(deadline, records):
            for id_ in _delivered(logged, history):
                lone.pop(id_, None)
    found = []
    for id_, answers in lone.items():
        # Once the model that routes an id has answered it in shadow, nothing is still to come.
        own = [each for each in answers if _routes_now(history, each.model, id_)]
        if own or answers[0].at <= overdue:
            found.append(UndeliveredTicket(id_, (own or answers)[-1]))
    return sorted(found, key=lambda each: each.answer.at)


def _lone_answers(records: Iterable[Logged], history: History) -> dict[str, list[Decision]]:
    """By id. Only the latest deliveries are remembered, which bounds the memory."""
    lone: dict[str, list[Decision]] = {}
    newer, older = set[str](), set[str]()
    for logged in records:
        for id_ in _delivered(logged, history):
            newer.add(id_)
            lone.pop(id_, None)
        if isinstance(record := logged.record, DecisionRecord) and not newer.issuperset(record.ids):
            decisions = decisions_in(record, logged.at, repeat(0))
            for id_, decision in zip(record.ids, decisions, strict=True):
                if id_ not in newer and id_ not in older:
                    lone.setdefault(id_, []).append(decision)
        if len(newer) > _MOST_REMEMBERED:
            newer, older = set(), newer
    return lone


def _delivered(logged: Logged, history: History) -> list[str]:
    """The ids that a record routes or moves. A shadow run's are meant to reach no topic."""
    record = logged.record
    if isinstance(record, LabelRecord):
        return [each.id for each in record.labels if each.move]
    if not history.knows(record.policy):
        return record.ids
    judge = history.judge(record.policy)
    answers = zip(record.ids, record.models or repeat(record.model), strict=False)
    return [id_ for id_, model in answers if not judge.is_shadowed(model, id_)]


def _routes_now(history: History, model: str, id_: str) -> bool:
    return history.ruling is not None and not history.ruling.policy.judge.is_shadowed(model, id_)


def _until(deadline: float, records: Iterable[Logged]) -> Iterator[Logged]:
    for logged in records:
        if time.monotonic() > deadline:
            raise OutOfTimeError
        yield logged
