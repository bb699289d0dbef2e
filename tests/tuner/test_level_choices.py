"""The level choices on the ledger say what any threshold would have decided."""

import json

import numpy as np
import pytest

from taxoroute.hierarchy import ROOT, Scores, decide
from taxoroute.hierarchy.thresholds import OUT_OF_REACH
from taxoroute.ledger import DecisionRecord, LedgerError, pack_decisions, unpack
from taxoroute.ledger.records import pack
from taxoroute.messages import Origins, Records, decide_outputs
from taxoroute.messages.ids import audited
from taxoroute.policy import Policy
from taxoroute.tuning.holding.evidence import JudgedChoice, Labelled, Spans
from tests.tuner.rehearsal import HELD, traffic

EDGES = {"r": ["a", "b", "c"], "a": ["d", "e"], "b": ["e", "f"], "d": ["g", "h", "i"], "f": ["j"]}


@pytest.mark.parametrize("rule", ["descend", "climb", "deepest"])
@pytest.mark.parametrize("max_depth", [None, 2, 0])
@pytest.mark.parametrize("layout", [{}, {"combiner": "multiply"}, {"top": 3}])
def test_the_spans_of_the_choices_are_the_decisions_at_every_threshold(rule, max_depth, layout):
    taxonomy, layout = {"root": "r", "edges": EDGES, "dag": True}, dict(layout)
    top, random = layout.pop("top", None), np.random.default_rng(0)
    if layout:
        taxonomy["edges"] = EDGES | {"b": ["f"]}
    keys = {"thresholds": 0.5, "rule": rule, "max_depth": max_depth, "input": layout}
    policy = Policy({"taxonomy": taxonomy, **keys})
    nodes = np.array(list(policy.tree.nodes.values())[1:])
    if top:
        nodes = np.array([random.choice(nodes, top, replace=False) for _ in range(200)])
    scores = Scores(random.dirichlet([0.3] * nodes.shape[-1], 200), nodes)
    model, choices = policy.model("default"), [[] for _ in range(200)]
    for row, place, probability in sorted(model.level_choices(scores).tolist()):
        if place != ROOT:  # The place travels in `depth`, to be read back.
            choices[row].append(JudgedChoice(probability, True, 0, place, True, False, False))
    labelled = [Labelled(row, 0, 0, False, each) for row, each in enumerate(choices)]
    spans = Spans.none().updated(labelled, descend=rule == "descend", most=200)

    for threshold in (0.001, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, OUT_OF_REACH):
        uniform = np.full(policy.tree.size, threshold)
        expected = decide(model.probabilities(scores), uniform, rule, max_depth).place
        assert spans.depth[spans.at(threshold)].tolist() == expected.tolist()


def packed(document, keep=None):
    outputs, _ = traffic("calm").messages(60)
    values = [json.dumps(each).encode() for each in outputs]
    policy, rows = Policy(document), np.arange(60)
    decided = decide_outputs(policy, Records(values, [None] * 60, [None] * 60))
    decided = decided if keep is None else decided.select(keep)
    return [v for _, v in pack_decisions(policy.id, "", decided, Origins(rows, rows, rows), 3)]


def test_each_audited_decision_takes_its_own_choices_to_its_partition():
    document = HELD | {"audit_rate": 0.5, "thresholds": 0}
    records = list(map(unpack, packed(document, keep=np.arange(60) % 4 > 0)))
    assert sum(len(each.ids) for each in records) == 45
    for record in records:
        rows = np.flatnonzero(audited(record.ids, 0.5))
        deepest = {row: place for row, place, _ in sorted(record.rungs.tolist())}
        assert deepest == dict(zip(rows.tolist(), record.rows["place"][rows].tolist(), strict=True))
        for row, _, probability in sorted(record.rungs.tolist())[::2]:
            assert record.doubts[row] == pytest.approx(1 - probability, abs=1e-3)


def test_without_hold_a_record_has_only_the_released_elements():
    document = HELD | {"budget": {"max_error": 0.05}}
    assert {value[4] for value in packed(document)} == {0x97}  # A MessagePack array of seven.


@pytest.mark.parametrize("damage", [(b"\0", b""), (b"", b"\0" * 12), (b"", b"\0")])
def test_a_record_whose_choices_do_not_fit_its_ids_is_damaged(damage):
    record = DecisionRecord("p", "t", 1, "default", [], b"", None, b"", b"")
    value = pack(record)[:-4] + b"".join(b"\xc4%c%b" % (len(each), each) for each in damage)
    with pytest.raises(LedgerError, match="damaged"):
        unpack(value)
