"""How many decisions a CPU second the console's overview counts.

The ledger goes straight into the console's indexes, without Kafka. One id in four gets a label.
"""

import tempfile
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.workloads import LABELLED_EVERY, WORKLOADS, id_of
from taxoroute.console import journal
from taxoroute.console.index import Index
from taxoroute.console.overview import backlog, ledger_index
from taxoroute.console.review import tables
from taxoroute.console.review.ledger_sink import LabelAndMoveSink
from taxoroute.figures.windows import DAY
from taxoroute.kafka.topics import DEFAULT_PARTITIONS
from taxoroute.ledger import pack_decisions, pack_labels
from taxoroute.ledger.join import Lifetimes
from taxoroute.messages import Label, Origins, Records, decide_outputs
from taxoroute.policy import Policy
from taxoroute.settings import Settings
from tests.scorer.books import history_of
from tests.support.messages import kafka_message

DECISIONS, BATCH, PER_SECOND, RECORDS_PER_POLL = 500_000, 4000, 100_000, 100


def measure(bench):
    size = max(bench.plan.count(DECISIONS), BATCH)
    for _ in range(bench.plan.rounds):
        for name in ("7", "top5") if bench.plan.measures else ("7",):
            with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
                overview, queues = cpu_of_sinks(WORKLOADS[name](), size, Path(folder))
            figures = {
                "counted_per_second": size / overview,
                "followed_per_second": size / (overview + queues),
            }
            bench.results.add(f"overview-{name}", "worker", figures)


def ledger_of(workload, policy, size, start):
    """One batch is decided, and then repeated under new ids. Its labels follow it."""
    values = list(map(workload.output, range(BATCH)))
    decided = decide_outputs(policy, Records(values, [None] * BATCH, [None] * BATCH))
    for first in range(0, size, BATCH):
        at, numbers = start + first * 1000 // PER_SECOND, np.arange(first, first + BATCH)
        ids = [id_of(number).decode() for number in numbers.tolist()]
        origins = Origins(np.full(BATCH, at), np.zeros(BATCH, np.int64), numbers)
        labels = [
            Label(row, ids[row], workload.truths[row % len(workload.truths)], complaint=False)
            for row in range(0, BATCH, LABELLED_EVERY)
        ]
        for pack, entries in ((pack_decisions, replace(decided, ids=ids)), (pack_labels, labels)):
            packed = pack(policy.id, "inputs", entries, origins, DEFAULT_PARTITIONS)
            yield from (kafka_message(value, at) for _, value in packed)


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def feed(sink, messages):
    for first in range(0, len(messages), RECORDS_PER_POLL):
        with sink.index.transaction() as database:
            sink.take(database, "ledger", messages[first : first + RECORDS_PER_POLL])


def cpu_of_sinks(workload, size, folder):
    """The CPU seconds of the overview, and of the queues, which the same reader feeds."""
    policy, now = Policy(workload.policy), time.time_ns() // 1_000_000
    messages = list(ledger_of(workload, policy, size, now))
    with closing(Index(folder / "overview", ledger_index.TABLES)) as index:
        ledger = ledger_index.LedgerIndex(index, history_of(policy), Lifetimes(30 * DAY, DAY))
        ledger.advance(now)

        def count():
            feed(ledger, messages)
            while ledger.count_backlog(backlog.PORTION_BYTES_WHEN_BEHIND):
                pass

        overview = cpu_seconds(count)
        counted = ledger_index.totals.Totals(index, ledger.periods["all"]).nodes("default", ())
        assert counted.whole.decided == size
    with closing(Index(folder / "queues", journal.TABLES + tables.TABLES)) as index:
        return overview, cpu_seconds(lambda: feed(LabelAndMoveSink(index, Settings()), messages))
