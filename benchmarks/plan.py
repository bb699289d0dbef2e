"""What a run measures, and at what size."""

from collections import deque
from dataclasses import dataclass
from fnmatch import fnmatchcase

from benchmarks.workloads import WORKLOADS

FAR_MS = 40
NETWORK_RACES = {f"network-{n}-{ms}ms": (n, ms) for n in ("7", "150") for ms in (2, 10, FAR_MS)}
OVERRIDES = {"7": (0, 10, 200), "150": (0, 10)}
"""By workload, how many overrides the policies have."""
PARTS = {
    "routing": tuple(WORKLOADS),
    "whole": ("whole*",),
    "latency": ("latency",),
    "idle": ("idle",),
    "sizing": ("sizing-*",),
    "store": ("store-*",),
    "library": ("library",),
    "hold": ("*-fixed", "*-held", "all-roles", "backtest"),
    "people": ("*-plain", "*-people"),
    "overrides": ("overrides-*",),
    "encodings": ("avro-7", "avro-1000", "protobuf-7", "protobuf-1000"),
    "network": ("network-*",),
    "history": ("history-*",),
    # From here on, the worker is fed what could make its time or memory run away.
    "versions": ("versions",),
    "taxonomy": ("graph-*",),
    "scoring": ("policies-*", "many-ids", "one-id", "id-models"),
    "model_names": ("model-names-*",),
    "codecs": ("sparse: *",),
    "status_port": ("port: *",),
    "workbook": ("file: *",),
    "init": ("init-*",),
    "recorded": ("evaluate-*", "explain-*"),
    "mistakes": ("mistakes-*",),
    "console": ("console-*",),
    "overview": ("overview-*",),
    "scrapes": ("scrapes-*",),
}
"""Each module of `parts/`, and the names of the cases that it measures."""
_WORKLOAD_OF = {
    **{
        f"{part}{name}": name
        for part in ("avro-", "protobuf-", "sizing-", "")
        for name in WORKLOADS
    },
    "whole": "7",
    "whole-one-process": "7",
    "whole-150": "150",
    **{case: leaves for case, (leaves, _) in NETWORK_RACES.items()},
}
"""The cases that are measured only if their workload is chosen."""


@dataclass(frozen=True)
class Plan:
    parts: tuple[str, ...] = tuple(PARTS)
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

    def covers(self, case, contender):
        """Whether a run of this plan must give figures for them."""
        left_out = set(FULL.contenders) - set(self.contenders)
        return (
            any(fnmatchcase(case, name) for part in self.parts for name in PARTS[part])
            and (case not in _WORKLOAD_OF or _WORKLOAD_OF[case] in self.workloads)
            and self.wants(case)
            and contender not in left_out
        )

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
