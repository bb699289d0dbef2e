"""What the contenders are fed. All but CLINC150 is simulated, from fixed seeds."""

import gzip
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import orjson

from benchmarks import layouts, reference
from taxoroute.calibration import Isotonic

CLINC150 = Path(__file__).parents[2] / "shared" / "data" / "clinc150"
LABELLED_EVERY = 4
HELP_DESK = {
    "Information Technology": ["Hardware", "Management", "Software"],
    "Hardware": ["Network", "Printer"],
    "Management": ["Academic", "Admin"],
    "Software": ["Database", "OS", "Web"],
}


@dataclass(frozen=True, eq=False)
class Workload:
    """Output number n has an id of its own, and the scores of sample n modulo their count."""

    origin: str
    policy: dict
    samples: list[dict]
    truths: list[str]
    backlog: int
    """Outputs enough to keep the floor busy for a few seconds."""
    uncalibrated: "Workload | None" = None
    """The workload whose outputs are sent, where `samples` holds what calibration makes of them."""
    layout: layouts.Layout = layouts.MAP
    framing: bytes = b""
    """What names the layout's schema, once a registry has it."""

    def written_as(self, layout, *, backlog=None, **policy):
        """The same scores in another layout, under a policy that reads it."""
        keys = layout.input | ({"classes": list(self.samples[0])} if layout.ordered else {})
        policy = self.policy | ({"input": keys} if keys else {}) | policy
        return replace(self, layout=layout, policy=policy, backlog=backlog or self.backlog)

    @property
    def keeps_original(self):
        return self.policy.get("emit") == "original"

    @property
    def sent(self):
        return self.uncalibrated or self

    def output(self, number):
        """The record's value."""
        return id_of(number).join(self.sent._around_ids[number % len(self.samples)])

    def document(self, number):
        scores = self.sent.samples[number % len(self.samples)]
        return self.layout.document(id_of(number).decode(), scores)

    def label(self, number):
        truth = self.truths[number % len(self.samples)]
        return orjson.dumps({"id": id_of(number).decode(), "label": truth})

    def expected(self, number):
        return self._decisions[number % len(self.samples)]

    def expected_path(self, number):
        return self.paths[self.expected(number).node]

    def expected_outcome(self, number):
        truth = self.truths[number % len(self.samples)]
        return reference.outcome(self.expected_path(number), self.paths[truth])

    def decide_plainly(self):
        edges, root = self.policy["taxonomy"]["edges"], self.policy["taxonomy"]["root"]
        return [reference.decide(edges, root, s, self.policy["thresholds"]) for s in self.samples]

    def matrix(self):
        """The samples as rows, and the classes of the columns."""
        classes = list(self.samples[0])
        return np.array([[sample[name] for name in classes] for sample in self.samples]), classes

    @cached_property
    def expected_nodes(self):
        return [decision.node for decision in self._decisions]

    @cached_property
    def paths(self):
        return reference.paths(**self.policy["taxonomy"])

    @cached_property
    def _decisions(self):
        return self.decide_plainly()

    @cached_property
    def _around_ids(self):
        """Each sample is encoded once. Ids are all as long, so any fits in the gap."""
        gap, layout = "#" * len(id_of(0)), self.layout
        records = (layout.encode(layout.document(gap, sample)) for sample in self.samples)
        return [(self.framing + each).split(gap.encode(), 1) for each in records]


# Ids are scattered, as real ones are: a store takes keys in order far more cheaply.
_SCATTER, _IDS = 0x9E3779B97F, 1 << 40
_GATHER = pow(_SCATTER, -1, _IDS)


def id_of(number):
    return b"%010x" % (number * _SCATTER % _IDS)


def number_of(id_):
    return int(id_, 16) * _GATHER % _IDS


@cache
def seven():
    return _simulate(HELP_DESK, samples=4001, backlog=1_000_000, digits=5)


@cache
def clinc150():
    if not CLINC150.exists():
        edges = _ragged_tree(150, departments=10)
        return _simulate(edges, samples=4001, backlog=120_000)
    with gzip.open(CLINC150 / "logreg.test.jsonl.gz") as lines:
        outputs = list(map(orjson.loads, lines))
    labels = map(orjson.loads, (CLINC150 / "labels.jsonl").read_bytes().splitlines())
    truths = {label["id"]: label["label"] for label in labels}
    return Workload(
        origin="CLINC150",
        policy=orjson.loads((CLINC150 / "policy.json").read_bytes()),
        samples=[output["probabilities"] for output in outputs],
        truths=[truths[output["id"]] for output in outputs],
        backlog=120_000,
    )


@cache
def calibrated():
    plain = clinc150()
    matrix, classes = plain.matrix()
    calibrator = Isotonic.fit(matrix, plain.truths, classes)
    return replace(
        plain,
        policy=plain.policy | {"calibration": calibrator.to_data()},
        samples=[dict(zip(classes, row, strict=True)) for row in calibrator.apply(matrix).tolist()],
        uncalibrated=plain,
    )


@cache
def sixty_four():
    return _simulate(_ragged_tree(64, departments=8), samples=4001, backlog=500_000)


@cache
def thousand():
    return _simulate(_ragged_tree(1000, departments=10), samples=401, backlog=24_000)


@cache
def top_five():
    edges = _ragged_tree(1000, departments=10)
    return _simulate(edges, samples=4001, backlog=1_000_000, keep=5)


def _rewritten(workload, layout, **changes):
    return cache(lambda: workload().written_as(layout, **changes))


WORKLOADS = {
    "7": seven,
    "150": clinc150,
    "calibrated": calibrated,
    "1000": thousand,
    "top5": top_five,
    "objects": _rewritten(top_five, layouts.OBJECTS),
    "vector": _rewritten(thousand, layouts.VECTOR, backlog=60_000),
    "tensor": _rewritten(thousand, layouts.TENSOR, backlog=60_000),
    "avro": _rewritten(thousand, layouts.AVRO_VECTOR, backlog=120_000, emit="original"),
    "protobuf": _rewritten(thousand, layouts.PROTOBUF_VECTOR, backlog=120_000, emit="original"),
    "avro-150": _rewritten(clinc150, layouts.AVRO_MAP),
    "protobuf-150": _rewritten(clinc150, layouts.PROTOBUF_MAP),
}


def _ragged_tree(leaves, departments):
    """Split leaves at random, so that they end up two to five levels deep."""
    random, edges = np.random.default_rng(0), {}
    names = (f"category_{number:04}" for number in range(2 * leaves))
    edges["all"] = [next(names) for _ in range(departments)]
    depths = dict.fromkeys(edges["all"], 1)
    while len(depths) < leaves:
        unsplit = [name for name, depth in depths.items() if depth == 1]
        parent = str(random.choice(unsplit or [name for name in depths if depths[name] < 5]))
        width = min(random.integers(2, 12), leaves - len(depths) + 1)
        edges[parent] = [next(names) for _ in range(width)]
        depths |= dict.fromkeys(edges[parent], depths.pop(parent) + 1)
    return edges


def _simulate(edges, *, samples, backlog, digits=6, keep=None):
    """A model that favours the true leaf and its relatives, with more or less assurance."""
    random, root = np.random.default_rng(0), next(iter(edges))
    paths = reference.paths(edges, root)
    leaves = [name for name in paths if name not in edges]
    ancestry = np.array([[node in paths[leaf] for node in paths] for leaf in leaves], float)
    truths = random.integers(len(leaves), size=samples)
    kinship = ancestry[truths] @ ancestry.T / ancestry[truths].sum(axis=1, keepdims=True)
    assurance = random.uniform(1, 4, (samples, 1)) * np.log(len(leaves))
    scores = np.exp(assurance * kinship + random.normal(size=kinship.shape))
    scores /= scores.sum(axis=1, keepdims=True)

    def listed(row):
        columns = np.argsort(-row)[:keep] if keep else range(len(row))
        return {leaves[column]: float(f"{row[column]:.{digits}g}") for column in columns}

    policy = {"taxonomy": {"root": root, "edges": edges}, "thresholds": 0.6}
    true_leaves = [leaves[truth] for truth in truths]
    return Workload("simulated", policy, list(map(listed, scores)), true_leaves, backlog)
