"""The one rule for which decisions and which label count, for the scorer and for recorded traffic.

An id names a ticket, which may have several messages. Each node that a model sent it to counts
once, and the id's label judges them all.

Times of arrival are in milliseconds, and decide what has expired. The field order is a stored
format.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from datetime import timedelta
from itertools import compress, repeat
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, structs
from numpy.typing import NDArray

from taxoroute.ledger.records import DecisionRecord, LabelEntry, LabelRecord, LedgerRecord
from taxoroute.messages import Rank

Order = tuple[int, int, int, str]
"""An input record's timestamp, partition, offset and topic."""

OverridePositions = tuple[int, int, int]
"""Of those that gave the node, the limits and the topic: in the policy from 1, or else 0."""

NodeOf = Callable[[str, int], Hashable]
"""From a policy's id and a place to a value that is equal for the same node of any policy."""

MOST_DECISIONS, MOST_LABELS = 32, 16
"""An id keeps no more than these, so that its state is bounded."""


class Lifetimes(NamedTuple):
    horizon: int
    """How long a decision lives."""
    wait: int
    """How long a label lives without a decision."""

    @classmethod
    def of(cls, horizon: timedelta, wait: timedelta) -> Self:
        return cls(horizon // timedelta(milliseconds=1), wait // timedelta(milliseconds=1))


FOREVER = Lifetimes(2**62, 2**62)

_ARRIVAL, _ORDER = attrgetter("at"), attrgetter("timestamp", "partition", "offset", "topic")
_RECENCY = attrgetter("recency")


class Decision(Struct, array_like=True, frozen=True, gc=False):
    model: str
    policy: str
    at: int
    timestamp: int
    partition: int
    offset: int
    place: int
    confidence: float
    chance: int
    """Of being right, in millionths: whole numbers can be taken out of a sum exactly."""
    topic: str = ""
    is_shadow: bool = False
    """Whether a live policy would not deliver it. No record says so: whoever counts sets it."""
    overrides: OverridePositions | None = None
    """None unless one took effect."""

    @property
    def order(self) -> Order:
        return self.timestamp, self.partition, self.offset, self.topic

    @property
    def key(self) -> str:
        """No other decision that counts for its id has the same."""
        return f"{self.place} {self.policy} {self.model}"


class HeldLabel(Struct, array_like=True, frozen=True, gc=False):
    name: str | None
    """None once withdrawn. The withdrawal is kept, so that an older label cannot return."""
    policy: str
    at: int
    order: tuple[int, int, int]
    """The input record's timestamp, partition and offset."""
    topic: str = ""
    topic_hash: int | None = None
    """None where an earlier release read it, which kept neither its source nor its turn."""
    rank: Rank = Rank.TRUSTED
    source: str = ""
    is_move: bool = False
    """Whether it is the complaint that a reassignment makes."""

    @property
    def recency(self) -> Order:
        return *self.order, self.topic

    def competes_with(self, other: "HeldLabel") -> bool:
        """Whether only the later of the two is kept: in one partition, for one rank or source."""
        if (self.topic, self.order[1]) != (other.topic, other.order[1]):
            return False
        if self.topic_hash != other.topic_hash:
            return None in (self.topic_hash, other.topic_hash)
        return self.rank == other.rank or self.source == other.source

    def follows(self, other: "HeldLabel") -> bool:
        """Within a partition the offsets tell. Between partitions only the clocks can."""
        if self.competes_with(other) and (self.topic_hash, other.topic_hash) != (None, None):
            return self.order[2] >= other.order[2]
        return self.recency >= other.recency

    def replaces(self, other: "HeldLabel") -> bool:
        """One of unknown source hides none whose source is known, such as an audit read again."""
        is_as_known = self.topic_hash is not None or other.topic_hash is None
        return is_as_known and self.competes_with(other) and self.follows(other)


def no_later_than(at: int, order: tuple[int, int, int]) -> tuple[int, int, int]:
    """No label was sent after it arrived, whatever its clock says. A file's have no arrival."""
    return (at, order[1], order[2]) if 0 < at < order[0] else order


class LabelArrival(NamedTuple):
    label: HeldLabel
    sent: LabelEntry

    @classmethod
    def of(
        cls, sent: LabelEntry, policy: str, at: int, topic: str, topic_hash: int | None = 0
    ) -> Self:
        origin = no_later_than(at, sent.order), topic, topic_hash
        kind = sent.rank, sent.source, sent.move is not None
        return cls(HeldLabel(sent.name, policy, at, *origin, *kind), sent)

    @property
    def at(self) -> int:
        return self.label.at


class JoinState(Struct, array_like=True, frozen=True, gc=False):
    """An id's newest decision for each model and node, its labels and its newest complaint."""

    decisions: tuple[Decision, ...] = ()
    """The one that expires last comes last."""
    label: HeldLabel | None = None
    """The newest of the best rank that names a class. Failing that, a withdrawal."""
    complaint: HeldLabel | None = None
    other_labels: tuple[HeldLabel, ...] = ()
    """The last of each other rank and partition. One of them counts if `label` is withdrawn."""

    @property
    def labels(self) -> tuple[HeldLabel, ...]:
        return (self.label, *self.other_labels) if self.label else self.other_labels

    def newest_by_rank(self) -> list[HeldLabel]:
        """The best rank first, with withdrawals."""
        newest = {each.rank: each for each in sorted(self.labels, key=_RECENCY)}
        return [newest[rank] for rank in sorted(newest)]

    def after(
        self, event: Decision | LabelArrival, lifetimes: Lifetimes, node_of: NodeOf
    ) -> "JoinState":
        alive = self.alive_at(event.at, lifetimes)
        if isinstance(event, Decision):
            return alive.with_decision(event, node_of)
        return alive.with_label(event)

    def displaced_by(self, new: Decision, node_of: NodeOf) -> Decision | None:
        """The decision that stops counting when `new` arrives. It may be `new` itself."""
        for old in self.decisions:
            if old.model == new.model and (
                old.place == new.place
                if old.policy == new.policy
                else node_of(old.policy, old.place) == node_of(new.policy, new.place)
            ):
                return new if old.order > new.order else old
        if len(self.decisions) < MOST_DECISIONS:
            return None
        return min(*self.decisions, new, key=_ORDER)

    def with_decision(self, new: Decision, node_of: NodeOf) -> "JoinState":
        if (displaced := self.displaced_by(new, node_of)) is new:
            return self
        kept = [old for old in self.decisions if old is not displaced]
        decisions = sorted([*kept, new], key=_ARRIVAL)
        return JoinState(tuple(decisions), self.label, self.complaint, self.other_labels)

    def with_label(self, arrival: LabelArrival) -> "JoinState":
        new = arrival.label
        if arrival.sent.complaint:
            if self.complaint and not new.follows(self.complaint):
                return self
            return JoinState(self.decisions, self.label, new, self.other_labels)
        if not (self.label or self.other_labels or new.rank is Rank.TRIAGE):
            return JoinState(self.decisions, new, self.complaint)
        kept = [old for old in self.labels if not new.replaces(old)]
        is_late = any(old.replaces(new) for old in kept)
        worst_first = sorted(
            kept if is_late else [*kept, new], key=lambda each: (-each.rank, each.recency)
        )
        state = JoinState(self.decisions, None, self.complaint, tuple(worst_first[-MOST_LABELS:]))
        ranked = [each for each in state.newest_by_rank() if each.rank is not Rank.TRIAGE]
        label = next((each for each in ranked if each.name is not None), next(iter(ranked), None))
        others = tuple(each for each in state.other_labels if each is not label)
        return JoinState(self.decisions, label, self.complaint, others)

    def expires(self, lifetimes: Lifetimes) -> int:
        """When nothing of this state is left. The last decision takes the labels with it."""
        if self.decisions:
            return self.decisions[-1].at + lifetimes.horizon
        labels = filter(None, (*self.labels, self.complaint))
        return max((label.at + lifetimes.wait for label in labels), default=0)

    def alive_at(self, at: int, lifetimes: Lifetimes) -> "JoinState":
        """This state without what has expired by then. Labels that wait expire together."""
        if not self.decisions:
            since = at - lifetimes.wait
            complaint = self.complaint if self.complaint and self.complaint.at > since else None
            if any(each.at > since for each in self.labels):
                return JoinState((), self.label, complaint, self.other_labels)
            return JoinState((), None, complaint)
        if self.decisions[0].at + lifetimes.horizon > at:
            return self
        alive = tuple(each for each in self.decisions if each.at + lifetimes.horizon > at)
        return JoinState(alive, self.label, self.complaint, self.other_labels) if alive else EMPTY

    def without(self, alive: "JoinState") -> "JoinState":
        """What has expired, when `alive` is left. A decision keeps the labels that it had."""
        gone = tuple(each for each in self.decisions if each not in alive.decisions)
        complaint = None if alive.complaint else self.complaint
        if gone or not alive.labels:
            return JoinState(gone, self.label, complaint, self.other_labels)
        return JoinState(gone, None, complaint)


EMPTY = JoinState()


def newest_decisions(record: DecisionRecord) -> DecisionRecord:
    """The record with only the newest decision for each id, model and place, oldest first.

    What is there for the tuner may be left out as well.
    """
    ids, models, rows = record.ids, record.models, record.rows
    if len(set(ids)) == len(ids):
        return record
    oldest_first = np.lexsort((rows["offset"], rows["partition"], rows["timestamp"])).tolist()
    keys = list(zip(ids, models or repeat(None), rows["place"].tolist(), strict=False))
    newest = {keys[row]: row for row in oldest_first}
    by_id: defaultdict[str, list[int]] = defaultdict(list)
    for row in oldest_first:
        if newest[keys[row]] == row:
            by_id[ids[row]].append(row)
    return part_of(record, [row for own in by_id.values() for row in own[-MOST_DECISIONS:]])


def part_of(record: DecisionRecord, kept: list[int]) -> DecisionRecord:
    """The record with only these rows, and without what is there for the tuner."""
    ids, models, overrides = record.ids, record.models, record.overrides
    return structs.replace(
        record,
        ids=[ids[row] for row in kept],
        packed_rows=record.rows[kept].tobytes(),
        models=models and [models[row] for row in kept],
        packed_overrides=None if overrides is None else overrides[kept].tobytes(),
        packed_doubts=None,
        packed_rungs=b"",
        own_scores=None,
    )


def newest_labels(record: LabelRecord) -> list[LabelEntry]:
    """Likewise, the last of each id, source and partition. Joined, they give what all would."""
    if len({each.id for each in record.labels}) == len(record.labels):
        return record.labels
    by_time = record.topic_hash is None
    in_turn = sorted(record.labels, key=lambda each: each.order if by_time else each.order[2:])
    last = {(each.id, each.complaint, each.source, each.order[1]): each for each in in_turn}
    return sorted(last.values(), key=lambda each: each.order[2])


def arrival_in(record: LabelRecord, sent: LabelEntry, at: int) -> LabelArrival:
    return LabelArrival.of(sent, record.policy, at, record.topic, record.topic_hash)


def positions_of(winners: NDArray[np.void] | None, count: int) -> list[OverridePositions | None]:
    """`Decision.overrides`, for so many decisions of a batch or a record."""
    if winners is None:
        return [None] * count
    return [each if any(each) else None for each in winners.tolist()]


def overrides_in(record: DecisionRecord) -> list[OverridePositions | None]:
    return positions_of(record.overrides, len(record.ids))


def decisions_in(
    record: DecisionRecord, at: int, chances: Iterable[int], *, is_shadow: bool = False
) -> Iterator[Decision]:
    """A record's decisions, in the order of its ids."""
    rows = record.rows
    names = ("timestamp", "partition", "offset", "place", "confidence")
    columns = (rows[name].tolist() for name in names)
    models = record.models or repeat(record.model)
    policies, topics = repeat(record.policy), repeat(record.topic)
    last = topics, repeat(is_shadow), overrides_in(record)
    return map(Decision, models, policies, repeat(at), *columns, chances, *last)


def events_about(id_: str, record: LedgerRecord, at: int) -> Iterator[Decision | LabelArrival]:
    """What a ledger record says of one id, with every `chance` left at 0."""
    if isinstance(record, DecisionRecord):
        return compress(decisions_in(record, at, repeat(0)), map(id_.__eq__, record.ids))
    return (arrival_in(record, sent, at) for sent in record.labels if sent.id == id_)


def in_one_tree(_: str, place: int) -> int:
    """The `NodeOf` for decisions that were all made under one policy."""
    return place


def settle(
    events: Iterable[Decision | LabelArrival], lifetimes: Lifetimes, node_of: NodeOf
) -> Iterator[JoinState]:
    """All that ever counted for one id, given its events in their order of arrival.

    What expires on the way is yielded as it stood then. The state at the end comes last.
    """
    state = EMPTY
    for event in events:
        if state is not EMPTY and (alive := state.alive_at(event.at, lifetimes)) != state:
            yield state.without(alive)
        state = state.after(event, lifetimes, node_of)
    yield state
