"""What the tuner would do once a plan is published: its own step, tried on today's labels."""

import time
from contextlib import closing
from datetime import timedelta
from typing import Any, NamedTuple

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.reading import read_topic
from taxoroute.ledger.join import Lifetimes
from taxoroute.ledger.reader import unpack_all
from taxoroute.policy import Policy
from taxoroute.policy.history import History
from taxoroute.policy.version import TUNER
from taxoroute.problems import Problem
from taxoroute.publishing.plan import Plan
from taxoroute.publishing.replay import Moves
from taxoroute.tuner.acting_tuner import earliest_of_use
from taxoroute.tuner.background import at_once
from taxoroute.tuner.feedback import Feedback
from taxoroute.tuner.store import AuditStore
from taxoroute.tuning.holding.controller import LEAST_LABELS

_MOST_STEPS = 10
_FIRST_OFFSETS, _GROWTH, _READING_SECONDS = 1000, 4, 8


class Forecast(NamedTuple):
    policy: Policy
    """Where the tuner would come to rest. It is the plan's own if the tuner would move nothing."""
    labels: int
    is_whole: bool
    """False if the ledger is too long to wait for, so that only its newest part was read."""
    waits: bool
    """Some budget has too few labels for the tuner to act on."""
    moves: dict[str, Any] | None
    """Where recent outputs would go then, against the policy in force. As `Plan.moves`."""


def forecast(plan: Plan) -> Forecast | Problem | None:
    """None if the plan changes nothing, or no budget is held. A problem stops no publish."""
    policy = plan.policy
    if not (plan.before and plan.changes and policy.held_series and policy.spec.audit_rate):
        return None
    try:
        return _forecast(plan, plan.before)
    except TaxorouteError as error:
        return error.problem.within("the tuner may move any threshold, and was not tried: ")


def _forecast(plan: Plan, before: Policy) -> Forecast:
    """A busy ledger takes hours to read. So ever more of its end is tried, while that is quick."""
    cluster, settings = plan.config.cluster, plan.config.settings
    lifetimes = Lifetimes.of(settings.label_horizon, settings.label_wait)
    interval = max(settings.tuner_interval // timedelta(milliseconds=1), 1)
    history, now, last = plan.config.history.copy(), time.time_ns() // 1_000_000, _FIRST_OFFSETS
    history.append(plan.policy.published(), now)
    while True:
        with (
            closing(AuditStore(lifetimes, interval)) as store,
            closing(Feedback(store, history, interval, at_once)) as feedback,
        ):
            began = time.monotonic()
            is_whole = _read(cluster, feedback, earliest_of_use(feedback, lifetimes, now), last)
            if is_whole or (time.monotonic() - began) * _GROWTH > _READING_SECONDS:
                policy, labels = _come_to_rest(feedback, history, now, interval)
                break
        last *= _GROWTH
    moves = None
    if policy and plan.recent.values:
        moves = Moves(before, policy, settings).add([plan.recent]).report()
    waits = min(labels) < LEAST_LABELS
    return Forecast(policy or plan.policy, sum(labels), is_whole, waits, moves)


def _read(cluster: Cluster, feedback: Feedback, since: int, last: int) -> bool:
    """The last offsets of each partition. Gives whether there are no earlier ones of use."""
    ledger = cluster.topic(cluster.settings.ledger_topic)
    ledger.require("Read")
    # Uncommitted too, so that an open transaction holds up no rollback. A repeat counts once.
    for batch in read_topic(cluster, ledger.name, since=since, last=last, uncommitted=True):
        for each in unpack_all(batch):
            feedback.take(each.record, each.at)
    firsts, ends = cluster.offsets(ledger, since), cluster.offsets(ledger, "latest")
    return all(ends[number] - first <= last for number, first in firsts.items())


def _come_to_rest(
    feedback: Feedback, history: History, now: int, interval: int
) -> tuple[Policy | None, list[int]]:
    """The tuner's last policy, if it makes any, and how many labels each budget has."""
    policy = None
    for _ in range(_MOST_STEPS):
        now += interval
        reviews = feedback.review(now)
        if (proposal := feedback.propose(reviews, now)) is None:
            break
        policy = proposal.policy
        history.append(policy.published(), now, TUNER)
        feedback.published()
    return policy, [each.labels for each in reviews if each.has_traffic] or [0]
