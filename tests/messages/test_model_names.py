"""A different undeclared model in every output keeps its name, and costs no work of its own."""

import msgspec
import pytest

from taxoroute.ledger import LedgerError, unpack
from taxoroute.ledger.join import events_about
from taxoroute.messages import read_outputs
from tests.messages.batches import policy, routed
from tests.scorer.books import fresh_scoring
from tests.support.messages import label, ledger_values, records, scored

NAMED = policy(input={"model": "/model"}, models={"v2": {"thresholds": 0.95}})
OUTPUTS = [scored(str(n), f"run-{n}" if n % 10 else "v2", Web=0.9) for n in range(200)]


def test_undeclared_models_are_decided_together_and_routed_under_their_names():
    outputs = read_outputs(NAMED, records(OUTPUTS))
    assert [len(group.positions) for group in outputs.series_groups] == [20, 180]
    assert len(outputs.groups) == 181
    assert [(one["model"], one["node"]) for one in routed(NAMED, OUTPUTS)] == [
        (one["model"], "IT" if one["model"] == "v2" else "Web") for one in OUTPUTS
    ]


def test_undeclared_models_share_ledger_records_that_keep_their_names():
    packed = [unpack(value) for _, value in ledger_values(OUTPUTS, range(200), NAMED, 3)]
    assert len(packed) == 6
    found = {
        id_: [each.model for each in events_about(id_, record, 0)]
        for record in packed
        for id_ in record.ids
    }
    assert found == {one["id"]: [one["model"]] for one in OUTPUTS}


def test_a_record_of_one_model_has_the_seven_released_elements_and_a_shared_one_adds_to_them():
    own, shared = (value for _, value in ledger_values(OUTPUTS, range(200), NAMED))
    assert len(msgspec.msgpack.decode(own[4:])) == 7
    *released, models = msgspec.msgpack.decode(shared[4:])
    assert unpack(shared[:4] + msgspec.msgpack.encode(released)).model == "(other)"
    with pytest.raises(LedgerError, match="one model for each id"):
        unpack(shared[:4] + msgspec.msgpack.encode([*released, models[1:]]))


def test_two_undeclared_models_that_answer_one_id_both_count():
    with fresh_scoring() as scoring:
        scoring.send(scored("a", "x", Web=0.9), scored("a", "y", Printer=0.9))
        scoring.send(scored("a", "x", Web=0.8))
        scoring.send(label("a", "Web"))
        assert scoring.outcomes(model="(other)") == {"correct": 1, "wrong_department": 1}
