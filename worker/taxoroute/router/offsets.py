"""Where the router's group begins a topic that it has never read, and where it stands."""

import time
from collections.abc import Iterable
from contextlib import closing, suppress

from confluent_kafka import KafkaException, TopicPartition

from taxoroute.errors import TaxorouteError
from taxoroute.kafka import clients
from taxoroute.kafka.clients import BrokerError, explain
from taxoroute.kafka.cluster import TIMEOUT_SECONDS, Cluster, Moment, Topic
from taxoroute.ledger import DecisionRecord, NewerLedgerError
from taxoroute.ledger.reader import LedgerReader
from taxoroute.logs import log
from taxoroute.prose import listed, moment
from taxoroute.router.bookmarks import Bookmarks, Stop
from taxoroute.router.membership import RouterMember

_JOIN_SECONDS = 30  # A dead member holds up its group until its session ends.
_LEDGER_TAIL = 50  # Markers and aborted records take offsets too.

Starts = dict[Topic, dict[int, int]]  # Each topic's first offset to read, by partition.


class StartingPoint:
    """Where the group begins a topic. Routing a backlog cannot be undone, so it takes asking."""

    def __init__(self, cluster: Cluster, start: Moment | None) -> None:
        self._cluster = cluster
        self._group = cluster.settings.router_group
        self._start = start
        self._awaited: set[str] = set()  # Whatever they come to hold is newer than this worker.
        self._committed = False
        self.offsets = Starts()
        """Those that it committed. They have no bookmark until a router has been given them."""

    def commit_once(self) -> None:
        """Commit first offsets for the topics never read. Does nothing the second time."""
        if self._committed:
            return
        cluster, inputs = self._cluster, self._readable_inputs()
        outputs = [topic for topic in inputs if topic.name in cluster.settings.outputs_topics]
        begun = stopping_points(cluster, inputs)
        new = [topic for topic in inputs if topic not in begun]
        if unknown := unknown_stops(cluster, begun):
            raise TaxorouteError(asking_for_reset(cluster, unknown))
        if new_outputs := [topic for topic in outputs if topic in new]:
            try:
                self._begin(new, in_use=bool(begun), others_flow=len(new_outputs) < len(outputs))
            except TaxorouteError:
                if not all(map(self._has_offsets, new_outputs)):  # Else a peer was first.
                    raise
        elif self._start is not None:
            log.info("resuming where routing stopped: --start only places a topic never read")
        self._committed = True
        self._report_former_inputs()

    def _readable_inputs(self) -> list[Topic]:
        settings = self._cluster.settings
        found = self._cluster.topics(settings.router_topics)
        outputs = [found[name] for name in settings.outputs_topics]
        self._awaited.update(t.name for t in outputs if not (t.exists or t.hidden))
        if not any(topic.readable for topic in outputs):
            raise BrokerError("; ".join(filter(None, (each.obstacle("Read") for each in outputs))))
        return [found[name] for name in settings.router_topics if found[name].readable]

    def _start_of(self, topic: Topic) -> Moment | None:
        awaited = topic.name in self._awaited and not isinstance(self._start, int)
        return "earliest" if awaited else self._start

    def _has_offsets(self, topic: Topic) -> bool:
        return bool(self._cluster.committed(self._group, topic))

    def _begin(self, new: list[Topic], *, in_use: bool, others_flow: bool) -> None:
        """Where others flow, a topic that needs asking stops none of them: it is left unread."""
        cluster, outputs, others = self._cluster, Starts(), Starts()
        for topic in new:
            start = self._start_of(topic)
            if topic.name not in cluster.settings.outputs_topics:
                # A label may come long before its output, and an order's sender has let go of it.
                others[topic] = cluster.offsets(topic, "earliest")
            elif start is not None or not (refusal := unasked_backlog(cluster, topic)):
                outputs[topic] = cluster.offsets(topic, "earliest" if start is None else start)
            elif not others_flow:
                raise TaxorouteError(refusal)
        if not outputs:
            return
        try:
            cluster.commit(self._group, as_positions(outputs | others))
        except BrokerError:
            if not in_use:
                raise
            outputs = self._commit_as_member(outputs)
        self.offsets |= outputs
        for topic, offsets in outputs.items():
            skipped = sum(offsets.values()) - sum(cluster.offsets(topic, "earliest").values())
            start = self._start_of(topic) or "earliest"
            facts = {"group": self._group, "topic": topic.name, "start": start}
            if skipped > 0:
                log.warning("starting position committed", **facts, offsets_never_routed=skipped)
            else:
                log.info("starting position committed", **facts)

    def _commit_as_member(self, starts: Starts) -> Starts:
        """While routers run, as in a rolling restart, Kafka takes offsets only from a member.

        This one subscribes to the config topic, so it takes no input from the others. They read a
        topic only once it has offsets, and after a rebalance, which would fail this commit.
        """
        member = RouterMember(self._cluster, [self._cluster.settings.config_topic], {})
        try:
            deadline = time.monotonic() + _JOIN_SECONDS
            while member.admission.obstacle and time.monotonic() < deadline:
                member.consume(1, 0.1)
            if member.admission.obstacle or member.revoked:
                cause = member.admission.obstacle or "it is rebalancing"
                raise BrokerError(f"cannot yet set the offsets of group {self._group}: {cause}")
            if starts := {each: at for each, at in starts.items() if not self._has_offsets(each)}:
                member.commit(as_positions(starts))
            return starts
        finally:
            member.leave()

    def _report_former_inputs(self) -> None:
        try:
            former = former_inputs(self._cluster)
        except BrokerError as error:  # It is no reason to hold up routing.
            log.warning("cannot tell whether a former input has unread records", cause=str(error))
            return
        for name, unread in former.items():
            log.warning("a topic that is no longer an input is unread", topic=name, offsets=unread)


def stopping_points(cluster: Cluster, topics: Iterable[Topic]) -> dict[Topic, Stop]:
    """Of those that the router has read: the group's offsets, or else its bookmarks."""
    group = cluster.settings.router_group
    kept = {topic: cluster.committed(group, topic) for topic in topics}
    lacking = [topic for topic, offsets in kept.items() if len(offsets) < topic.partitions]
    points = {t: Stop(t.id, len(offsets), offsets) for t, offsets in kept.items() if offsets}
    bookmarks = Bookmarks(cluster) if lacking else None
    for topic in lacking:
        if bookmarks and (past := bookmarks.stop(group, topic)):
            points[topic] = past._replace(offsets=past.offsets | kept[topic])
    return points


def routed_offsets(cluster: Cluster, topic: Topic) -> dict[int, int]:
    point = stopping_points(cluster, [topic]).get(topic)
    return point.offsets if point else {}


def unknown_stops(cluster: Cluster, points: dict[Topic, Stop]) -> list[str]:
    """The topics that may have been routed, nobody knows how far. `points` is for all inputs."""
    settings = cluster.settings
    topics = cluster.topics([*settings.router_topics, settings.ledger_topic])
    ledger = topics.pop(settings.ledger_topic)

    def was_written(topic: Topic) -> bool:
        return topic.readable and any(cluster.offsets(topic, "latest").values())

    # Where there are bookmarks, a topic that none of them names is new.
    unsure = (t for t in topics.values() if (not points[t].whole if t in points else not points))
    names = [t.name for t in unsure if t.name not in settings.labels_topics and was_written(t)]
    if not (names and was_written(ledger)):
        return []
    # Asked last, since a peer that has just begun writes to the ledger after it has committed.
    in_use = any(cluster.committed(settings.router_group, t) for t in topics.values() if t.readable)
    return [] if in_use else sorted(names)


def asking_for_reset(cluster: Cluster, unknown: list[str]) -> str:
    newest = _newest_routed(cluster)
    return (
        f"Kafka has forgotten group {cluster.settings.router_group}, and the ledger does not say "
        f"where it stopped in {listed(unknown)}. "
        + (
            f"The last outputs that it routed were sent at about {moment(newest)}. "
            if newest
            else ""
        )
        + "Routing cannot be undone, so say where to go on: `taxoroute offsets reset "
        + "".join(f"--topic {name} " for name in unknown)
        + "--to TIME`, or with `--to earliest` if nothing that they hold has been routed."
    )


def _newest_routed(cluster: Cluster) -> int:
    """The latest timestamp of the outputs at the ledger's end, or 0."""
    newest = 0
    with suppress(NewerLedgerError):
        for each in LedgerReader(cluster).read(last=_LEDGER_TAIL):
            if isinstance(each.record, DecisionRecord):
                newest = int(each.record.rows["timestamp"].max(initial=newest))
    return newest


def unasked_backlog(cluster: Cluster, outputs: Topic) -> str | None:
    """Why a topic that the group has never read cannot be begun without `--start`."""
    firsts, ends = cluster.offsets(outputs, "earliest"), cluster.offsets(outputs, "latest")
    if (waiting := sum(ends.values()) - sum(firsts.values())) <= 0:
        return None
    return (
        f"{outputs.name} holds a backlog of {waiting} and group {cluster.settings.router_group} "
        "has never read it. Routing cannot be undone, so say where to begin: --start earliest "
        "routes every output, --start latest only new ones, --start TIME those since then."
    )


def unread_offsets(cluster: Cluster, topic: Topic, committed: dict[int, int]) -> int:
    firsts, ends = cluster.offsets(topic, "earliest"), cluster.offsets(topic, "latest")
    return sum(ends[each] - max(first, committed.get(each, 0)) for each, first in firsts.items())


def former_inputs(cluster: Cluster) -> dict[str, int]:
    """The topics that the group once read, that are no input now, and their unread offsets.

    It asks about every topic, since the admin client's call for a group's offsets can crash.
    """
    settings = cluster.settings
    properties = {"group.id": settings.router_group, "isolation.level": "read_uncommitted"}
    with closing(clients.reader(settings, properties)) as consumer:
        try:
            others = [
                TopicPartition(name, number)
                for name, topic in consumer.list_topics(timeout=TIMEOUT_SECONDS).topics.items()
                if name not in settings.router_topics
                for number in topic.partitions
            ]
            answers = consumer.committed(others, TIMEOUT_SECONDS) if others else []
        except KafkaException as error:
            raise BrokerError(
                f"cannot list the offsets of group {settings.router_group}: {explain(error)}"
            ) from None
    committed: dict[str, dict[int, int]] = {}
    for each in answers:
        if each.offset >= 0:
            committed.setdefault(each.topic, {})[each.partition] = each.offset
    topics = (cluster.topic(name) for name in sorted(committed))
    unread = {t.name: unread_offsets(cluster, t, committed[t.name]) for t in topics if t.exists}
    return {name: count for name, count in unread.items() if count > 0}


def as_positions(starts: Starts) -> list[TopicPartition]:
    return [
        TopicPartition(topic.name, number, offset)
        for topic, by_partition in starts.items()
        for number, offset in by_partition.items()
    ]
