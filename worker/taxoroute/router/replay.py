"""Reading dead letters back, and sending each to its source topic once.

Each reason has a consumer group, `<app id>.replay.<reason>`, whose offsets say how far its letters
have been replayed. They move in the same transaction as the letters.
"""

import gzip
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple

from confluent_kafka import Message, TopicPartition

from taxoroute.errors import TaxorouteError
from taxoroute.kafka import clients
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.outgoing import Outgoing, stored_size, too_large
from taxoroute.kafka.reading import first_timestamp, headers_of, position, read_one, read_topic
from taxoroute.kafka.ticket_topics import SIZE
from taxoroute.kafka.transactions import GroupOffsets, Transactions
from taxoroute.messages import Headers
from taxoroute.router.dead_letters import (
    SUPERSEDED,
    TIMESTAMP,
    Rejection,
    as_superseded,
    senders_headers,
)
from taxoroute.router.newer_moves import DeadOrder, NewerMoves

_NAME = "dead-letters:replay"  # Of its transactions. No instance id has a colon.
# Kafka's default offsets.retention.minutes: after that, an idle group's offsets are forgotten.
_MEMORY_DAYS = 7
# A large record reached its topic compressed, and can return only so. Small batches fit any limit.
_PRODUCER = {"compression.type": "gzip", "batch.size": 16_384, "transaction.timeout.ms": 60_000}


class DeadLetter(NamedTuple):
    record: Message
    cause: Rejection
    replayed: bool | None  # None: so old that Kafka may have forgotten a replay.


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
) -> Iterator[list[DeadLetter]]:
    """Batches of the dead letters with these reasons, or with any. `omitted` counts the rest."""
    topic = cluster.topic(cluster.settings.dead_letters_topic)
    marks = cache(lambda reason: cluster.committed(_group(cluster, reason), topic))
    remembered_since = (time.time() - _MEMORY_DAYS * 86_400) * 1000
    for batch in read_topic(cluster, topic.name):
        letters = []
        for record in batch:
            cause = Rejection.read(headers_of(record))
            if cause is None or (reasons and cause.reason.removesuffix(SUPERSEDED) not in reasons):
                omitted[Omission.OTHER_REASON if cause else Omission.FOREIGN] += 1
                continue
            if cause.superseded and not superseded:
                omitted[Omission.SUPERSEDED_BEFORE] += 1
                continue
            partition, offset = position(record)
            mark = marks(cause.reason).get(partition)
            forgotten = mark is None and record.timestamp()[1] < remembered_since
            letters.append(DeadLetter(record, cause, None if forgotten else offset < (mark or 0)))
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
        if include_old is None:
            _refuse_forgotten(cluster, reasons, superseded=override)
        moves = None if override else NewerMoves(cluster)
        if moves:
            # All at once, so that the ledger is read once.
            batches = read_letters(cluster, reasons, Counter(), superseded=False)
            coming = (each for batch in batches for each in batch if each.replayed in due)
            moves.expect(filter(None, (_order(cluster, letter) for letter in coming)))

        @cache
        def group_metadata(reason: str) -> Any:
            outsider = clients.reader(settings, {"group.id": _group(cluster, reason)})
            return stack.enter_context(closing(outsider)).consumer_group_metadata()

        for batch in read_letters(cluster, reasons, replayed.omitted, superseded=override):
            replayed.omitted.update(
                Omission.REPLAYED if letter.replayed else Omission.OLD
                for letter in batch
                if letter.replayed not in due
            )
            for letters in _portions(letter for letter in batch if letter.replayed in due):
                records = _originals(cluster, letters, moves, replayed)
                ends = _ends(settings.dead_letters_topic, letters)
                progress = [GroupOffsets(ends[reason], group_metadata(reason)) for reason in ends]
                transactions.write([records])
                transactions.commit(progress)
    return replayed


def _group(cluster: Cluster, reason: str) -> str:
    return f"{cluster.settings.app_id}.replay.{reason}"


def _refuse_forgotten(cluster: Cluster, reasons: Collection[str], *, superseded: bool) -> None:
    batches = read_letters(cluster, reasons, Counter(), superseded=superseded)
    if old := sum(letter.replayed is None for batch in batches for letter in batch):
        raise TaxorouteError(
            f"{old} of the dead letters are over {_MEMORY_DAYS} days old, and Kafka remembers a "
            "replay only that long. Pass --include-old to send them, or --skip-old if they have "
            "been replayed already."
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


def _ends(topic: str, letters: list[DeadLetter]) -> dict[str, list[TopicPartition]]:
    last: dict[str, dict[int, int]] = {}
    for record, cause, _ in letters:
        last.setdefault(cause.reason, {}).update([position(record)])
    return {
        reason: [TopicPartition(topic, number, offset + 1) for number, offset in offsets.items()]
        for reason, offsets in last.items()
    }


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
        headers += order.headers if order else []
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
