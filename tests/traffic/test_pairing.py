"""The usual ids are joined in columns. That must give what the scorer's rule gives for them."""

import random

import numpy as np
import pytest

from taxoroute.ledger.join import FOREVER, Lifetimes
from taxoroute.messages.ids import audited
from taxoroute.policy import Policy
from taxoroute.traffic import Join, Traffic, pairing
from taxoroute.traffic.evaluation import evaluate
from taxoroute.traffic.pairing import NO_LABEL, UNUSUAL, Pairing
from taxoroute.traffic.reservoir import Reservoir, lots_of
from tests.support.messages import label, output
from tests.traffic.sources import Listed, Sent
from tests.tuning.simulated import DOCUMENT

MODELS = {"input": {"model": "/model"}, "out_of_scope": ["spam"], "budget": {"max_error": 0.1}}
OVERRIDES = [
    {"name": "gold", "when": {"/tier": "gold"}, "thresholds": 0.9},
    {"name": "leave", "when": {"probability": {"Leave": 0.5}}, "to": "Leave"},
]
POLICIES = [
    Policy(DOCUMENT | MODELS | more)
    for more in ({}, {"overrides": OVERRIDES}, {"models": {"v2": {"shadow": True}}})
]
CLASSES = ["Web", "OS", "Leave"]


def untidy_traffic(seed):
    """Most ids are usual. Others are sent again, withdrawn or complained of, or expire."""
    draw = random.Random(seed)

    def an_output(id_):
        scores = {name: draw.random() / 2 for name in draw.sample(CLASSES, 2)}
        scores = draw.choice([scores, {draw.choice(CLASSES): draw.random()}])
        model, tier = draw.choice(["default"] * 4 + ["v2"]), draw.choice(["gold", "free"])
        return output(id_, scores, model=model, tier=tier)

    def a_label(id_):
        name = draw.choice([*CLASSES * 3, "web ", "spam", "Typo", None])
        source = draw.choice(["audit", "audit", "", "", "agent", "triage", "complaint"])
        return label(id_, name, source=source)

    def source(name, make):
        ids = [id_ for id_ in range(200) for _ in range(draw.choice([0, 1, 1, 1, 1, 1, 2, 5]))]
        draw.shuffle(ids)
        times = ((draw.randrange(9), offset, draw.randrange(1, 9)) for offset in range(len(ids)))
        return Listed(name, [Sent(make(id_), *next(times)) for id_ in ids])

    lifetimes = Lifetimes(5, 3) if seed % 2 else FOREVER
    return Traffic(source("outputs", an_output), source("labels", a_label), lifetimes)


@pytest.mark.parametrize("seed", range(12))
def test_pairing_changes_no_figure_and_no_account(seed, monkeypatch):
    def evaluated():
        with Join.of(POLICIES[seed % 3], untidy_traffic(seed)) as join:
            return evaluate(join), join.outputs, join.labels

    monkeypatch.setattr(pairing, "_ROWS_AT_ONCE", 100)
    in_columns = evaluated()
    monkeypatch.setattr(pairing, "_pair", lambda rows, _: rows["label"].fill(UNUSUAL))
    assert in_columns == evaluated()


def test_only_ids_with_at_most_one_output_and_one_timely_label_are_usual(monkeypatch):
    monkeypatch.setattr(pairing, "_ROWS_AT_ONCE", 4)
    outputs = ["pair", "no label", "late", "early", "twice", "twice", *["often"] * 5]
    labels = {"pair": 14, "no output": 10, "late": 15, "early": 7, "twice": 10, "often": 10}
    pairs = Pairing()
    pairs.add(outputs, np.full(len(outputs), 10))
    pairs.add(list(labels), np.array(list(labels.values())), 7)
    pairs.pair(Lifetimes(horizon=5, wait=3))
    assert [each.labels.tolist() for each in pairs.found()] == [
        [7, NO_LABEL, *[UNUSUAL] * 9],
        [7, NO_LABEL, *[UNUSUAL] * 4],
    ]
    pairs.close()


@pytest.mark.parametrize("seed", range(5))
def test_a_reservoir_holds_the_lowest_lots_that_fit_each_at_its_largest_size(seed):
    draw, reservoir, sizes = np.random.default_rng(seed), Reservoir(100), np.zeros(200, int)
    for _ in range(30):
        lots, size = draw.integers(200, size=8, dtype=np.uint64), int(draw.integers(1, 6))
        reservoir.offer(lots, size)
        sizes[lots] = np.maximum(sizes[lots], size)
        every_lot, fits = np.arange(200, dtype=np.uint64), sizes.cumsum() <= 100
        assert (reservoir.past(every_lot) == ~fits).all()
        assert (reservoir.holds(every_lot) == (fits & (sizes > 0))).all()


@pytest.mark.parametrize("form", ["{}", "TICKET-{:08}", "{:x}@desk.example"])
def test_the_lowest_lots_favour_neither_audited_ids_nor_any_stretch_of_serial_ones(form):
    ids = list(map(form.format, range(100_000)))
    lots = lots_of(ids)
    drawn = lots.argsort()[:10_000]
    assert len(set(lots.tolist())) == len(ids)
    assert audited(ids, 0.1)[drawn].mean() == pytest.approx(0.1, abs=0.012)
    for tenths in (drawn // 10_000, drawn % 10):
        assert np.bincount(tenths) == pytest.approx([1000] * 10, abs=120)
