"""A long random run on three brokers, under each group protocol, ending in the audit."""

import argparse
import math
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.faults.audit import Findings, audit_delivery, audit_metrics
from tests.faults.load import install_and_load
from tests.faults.progress import decisions
from tests.faults.saboteur import TRANSACTION_STEPS, sabotaged, strike
from tests.support.cluster import Cluster
from tests.support.system import System

PROTOCOLS = ("classic", "consumer")
WORKERS = 3
PARTITIONS = 6
RATE = 3500
# Short sessions fit more kills into a run, and evict slow workers besides.
SESSION_MS = 4000
IMPATIENT_BROKERS = {
    "group.min.session.timeout.ms": SESSION_MS,
    "group.consumer.min.session.timeout.ms": SESSION_MS,
    "group.consumer.session.timeout.ms": SESSION_MS,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.consumer.heartbeat.interval.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
}
IMPATIENT_CLASSIC_WORKERS = {
    "kafka_session_timeout_ms": SESSION_MS,
    "kafka_heartbeat_interval_ms": 500,
}


class Chaos:
    """Harms one system's workers, each only while it is routing."""

    def __init__(self, system, cluster, chance):
        self.system = system
        self.cluster = cluster
        self.chance = chance
        self.done = Counter()
        for number in range(WORKERS):
            # One worker has an instance id, so static and dynamic members are both tried.
            identity = {} if number else {"instance_id": "static"}
            system.start_worker(wait=False, program=self._program(), **identity)

    def run(self, load, kills, outputs):
        lost_leader = None
        while self.done["kills"] < kills or load.sent < outputs:
            if not self.done["leaders lost"] and self.done["kills"] >= kills // 3:
                lost_leader = self.lose_leader()
            elif lost_leader and self.done["kills"] >= 2 * kills // 3:
                lost_leader.start()
                lost_leader = None
            harms = (self.kill, self.kill_in_transaction, self.freeze, self.restart)
            harm = self.chance.choices(harms, weights=(6, 6, 1, 1))[0]
            victim = self._victim()
            print(f"{load.sent:>9,} sent: {harm.__name__} {victim.name}", flush=True)
            harm(victim)

    def kill(self, worker):
        time.sleep(self.chance.random())
        worker.kill()
        self._replace(worker, -signal.SIGKILL)

    def kill_in_transaction(self, worker):
        strike(worker)
        self._replace(worker, -signal.SIGKILL)

    def freeze(self, worker):
        worker.signal_all(signal.SIGSTOP)
        time.sleep(self.chance.uniform(1, 3) * SESSION_MS / 1000)
        worker.signal_all(signal.SIGCONT)
        self.done["freezes"] += 1

    def restart(self, worker):
        worker.process.terminate()
        self._replace(worker, 0)

    def lose_leader(self):
        topic = self.system.topic(self.chance.choice(["model-outputs", "triage", "ledger"]))
        leader = self.cluster.leader(topic, self.chance.randrange(PARTITIONS))
        print(f"killing {leader.folder.name}, a leader of {topic}", flush=True)
        leader.kill()
        self.done["leaders lost"] += 1
        return leader

    def _program(self):
        return sabotaged(f"kill:{self.chance.choice(TRANSACTION_STEPS)}")

    def _victim(self):
        for worker in self.system.workers:
            assert worker.running, f"{worker.name} exited by itself"
        before = {worker: decisions(worker) for worker in self.system.workers}
        routing = self.system.wait_for(
            lambda: [worker for worker, count in before.items() if decisions(worker) > count],
            "any worker to route",
            timeout=120,
            interval=0.25,
        )
        return self.chance.choice(routing)

    def _replace(self, worker, status):
        assert worker.process.wait(60) == status, f"{worker.name}: {worker.process.returncode}"
        self.done["kills" if status else "restarts"] += 1
        if self.chance.random() < 0.15:
            shutil.rmtree(worker.environment["TAXOROUTE_STATE_DIR"])
            self.done["state folders deleted"] += 1
        program = self._program()
        worker.command[: len(program)] = program
        worker.start()


def run(cluster, folder, protocol, chance, kills, outputs):
    with System(cluster.bootstrap, folder) as system:
        system.fresh_processes = True
        system.settings["kafka_group_protocol"] = protocol
        if protocol == "classic":
            system.settings |= IMPATIENT_CLASSIC_WORKERS
        seed = chance.getrandbits(32)
        traffic = {"seed": seed, "rate": RATE, "pause": 0, "labelled": 0.2, "people": True}
        with install_and_load(system, PARTITIONS, **traffic) as load:
            chaos = Chaos(system, cluster, chance)
            chaos.run(load, kills, outputs)
            findings = audit_delivery(system, load, timeout=300)
            harms = ", ".join(f"{name} {count}" for name, count in chaos.done.items())
            sent = f"{load.sent:,} outputs, {len(load.orders):,} reassignments"
            print(f"{protocol}: {sent}; {harms}; {findings}", flush=True)
            assert findings == Findings()
            audit_metrics(system, load, timeout=300)
            print(f"{protocol}: the metrics equal evaluate's figures", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--kills", type=int, default=50, help="at least this many in all")
    parser.add_argument("--outputs", type=int, default=1_000_000, help="at least this many in all")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"Seed {options.seed}. If the run fails, its logs stay in {folder}", flush=True)

    chance = random.Random(options.seed)
    shares = [math.ceil(total / len(PROTOCOLS)) for total in (options.kills, options.outputs)]
    with Cluster(folder, properties=IMPATIENT_BROKERS) as cluster:
        for protocol in PROTOCOLS:
            run(cluster, folder / protocol, protocol, chance, *shares)
    shutil.rmtree(folder)
    print(f"Passed with seed {options.seed}.")


if __name__ == "__main__":
    main()
