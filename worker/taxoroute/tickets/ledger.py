"""The recorded traffic of one id: its decisions, labels and moves on the ledger."""

from collections import defaultdict, deque
from operator import attrgetter
from typing import NamedTuple

from taxoroute.kafka.cluster import Cluster
from taxoroute.ledger import (
    Move,
)
from taxoroute.ledger.join import EMPTY, Decision, JoinState, Lifetimes, events_about
from taxoroute.ledger.reader import LedgerReader

MOST_DECISIONS = 10


class HeldMove(NamedTuple):
    at: int
    policy: str
    name: str | None
    move: Move


class IdHistory(NamedTuple):
    decisions: list[Decision]
    """The latest few and all that count, oldest first."""
    left_out: int
    """How many more decisions there are."""
    state: JoinState
    """What the scorer made of the id's records."""
    moves: list[HeldMove]
    """Its latest reassignments, oldest first."""
    moves_left_out: int


def read_id_history(cluster: Cluster, id_: str, lifetimes: Lifetimes, most_moves: int) -> IdHistory:
    latest: deque[tuple[int, Decision]] = deque(maxlen=MOST_DECISIONS)
    counting: dict[str, tuple[int, Decision]] = {}
    moves: deque[HeldMove] = deque(maxlen=most_moves)
    state, count, moved = EMPTY, 0, 0
    for _, _, at, record in LedgerReader(cluster).about([id_], containing=id_.encode()):
        for event in events_about(id_, record, at):
            state = state.after(event, lifetimes)
            if isinstance(event, Decision):
                count += 1
                latest.append((count, event))
                if event in state.decisions:
                    counting[event.model] = latest[-1]
            elif event.sent.move:
                moved += 1
                moves.append(HeldMove(at, event.policy, event.sent.name, event.sent.move))
    shown = sorted({*latest, *counting.values()})
    decisions = _as_they_came([decision for _, decision in shown])
    return IdHistory(decisions, count - len(shown), state, list(moves), moved - len(moves))


def _as_they_came(decisions: list[Decision]) -> list[Decision]:
    """The ledger sorts a batch by model, so those of each input partition are put back in order."""
    source = attrgetter("topic", "partition")
    queues: dict[object, deque[Decision]] = defaultdict(deque)
    for decision in sorted(decisions, key=attrgetter("offset")):
        queues[source(decision)].append(decision)
    return [queues[source(decision)].popleft() for decision in decisions]
