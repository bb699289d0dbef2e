"""A ticket's account, read from the ledger topic."""

import time
from collections import deque
from functools import partial

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.cluster import Cluster
from taxoroute.ledger.join import EMPTY, Decision, Lifetimes, events_about
from taxoroute.ledger.reader import LedgerReader
from taxoroute.policy.history import History
from taxoroute.tickets.account import MOST_MOVES, HeldMove, TicketAccount, TicketFacts, find_account

MOST_LATEST_DECISIONS = 10


def read_account(cluster: Cluster, history: History, typed: str) -> TicketAccount:
    """Raises if the ledger holds nothing about the id."""
    if account := find_account(typed, partial(_read_facts, cluster, history), history):
        return account
    raise TaxorouteError(
        f"{cluster.settings.ledger_topic} holds nothing about the id {typed!r}. Its output may not "
        "have been read yet, be older than the ledger, or be in `taxoroute dead-letters list`"
    )


def _read_facts(cluster: Cluster, history: History, id_: str) -> TicketFacts:
    """With the latest few decisions, besides all that count."""
    lifetimes = Lifetimes.of(cluster.settings.label_horizon, cluster.settings.label_wait)
    latest: deque[tuple[int, Decision]] = deque(maxlen=MOST_LATEST_DECISIONS)
    counting: list[tuple[int, Decision]] = []
    moves: deque[HeldMove] = deque(maxlen=MOST_MOVES)
    state, decided, moved = EMPTY, 0, 0
    for _, _, at, record in LedgerReader(cluster).about([id_], containing=id_.encode()):
        for event in events_about(id_, record, at):
            state = state.after(event, lifetimes, history.node)
            if isinstance(event, Decision):
                decided += 1
                latest.append((decided, event))
                if event in state.decisions:
                    counting = [each for each in counting if each[1] in state.decisions]
                    counting.append(latest[-1])
            elif event.sent.move:
                moved += 1
                moves.append(HeldMove(at, record.policy, event.sent.name, event.sent.move))
    decisions = [decision for _, decision in sorted({*latest, *counting})]
    return TicketFacts(
        id_,
        state,
        decisions,
        moves,
        expired_until=time.time_ns() // 1_000_000 - lifetimes.horizon,
        decisions_left_out=decided - len(decisions),
        moves_left_out=moved - len(moves),
    )
