"""Reading the config topic into its `History`, and appending a policy to it."""

import re
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import cached_property
from itertools import chain
from math import inf
from pathlib import Path
from typing import Self

import orjson
from confluent_kafka import KafkaError, KafkaException, Message

from taxoroute.errors import TaxorouteError
from taxoroute.kafka import clients
from taxoroute.kafka.clients import BrokerError, explain
from taxoroute.kafka.cluster import Cluster, Topic
from taxoroute.kafka.follower import Batching, Follower, position
from taxoroute.kafka.properties import small_fetches
from taxoroute.kafka.reading import headers_of, to_the_end
from taxoroute.kafka.ticket_topics import BY_TIME_ALONE, RETENTION
from taxoroute.logs import BoundedLog
from taxoroute.policy import Policy, destinations, load_policy
from taxoroute.policy.history import AUTHOR, BASE, ECHO, NOTE, ConfigRecord, History
from taxoroute.policy.references import digests_of, with_references
from taxoroute.problems import Command, Option, Problem, ProblemKind
from taxoroute.settings import Settings

_LEADER_SECONDS = 5
_COMPRESS_ABOVE = 100_000
_BATCHING = Batching(records=50, seconds=0.02)
_ID_OR_ITS_START = re.compile("[0-9a-f]{4,12}")
_FOR_EVER = {**BY_TIME_ALONE, RETENTION: "-1"}
_log = BoundedLog(86_400)

PUBLISH = Command("policy publish FILE")
HISTORY = Command("policy history")


class ConfigTopic:
    """For one thread. `history` is the topic as first asked about, or at the last `refresh`.

    It connects when it first has to, so a command that is given only files needs no broker.
    """

    def __init__(
        self, settings: Settings, cluster: Cluster | None = None, history: History | None = None
    ) -> None:
        self.settings = settings
        self._cluster = cluster
        self._history = history or History(settings.topic_plan)
        self._topic: Topic | None = None

    @cached_property
    def cluster(self) -> Cluster:
        return self._cluster or Cluster(self.settings)

    @property
    def history(self) -> History:
        if self._topic is None:
            self.refresh()
        return self._history

    def copy(self) -> Self:
        """For another thread, which need not read again what this one has."""
        twin = type(self)(self.settings, self.cluster.with_own_decoder())
        twin._topic, twin._history = self._topic, self._history.copy()
        return twin

    def refresh(self) -> None:
        """Read what has come since. A missing topic has no versions."""
        topic = self.cluster.topic(self.settings.config_topic)
        if not (topic.exists or topic.hidden):
            self.add(topic, [], anew=True)
            return
        follower, anew = self.follow(topic)
        with closing(follower):
            self.add(topic, chain.from_iterable(to_the_end(follower)), anew=anew)

    def follow(self, topic: Topic) -> tuple[Follower, bool]:
        """From after the last version, or else from the start of another topic, which it says."""
        if topic.readable:
            _first_offset(self.cluster, topic)
        # Versions that are nearly alike compress so well that one usual fetch could hold them all.
        fetches = {"fetch.wait.max.ms": 500, **small_fetches(self.settings, brokers=1)}
        follower = Follower(self.cluster, _BATCHING, lambda: fetches)
        # Where the cluster has no ids, only a mark can tell that the topic is still the same.
        has_id = not topic.lacks_id or topic.id != topic.broker_id
        is_same = has_id and self._topic is not None and self._topic.id == topic.id
        fits = follower.resume(topic, self._history.next_offsets if is_same else {})
        return follower, not (is_same and fits)

    def add(self, topic: Topic, messages: Iterable[Message], *, anew: bool = False) -> None:
        self._history.add(topic.broker_id, map(_as_record, messages), anew=anew)
        self._topic = topic

    def short_form(self, policy: Policy) -> bytes | None:
        """With references for the Dirichlet calibrations in force, if it is safe to have any.

        It is where the records that hold them are still on the topic, and will stay there.
        """
        ruling = self.history.ruling
        in_force = digests_of(ruling.document()) if ruling else set()
        holders = {digest: self.history.holder(digest) for digest in in_force}
        if not (holders and self._topic and self._keeps_everything()):
            return None
        topic = self.cluster.topic(self.settings.config_topic)
        if topic.id != self._topic.id:
            return None
        firsts = self.cluster.offsets(topic, "earliest")
        held = {d for d, v in holders.items() if v and v.offset >= firsts.get(v.partition, inf)}
        short = with_references(policy.document, held)
        return None if short == policy.document else orjson.dumps(short)

    def _keeps_everything(self) -> bool:
        name = self.settings.config_topic
        if _FOR_EVER.items() <= self.cluster.configs([name]).get(name, {}).items():
            return True
        _log.warning(
            "each move of a threshold repeats the whole calibration",
            cause=f"{name} may lose records, or does not show its settings: run `taxoroute doctor`",
        )
        return False

    def in_force(self) -> Policy:
        if ruling := self.history.ruling:
            return ruling.policy
        cause = f"there is no valid policy on {self.settings.config_topic}"
        advice = ": check ", Option("app-id"), ", or publish one with ", PUBLISH
        raise TaxorouteError(Problem(cause, *advice, kind=ProblemKind.NO_POLICY))

    def by_id(self, start: str) -> Policy:
        """The policy whose id is, or starts with, this text."""
        versions = self.history.versions
        found = {id_: v for v in versions if (id_ := v.policy_id) and id_.startswith(start)}
        if len(found) > 1:
            raise TaxorouteError(f"{start!r} may be {' or '.join(found)}: give more of the id")
        if not found:
            cause = f"no policy on {self.settings.config_topic} has the id {start!r}"
            advice = ": ", HISTORY, " lists them"
            raise TaxorouteError(Problem(cause, *advice, kind=ProblemKind.UNKNOWN_POLICY))
        [version] = found.values()
        if version.refusal:
            raise TaxorouteError(f"policy {version.policy_id} was refused: {version.refusal}")
        return version.policy

    def resolve(self, reference: str | None) -> Policy:
        """The policy in a file, or with an id. None means the one in force."""
        if reference is None:
            return self.in_force()
        if _ID_OR_ITS_START.fullmatch(reference) and not Path(reference).exists():
            return self.by_id(reference)
        return load_policy(reference)


def read_history(cluster: Cluster) -> History:
    return ConfigTopic(cluster.settings, cluster).history


def _as_record(message: Message) -> ConfigRecord:
    value, headers = message.value() or b"", dict(headers_of(message))
    return ConfigRecord(*position(message), message.timestamp()[1], value, headers)


def _first_offset(cluster: Cluster, topic: Topic) -> int:
    """A topic that has just been created is listed before it can be read, so this waits."""
    deadline = time.monotonic() + _LEADER_SECONDS
    while time.monotonic() < deadline:
        with suppress(BrokerError):
            return cluster.offsets(topic, "earliest")[0]
        time.sleep(0.05)
    return 0  # What the caller does next tells what is wrong.


def publish_policy(
    cluster: Cluster,
    policy: Policy,
    *,
    author: str = "",
    note: str = "",
    base: int | None = None,
    echo: bool = False,
    short_form: bytes | None = None,
) -> int:
    """Append a policy to the config topic, which must exist, and give its offset.

    `base` is the newest offset that the publisher has seen, or -1. Without it, it cannot lose.
    A `short_form` from `ConfigTopic` is written in place of the whole document.
    """
    settings = cluster.settings
    destinations(policy, settings.topic_plan)
    topic = cluster.topic(settings.config_topic)
    topic.require("Write")
    if base == -1:  # Running workers remember the versions that have expired.
        base = _first_offset(cluster, topic) - 1
    value = short_form or policy.published()
    # Distinct keys let every version outlive compaction, and no reference replace what it names.
    key = f"{policy.id}.short" if short_form else policy.id
    # Kafka's own compression: a large policy fits the topic's limit, and readers still get JSON.
    compression = "gzip" if len(value) > _COMPRESS_ABOVE else "none"
    producer = clients.producer(
        settings,
        {"compression.type": compression, "message.timeout.ms": 30_000},
        forced={"message.max.bytes": 1_000_000_000},
    )
    headers = {
        AUTHOR: author,
        NOTE: note,
        BASE: "" if base is None else f"{topic.broker_id}@{base}",
        ECHO: "true" if echo else "",
    }
    reports: list[tuple[KafkaError | None, Message]] = []
    try:
        producer.produce(
            topic.name,
            value,
            key=key,
            partition=0,
            headers=[(n, text.encode(errors="replace")) for n, text in headers.items() if text],
            on_delivery=lambda error, message: reports.append((error, message)),
        )
        producer.flush()
        [(failure, stored)] = reports
        if failure:
            raise KafkaException(failure)
    except KafkaException as error:
        cause = explain(error)
        if error.args[0].code() == KafkaError.MSG_SIZE_TOO_LARGE:
            cause += ": raise the topic's max.message.bytes, or make the policy smaller"
        raise BrokerError(f"cannot publish to {topic.name}: {cause}") from None
    return position(stored)[1]
