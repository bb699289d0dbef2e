"""The scorer on labels whose decisions span many policies, and on one id sent over and over.

The ledger is written directly, in batches of the size that a router makes.
"""

import contextlib
from dataclasses import replace

import numpy as np
import orjson

from benchmarks.marks import Mark
from benchmarks.workloads import clinc150, id_of, seven
from taxoroute.kafka.topics import DEFAULT_PARTITIONS
from taxoroute.ledger import pack_decisions, pack_labels
from taxoroute.messages import Label, Origins, Records, decide_outputs
from taxoroute.policy import policy_id

POLICIES = (1, 150, 5000)
LABELS_PER_ROUND = 60_000
REPEATS = 1_000_000
MOST_ROUNDS_OF_REPEATS = 2
BATCH = 2000
MOST_SECONDS, MOST_MEGABYTES = 90, 1000
# Enough new ids to reach every partition: once they are counted, so is all that came before.
MARKERS = 200


def measure(bench):
    _measure_policies(bench)
    _measure_repeats(bench)


class Ledger:
    """Writes to one job's ledger, and watches its scorer."""

    def __init__(self, job, scorer):
        self._job, self._scorer, self._producer = job, scorer, job.producer()
        values = list(map(job.workload.output, range(BATCH)))
        self._decided = decide_outputs(job.policy, Records(values, [None] * BATCH, [None] * BATCH))
        self._written = self._markers = 0
        self._policy = job.policy.id

    def publish(self, document):
        """What is written from here on is under this policy."""
        self._policy = policy_id(document)
        self._producer.produce(self._job.topic("config"), orjson.dumps(document))

    def decide(self, ids, models=None):
        for first in range(0, len(ids), BATCH):
            part = slice(first, first + BATCH)
            decided = self._decided.select(np.arange(BATCH) < len(ids[part]))
            named = {"models": models[part]} if models else {}
            self._append(pack_decisions, replace(decided, ids=ids[part], **named), len(ids[part]))

    def label(self, ids, names):
        for first in range(0, len(ids), BATCH):
            pairs = zip(ids[first : first + BATCH], names[first : first + BATCH], strict=True)
            labels = [Label(row, *pair, complaint=False) for row, pair in enumerate(pairs)]
            self._append(pack_labels, labels, len(labels))

    def cost(self, write, *arguments):
        """Of the scorer's work on what `write` appends. The first argument is the ids."""
        start = Mark.now(self._scorer, 0)
        write(*arguments)
        self.wait_until_scored()
        return Mark.now(self._scorer, len(arguments[0])).figures_since(start)["cpu_us"]

    def wait_until_scored(self):
        """The markers are labels that wait for a decision, which no other label here does."""
        ids = [f"marker {self._markers + number}" for number in range(MARKERS)]
        self.label(ids, self._job.workload.truths[:1] * MARKERS)
        self._markers += MARKERS
        self._producer.flush()

        def scored():
            assert self._scorer.peak_megabytes() < MOST_MEGABYTES, "the scorer outgrew its cap"
            return self.total("labels", state="waiting") == self._markers

        self._scorer.wait_for(scored, interval=0.25, timeout=MOST_SECONDS)

    def total(self, series, **labels):
        return self._scorer.server.metrics().sum(series, **labels)

    def peak_megabytes(self):
        return self._scorer.peak_megabytes()

    def _append(self, pack, entries, count):
        offsets = np.arange(self._written, self._written + count)
        places = Origins(offsets, np.zeros_like(offsets), offsets)
        for partition, value in pack(self._policy, "input", entries, places, DEFAULT_PARTITIONS):
            self._producer.produce(self._job.topic("ledger"), value, partition=partition)
        self._written += count
        self._producer.poll(0)


@contextlib.contextmanager
def _scoring(bench, workload):
    with bench.job(workload) as job, bench.contenders.running("worker", job, role="scorer") as it:
        yield Ledger(job, it)


def _measure_policies(bench):
    """The scorers stay up together, so that their rounds alternate: the machine's speed drifts."""
    workload, count = clinc150(), bench.plan.count(LABELS_PER_ROUND)
    ids = _ids(0, count * bench.plan.rounds)
    rounds = np.random.default_rng(0).permutation(len(ids)).reshape(-1, count).tolist()
    with contextlib.ExitStack() as stack:
        ledgers, truths = {}, {}
        for policies in POLICIES if bench.plan.measures else POLICIES[1:2]:
            ledger = ledgers[policies] = stack.enter_context(_scoring(bench, workload))
            truths[policies] = []
            for number, run in enumerate(np.array_split(range(len(ids)), policies)):
                ledger.publish(_tuned(workload.policy, number))
                ledger.decide([ids[each] for each in run])
                truths[policies] += _truths(workload, len(run))
            ledger.wait_until_scored()
        for numbers in rounds:
            for policies, ledger in ledgers.items():
                names = [truths[policies][each] for each in numbers]
                label_us = ledger.cost(ledger.label, [ids[each] for each in numbers], names)
                bench.results.add(f"policies-{policies}", "worker", {"label_us": label_us})
        for policies, ledger in ledgers.items():
            assert ledger.total("scored", window="all") == len(ids)
            peak = {"peak_mb": ledger.peak_megabytes()}
            bench.results.add(f"policies-{policies}", "worker", peak)


def _measure_repeats(bench):
    workload, count = seven(), bench.plan.count(REPEATS)
    names, models = _truths(workload, count), [f"model {number}" for number in range(count)]
    with _scoring(bench, workload) as ledger:
        ledger.wait_until_scored()
        for number in range(min(bench.plan.rounds, MOST_ROUNDS_OF_REPEATS)):
            cases = {
                "many-ids": (_ids(number * count, count), None),
                "one-id": ([f"repeated {number}"] * count, None),
                "id-models": ([f"answered by all {number}"] * count, models),
            }
            for case, (ids, named) in cases.items():
                figures = {"decision_us": ledger.cost(ledger.decide, ids, named)}
                figures["label_us"] = ledger.cost(ledger.label, ids, names)
                bench.results.add(case, "worker", figures)
            assert ledger.total("labels", state="matched") == (number + 1) * (count + 2)
        bench.results.add("one-id", "worker", {"peak_mb": ledger.peak_megabytes()})


def _tuned(document, number):
    """With all that `tune` writes anew each time."""
    threshold = 0.6 + number / 100_000
    return document | {
        "thresholds": threshold,
        "budget": {"max_error": 0.05, "confidence": 0.9, "tuned": {"banking": threshold}},
        "reliability": {"confidence": [0, 1], "correct": [0, threshold + 0.3]},
    }


def _ids(first, count):
    return [id_of(number).decode() for number in range(first, first + count)]


def _truths(workload, count):
    """Of the decisions that one call of `Ledger.decide` writes."""
    return [workload.truths[number % BATCH % len(workload.truths)] for number in range(count)]
