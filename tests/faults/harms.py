"""What a chaos run does to a worker, to its network, to a broker, to the group and to the policy.

Each harm takes its victim and its own source of chance, and returns once it is undone.
"""

import shutil
import signal
from threading import Event

from tests.faults.saboteur import TRANSACTION_STEPS, sabotaged, strike
from tests.support.coordinators import delete_group

SESSION_MS = 4000
ROUND_TRIPS = (0.002, 0.01, 0.04, 0.08)
# Brief; long enough for a router to give up its partitions; and longer than any stop may be.
SPELLS = {(2, 10): 12, (21, 35): 7, (65, 75): 1}
STARTS = (["--start", "earliest"], ["--start", "latest"], [])


class Harms:
    """`networks` has each worker's own. Setting `relenting` cuts every lasting harm short."""

    def __init__(self, system, cluster, networks):
        self._system, self._cluster, self._networks = system, cluster, networks
        self._group = f"{system.app_id}.router"
        self.relenting = Event()
        self.state_folders_deleted = []

    def kill(self, worker, chance):
        self.relenting.wait(chance.random())
        worker.kill()
        self._replace(worker, -signal.SIGKILL, chance)

    def kill_in_transaction(self, worker, chance):
        strike(worker)
        self._replace(worker, -signal.SIGKILL, chance)

    def restart(self, worker, chance):
        worker.process.terminate()
        self._replace(worker, 0, chance)

    def freeze(self, worker, chance):
        worker.signal_all(signal.SIGSTOP)
        self.relenting.wait(chance.uniform(1, 3) * SESSION_MS / 1000)
        worker.signal_all(signal.SIGCONT)

    def cut_link(self, worker, chance):
        broker = chance.choice(list(self._cluster.brokers.values()))
        self._networks[worker].cut(broker, silently=chance.random() < 0.5)
        self._last(chance)
        self._networks[worker].mend()

    def cut_transaction_calls(self, worker, chance):
        self._networks[worker].cut_calls(silently=chance.random() < 0.5)
        self._last(chance)
        self._networks[worker].mend()

    def delay(self, network, chance):
        network.round_trip = chance.choice(ROUND_TRIPS)
        self._last(chance)
        network.round_trip = 0

    def kill_leader(self, cluster, chance):
        topic = self._system.topic(chance.choice(["model-outputs", "triage", "ledger"]))
        self._lose(cluster.leader(topic, chance.randrange(self._system.topics()[topic])), chance)

    def kill_group_coordinator(self, cluster, chance):
        self._lose(cluster.coordinator(self._group), chance)

    def kill_transaction_coordinator(self, cluster, chance):
        self._lose(cluster.transaction_coordinator(), chance)

    def delete_group(self, workers, chance):
        """The load goes on meanwhile, so a wrong start would lose some of it, or double it."""
        endings = {worker: chance.choice([signal.SIGTERM, signal.SIGKILL]) for worker in workers}
        for worker, number in endings.items():
            worker.process.send_signal(number)
        for worker, number in endings.items():
            _expect_exit(worker, 0 if number == signal.SIGTERM else -number)
        delete_group(self._cluster.bootstrap, self._group)
        self.relenting.wait(chance.uniform(1, 3))
        for worker in workers:
            worker.command[worker.command.index("run") + 1 :] = chance.choice(STARTS)
            worker.start()

    def publish(self, load, chance):
        self.relenting.wait(chance.random())
        load.publish_next_policy()

    def _last(self, chance):
        [spell] = chance.choices(list(SPELLS), SPELLS.values())
        self.relenting.wait(chance.uniform(*spell))

    def _lose(self, broker, chance):
        broker.kill()
        self._last(chance)
        self._cluster.bring_back(broker)

    def _replace(self, worker, status, chance):
        _expect_exit(worker, status)
        if chance.random() < 0.15:
            shutil.rmtree(worker.environment["TAXOROUTE_STATE_DIR"])
            self.state_folders_deleted.append(worker.name)
        worker.command[: worker.command.index("run")] = doomed(chance)
        worker.start()


def doomed(chance):
    """A worker's program, which a signal makes die at some step of its next transaction."""
    return sabotaged(f"kill:{chance.choice(TRANSACTION_STEPS)}")


def _expect_exit(worker, status):
    assert worker.process.wait(60) == status, f"{worker.name}: {worker.process.returncode}"
