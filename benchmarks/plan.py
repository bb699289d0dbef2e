"""What a run measures, and at what size."""

from collections import deque
from dataclasses import dataclass

from benchmarks.workloads import WORKLOADS

RACES = (
    *("routing", "whole", "latency", "idle", "sizing"),
    *("store", "library", "hold", "people", "encodings", "network"),
)
LIMITS = (
    *("versions", "taxonomy", "scoring", "model_names", "codecs"),
    *("status_port", "workbook", "recorded", "mistakes", "console", "scrapes"),
)
"""The parts that feed the worker what could make its time or memory run away."""


@dataclass(frozen=True)
class Plan:
    parts: tuple[str, ...] = (*RACES, *LIMITS)
    workloads: tuple[str, ...] = tuple(WORKLOADS)
    contenders: tuple[str, ...] = ("floor", "worker", "streams", "quix")
    cases: tuple[str, ...] = ()
    """Of the part `network`, only the cases whose names hold one of these."""
    rounds: int = 5
    scale: float = 1
    """Multiplies every count and duration."""

    @property
    def measures(self):
        """A shrunken plan only shows that everything runs: it has no time to warm up."""
        return self.scale == 1

    def wants(self, case):
        return not self.cases or any(words in case for words in self.cases)

    def count(self, full):
        return int(full * self.scale)

    def order(self, number, able):
        """Those that take part in a round. Each round starts with another."""
        chosen = deque(name for name in able if name in self.contenders)
        chosen.rotate(-number)
        return chosen

    def turns(self, *able):
        return [name for number in range(self.rounds) for name in self.order(number, able)]


FULL = Plan()
QUICK = Plan(("routing",), ("7", "150", "1000"), ("floor", "worker"), rounds=3)
SMOKE = Plan(workloads=("7", "calibrated"), rounds=1, scale=0.002)
