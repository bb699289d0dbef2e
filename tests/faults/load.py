"""A seeded, simulated stream of outputs and labels, with a copy on disk for `evaluate`."""

import math
import os
import random
import threading
import time
from collections import deque
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import orjson

from taxoroute.messages.reassignments import order_for
from tests.faults.policies import (
    DEPARTMENTS,
    FIELDS,
    LEAVES,
    POLICY,
    STRICTER,
    SUSPICION,
    THRESHOLD,
    node_probabilities,
    with_overrides,
)

KEYS = 101
BAD_SHARE, RETRIED_SHARE, FOLLOW_UP_SHARE = 0.01, 0.03, 0.1
SOURCES = ["audit", None, "agent", "triage"]  # one of each rank
SLOW_CLOCK = 3_600_000
AUDIT_RATE, MOVED_SHARE = 0.1, 0.05
TARGETS = [*LEAVES, *DEPARTMENTS, None, "No such node"]
LABEL_DELAY = 500  # in labels: long enough for a late one to fall in another transaction
TICK = 0.02
# Each burst becomes a transaction. With one on every tick, the broker alone takes a whole core.
PAUSE = 0.5
FIELD_TEXTS = [orjson.dumps(fields)[1:-1] for fields in FIELDS]


class Output(NamedTuple):
    ticket: int
    number: int
    scores: bytes


class Label(NamedTuple):
    ticket: int
    name: str | None
    source: str | None
    keyed: bool = False  # Only within a partition can a slow clock's label be seen to be later.
    behind: int = 0


class Load:
    """Sends `rate` outputs a second, numbered 0, 1, 2…, from `start` until `stop`.

    Some outputs are bad, some follow up an earlier ticket, and some are exact copies. A ticket's
    id is the number of its first output. Labels are of every rank, and come early, late,
    corrected, withdrawn and from a slow clock.
    All go out in bursts `pause` seconds apart, and there are `limit` outputs at most.
    With `people`, some tickets are reassigned, some of them twice and some to no node.
    With `overrides`, there are two `policies` that have them, of which the first is installed.
    """

    def __init__(
        self,
        system,
        *,
        seed=0,
        rate=500,
        pause=PAUSE,
        limit=math.inf,
        labelled=0.5,
        keep_copy=True,
        people=False,
        overrides=False,
    ):
        self.system = system
        self.rate = rate
        self.pause = pause
        self.limit = limit
        self.labelled = labelled
        self.people = people
        self.overrides = overrides
        policy = POLICY | {"audit_rate": AUDIT_RATE} if people else POLICY
        self.policies = with_overrides(system, policy) if overrides else [policy]
        self.published = 0  # policies, after the first
        self.orders = []  # Each reassignment's ticket and `to`. Its note is its position here.
        self.sent = 0
        self.bad = set()
        self.retries = {}  # The number that each took up, and that of the output that it repeats.
        self._recent = deque(maxlen=LABEL_DELAY)
        self.outputs_file = system.folder / "outputs.jsonl" if keep_copy else Path(os.devnull)
        self.labels_file = system.folder / "labels.jsonl" if keep_copy else Path(os.devnull)
        self._random = random.Random(seed)
        self._samples = [self._sample() for _ in range(1000)]
        self._late_labels = deque()
        # But for the slow clock's, each label is stamped after the one before,
        # so the file's order is the topic's.
        self._label_time = int((time.time() - 86_400) * 1000)
        self._errors = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self):
        patient = {"message.timeout.ms": 0, "metadata.recovery.strategy": "none"}
        self._producer = self.system.producer(
            **patient,
            **{"compression.type": "lz4", "queue.buffering.max.messages": 0},
            **{"delivery.report.only.error": True, "sticky.partitioning.linger.ms": 0},
            on_delivery=lambda error, _: self._errors.append(error),
        )
        self._thread.start()
        return self

    def stop(self):
        """Stop sending, and wait until the broker has all that was sent."""
        assert self._thread.is_alive(), "the load ended by itself"
        self.abandon()
        assert self._producer.flush(120) == 0, "the broker never took the whole load"
        assert not self._errors, self._errors[0]

    def abandon(self):
        self._stopping.set()
        self._thread.join()

    def publish_next_policy(self):
        """With the load's own producer, which outlasts the loss of a broker."""
        self.published += 1
        policy = self.policies[self.published % len(self.policies)]
        self._producer.produce(self.system.topic("config"), orjson.dumps(policy), b"policy")

    def _sample(self):
        """One output's scores as JSON, and its true class."""
        weights = [self._random.gammavariate(0.3, 1) for _ in LEAVES]
        scores = {leaf: round(w / sum(weights), 4) for leaf, w in zip(LEAVES, weights, strict=True)}
        chances, edges = node_probabilities(scores).values(), (THRESHOLD, STRICTER, SUSPICION)
        if any(abs(chance - edge) < 0.001 for chance in chances for edge in edges):
            return self._sample()  # Rounding would decide.
        return orjson.dumps(scores), self._random.choices(LEAVES, weights)[0]

    def _run(self):
        with (
            self.outputs_file.open("wb") as self._outputs,
            self.labels_file.open("wb") as self._labels,
        ):
            began = last_burst = time.monotonic()
            while not self._stopping.wait(TICK):
                if time.monotonic() < last_burst + self.pause:
                    continue
                last_burst = time.monotonic()
                for _ in range(min(int((last_burst - began) * self.rate), self.limit) - self.sent):
                    self._send_next()
                self._producer.poll(0)
            while self._late_labels:
                self._send_label(self._late_labels.popleft())

    def _send_next(self):
        chance = self._random.random()
        if chance < BAD_SHARE:
            self.bad.add(self.sent)
            self._send_output(Output(self.sent, self.sent, b'{"Web":-1}'))
        elif chance < BAD_SHARE + RETRIED_SHARE and self._recent:
            earlier = self._random.choice(self._recent)
            self.retries[self.sent] = earlier.number
            self._send_output(earlier)
        elif chance < BAD_SHARE + RETRIED_SHARE + FOLLOW_UP_SHARE and self._recent:
            self._send_message(self._random.choice(self._recent).ticket)
        else:
            self._send_message(self.sent)
        self.sent += 1
        while self.people and self._recent and self._random.random() < MOVED_SHARE:
            self._send_order(self._random.choice(self._recent).ticket)

    def _send_message(self, ticket):
        scores, truth = self._random.choice(self._samples)
        if ticket == self.sent and self._random.random() < self.labelled:
            self._plan_labels(ticket, truth)
        self._recent.append(Output(ticket, self.sent, scores))
        self._send_output(self._recent[-1])

    def _send_output(self, output):
        fields = FIELD_TEXTS[output.ticket % len(FIELDS)]
        value = b'{"id":%d,"number":%d,"probabilities":%s,%s}' % (*output, fields)
        self._producer.produce(self.system.topic("model-outputs"), value, _key(output.ticket))
        if output.number not in self.bad:
            self._outputs.write(value + b"\n")

    def _send_order(self, ticket):
        """The router keeps no state, so this need not wait for the ticket's own routed message."""
        to = self._random.choice(TARGETS)
        routed = orjson.dumps({"id": ticket, "path": ["IT"], "message": fields_of(ticket)})
        value, _ = order_for(routed, None, to=to, by="load", note=str(len(self.orders)))
        self._producer.produce(self.system.topic("reassignments"), value, _key(ticket))
        self.orders.append((ticket, to))

    def _plan_labels(self, ticket, truth):
        guess, department = self._random.choice(LEAVES), self._random.choice(list(DEPARTMENTS))
        source, other = self._random.sample(SOURCES, 2)
        right, guessed = Label(ticket, truth, source), Label(ticket, guess, source)
        withdrawal, rival = Label(ticket, None, source), Label(ticket, guess, other)
        plans = [
            ([right], []),
            ([], [right]),
            ([], [Label(ticket, department, source)]),
            ([guessed], [right]),
            ([right], [withdrawal]),
            ([right], [rival]),
            ([right, rival], [withdrawal]),
            ([guessed._replace(keyed=True)], [right._replace(keyed=True, behind=SLOW_CLOCK)]),
        ]
        early, late = self._random.choice(plans)
        for label in early:
            self._send_label(label)
        self._late_labels.extend(late)
        if len(self._late_labels) > LABEL_DELAY:
            self._send_label(self._late_labels.popleft())

    def _send_label(self, label):
        source = {"source": label.source} if label.source else {}
        value = orjson.dumps({"id": label.ticket, "label": label.name} | source)
        self._label_time += 1
        key, stamp = _key(label.ticket) if label.keyed else None, self._label_time - label.behind
        self._producer.produce(self.system.topic("labels"), value, key, timestamp=stamp)
        self._labels.write(value + b"\n")


def fields_of(ticket):
    return FIELDS[ticket % len(FIELDS)]


def _key(ticket):
    return b"%d" % (ticket % KEYS)


@contextmanager
def install_and_load(system, partitions=3, **options):
    """Install the load's first policy, and run a `Load` with these options."""
    # Nothing may rely on the two inputs being partitioned alike.
    system.create_topic("labels", partitions + 2)
    load = Load(system, **options)
    for later in load.policies[1:]:
        file = system.policy_file(later)
        system.cli("topics", "create", "--policy", file, "--partitions", partitions)
    system.install(load.policies[0], partitions)
    load.start()
    try:
        yield load
    finally:
        load.abandon()
