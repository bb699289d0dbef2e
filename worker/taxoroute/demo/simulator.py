"""Plays the help desk onto Kafka: outputs now, their labels later, a change of policy, a drift."""

import heapq
import math
import random
import secrets
import signal
import time
from collections import OrderedDict
from collections.abc import Iterator
from threading import Event

import orjson
from confluent_kafka import KafkaError, Message

from taxoroute.demo.help_desk import (
    CAUTIOUS,
    HELD,
    LEARNING_NOTE,
    NOTES,
    ROOT_NAME,
    drifted,
    learning,
    mixed_up,
    tickets,
)
from taxoroute.demo.wording import text_of
from taxoroute.errors import TaxorouteError
from taxoroute.kafka import clients
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.config_topic import ConfigTopic, publish_policy, read_history
from taxoroute.kafka.topics import create_topics
from taxoroute.messages.provenance import TRIAGE
from taxoroute.publishing.plan import plan
from taxoroute.publishing.publication import Ending, apply
from taxoroute.settings import spelling

AUTHOR = "the help-desk simulator"
_TRUTHS_KEPT = 20_000
_TICKS_A_SECOND = 10
_DELIVERY_SECONDS = 30
_LONGEST_LAG_SECONDS = 3
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Simulator:
    """What is sent follows from the seed and the simulated clock, however slow the machine is."""

    def __init__(self, cluster: Cluster, *, rate: int, seed: int, run: str = "") -> None:
        """`run` is part of every id, and so fixes the audit sample. By default it is random."""
        self.rate = rate
        self.drifting = False
        self.outputs_sent = 0
        self.labels_sent = 0
        self.answers_sent = 0  # Labels too, but those of triage, which count in no figure.
        self.broken_sent = 0  # Outputs that are meant to become dead letters.
        self.truths: OrderedDict[str, str] = OrderedDict()
        """The true class of each recent id, labelled or not."""
        self._cluster = cluster
        self._settings = cluster.settings
        self._outputs = cluster.settings.topic_to_send("outputs")
        self._labels = cluster.settings.topic_to_send("labels")
        self._tickets = tickets(seed)
        self._drift = random.Random(f"drift {seed}")
        self._wording = random.Random(f"wording {seed}")
        # Ids that came again would replace an earlier run's.
        self._run = run or secrets.token_hex(3)
        self._ticks = 0
        self._sum_of_rates = 0  # Over all ticks.
        self._labels_due: list[tuple[float, str, str]] = []
        self._failure: str | None = None
        patience = {"message.timeout.ms": 1000 * _DELIVERY_SECONDS}
        self._producer = clients.producer(self._settings, patience)

    @property
    def clock(self) -> float:
        """Simulated seconds so far."""
        return self._ticks / _TICKS_A_SECOND

    def install(self) -> None:
        """Create the topics and publish the first policy, unless a help desk's is there already.

        Raises, having changed nothing, where the app id seems to be in real use.
        """
        ruling = read_history(self._cluster).ruling
        policy = ruling.policy if ruling else None
        if policy is None:
            self._refuse_used_topics()
        elif policy.tree.name(0) != ROOT_NAME:
            raise self._refusal(f"policy {policy.id} on {self._settings.config_topic} is in force")
        create_topics(self._cluster, policy or CAUTIOUS)
        for topic in (self._outputs, self._labels):
            if obstacle := self._cluster.topic(topic).obstacle("Write"):
                raise BrokerError(obstacle)
        if policy is None:
            publish_policy(self._cluster, CAUTIOUS, author=AUTHOR, note=NOTES[CAUTIOUS.id])

    def change_policy(self) -> bool:
        """Replace a policy that a simulator wrote with the held one. Any other is left in force."""
        config = ConfigTopic(self._settings, self._cluster)
        ruling = config.history.ruling
        if not ruling or ruling.author != AUTHOR or ruling.policy_id != CAUTIOUS.id:
            return False
        applied = apply(plan(config, HELD), author=AUTHOR, note=NOTES[HELD.id])
        return applied.ending == Ending.PUBLISHED

    def start_learning(self) -> bool:
        """Add `learn` to the held policy, unless a person has replaced that."""
        config = ConfigTopic(self._settings, self._cluster)
        ruling, own = config.history.ruling, config.history.persons_version
        if not (ruling and own) or own.author != AUTHOR or own.policy_id != HELD.id:
            return False
        applied = apply(plan(config, learning(ruling.policy)), author=AUTHOR, note=LEARNING_NOTE)
        return applied.ending == Ending.PUBLISHED

    def play(self, until: float, stop: Event) -> Iterator[None]:
        """Send at the pace of the wall clock up to this simulated second, yielding at each tick."""
        origin = time.monotonic() - self.clock
        while self.clock < until and not stop.is_set():
            if time.monotonic() - origin - self.clock > _LONGEST_LAG_SECONDS:
                origin = time.monotonic() - self.clock  # It was suspended: go on, without a flood.
            # Not `stop.wait`: a signal handler that set it could find its lock held by this thread.
            time.sleep(max(0, origin + self.clock - time.monotonic()))
            self._ticks += 1
            self._sum_of_rates += self.rate
            while self.outputs_sent < self._sum_of_rates // _TICKS_A_SECOND:
                self._send_output()
            self._send_labels(self.clock)
            self._producer.poll(0)
            self._check()
            yield

    def send_one_ahead(self) -> None:
        """The next ticket and its label, while the clock stands still."""
        self._send_output()
        self.flush()

    def flush(self) -> None:
        """Send the labels that are still to come, and wait until Kafka has everything."""
        self._send_labels(math.inf)
        self._producer.flush()
        self._check()

    def answer(self, id_: str, label: str, *, by: str) -> None:
        """Send the label of whoever settled this ticket in triage."""
        self._send(self._labels, id_, label=label, source=TRIAGE, by=by)
        self.answers_sent += 1

    def produce(self, topic: str, key: str, value: bytes | None) -> None:
        try:
            self._producer.produce(topic, value, key, on_delivery=self._delivered)
        except BufferError:
            raise BrokerError(f"{topic} is not taking what is sent: lower --rate") from None

    def _send_output(self) -> None:
        ticket = mixed_up(next(self._tickets))
        if self.drifting:
            ticket = drifted(ticket, self._drift)
        self.outputs_sent += 1
        self.broken_sent += ticket.broken
        id_ = f"simulated-{self._run}-{self.outputs_sent}"
        text = text_of(ticket, self._wording)
        self._send(self._outputs, id_, **text, probabilities=ticket.probabilities)
        self.truths[id_] = ticket.truth
        if len(self.truths) > _TRUTHS_KEPT:
            self.truths.popitem(last=False)
        if ticket.label:
            heapq.heappush(self._labels_due, (self.clock + ticket.label_delay, id_, ticket.label))

    def _send_labels(self, due_by: float) -> None:
        while self._labels_due and self._labels_due[0][0] <= due_by:
            _, id_, label = heapq.heappop(self._labels_due)
            self._send(self._labels, id_, label=label)
            self.labels_sent += 1

    def _send(self, topic: str, id_: str, **fields: object) -> None:
        self.produce(topic, id_, orjson.dumps({"id": id_, **fields, "simulated": True}))

    def _delivered(self, error: KafkaError | None, message: Message) -> None:
        if error:
            self._failure = f"cannot write to {message.topic()}: {error.str()}"

    def _check(self) -> None:
        if self._failure:
            raise BrokerError(self._failure)

    def _refuse_used_topics(self) -> None:
        cluster, settings = self._cluster, self._settings
        if read_history(cluster).versions:
            raise self._refusal(f"{settings.config_topic} holds a refused policy")
        for topic in cluster.topics(settings.input_topics).values():
            if topic.exists and any(cluster.offsets(topic, "latest").values()):
                raise self._refusal(f"{topic.name} already carries data")

    def _refusal(self, cause: str) -> TaxorouteError:
        return TaxorouteError(
            f"{cause}, and it is not the simulator's. Simulated tickets must not mix with real "
            f"ones: give the simulator and its worker another {spelling('app_id')}"
        )


def stop_on_signal() -> Event:
    """An event that Ctrl-C, SIGTERM or a closed terminal sets. A second Ctrl-C does not wait."""
    stop = Event()

    def request_stop(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop.set()

    for number in _SIGNALS:
        signal.signal(number, request_stop)
    return stop
