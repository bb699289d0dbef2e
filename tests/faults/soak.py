"""Ten million outputs, most never labelled: memory and disk must be flat once expiry starts."""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from tests.faults.load import install_and_load
from tests.support.broker import Broker
from tests.support.offsets import wait_until_routed
from tests.support.system import System

HORIZON = 60
SAMPLE_EVERY = 5
# The last quarter of the run over the second. Steady growth from nothing would give 2.3.
MOST_GROWTH = {"memory": 1.1, "disk": 1.25}


class Sample(NamedTuple):
    memory: float  # MB
    disk: float  # MB
    unexpired: float


def measure(worker):
    disk = 0
    for file in Path(worker.environment["TAXOROUTE_STATE_DIR"]).rglob("*"):
        with suppress(FileNotFoundError):  # the store compacts meanwhile
            disk += file.stat().st_size
    memory = sum(each.memory_info().rss for each in worker.processes())
    return Sample(memory / 1e6, disk / 1e6, worker.metrics().sum("decided", window="all"))


def soak(system, outputs, rate):
    samples = []
    with install_and_load(system, 6, rate=rate, pause=0, labelled=0.02, keep_copy=False) as load:
        worker = system.start_worker(label_horizon=f"{HORIZON}s", label_wait=f"{HORIZON}s")
        while load.sent < outputs:
            time.sleep(SAMPLE_EVERY)
            samples.append(sample := measure(worker))
            print(
                f"{load.sent:>11,} sent {sample.unexpired:>11,.0f} unexpired "
                f"{sample.memory:6.0f} MB memory {sample.disk:6.0f} MB disk",
                flush=True,
            )
        load.stop()
        wait_until_routed(system, timeout=300)
        counted = worker.metrics()
        assert counted.sum("decisions_total") + counted.sum("dead_letters_total") == load.sent
    assert samples[-1].unexpired, "the scorer fell behind: lower --rate"
    return samples


def assert_flat(samples):
    quarter = len(samples) // 4
    for resource, most in MOST_GROWTH.items():
        used = [getattr(sample, resource) for sample in samples]
        early, late = mean(used[quarter : 2 * quarter]), mean(used[-quarter:])
        print(f"{resource}: {early:.0f} MB in the second quarter, {late:.0f} MB in the last")
        assert late <= most * early, f"{resource} grew more than {most} times"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outputs", type=int, default=10_000_000)
    parser.add_argument("--rate", type=int, default=15_000, help="outputs a second")
    options = parser.parse_args()
    if options.outputs / options.rate < 8 * HORIZON:
        parser.error(f"expiry needs {8 * HORIZON} s to settle: lower --rate or raise --outputs")
    with (
        tempfile.TemporaryDirectory(prefix="soak-") as folder,
        Broker(Path(folder) / "kafka") as broker,
        System(broker.bootstrap, folder) as system,
    ):
        system.fresh_processes = True
        try:
            assert_flat(soak(system, options.outputs, options.rate))
        except Exception:
            print(system.logs())
            raise
    print("Passed.")


if __name__ == "__main__":
    main()
