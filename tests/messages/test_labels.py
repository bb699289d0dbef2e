import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxoroute.messages import PLAIN_LABEL_HEADER, Decoder, Label, Rank, Records, read_labels
from taxoroute.messages.encodings import Encoding
from taxoroute.policy import Policy
from tests.messages.batches import CLASSES, policy
from tests.messages.commands import evaluate
from tests.support.messages import records

POSITIONAL = policy(input={"classes": CLASSES, "strip_prefix": "__label__"})


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"id": 7, "label": "Web"}, ("7", "Web", False)),
        ({"label": "Not known yet"}, ("key", "Not known yet", False)),
        ({"id": "a", "label": None}, ("a", None, False)),
        ({"id": "a", "label": "Web", "source": "Complaint"}, ("a", "Web", True)),
        (
            {"id": "a", "label": "Web", "source": {"team": 1}},
            ("a", "Web", False, Rank.SAW_ROUTE, "other"),
        ),
        ({"id": "a", "label": "__label__Web"}, ("a", "Web", False)),
        *(({"id": "a", "label": index}, ("a", "Network", False)) for index in (2, 2.0, "2")),
    ],
)
def test_labels_are_read(value, expected):
    assert read_labels(POSITIONAL, records([value], key=b"key")) == ([Label(0, *expected)], [])


def test_labels_follow_their_own_layout():
    rules = policy(labels={"id": "header:ticket", "label": "/closed/as"})
    batch = records([{"closed": {"as": "Web"}}], headers=[("ticket", b"9")])
    assert read_labels(rules, batch) == ([Label(0, "9", "Web", False)], [])


@pytest.mark.parametrize(
    "label", [{}, *({"label": bad} for bad in ("", True, [], [["Web"]], [0, 1, 0], 0.5, 3, -1))]
)
def test_a_bad_label_is_one_reject(label):
    good = {"id": "b", "label": "Web"}
    labels, [reject] = read_labels(POSITIONAL, records([{"id": "a"} | label, good]))
    assert (reject.row, reject.reason, labels[0].row) == (0, "invalid_label", 1)


@given(st.lists(st.none() | st.binary()))
def test_any_bytes_are_a_label_or_a_reject(values):
    labels, rejects = read_labels(POSITIONAL, records(values, key=b"k"))
    assert sorted(each.row for each in labels + rejects) == list(range(len(values)))


@pytest.mark.parametrize(
    ("labels", "expected"), [({}, ["1", "1", "2"]), ({"classes": ["1", "2", "3"]}, ["2", "1", "3"])]
)
def test_a_number_that_names_a_class_is_an_index_only_under_labels_classes(labels, expected):
    stars = {"root": "review", "edges": {"review": ["1", "2", "3"]}}
    rules = policy(taxonomy=stars, input={"classes": ["1", "2", "3"]}, labels=labels)
    found, _ = read_labels(rules, records([{"id": "a", "label": each} for each in (1, "1", 2)]))
    assert [label.name for label in found] == expected


@pytest.mark.parametrize(
    "path",
    [
        ["Web"],
        ["Software", "Web"],
        ["IT", "Software", "Web"],
        ["software", "web", None],
        ["Apps", "Web"],
    ],
)
def test_a_label_may_be_a_path_as_a_list(path):
    outputs = [{"id": 7, "probabilities": {"Web": 0.9}}]
    assert evaluate(outputs, [{"id": 7, "label": path}], aliases={"Apps": "Software"}) == (1, 1)


def test_a_list_tells_nodes_of_one_name_apart_and_is_never_several_classes():
    rules = policy(taxonomy={"root": "R", "paths": ["A > Other", "B > Other", "Other"]})
    lists = [["B", "Other"], ["Other"], ["A", "B"]]
    found, _ = read_labels(rules, records([{"id": 7, "label": each} for each in lists]))
    nodes = [rules.names.find(label.name) for label in found]
    assert nodes == [rules.names.require("R > B > Other"), rules.names.require("R > Other"), None]


def test_a_label_that_two_nodes_share_may_be_out_of_scope():
    taxonomy = {"root": "R", "paths": ["A > Other", "B > Other"]}
    rules = policy(taxonomy=taxonomy, out_of_scope=["other"])
    found, _ = read_labels(rules, records([{"id": 7, "label": "other"}]))
    assert [label.name for label in found] == ["other"]


@pytest.mark.parametrize(
    "layout",
    [
        {"labels": {"preset": "debezium", "label": "/category"}},
        {"labels": {"id": "key:/n", "source": "/kind", "classes": ["A", "B"], "skip_empty": True}},
        {"input": {"strip_prefix": "Net", "classes": ["A", "B"]}},
    ],
)
def test_a_label_marked_plain_ignores_the_policys_layout_and_the_registry(layout):
    class Registry(Encoding):
        def to_json(self, *_):
            raise AssertionError("a plain label needs no registry")

    taxonomy = {"root": "IT", "edges": {"IT": ["A", "B", "1"], "A": ["Network"]}}
    values = [
        b'{"id": 7, "label": ["IT", "A", "Network"]}',
        b'{"id": 8, "label": "1", "source": "complaint"}',
        b'{"id": 9, "label": "Network"}',
        b'{"id": 9, "label": null}',
        None,
    ]
    labels, rejects = read_labels(
        Policy({"taxonomy": taxonomy, "thresholds": 0.5, **layout}),
        Records(values, [None] * 5, [[PLAIN_LABEL_HEADER]] * 5, Decoder([Registry()])),
    )
    assert [(each.id, each.name, each.complaint) for each in labels] == [
        ("7", "IT > A > Network", False),
        ("8", "1", True),
        ("9", "Network", False),
        ("9", None, False),
    ]
    assert [(each.row, each.reason) for each in rejects] == [(4, "empty")]


def test_a_full_stop_is_dropped_only_where_that_makes_an_unknown_label_a_class():
    rules = policy(out_of_scope=["Network."])
    given = ["Web.", "Software > Web;", "Network.", "Misc."]
    found, _ = read_labels(rules, records([{"id": "a", "label": each} for each in given]))
    assert [each.name for each in found] == ["Web", "Software > Web", "Network.", "Misc."]
