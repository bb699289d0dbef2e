"""The recorded traffic of one id: its decisions, labels and moves on the ledger."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import NamedTuple

from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.reading import read_topic
from taxoroute.ledger import (
    LabelEntry,
    LabelRecord,
    LedgerError,
    LedgerRecord,
    Move,
    NewerLedgerError,
    unpack,
)
from taxoroute.ledger.join import EMPTY, Decision, JoinState, Lifetimes, events_about
from taxoroute.messages import id_hashes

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
    for at, record in _records_about(cluster, id_):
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


def read_moves(
    cluster: Cluster, ids: Collection[str], since: int
) -> Iterator[tuple[int, str, LabelEntry]]:
    """The moves of these ids from a ledger time on, each with that time and its order's topic."""
    starts = cluster.offsets(cluster.topic(cluster.settings.ledger_topic), since)
    offsets = {home: starts.get(home, 0) for home in _homes(cluster, ids)}
    for at, record in _read_ledger(cluster, offsets, containing=b"labels"):
        if isinstance(record, LabelRecord):
            yield from (
                (at, record.topic, each) for each in record.labels if each.move and each.id in ids
            )


def _records_about(cluster: Cluster, id_: str) -> Iterator[tuple[int, LedgerRecord]]:
    """The records of the id's own partition that may name it."""
    return _read_ledger(cluster, dict.fromkeys(_homes(cluster, [id_]), 0), id_.encode())


def _homes(cluster: Cluster, ids: Collection[str]) -> set[int]:
    """Ids are hashed by the count that the records state, since the topic's may have grown."""
    first = next(_read_ledger(cluster), None)
    return (
        {each % first[1].partitions for each in id_hashes(list(ids)).tolist()} if first else set()
    )


def _read_ledger(
    cluster: Cluster, offsets: dict[int, int] | None = None, containing: bytes = b""
) -> Iterator[tuple[int, LedgerRecord]]:
    """Records with their ledger times. A search of the bytes spares unpacking almost all."""
    for batch in read_topic(cluster, cluster.settings.ledger_topic, offsets=offsets):
        for message in batch:
            if containing in (message.value() or b""):
                try:
                    yield message.timestamp()[1], unpack(message.value())
                except NewerLedgerError:
                    raise
                except LedgerError:
                    continue  # The scorer passes over these too, and reports them.
