"""The one rule for which decision and which label count, for the scorer and for recorded traffic.

Times of arrival are in milliseconds. They decide what has expired; which of two records is
newer is decided by their input positions alone. The field order is a stored format.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import compress, repeat
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, structs

from taxoroute.ledger.records import DecisionRecord, LabelEntry, LabelRecord, LedgerRecord

Order = tuple[int, int, int, str]
"""An input record's timestamp, partition, offset and topic.

The topic comes last, so a state that was stored without one keeps its place in the order.
"""

MOST_MODELS = 32
"""An id keeps the newest decisions of this many models, so that its state is bounded."""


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

    @property
    def order(self) -> Order:
        return self.timestamp, self.partition, self.offset, self.topic


class HeldLabel(Struct, array_like=True, frozen=True, gc=False):
    name: str | None
    """None once withdrawn. The withdrawal is kept, so that an older label cannot return."""
    policy: str
    at: int
    order: tuple[int, int, int]
    topic: str = ""


class LabelArrival(NamedTuple):
    sent: LabelEntry
    policy: str
    at: int
    topic: str = ""


def label_order(label: HeldLabel | LabelEntry, topic: str) -> Order:
    """Of an id's labels the last in this order counts, and of equals the one that arrives last."""
    return *label.order, topic


class JoinState(Struct, array_like=True, frozen=True, gc=False):
    """An id's newest decision by each model, its newest label and its newest complaint."""

    decisions: tuple[Decision, ...] = ()
    """The one that expires last comes last."""
    label: HeldLabel | None = None
    complaint: HeldLabel | None = None

    def after(self, event: Decision | LabelArrival, lifetimes: Lifetimes) -> "JoinState":
        alive = self.alive_at(event.at, lifetimes)
        return (
            alive.with_decision(event) if isinstance(event, Decision) else alive.with_label(*event)
        )

    def displaced_by(self, new: Decision) -> Decision | None:
        """The decision that stops counting when `new` arrives. It may be `new` itself."""
        for old in self.decisions:
            if old.model == new.model:
                return new if old.order > new.order else old
        if len(self.decisions) < MOST_MODELS:
            return None
        return min(*self.decisions, new, key=_ORDER)

    def with_decision(self, new: Decision) -> "JoinState":
        if (displaced := self.displaced_by(new)) is new:
            return self
        kept = [old for old in self.decisions if old is not displaced]
        decisions = sorted([*kept, new], key=_ARRIVAL)
        return JoinState(tuple(decisions), self.label, self.complaint)

    def with_label(self, sent: LabelEntry, policy: str, at: int, topic: str) -> "JoinState":
        old = self.complaint if sent.complaint else self.label
        if old and label_order(old, old.topic) > label_order(sent, topic):
            return self
        new = HeldLabel(sent.name, policy, at, sent.order, topic)
        if sent.complaint:
            return JoinState(self.decisions, self.label, new)
        return JoinState(self.decisions, new, self.complaint)

    def expires(self, lifetimes: Lifetimes) -> int:
        """When nothing of this state is left. The last decision takes the labels with it."""
        if self.decisions:
            return self.decisions[-1].at + lifetimes.horizon
        labels = filter(None, (self.label, self.complaint))
        return max((label.at + lifetimes.wait for label in labels), default=0)

    def alive_at(self, at: int, lifetimes: Lifetimes) -> "JoinState":
        """This state without what has expired by then."""
        if not self.decisions:
            label, complaint = (
                each if each and each.at + lifetimes.wait > at else None
                for each in (self.label, self.complaint)
            )
            return JoinState((), label, complaint)
        if self.decisions[0].at + lifetimes.horizon > at:
            return self
        alive = tuple(each for each in self.decisions if each.at + lifetimes.horizon > at)
        return JoinState(alive, self.label, self.complaint) if alive else EMPTY

    def without(self, alive: "JoinState") -> "JoinState":
        """What has expired, when `alive` is left. A decision keeps the label that it had."""
        gone = tuple(each for each in self.decisions if each not in alive.decisions)
        label = self.label if gone or not alive.label else None
        return JoinState(gone, label, None if alive.complaint else self.complaint)


EMPTY = JoinState()


def newest_decisions(record: DecisionRecord) -> DecisionRecord:
    """The record without what its own decisions displace. Joined, it gives what the whole would.

    What is there for the tuner may be left out as well.
    """
    ids, models, rows = record.ids, record.models, record.rows
    if len(set(ids)) == len(ids):
        return record
    newest_first = np.lexsort((rows["offset"], rows["partition"], rows["timestamp"]))[::-1]
    by_id: defaultdict[str, dict[str | None, int]] = defaultdict(dict)
    for row in newest_first.tolist():
        if len(by_model := by_id[ids[row]]) < MOST_MODELS:
            by_model.setdefault(models[row] if models else None, row)
    kept = [row for by_model in by_id.values() for row in reversed(by_model.values())]
    return structs.replace(
        record,
        ids=[ids[row] for row in kept],
        packed_rows=rows[kept].tobytes(),
        models=models and [models[row] for row in kept],
        packed_doubts=None,
        packed_rungs=b"",
    )


def newest_labels(record: LabelRecord) -> list[LabelEntry]:
    """Likewise, at most one label and one complaint for each id."""
    if len({each.id for each in record.labels}) == len(record.labels):
        return record.labels
    oldest_first = sorted(record.labels, key=attrgetter("order"))
    return list({(each.id, each.complaint): each for each in oldest_first}.values())


def decisions_in(record: DecisionRecord, at: int, chances: Iterable[int]) -> Iterator[Decision]:
    """A record's decisions, in the order of its ids."""
    rows = record.rows
    names = ("timestamp", "partition", "offset", "place", "confidence")
    columns = (rows[name].tolist() for name in names)
    models = record.models or repeat(record.model)
    policies, topics = repeat(record.policy), repeat(record.topic)
    return map(Decision, models, policies, repeat(at), *columns, chances, topics)


def events_about(id_: str, record: LedgerRecord, at: int) -> Iterator[Decision | LabelArrival]:
    """What a ledger record says of one id, with every `chance` left at 0."""
    if isinstance(record, DecisionRecord):
        return compress(decisions_in(record, at, repeat(0)), map(id_.__eq__, record.ids))
    own = (sent for sent in record.labels if sent.id == id_)
    return (LabelArrival(sent, record.policy, at, record.topic) for sent in own)


def settle(events: Iterable[Decision | LabelArrival], lifetimes: Lifetimes) -> Iterator[JoinState]:
    """All that ever counted for one id, given its events in their order of arrival.

    What expires on the way is yielded as it stood then. The state at the end comes last.
    """
    state = EMPTY
    for event in events:
        if state is not EMPTY and (alive := state.alive_at(event.at, lifetimes)) != state:
            yield state.without(alive)
        state = state.after(event, lifetimes)
    yield state
