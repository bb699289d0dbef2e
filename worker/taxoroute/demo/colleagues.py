"""Simulated colleagues, who answer in triage as the console would, and keep it small."""

import time
from collections.abc import Callable

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from taxoroute.console.review.queues import Queues
from taxoroute.console.review.tickets import candidates_of
from taxoroute.demo.simulator import Simulator
from taxoroute.kafka import clients
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.messages.reassignments import RoutedRecord, order_for, read_routed

AUTHOR = "a simulated colleague"
MOST_LEFT = 40
_HARD_BELOW = 0.6  # The confidence of a ticket's first candidate.


class Colleagues:
    """They move a ticket as it arrives or never, so they take none that a person is reading."""

    def __init__(
        self, cluster: Cluster, simulator: Simulator, config: LiveConfig, queues: Queues | None
    ) -> None:
        """Without a console's `queues`, nobody is there to leave a ticket for."""
        self._simulator, self._config, self._queues = simulator, config, queues
        self._orders = cluster.settings.reassignments_topic
        self._left: list[str] = []
        self._next_look = 0.0
        triage = cluster.topic(cluster.settings.triage_topic)
        self._consumer = clients.reader(cluster.settings)
        self._consumer.assign(
            [
                TopicPartition(triage.name, each, OFFSET_BEGINNING)
                for each in range(triage.partitions)
            ]
        )

    def work(self) -> None:
        """Deal with what has arrived. Hard tickets are left for people, while there is room."""
        if not (policy := self._config.current):
            return
        if time.monotonic() > self._next_look:
            self._left = list(filter(self._is_open, self._left))
            self._next_look = time.monotonic() + 1
        for record in self._consumer.consume(10_000, 0):
            if record.error():
                continue  # The end of a partition.
            ticket = read_routed(record.value(), None)
            if ticket.get("reassigned"):
                continue  # A person sent it back.
            if self._queues and len(self._left) < MOST_LEFT and _is_hard(ticket):
                self._left.append(ticket.id)
            elif node := self._node_for(ticket, policy.names.find):
                to = policy.tree.key(node)
                order, _ = order_for(ticket.value, None, to=to, by=AUTHOR, note=None)
                self._simulator.produce(self._orders, ticket.id, order)
                self._simulator.answer(ticket.id, to, by=AUTHOR)

    def close(self) -> None:
        self._consumer.close()

    def _is_open(self, id_: str) -> bool:
        ticket = self._queues and self._queues.ticket("triage", id_)
        return not (self._queues and ticket and self._queues.settlement(ticket))

    def _node_for(self, ticket: RoutedRecord, find: Callable[[str], int | None]) -> int | None:
        """Its true class, or the model's best guess if someone has removed that from the tree."""
        guesses = (each.path[-1] for each in candidates_of(ticket))
        names = filter(None, (self._simulator.truths.get(ticket.id), *guesses))
        return next(filter(None, map(find, names)), None)


def _is_hard(ticket: RoutedRecord) -> bool:
    return all(each.confidence < _HARD_BELOW for each in candidates_of(ticket))
