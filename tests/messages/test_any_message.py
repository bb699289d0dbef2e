"""Whatever a message holds, it is read, skipped or rejected."""

import random

import pytest

from taxoroute.messages import decide_outputs, read_labels
from tests.messages.batches import CLASSES, policy
from tests.support.messages import records

WORDS = ["Web", "web", "Network", "Fax", "0", "2", "9", "", "label", "score", "id", "7.0", "0.5:1"]
WORDS += ["probabilities", "op", "d", "after", "before", "payload", "shape", "data", "LABEL_1"]
ATOMS = [*WORDS, None, True, 0, 1, -1, 2**63, 0.5, 0.9, -0.5, 7.0, 1e308, -1e308, 60]


def values(count=500):
    draw = random.Random(0)

    def value(depth):
        size = draw.randrange(4)
        match draw.randrange(4) if depth else 0:
            case 0:
                return draw.choice(ATOMS)
            case 1:
                return [value(depth - 1) for _ in range(size)]
        return {draw.choice(WORDS): value(draw.randrange(depth)) for _ in range(size)}

    return [value(3) for _ in range(count)]


VALUES = values()


@pytest.mark.parametrize("kind", ["probabilities", "percent", "independent", "logits", "logprobs"])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"scores": ""},
        {"scores": "", "classes": CLASSES, "no_known_class": "triage", "skip_empty": True},
        {"scores": "/data", "classes": "/label", "strip_prefix": "LABEL_"},
        {"scores": "/0", "preset": "triton", "classes": CLASSES},
    ],
)
def test_any_value_is_an_output_or_is_accounted_for(layout, kind):
    decided = decide_outputs(policy(input=layout | {"kind": kind}), records(VALUES, b"k"))
    assert len(decided.ids) + len(decided.rejects) + decided.skipped == len(VALUES)
    assert ((decided.confidence >= 0) & (decided.confidence <= 1)).all()


@pytest.mark.parametrize("layout", [{}, {"classes": CLASSES}, {"preset": "debezium"}])
def test_any_value_is_a_label_or_a_reject(layout):
    given = VALUES + [{"id": 1, "label": each} for each in VALUES]
    labels, rejects = read_labels(policy(labels=layout), records(given, b'{"id": 1}'))
    unread = set(range(len(given))) - {each.row for each in labels + rejects}
    assert all(given[row] in (None, {"payload": None}) for row in unread)
