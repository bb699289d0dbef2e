"""A column that is not read is shown to be harmless, or the command asks. All data is invented."""

import csv
import io
import json
import random
import re
from pathlib import Path

import pytest

from taxoroute.errors import TaxorouteError
from taxoroute.files import InputFile, read_records, tables
from taxoroute.messages import read_labels
from taxoroute.policy import Policy
from taxoroute.sheets.outline_reader import read_outline
from taxoroute.sheets.policy_import import imported_policy
from tests.files.remedies import offered

OUTPUTS = "id,Network,Printer,Web\n11,0.9,0.1,0\n12,0,0.1,0.9\n13,0.1,0.9,0\n"
PLANTS = {"root": "Shop", "edges": {"Shop": ["Pot plants", "Bulbs", "3 for 2"]}}


@pytest.mark.parametrize(
    ("header", "node"),
    [("Pot.plants,3 for 2", "Pot plants"), ("X3.for.2,Pot plants", "3 for 2")],
)
def test_scores_under_a_mangled_name_are_read_by_the_alias_that_is_advised(
    route, write, header, node
):
    outputs = write("a.csv", f'"",id,Bulbs,{header}\n"1",7,0.1,0.8,0.1\n')
    errors = route(outputs, taxonomy=PLANTS, status=1).errors
    aliases = json.loads(re.search("`aliases: (.*)`", errors)[1])
    assert route(outputs, taxonomy=PLANTS, aliases=aliases).decisions == [("7", node, 0.8)]


@pytest.mark.parametrize(
    ("kind", "scores"),
    [
        ("probabilities", "0.1,0.1,0.8"),
        ("percent", "10,10,80"),
        ("logprobs", "-2.3,-2.3,-0.22"),
        ("independent", "0.7,0.7,0.8"),
        ("logits", "1,1,4.5"),
    ],
)
def test_scores_of_each_kind_are_told_from_a_time(route, write, kind, scores):
    outputs = write("a.csv", f"id,sent,Web,OS,Mail\n7,1760000000,{scores}\n")
    assert offered(route(outputs, input={"kind": kind}, status=1).errors) == [
        ["--ignore-column", "Mail"]
    ]
    assert route(outputs, input={"kind": kind}, aliases={"Mail": "Admin"}).routed


def test_a_column_that_says_little_at_first_is_looked_at_again(route, evaluate, write, monkeypatch):
    monkeypatch.setattr(tables, "_BATCH_CELLS", 5)
    outputs = write("a.csv", "id,Web,Mail\n1,1,\n2,1,0\n3,1,0\n4,1,0\n5,0.1,0.9\n")
    assert "'Mail' may hold scores" in route(outputs, status=1).errors
    labels = write("b.csv", "id,label,qa\n11,Web,ok\n12,Web,ok\n13,Web,rejected\n")
    assert "'rejected' in line 4" in evaluate(write("a.csv", OUTPUTS), labels, status=1).errors


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl"])
@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ("answer", "accept", "reject"),
        ("Review status", "Approved", "Discarded"),
        ("was_cancelled", False, True),
        ("is_valid", True, False),
    ],
)
def test_a_rejected_label_is_never_counted_unasked(evaluate, write, name, field, good, bad):
    def scored(verdicts, *flags, status=0):
        rows = [{"id": 11 + at, "label": "Web", field: x} for at, x in enumerate(verdicts)]
        table = as_csv({key: [row[key] for row in rows] for key in rows[0]})
        labels = write(name, table if name.endswith(".csv") else rows)
        return evaluate(write("a.csv", OUTPUTS), labels, *flags, status=status)

    errors = scored([good, good, bad], status=1).errors
    assert f"{field!r} may say that a label was rejected" in errors
    assert scored([good, good]).report["scored"] == 2
    assert scored([good, good, bad], *offered(errors)[0]).report["scored"] == 3


def test_a_tools_own_id_is_not_taken_for_the_tickets(evaluate, write):
    labels = "id,label,ticket_id\n12,Network,11\n13,Web,12\n11,Printer,13\n"
    files = write("a.csv", OUTPUTS), write("b.csv", labels)
    remedies = offered(evaluate(*files, status=1).errors)
    assert [evaluate(*files, *flags).report["accuracy"] for flags in remedies] == [1, 0]


def as_csv(columns):
    text = io.StringIO()
    csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue()


ROWS = range(6)
IDS = ["T-31", "T-7", "T-12", "T-90", "T-4", "T-55"]
TOPS = ["Hardware", "Hardware", "Software", "Software", "Software", "Management"]
LEAVES = ["Network", "Printer", "Web", "OS", "Database", "Admin"]
SCORES = {
    "Network": [0.7, 0.1, 0.2, 0, 0.5, 0.3],
    "Printer": [0.2, 0.8, 0.1, 0.1, 0.25, 0.3],
    "Web": [0.1, 0.1, 0.7, 0.9, 0.25, 0.4],
}
NAMES = ["Boats", "Oars", "Sails", "Kites", "Lines", "Reels"]
GOOD = {
    "outputs": [{"id": IDS} | SCORES, {"Ticket ID": IDS} | SCORES],
    "labels": [
        {"id": IDS, "label": LEAVES},
        {"ticket_id": IDS, "Category": TOPS, "Subcategory": LEAVES},
    ],
    "sheet": [
        {"Level 1": TOPS, "Level 2": LEAVES},
        {"Category": TOPS, "Subcategory": LEAVES},
        {"Path": [f"{top} > {leaf}" for top, leaf in zip(TOPS, LEAVES, strict=True)]},
        {"Id": [4, 9, 2, 7, 1, 5], "Parent": ["", 4, 4, "", 7, 7], "Name": NAMES},
        {"Name": NAMES, "Parent": ["", "Boats", "Boats", "", "Kites", "Kites"]},
    ],
}
ORDINARY = {
    "text": ["VPN is down", "ignore", "Web", "It says: a > b", "Wrong toner, again", "42"],
    "description": [f"What {name} covers" for name in NAMES],
    "owner": ["ann", "ann", "bo", "bo", "bo", "bo"],
    "assignee_id": [801, 802, 803, 804, 805, 806],
    "created_at": [f"2026-03-0{day + 1}T10:00:00Z" for day in ROWS],
    "timestamp": [1_760_000_000 + at for at in ROWS],
    "latency": [0.2, 0.31, 0.12, 0.5, 0.07, 0.44],
    "status": ["open", "closed", "closed", "cancelled", "open", "solved"],
}
DECOY_HEADINGS = [
    *ORDINARY,
    *("", "#", "uuid", "number", "ref", "task_id", "request_id", "customer_id", "term_id", "slug"),
    *("score", "confidence", "Web.1", "p_Web", "rank", "model", "model_name", "predicted"),
    *("final", "true label", "team", "Source", "answer", "rejected", "Division", "Class Title"),
]
DECOY_VALUES = [
    *ORDINARY.values(),
    *(IDS, TOPS, LEAVES, NAMES, SCORES["Web"], list(ROWS), [4, 9, 2, 7, 1, 5], [0, 1] * 3),
    ["accept", "reject"] * 3,
    ["email", "phone"] * 3,
    ["", "NA", "NULL"] * 2,
]


@pytest.fixture
def result(write, help_desk):
    """What a table's reader makes of it, without the columns that only travel along."""
    policy = Policy(help_desk)

    def result(kind, columns):
        file = InputFile(Path(write("table.csv", as_csv(columns))))
        if kind == "sheet":
            return imported_policy(read_outline(file)).document
        [batch] = read_records(file, kind, policy)
        if kind == "labels":
            return read_labels(policy, batch.records)
        return [(x["id"], x["probabilities"]) for x in map(json.loads, batch.records.values)]

    return result


def mixed(columns, extra, pick):
    entries = list(columns.items())
    for entry in extra.items():
        entries.insert(pick.randint(0, len(entries)), entry)
    return dict(entries)


@pytest.mark.parametrize("kind", GOOD)
def test_ordinary_columns_are_never_asked_about(result, kind):
    pick = random.Random(0)
    for good in GOOD[kind] * 20:
        extra = dict(pick.sample(list(ORDINARY.items()), pick.randint(1, len(ORDINARY))))
        assert result(kind, table := mixed(good, extra, pick)) == result(kind, good), table


@pytest.mark.parametrize("kind", GOOD)
def test_decoy_columns_give_the_same_result_or_a_question(result, kind):
    pick, questions, trials = random.Random(0), [], 300
    expected = [(good, result(kind, good)) for good in GOOD[kind]]
    for good, right in pick.choices(expected, k=trials):
        headings = pick.sample(DECOY_HEADINGS, pick.randint(1, 3))
        decoys = {name: pick.choice(DECOY_VALUES) for name in headings}
        decoys = {x: pick.choice([y, pick.sample(y, len(y))]) for x, y in decoys.items()}
        try:
            assert result(kind, table := mixed(good, decoys, pick)) == right, table
        except TaxorouteError as error:
            questions.append(str(error))
    assert 0 < len(questions) < trials * 0.6
    assert [x for x in questions if not re.search("-column |a heading", x)] == []
