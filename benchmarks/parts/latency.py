"""From an output being sent to a `read_committed` reader seeing it routed, at a steady rate."""

import time
from contextlib import closing, contextmanager

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.workloads import id_of, number_of, seven
from tests.support import offsets

PER_SECOND = 1000
WARM_UP_OUTPUTS, OUTPUTS = 1000, 4000
READER = {"isolation.level": "read_committed", "enable.auto.commit": False}
PROMPT = {"socket.nagle.disable": True}


def measure(bench):
    bench.warm_streams(seven(), bench.backlog(seven()))
    for contender in bench.plan.turns("floor", "worker", "streams"):
        bench.results.add("latency", contender, _turn(bench, contender))


def _turn(bench, contender):
    warm_up, count = bench.plan.count(WARM_UP_OUTPUTS), bench.plan.count(OUTPUTS)
    with steady_stream(bench, contender) as stream:
        cpu, began = stream.process.cpu_seconds(), time.monotonic()
        stream.send(warm_up + count)
        busy = (stream.process.cpu_seconds() - cpu) / (time.monotonic() - began)
    return stream.percentiles(after=warm_up) | {"core_percent": 100 * busy}


@contextmanager
def steady_stream(bench, contender, workload=None, round_trip=None):
    """To a contender that has routed its first output."""
    with (
        bench.job(workload or seven(), round_trip=round_trip) as job,
        bench.contenders.running(contender, job, tuned=False) as process,
        closing(Consumer(job.client | READER | PROMPT | {"group.id": job.app_id})) as reader,
    ):
        places = offsets.ends(job, *job.destinations())
        reader.assign([TopicPartition(*place, OFFSET_BEGINNING) for place in places])
        stream = Stream(job, process, reader)
        stream.send(1, timeout=180)  # The contender is still starting.
        yield stream


class Stream:
    """A delay runs from when the output was due, so a sender that falls behind hides nothing."""

    def __init__(self, job, process, reader):
        self.job, self.process, self._reader = job, process, reader
        self.due = []
        self.delays = {}
        self.latest = []
        """The routed messages that were read last."""
        self._producer = job.producer(**PROMPT, **{"linger.ms": 0})

    def percentiles(self, after):
        delays = [delay for number, delay in self.delays.items() if number > after]
        p50, p99 = np.percentile(delays, [50, 99]) * 1000
        return {"p50_ms": p50, "p99_ms": p99}

    def send(self, count, timeout=60, per_second=PER_SECOND):
        """Send this many more, and wait until all are routed."""
        began, sent = time.monotonic(), len(self.due)
        self.due += [began + step / per_second for step in range(count)]
        while len(self.delays) < len(self.due):
            now = time.monotonic()
            assert now - began < timeout, f"only {len(self.delays)} of {len(self.due)} were routed"
            while sent < len(self.due) and self.due[sent] <= now:
                value = self.job.workload.output(sent)
                self._producer.produce(self.job.backlog.outputs_topic, value, id_of(sent))
                sent += 1
            records, now = self._reader.consume(1000, 0.001), time.monotonic()
            self.latest = [record.value() for record in records]
            for number in (number_of(record.key()) for record in records):
                self.delays[number] = now - self.due[number]
