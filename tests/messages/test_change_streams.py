"""Labels from a database, in the forms that Debezium's documentation gives."""

import json
import math

import pytest

from taxoroute.messages import read_labels
from tests.messages.batches import policy
from tests.messages.commands import evaluate
from tests.support.messages import records
from tests.support.waiting import wait_until_equal

LAYOUT = {"preset": "debezium", "label": "/category"}
SOURCE = {"connector": "postgresql", "table": "tickets"}


def row(id_=7, category="Web", **more):
    return {"id": id_, "category": category, **more}


def event(op, before=None, after=None):
    return {"before": before, "after": after, "source": SOURCE, "op": op, "ts_ms": 1}


def enveloped(payload):
    return {"schema": payload and {"type": "struct"}, "payload": payload}


def read(value, key=None, **layout):
    key = key and json.dumps(key).encode()
    labels, rejects = read_labels(policy(labels=LAYOUT | layout), records([value], key))
    return [(one.id, one.name, one.complaint) for one in labels] + [one.detail for one in rejects]


@pytest.mark.parametrize("wrap", [lambda bare: bare, enveloped], ids=["bare", "with schema"])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"id": "key"},
        {"id": "key:/id"},
        {"id": "/after/id", "label": "/after/category"},
        {"id": "key:/payload/id", "label": "/payload/after/category"},
    ],
)
def test_each_kind_of_event_leaves_the_label_as_the_table_has_it(wrap, layout):
    web, withdrawn = [("7", "Web", False)], [("7", None, False)]
    cases = [
        (event("r", after=row()), web),
        (event("c", after=row()), web),
        (event("u", row(category="Printer"), row()), web),
        (event("u", None, row(category=None)), withdrawn),
        (event("u", None, row(category="__debezium_unavailable_value")), []),
        (event("u", None, row(category=["__debezium_unavailable_value"])), []),
        (event("u", None, row(category=list(b"__debezium_unavailable_value"))), []),
        (event("d", row()), withdrawn),
        (event("d", {"id": 7}), withdrawn),
        (event("d"), withdrawn),
        (event("d", row(source="complaint")), [("7", None, True)]),
        ({"op": "m", "source": SOURCE, "message": {}}, []),
        (None, []),
        (row(__deleted="false"), web),
        (row(__deleted="true"), withdrawn),
    ]
    for value, expected in cases:
        assert read(wrap(value), wrap({"id": 7}), **layout) == expected, value


def test_an_update_that_moves_a_label_withdraws_the_old_one():
    assert read(event("u", row(7), row(8))) == [("7", None, False), ("8", "Web", False)]
    complaint = event("u", row(), row(source="complaint"))
    assert read(complaint) == [("7", None, False), ("7", "Web", True)]


def test_a_delete_never_takes_another_column_for_the_id():
    [detail] = read(event("d", {"id": 7}), {"id": 7}, id="/ticket")
    assert "REPLICA IDENTITY FULL" in detail
    whole_row = event("d", row(ticket="t-1"))
    assert read(whole_row, {"id": 7}, id="/ticket") == [("t-1", None, False)]


@pytest.mark.parametrize("zero", [0, 0.0, "", "0", "AA==", {"scale": 0, "value": "AA=="}])
def test_the_zero_in_a_column_that_was_not_logged_is_no_id(zero):
    old = row(category="", ticket=zero)
    for delete in (event("d", old), old | {"__deleted": "true"}):
        [detail] = read(delete, {"id": 7}, id="/ticket")
        assert "REPLICA IDENTITY FULL" in detail
    update = event("u", old, row(ticket=5))
    assert read(update, {"id": 7}, id="/ticket") == [("5", "Web", False)]


def test_ticket_0_is_labelled_by_its_row_and_withdrawn_by_its_key():
    assert read(event("c", after=row(0))) == [("0", "Web", False)]
    assert read(event("d", row(0, "")), {"id": 0}) == [("0", None, False)]


@pytest.mark.parametrize(("text", "scale"), [("MDk=", "0"), ("EtZE", "2")])
def test_a_numeric_id_is_decoded_by_the_schema_beside_it(text, scale):
    decimal = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": scale}}
    columns = {"fields": [decimal | {"field": "id"}, {"field": "category", "type": "string"}]}
    schema = {"fields": [columns | {"field": "before"}, columns | {"field": "after"}]}
    key = {"schema": columns, "payload": {"id": text}}
    created = {"schema": schema, "payload": event("c", after=row(text))}
    assert read(created) == read(created, key, id="key") == [("12345", "Web", False)]
    assert read({"schema": schema, "payload": event("d")}, key) == [("12345", None, False)]


def test_without_a_schema_a_numeric_id_is_read_only_if_it_has_its_scale():
    assert read(event("c", after=row({"scale": 2, "value": "EtZE"}))) == [("12345", "Web", False)]
    [detail] = read(event("c", after=row("MDk=")))
    assert "decimal.handling.mode=string" in detail
    for text in ("12345", "12345.00"):  # As that mode writes it.
        assert read(event("c", after=row(text))) == [("12345", "Web", False)]
    assert read(event("c", after=row("VGlja2V0OjE="))) == [("VGlja2V0OjE=", "Web", False)]


def test_a_truncate_is_a_reject_that_says_its_labels_still_count():
    [detail] = read({"op": "t", "source": SOURCE})
    assert "still count" in detail


def test_a_deleted_label_is_not_scored():
    outputs = [{"id": id_, "probabilities": {"Web": 0.9}} for id_ in (7, 8)]
    wrong = row(8, "Printer")
    labels = [event("r", after=row()), event("c", after=wrong), event("d", wrong), None]
    assert evaluate(outputs, labels, labels=LAYOUT) == (1, 1)
    assert evaluate(outputs, "id,category\n7,Web\n", labels=LAYOUT) == (1, 1)


def test_the_new_sources_are_routed_and_scored_on_a_broker(system):
    layout = {"id": "key:/ticket", "scores": "", "score_field": "logprob", "kind": "logprobs"}
    layout |= {"no_known_class": "triage", "skip_empty": True, "model": "/model"}
    system.install(policy(input=layout, labels=LAYOUT).document, partitions=1)
    answers = [("Web", 0.9), ("Web", 0.8), ("Printer", 0.7), ("Fax", 0.9)]
    for id_, (name, chance) in enumerate(answers):
        answer = {"label": name, "logprob": math.log(chance), "model": f"run-{id_}"}
        system.produce("model-outputs", [answer], key=json.dumps({"ticket": float(id_)}))
    system.produce("model-outputs", [None], key="gone")
    changes = [
        event("r", after=row(0, ["Software", "Web"])),
        event("c", after=row(1, "Printer")),
        event("c", after=row(2, "Web")),
        event("u", {"id": 2}, row(2, "Printer")),
        event("d", {"id": 1}),
    ]
    system.produce("labels", [*map(enveloped, changes), None], key="row")
    worker = system.start_worker()

    def figures():
        metrics = worker.metrics()
        totals = ("outputs_skipped", "labels_skipped", "labels_read", "dead_letters")
        correct = metrics.sum("scored", window="1h", outcome="correct")
        scored = metrics.sum("scored", window="1h")
        return [*(metrics.sum(f"{name}_total") for name in totals), scored, correct]

    wait_until_equal(figures, [1, 1, 5, 0, 2, 2])
    found = sorted((one["id"], one["node"]) for one in system.routed())
    assert found == [(0, "Web"), (1, "Web"), (2, "Printer"), (3, "IT")]
    [decision] = json.loads(system.cli("explain", "2.0", "--json").stdout)["decisions"]
    assert (decision["model"], decision["steps"][-1]["node"]) == ("run-2", "Printer")
