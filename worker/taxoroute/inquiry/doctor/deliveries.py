"""Tickets that reached no topic, because all their answers were shadows."""

import reprlib
import time

from taxoroute.inquiry.doctor.findings import Finding, Findings, Level
from taxoroute.kafka.cluster import Cluster
from taxoroute.policy.history import History
from taxoroute.prose import counted, duration, listed, moment
from taxoroute.publishing.unrouted import may_leave_unrouted
from taxoroute.tickets.undelivered import OutOfTimeError, UndeliveredTicket, find_undelivered

_SECONDS = 10
_MINUTE, _HOUR, _DAY = 60_000, 3_600_000, 86_400_000
_PERIODS = {10 * _MINUTE: "10m", _HOUR: "1h", _DAY: "1d", 7 * _DAY: "7d"}
_MOST_IDS = 20


def had_shadow_answers(history: History) -> bool:
    """Under any policy that was in force in the longest period that is searched."""
    since = time.time() * 1000 - max(_PERIODS)
    for version in history.by_people():
        if may_leave_unrouted(version.untuned()):
            return True
        if version.timestamp < since:
            break
    return False


def check_deliveries(cluster: Cluster, history: History) -> Findings:
    if not cluster.topic(cluster.settings.ledger_topic).readable:
        yield Finding(Level.SKIPPED, f"{cluster.settings.ledger_topic} cannot be read")
        return
    period, found = _search(cluster, history)
    if found:
        ids = listed((reprlib.repr(each.id) for each in reversed(found)), _MOST_IDS)
        text = (
            f"{counted(len(found), 'ticket')} of the last {duration(period)} reached no topic, "
            f"having only shadow answers (the newest at {moment(found[-1].answer.at)}): {ids}"
        )
        remedy = f"deliver them with `taxoroute reassign --unrouted --since {_PERIODS[period]}`"
        # A shadow model may be meant to answer ids of its own, but a share never is.
        is_by_share = any(history.judge(each.answer.policy).canary for each in found)
        yield Finding(Level.PROBLEM if is_by_share else Level.WARNING, text, remedy)
    elif period:
        yield Finding(Level.OK, f"no ticket of the last {duration(period)} has only shadow answers")
    if period < max(_PERIODS):
        text = (
            f"{_SECONDS} seconds were too few to search {'further' if period else 'the ledger'}. "
            "`taxoroute reassign --unrouted --dry-run` takes the time that it needs"
        )
        yield Finding(Level.SKIPPED, text)


def _search(cluster: Cluster, history: History) -> tuple[int, list[UndeliveredTicket]]:
    """The longest period for which there was time, and what it holds."""
    now, deadline = int(time.time() * 1000), time.monotonic() + _SECONDS
    ledger = cluster.topic(cluster.settings.ledger_topic)
    starts = {period: cluster.offsets(ledger, now - period) for period in _PERIODS}
    searched, found = 0, []
    # Of the periods that hold the same records, only the longest is read.
    for period in {tuple(at.items()): period for period, at in starts.items()}.values():
        try:
            found = find_undelivered(
                cluster, history, now - period, delivered_since=now - 2 * period, deadline=deadline
            )
        except OutOfTimeError:
            break
        searched = period
    return searched, found
