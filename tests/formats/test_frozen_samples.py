"""Samples of each stored format, which every later release must read to the same effect.

Never regenerate one. Each later release has a folder beside `v1`.
"""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from taxoroute.calibration import load_calibrator
from taxoroute.figures.windows import DAY
from taxoroute.hierarchy.packed_scores import PACKED_SCORE
from taxoroute.ledger import LabelEntry, Move, unpack
from taxoroute.messages import id_hashes
from taxoroute.policy import Policy
from taxoroute.policy.history import History
from tests.changes.help_desk import PLAN
from tests.scorer.books import Scoring
from tests.support.messages import label

V1 = Path(__file__).parent / "v1"
POLICY = Policy.parse((V1 / "policy.json").read_bytes())
DECISIONS, LABELS = (unpack((V1 / name).read_bytes()) for name in ("decisions.bin", "labels.bin"))
CALIBRATIONS = list(map(json.loads, (V1 / "calibrations.jsonl").read_text().splitlines()))


def test_the_policy_keeps_its_id_and_the_numbering_of_its_places():
    assert POLICY.id == "939614c14583"
    assert [POLICY.tree.path(place)[1:] for place in range(POLICY.tree.size)] == [
        [],
        ["Software"],
        ["Hardware"],
        ["Software", "Web"],
        ["Software", "Driver"],
        ["Hardware", "Printer"],
        ["Hardware", "Driver"],
        ["Software", "Web", "Café"],
    ]


def test_a_taxonomy_of_paths_numbers_siblings_by_their_first_mention():
    taxonomy = {"root": "IT", "paths": ["B > Z", {"path": "A > X", "id": "1"}, "B > Y"]}
    tree = Policy({"taxonomy": taxonomy, "thresholds": 0.5}).tree
    assert [tree.name(place) for place in range(tree.size)] == ["IT", "B", "A", "Z", "Y", "X"]


@pytest.mark.parametrize("sample", CALIBRATIONS, ids=lambda each: each["calibration"]["method"])
def test_a_stored_calibration_gives_the_same_probabilities(sample):
    [calibrated] = load_calibrator(sample["calibration"]).apply([sample["scores"]])
    assert calibrated == pytest.approx(sample["calibrated"], abs=1e-6)


def test_the_tuners_short_records_open_whole_under_their_ids():
    history, lines = History(PLAN), (V1 / "short-form.jsonl").read_text().splitlines()
    for record in map(json.loads, lines):
        history.append(record["value"].encode(), 0, dict(record["headers"])["taxoroute.author"])
    ids = [version.policy_id for version in history.accepted()]
    assert ids == ["47d30cba284a", "d9ac7483e843", "7182964da58e", "2c581320ea09"]
    assert history.persons_version.author == "first"
    models = history.ruling.policy.models.values()
    assert [model.calibrator.learned.labels for model in models] == [300, 600]


def test_ids_keep_their_hashes():
    assert id_hashes(["123456789", "é"]).tolist() == [0xCBF43926, 0x0E048D3E]


def test_the_ledger_records_are_read():
    assert (DECISIONS.policy, DECISIONS.topic, DECISIONS.partitions) == (POLICY.id, "outputs", 1)
    assert (DECISIONS.model, DECISIONS.ids) == ("default", ["a", "b", "7"])
    assert DECISIONS.rows.tolist() == [(0, 0, 0, 7, 1.0), (1, 0, 1, 2, 0.75), (2, 0, 2, 0, 1.0)]
    assert LABELS.labels == [
        LabelEntry("a", "Café", False, (3, 0, 0)),
        LabelEntry("b", "WWW", False, (4, 0, 1)),
        LabelEntry("b", "Web", True, (5, 0, 2)),
        LabelEntry("early", "Printer", False, (6, 0, 3)),
        LabelEntry("7", None, False, (7, 0, 4)),
    ]


def test_a_record_with_overrides_and_own_scores_is_read():
    record = unpack((V1 / "decisions-with-overrides.bin").read_bytes())
    assert (record.ids, record.rows["place"].tolist()) == (["a", "b", "c"], [2, 1, 0])
    assert record.overrides.dtype.names == ("node", "limits", "topic")
    assert record.overrides.tolist() == [(1, 0, 0), (0, 2, 3), (0, 0, 0)]
    assert record.doubts.tolist() == [0.25, 0, 0.5]
    assert record.rungs[record.rungs["row"] == 1].tolist() == [(1, 1, 1.0)]
    assert np.frombuffer(record.own_scores[1], PACKED_SCORE).tolist() == [(3, np.log(1))]


def test_a_move_names_the_override_that_set_its_topic():
    [entry] = unpack((V1 / "move-with-override.bin").read_bytes()).labels
    assert entry.move == Move(["IT", "Hardware"], 4, "first", None, 3)


def test_a_share_keeps_its_ids():
    keys = {"input": {"model": "/model"}, "models": {"v2": {"share": 0.25}}}
    judge = Policy(POLICY.document | keys).judge
    routed = [n for n in range(20) if not judge.is_shadowed("v2", str(n))]
    assert routed == [1, 2, 4, 11, 13]


def test_the_state_folder_is_rebuilt_from_the_ledger_by_itself(tmp_path):
    with closing(Scoring(shutil.copytree(V1 / "state", tmp_path / "state"))) as scoring:
        assert scoring.aggregator.checkpoint.offset is None
        scoring.ledger = [(scoring.now, DECISIONS), (scoring.now, LABELS)]
        scoring.publish(POLICY)
        scoring.crash()
        assert scoring.outcomes() == {"correct": 1, "wrong_department": 1}
        assert scoring.labels() == {"matched": 2, "waiting": 1}
        assert scoring.counts().complaints == {"Hardware": 1}
        assert scoring.counts().ratios()["expected_error"] == pytest.approx((0.1 + 0.35, 2))

        assert scoring.confusions() == {("Hardware", "Web"): (1, ["b"])}
        scoring.send(label("b", "Printer"), stamps=[8], policy=POLICY)
        assert (scoring.outcomes(), scoring.confusions()) == ({"correct": 2}, {})

        scoring.wait(31 * DAY)
        assert (scoring.totals(), scoring.aggregator.store.states(["a", "b", "7", "early"])) == (
            [],
            {},
        )
