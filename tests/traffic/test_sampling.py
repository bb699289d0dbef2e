"""Which outputs and labels end up in the sample."""

from collections import Counter
from itertools import compress

import pytest

from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import OUT_OF_SCOPE, Truth
from taxoroute.policy import Policy
from taxoroute.traffic import sample
from taxoroute.traffic.sample import draw_sample
from tests.support.messages import label, output
from tests.traffic.sources import traffic
from tests.tuning.simulated import DOCUMENT, POLICY, Traffic


def rows(sample):
    values = [row for group in sample.groups for row in group.values.tolist()]
    return list(zip(values, sample.truths, strict=True))


@pytest.mark.parametrize("shuffle", range(4))
def test_the_newest_output_and_label_count_in_any_order_of_arrival(shuffle):
    policy = Policy(DOCUMENT | {"out_of_scope": ["spam"]})
    outputs = [output("a", {"Web": 0.7}), *(output(id_, {"Web": 0.1}) for id_ in "bcdefg")]
    outputs.append(output("a", {"Web": 0.8}))
    labels = [
        *(label("a", "OS"), label("a", "Web")),
        *(label("b", "OS"), label("b", None)),
        *(label("c", "OS"), label("c", "Web", source="complaint")),
        label("d", "Web", source="complaint"),
        label("e", "spam"),
        label("f", "Typo"),
        label("never seen", "OS"),
    ]
    found = draw_sample(policy, "default", traffic(outputs, labels, shuffle))
    web, os = (Truth(policy.names.find(name)) for name in ("Web", "OS"))
    assert rows(found.sample) == [([0.8], web), ([0.1], os), ([0.1], OUT_OF_SCOPE)]
    assert found.labels.unknown_names == {"Typo": 1}
    assert rows(found.unplaced) == [([0.1], OUT_OF_SCOPE)]
    assert found.outputs.to_data() == {
        "read": 8,
        "used": 3,
        "dropped": {"unlabelled": 3, "replaced": 1, "unknown": 1},
    }
    assert found.labels.to_data() == {
        "read": 10,
        "used": 3,
        "dropped": {"replaced": 2, "complaint": 2, "withdrawal": 1, "unknown": 1, "unmatched": 1},
    }


def test_outputs_of_different_widths_keep_their_own_classes_and_labels():
    outputs = [{"id": "a", "probabilities": {"OS": 0.5, "Web": 0.4}}, output("b", "Web")]
    outputs.append({"id": "c", "probabilities": {"Leave": 0.7, "New": 0.2}})
    labels = [label("a", "OS"), label("b", "Web"), label("c", "Leave")]
    sample = draw_sample(POLICY, "default", traffic(outputs, labels)).sample
    first_classes = [*sample.groups[0].nodes[:, 0], sample.groups[1].nodes[0]]
    assert first_classes == [truth.node for truth in sample.truths]


def test_a_long_stream_is_thinned_to_the_same_fair_sample_in_any_order(monkeypatch):
    monkeypatch.setattr(sample, "MOST_LABELS", 600)
    monkeypatch.setattr(sample, "MOST_OUTPUTS", 200)
    outputs = [output(number, {"Web": number / 2000}) for number in range(2000)]
    labels = [label(number, name) for name in ("OS", "Web") for number in range(2000)]
    one, other = (
        draw_sample(POLICY, "default", traffic(outputs, labels, order)) for order in (None, 1)
    )
    assert one.outputs.to_data() == {"read": 2000, "used": 200, "dropped": {"unsampled": 1800}}
    assert one.labels.dropped == Counter(unsampled=3600, replaced=200)
    assert len(one.sample) == 200
    assert rows(one.sample) == rows(other.sample)
    assert set(one.sample.truths) == {Truth(POLICY.names.find("Web"))}
    assert one.sample.groups[0].values.mean() == pytest.approx(0.5, abs=0.06)


def test_only_the_named_models_outputs_are_used():
    policy = Policy(DOCUMENT | {"input": {"model": "/model"}})
    outputs = [output("a", {"Web": 0.2}, model="v2"), output("a", {"Web": 0.9}, model="v1")]
    found = draw_sample(policy, "v2", traffic(outputs, [label("a", "Web")]))
    assert found.sample.groups[0].values.tolist() == [[0.2]]
    with pytest.raises(TaxorouteError, match=r"they are from 'v1', 'v2'\. Choose one with --model"):
        draw_sample(policy, "default", traffic(outputs, []))


def test_labels_that_leave_out_the_doubtful_outputs_are_noticed_and_a_fair_few_are_not():
    outputs, labels = Traffic(size=2000).messages(2000)

    def bias(chosen):
        return draw_sample(POLICY, "default", traffic(outputs, chosen)).bias

    sure = [max(one["probabilities"].values()) > 0.7 for one in outputs]
    assert "favour easy outputs" in bias(compress(labels, sure))
    assert [bias(labels[start::step]) for start, step in enumerate((1, 2, 10, 100))] == [None] * 4


@pytest.mark.parametrize(("enough", "expected"), [(2, ["OS"] * 2), (3, ["OS", "OS", "Web"])])
def test_the_best_fair_rank_with_enough_labels_is_drawn(enough, expected):
    labels = [label(id_, "OS", source="audit") for id_ in "ab"] + [label("c", "Web")]
    labels += [label(id_, "Typo", source="agent") for id_ in "abcde"]
    outputs = [output(id_, "Web") for id_ in "abcde"]
    found = draw_sample(POLICY, "default", traffic(outputs, labels), enough)
    assert found.sample.truths == [Truth(POLICY.names.find(name)) for name in expected]
    assert (found.outputs.read, found.labels.read, found.labels.used) == (5, 8, len(expected))
    assert not found.unplaced
    assert not found.labels.unknown_names


def test_many_poor_labels_crowd_out_no_blind_one(monkeypatch):
    monkeypatch.setattr(sample, "MOST_LABELS", 50)
    monkeypatch.setattr(sample, "MOST_OUTPUTS", 20)
    labels = [label(n, "Web", source="agent") for n in range(300)]
    labels += [label(n, "OS", source="audit") for n in range(15)]
    outputs = [output(n, "Web") for n in range(300)]
    assert len(draw_sample(POLICY, "default", traffic(outputs, labels)).sample) == 15


@pytest.mark.parametrize("order", [1, -1])
def test_a_ticket_is_one_label_and_its_follow_ups_hide_no_misroute(order):
    scores = [{"Web": 0.99}, {"Leave": 0.98}, {"Web": 0.1}][::order]
    outputs = [output("a", each) for each in scores]
    found = draw_sample(POLICY, "default", traffic(outputs, [label("a", "Web")]))
    assert rows(found.sample) == [([0.98], Truth(POLICY.names.find("Web")))]
    assert found.outputs.to_data()["dropped"] == {"same_ticket": 2}
