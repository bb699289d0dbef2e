"""What every part of a run shares: the broker, the backlogs, the contenders and the results."""

import os
import tempfile
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from benchmarks.contenders import Contenders
from benchmarks.jobs import Backlogs, Job
from benchmarks.plan import Plan
from benchmarks.results import Results
from benchmarks.workloads import seven
from tests.encodings.schemas import framed
from tests.support.broker import Broker
from tests.support.registry import Registry

BROKER_JVM = ("-Xms1g", "-Xmx1g", "-XX:+UseParallelGC")
JVM_WARM_UP_RECORDS = 2_000_000
JVM_WARM_UP_BYTES = 800_000_000


@dataclass
class Bench:
    plan: Plan
    results: Results
    bootstrap: str
    folder: Path
    backlogs: Backlogs
    contenders: Contenders
    cleanups: ExitStack
    _warmed: set = field(default_factory=set)
    _registered: dict = field(default_factory=dict)

    @cached_property
    def registry(self):
        return self.cleanups.enter_context(Registry(self.folder / "registry"))

    def registered(self, workload):
        """The workload, with records that name its schema if it has one."""
        if workload.layout.schema and workload not in self._registered:
            schema_id = self.registry.register(workload.layout.name, *workload.layout.schema)
            self._registered[workload] = replace(workload, framing=framed(schema_id, b""))
        return self._registered.get(workload, workload)

    def job(self, workload, backlog=None, round_trip=None):
        job = Job(self.bootstrap, self.folder, workload, backlog)
        job.round_trip = round_trip
        job.fresh_processes = self.plan.measures
        if workload.framing:
            job.settings["schema_registry_url"] = self.registry.url
        return job

    def backlog(self, workload):
        return self.backlogs.of(workload, self.plan.count(workload.backlog))

    def warm_streams(self, workload, backlog):
        """Run the JVM through two million small messages, and then through this workload."""
        if "streams" in self.plan.contenders and self.plan.measures:
            self._warm(seven(), self.backlog(seven()))
            self._warm(workload, backlog)

    def _warm(self, workload, backlog):
        enough = min(JVM_WARM_UP_RECORDS, JVM_WARM_UP_BYTES // len(workload.output(0)))
        if backlog not in self._warmed:
            print(f"warming the JVM on {enough:,} records or more", flush=True)
            for _ in range(0, enough, backlog.records):
                self.drain("streams", workload, backlog)
            self._warmed.add(backlog)

    def drain(self, contender, workload, backlog):
        """Route a whole backlog, unmeasured."""
        with self.job(workload, backlog) as job, self.contenders.running(contender, job) as process:
            process.wait_for(lambda: job.committed() == backlog.records)


@contextmanager
def open_bench(plan, results):
    """Start a broker, unless TEST_KAFKA_BOOTSTRAP names one, as it does for the tests."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="taxoroute-bench-")))
        if not (bootstrap := os.environ.get("TEST_KAFKA_BOOTSTRAP")):
            broker = Broker(folder / "kafka", jvm=BROKER_JVM if plan.measures else None)
            bootstrap = stack.enter_context(broker).bootstrap
        backlogs = stack.enter_context(Backlogs(bootstrap, folder))
        contenders = stack.enter_context(closing(Contenders(folder, measured=plan.measures)))
        yield Bench(plan, results, bootstrap, folder, backlogs, contenders, stack)
