"""Reading dead letters back, and sending each to its source topic once."""

import gzip
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from confluent_kafka import Message

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.follower import position
from taxoroute.kafka.outgoing import Outgoing, stored_size, too_large
from taxoroute.kafka.reading import first_timestamp, headers_of, read_one, read_topic
from taxoroute.kafka.ticket_topics import SIZE
from taxoroute.kafka.transactions import Transactions
from taxoroute.messages import Headers
from taxoroute.router.dead_letters import (
    SUPERSEDED,
    TIMESTAMP,
    Rejection,
    as_superseded,
    first_refusal,
    senders_headers,
)
from taxoroute.router.newer_moves import DeadOrder, NewerMoves
from taxoroute.router.replay_progress import MEMORY_DAYS, ReplayProgress

_NAME = "dead-letters:replay"  # Of its transactions. No instance id has a colon.
# A large record reached its topic compressed, and can return only so. Small batches fit any limit.
_PRODUCER = {"compression.type": "gzip", "batch.size": 16_384, "transaction.timeout.ms": 60_000}


class DeadLetter(NamedTuple):
    record: Message
    cause: Rejection
    replayed: bool | None  # None: so old that a replay may have been forgotten.


class Omission(StrEnum):
    """Why a record of the dead-letter topic is left out, as it reads after a count."""

    FOREIGN = "without a dead letter's headers"
    OTHER_REASON = "with another reason"
    REPLAYED = "replayed before"
    OLD = "skipped as old"
    GONE = "truncated, with the source gone"
    SUPERSEDED = "left out for a newer move"
    SUPERSEDED_BEFORE = "left out by an earlier replay"


@dataclass
class ReplayResult:
    omitted: Counter[Omission] = field(default_factory=Counter)
    topics: set[str] = field(default_factory=set)  # Those written to.
    counts: Counter[str] = field(default_factory=Counter)  # By reason.
    gone: list[Rejection] = field(
        default_factory=list
    )  # Truncated, and their sources have expired.
    superseded: list[tuple[str, Rejection]] = field(default_factory=list)  # With the ticket's id.


def read_letters(
    cluster: Cluster,
    reasons: Collection[str],
    omitted: Counter[Omission],
    *,
    superseded: bool = True,
    progress: ReplayProgress | None = None,
) -> Iterator[list[DeadLetter]]:
    """Batches of the dead letters with these reasons, or with any. `omitted` counts the rest."""
    progress = progress or ReplayProgress(cluster)
    for batch in read_topic(cluster, cluster.settings.dead_letters_topic):
        letters = []
        for record in batch:
            cause = Rejection.read(headers_of(record))
            if cause is None or (reasons and cause.reason.removesuffix(SUPERSEDED) not in reasons):
                omitted[Omission.OTHER_REASON if cause else Omission.FOREIGN] += 1
                continue
            if cause.superseded and not superseded:
                omitted[Omission.SUPERSEDED_BEFORE] += 1
                continue
            letters.append(DeadLetter(record, cause, progress.has_passed(cause.reason, record)))
        yield letters


def replay(
    cluster: Cluster, reasons: Collection[str], *, include_old: bool | None, override: bool = False
) -> ReplayResult:
    """Replay the letters that are there now. Any that fail again wait for the next run.

    Where a replay may have been forgotten, `include_old` must say whether to send them.
    Without `override`, an order whose ticket has a newer move goes back among the dead letters.
    """
    settings, replayed = cluster.settings, ReplayResult()
    due = (False, None) if include_old else (False,)
    with ExitStack() as stack:
        transactions = stack.enter_context(closing(Transactions(settings, _NAME, _PRODUCER)))
        transactions.open()  # Fences any other replay, before we read how far that one came.
        progress = stack.enter_context(closing(ReplayProgress(cluster)))
        read = partial(read_letters, cluster, reasons, superseded=override, progress=progress)
        if include_old is None:
            _refuse_forgotten(read(Counter()))
        moves = None if override else NewerMoves(cluster)
        if moves:
            # All at once, so that the ledger is read once.
            coming = (each for batch in read(Counter()) for each in batch if each.replayed in due)
            moves.expect(filter(None, (_order(cluster, letter) for letter in coming)))

        for batch in read(replayed.omitted):
            replayed.omitted.update(
                Omission.REPLAYED if letter.replayed else Omission.OLD
                for letter in batch
                if letter.replayed not in due
            )
            for letters in _portions(letter for letter in batch if letter.replayed in due):
                records = _originals(cluster, letters, moves, replayed)
                marks, ends = progress.after((each.cause.reason, each.record) for each in letters)
                transactions.write([records, *marks])
                transactions.commit(ends)
    return replayed


def _refuse_forgotten(batches: Iterable[list[DeadLetter]]) -> None:
    if old := sum(letter.replayed is None for batch in batches for letter in batch):
        raise TaxorouteError(
            f"{old} of the dead letters are over {MEMORY_DAYS} days old, and neither Kafka nor the "
            "ledger still says whether they were replayed. Pass --include-old to send them, or "
            "--skip-old if they have been replayed already."
        )


def _portions(letters: Iterable[DeadLetter]) -> Iterator[list[DeadLetter]]:
    """A truncated letter ends a transaction: its original is large, so only one is held at once."""
    portion = []
    for letter in letters:
        portion.append(letter)
        if letter.cause.truncated:
            yield portion
            portion = []
    if portion:
        yield portion


def _originals(
    cluster: Cluster, letters: list[DeadLetter], moves: NewerMoves | None, replayed: ReplayResult
) -> Outgoing:
    """Each returns to the partition that it came from, with the time that it first came."""
    sources = cluster.topics(letter.cause.topic for letter in letters)
    for source in sources.values():
        if obstacle := source.obstacle("Write"):
            former = source.name not in cluster.settings.router_topics
            also = ", and name it again in --outputs-topic or --labels-topic" if former else ""
            raise TaxorouteError(f"cannot replay: {obstacle}{also}")
    rows, configs = [], cluster.configs(sources)
    orders = [_order(cluster, letter) if moves else None for letter in letters]
    if moves:
        moves.expect(filter(None, orders))  # Any that came after this replay began.
    for letter, order in zip(letters, orders, strict=True):
        record, cause, _ = letter
        if moves and order and not moves.admit(order):
            replayed.superseded.append((order.ticket, cause))
            replayed.omitted[Omission.SUPERSEDED] += 1
            topic, kept = cluster.settings.dead_letters_topic, as_superseded(headers_of(record))
            rows.append((topic, record.value(), record.key(), kept, position(record)[0]))
            continue
        if (original := _original(cluster, letter)) is None:
            replayed.gone.append(cause)
            replayed.omitted[Omission.GONE] += 1
            continue
        replayed.counts[cause.reason] += 1
        replayed.topics.add(cause.topic)
        headers = [*senders_headers(headers_of(original)), (TIMESTAMP, b"%d" % cause.timestamp)]
        if cause.topic not in cluster.settings.outputs_topics:
            headers.append(first_refusal(record, cause))
        if limit := configs.get(cause.topic, {}).get(SIZE):
            _require_room(cause, original, headers, int(limit))
        partition = cause.partition % sources[cause.topic].partitions
        rows.append((cause.topic, original.value(), original.key(), headers, partition))
    if replayed.superseded:
        _require_write_on_dead_letters(cluster)
    return Outgoing(*zip(*rows, strict=True)) if rows else Outgoing([], [], [])


def _require_room(cause: Rejection, original: Message, headers: Headers, limit: int) -> None:
    """Its sender may have compressed it better than gzip does, and Kafka would name no record."""
    value, rest = original.value() or b"", stored_size(None, original.key(), headers)
    if len(value) > limit and (size := len(gzip.compress(value, 6)) + rest) > limit:
        raise TaxorouteError(f"cannot replay {cause.source}: {too_large(size, cause.topic, limit)}")


def _require_write_on_dead_letters(cluster: Cluster) -> None:
    if obstacle := cluster.topic(cluster.settings.dead_letters_topic).obstacle("Write"):
        raise TaxorouteError(f"cannot keep an order whose ticket has a newer move: {obstacle}")


def _order(cluster: Cluster, letter: DeadLetter) -> DeadOrder | None:
    if letter.cause.topic != cluster.settings.reassignments_topic:
        return None
    original = _original(cluster, letter)
    return None if original is None else DeadOrder.read(letter.record, letter.cause, original)


def _original(cluster: Cluster, letter: DeadLetter) -> Message | None:
    if not (cause := letter.cause).truncated:
        return letter.record
    record = read_one(cluster, cause.topic, cause.partition, cause.offset)
    if record is None:
        return None
    # The time tells it from another record at its offset in a topic that was made anew.
    time_sent = first_timestamp(headers_of(record), record.timestamp()[1])
    return record if time_sent == cause.timestamp else None
