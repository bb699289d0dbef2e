"""A long random run on three brokers, under overrides and each protocol, ending in the audit."""

import argparse
import math
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.faults.audit import Findings, audit_delivery, audit_metrics
from tests.faults.harms import SESSION_MS, Harms, doomed
from tests.faults.load import install_and_load
from tests.faults.progress import decisions
from tests.faults.stops import Stops
from tests.support.cluster import Cluster
from tests.support.network import Network
from tests.support.system import System

PROTOCOLS = ("classic", "consumer")
WORKERS = 3
PARTITIONS = 6
BURST_PAUSE = 0.25
# Routing may take 45 s to resume, so a fault that came later in a stop could stretch it past
# the limit, with no defect.
LONGEST_STOP, NO_FAULT_AFTER = 60, 15
# The faults are dealt from this deck, which is shuffled anew when it runs out.
TO_WORKERS = {
    "kill": 10,
    "kill_in_transaction": 10,
    "restart": 4,
    "freeze": 2,
    "cut_link": 3,
    "cut_transaction_calls": 3,
}
TO_BROKERS = {"kill_leader": 1, "kill_group_coordinator": 1, "kill_transaction_coordinator": 1}
DECK = Counter(TO_WORKERS | TO_BROKERS | {"delay": 4, "delete_group": 1, "publish": 4})
# Short sessions fit more kills into a run, and evict slow workers besides.
IMPATIENT_BROKERS = {
    "group.min.session.timeout.ms": SESSION_MS,
    "group.consumer.min.session.timeout.ms": SESSION_MS,
    "group.consumer.session.timeout.ms": SESSION_MS,
    "group.consumer.min.heartbeat.interval.ms": 500,
    "group.consumer.heartbeat.interval.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "leader.imbalance.check.interval.seconds": 20,  # A broker that is back soon leads again.
}
IMPATIENT_CLASSIC_WORKERS = {
    "kafka_session_timeout_ms": SESSION_MS,
    "kafka_heartbeat_interval_ms": 500,
}


class Chaos:
    """Deals out faults, which overlap. A worker is harmed only while it is routing.

    Two brokers and one ready worker are always spared, except by the deletion of the group.
    Each fault has a thread, and nothing else touches its victim until it has ended.
    """

    def __init__(self, system, load, cluster, networks, stops, chance):
        self._workers, self._cluster, self._networks = system.workers, cluster, networks
        self._load, self._stops, self._chance = load, stops, chance
        self._harms = Harms(system, cluster, networks)
        self._threads = ThreadPoolExecutor(2 * WORKERS + 1)
        self._under_way = {}  # by victim
        self._decisions = {}  # of each worker at the last look
        self._deck = []
        self._began = time.monotonic()
        self.dealt = Counter()

    def run(self, faults):
        try:
            while self.dealt.total() < faults:
                self._stops.wait_for(self._deal, "a chance to strike", timeout=300, interval=0.5)
                time.sleep(self._chance.uniform(0.25, 1.5))
            self._stops.wait_for(self._is_calm, "the last faults to end", timeout=300)
        finally:
            self._harms.relenting.set()
            self._threads.shutdown()

    def __str__(self):
        kinds = ", ".join(f"{kind} {self.dealt[kind]}" for kind in DECK)
        folders = f"{len(self._harms.state_folders_deleted)} state folders deleted"
        return f"{self.dealt.total()} faults in {self._seconds():.0f} s ({kinds}); {folders}"

    def _deal(self):
        """Strike with the first fault in the deck that has a victim now."""
        if not self._deck:
            self._deck = self._chance.sample(list(DECK.elements()), DECK.total())
        victims = self._victims()
        if self._stops.present > NO_FAULT_AFTER:
            return False
        kind = next((kind for kind in self._deck if victims[kind]), None)
        if kind:
            self._deck.remove(kind)
            self._strike(kind, self._chance.choice(victims[kind]))
        return kind

    def _strike(self, kind, victim):
        self.dealt[kind] += 1
        names = {
            each: worker.name
            for worker in self._workers
            for each in (worker, self._networks[worker])
        }
        when = f"{time.strftime('%H:%M:%S', time.gmtime())} {self.dealt.total():>5}"
        print(when, kind, names.get(victim, ""), flush=True)
        harm, chance = getattr(self._harms, kind), random.Random(self._chance.getrandbits(32))
        if kind == "delete_group":
            with self._stops.excused():
                harm(victim, chance)
        else:
            self._under_way[victim] = self._threads.submit(harm, victim, chance)

    def _victims(self):
        """For each kind of fault, those that it may strike now."""
        self._collect_ended()
        unharmed = self._free(self._workers)
        ready = [worker for worker in unharmed if worker.ready()]
        before, self._decisions = self._decisions, {worker: decisions(worker) for worker in ready}
        routing = [w for w in ready if self._decisions[w] > before.get(w, math.inf)]
        cluster = self._free([self._cluster])
        return {
            **dict.fromkeys(TO_WORKERS, routing if len(ready) > 1 else []),
            **dict.fromkeys(TO_BROKERS, cluster),
            "delay": self._free(self._networks.values()),
            "publish": self._free([self._load]),
            "delete_group": [tuple(ready)] if cluster and len(ready) == WORKERS else [],
        }

    def _free(self, victims):
        return [victim for victim in victims if victim not in self._under_way]

    def _collect_ended(self):
        for victim, fault in list(self._under_way.items()):
            if fault.done():
                self._under_way.pop(victim).result()
        for worker in self._free(self._workers):
            assert worker.running, f"{worker.name} exited by itself"

    def _is_calm(self):
        self._collect_ended()
        return not self._under_way

    def _seconds(self):
        return time.monotonic() - self._began


def start_workers(system, stack, chance):
    """Give each worker's own network."""
    networks = {}
    for number in range(WORKERS):
        network = stack.enter_context(Network(system.bootstrap))
        # One worker has an instance id, so static and dynamic members are both tried.
        own = {"bootstrap_servers": network.bootstrap} | (
            {} if number else {"instance_id": "static"}
        )
        networks[system.start_worker(program=doomed(chance), **own)] = network
    return networks


def run(cluster, folder, protocol, chance, faults, rate):
    with ExitStack() as stack, System(cluster.bootstrap, folder) as system:
        system.settings["kafka_group_protocol"] = protocol
        if protocol == "classic":
            system.settings |= IMPATIENT_CLASSIC_WORKERS
        seed = chance.getrandbits(32)
        traffic = {
            "seed": seed,
            "rate": rate,
            "pause": BURST_PAUSE,
            "labelled": 0.2,
            "people": True,
            "overrides": True,
        }
        with install_and_load(system, PARTITIONS, **traffic) as load:
            networks = start_workers(system, stack, chance)
            stops = Stops(system, load, LONGEST_STOP)
            chaos = Chaos(system, load, cluster, networks, stops, chance)
            try:
                with stops:
                    stops.wait_until_all_move()
                    chaos.run(faults)
            finally:
                print(f"{protocol}: {chaos}; the longest stop was {stops.longest}", flush=True)
            findings = audit_delivery(system, load, timeout=300)
            sent = f"{load.sent:,} outputs, {len(load.orders):,} reassignments"
            print(f"{protocol}: {sent}; {findings}", flush=True)
            assert findings == Findings()
            audit_metrics(system, load, timeout=300)
            print(f"{protocol}: the metrics and the verdict equal evaluate's", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--faults", type=int, default=2 * DECK.total(), help="this many in all")
    parser.add_argument("--protocol", choices=PROTOCOLS, help="only this one")
    parser.add_argument("--rate", type=int, default=500, help="outputs a second")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"Seed {options.seed}. If the run fails, its logs stay in {folder}", flush=True)

    chance = random.Random(options.seed)
    protocols = [options.protocol] if options.protocol else PROTOCOLS
    faults = math.ceil(options.faults / len(protocols))
    with Cluster(folder, properties=IMPATIENT_BROKERS) as cluster:
        for protocol in protocols:
            run(cluster, folder / protocol, protocol, chance, faults, options.rate)
    shutil.rmtree(folder)
    print(f"Passed with seed {options.seed}.")


if __name__ == "__main__":
    main()
