import gzip
import re
from zipfile import ZipFile

import pytest
from openpyxl import Workbook

CLEAN = "id,Network,Printer,Web\n007,0.45,0.18,0.22\n8,0,0.1,0.9\n"
DECISIONS = [("007", "Hardware", 0.63), ("8", "Web", 0.9)]
CLASSES = ["Network", "Printer", "Web"]

SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'id,Network,Printer,Web\n007,"0,45","0,18","0,22"\n8,0,"0,1","0,9"',
    "tabs": CLEAN.replace(",", "\t"),
    "title and blank rows": "Scores for Web, May\n\n,,,\n" + CLEAN.replace("\n8", "\n,,,\n8"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "case and spaces": CLEAN.replace("id,Network,Printer", " ID , network,PRINTER "),
    "pandas index": ",id,Network,Printer,Web\n0,007,0.45,0.18,0.22\n1,8,0,0.1,0.9\n",
    "ids in the pandas index": CLEAN.removeprefix("id"),
    "id last": "Network,Printer,Web,Ticket ID\n.45,.18,.22,007\n,1e-1,9E-01,8\n",
    "percent": "id,Network,Printer,Web\n007,45%,18 %,22.0%\n8,0%,10%,90%\n",
    "joined files": CLEAN.replace("\n8", "\nid,Network,Printer,Web\n8"),
    "copied from markdown": f"```csv\n{CLEAN}```\n",
    "a help desk's paths": CLEAN.replace("Network", "Hardware::Network"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", SAVED)
def test_outputs_as_saved_give_the_same_decisions(route, write, form):
    assert route(write("OUTPUTS.CSV", SAVED[form])).decisions == DECISIONS


def test_a_gzipped_table_is_a_table(route, write):
    assert route(write("outputs.csv.gz", gzip.compress(CLEAN.encode()))).decisions == DECISIONS


def test_a_workbook_gives_what_its_cells_show(route):
    workbook = Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet()
    for row in (["id", *CLASSES], [7, 0.45, 0.18, 0.22], [8, None, 0.1, 0.9]):
        sheet.append(row)
    sheet["A2"].number_format, sheet["B2"].number_format = "000", "0%"
    workbook.save("outputs.xlsx")
    assert route("outputs.xlsx").decisions == DECISIONS


def test_a_formula_gives_its_saved_value_and_one_without_is_refused(route):
    workbook = Workbook()
    for row in (["id", *CLASSES], ["007", "=0.9/2", 0.18, 0.22], [8, '=""', 0.1, 0.9]):
        workbook.active.append(row)
    workbook.save("unsaved.xlsx")
    assert "the formula in B2 has no saved value" in route("unsaved.xlsx", status=1).errors

    with ZipFile("unsaved.xlsx") as unsaved, ZipFile("saved.xlsx", "w") as saved:
        for part in unsaved.namelist():  # as a spreadsheet program would calculate them
            text = re.sub(rb"/2</f><v ?(/>|></v>)", b"/2</f><v>0.45</v>", unsaved.read(part))
            saved.writestr(part, text.replace(b'<c r="B3"', b'<c r="B3" t="str"'))
    assert route("saved.xlsx").decisions == DECISIONS


@pytest.mark.parametrize(
    ("classes", "table"),
    [
        ("123", "id,1,2,3\na,0.9,0.1,\n"),
        ("123", "id,0,1,2\na,0.9,0.1,0\n"),
        ("201", "id,2,0,1\na,0.1,0,0.9\n"),
        ("201", "id,0,1,2\na,0.1,0,0.9\n"),
    ],
)
def test_classes_named_by_numbers_are_told_from_positions(route, write, classes, table):
    taxonomy = {"root": "R", "edges": {"R": list(classes)}}
    policy = {"taxonomy": taxonomy, "input": {"classes": list(classes)}}
    assert route(write("outputs.csv", table), **policy).decisions == [("a", "1", 0.9)]


def test_classes_named_by_numbers_keep_their_scores_where_messages_list_them(route, write):
    policy = {"taxonomy": {"root": "R", "edges": {"R": ["0", "1"]}}, "input": {"classes": "/c"}}
    table = write("outputs.csv", "id,1,0\na,0.9,0.1\n")
    assert route(table, **policy).decisions == [("a", "1", 0.9)]


@pytest.mark.parametrize("width", [2, 4])
def test_a_frame_of_another_width_than_the_classes_is_refused(route, width):
    import pandas as pd

    pd.DataFrame([[0.2] * width]).to_csv("outputs.csv")
    errors = route("outputs.csv", input={"classes": CLASSES}, status=1).errors
    assert f"{width} numbered columns for 3 classes" in errors


def test_a_table_without_rows_says_which_line_was_taken_for_its_header(route, write):
    assert "header, which is line 2" in route(write("a.csv", "Scores\nid,Web\n")).errors


def test_predict_proba_columns_are_positions_in_the_class_order(route):
    import pandas as pd

    pd.DataFrame([[0.45, 0.18, 0.22], [0, 0.1, 0.9]], index=["007", "8"]).to_csv("outputs.csv")
    assert route("outputs.csv", input={"classes": CLASSES}).decisions == DECISIONS


@pytest.mark.parametrize(
    "layout",
    [
        {"id": "key", "scores": ""},
        {"preset": "kserve-logger", "classes": CLASSES},
        {"preset": "triton"},
        {"id": "/meta/ticket", "scores": "/p/0/confidences", "classes": "/p/0/names"},
        {"each": "/predictions", "scores": "/scores"},
    ],
    ids=str,
)
def test_a_table_is_read_whatever_layout_the_topic_has(route, write, layout):
    assert route(write("outputs.csv", CLEAN), input=layout).decisions == DECISIONS


def test_other_columns_are_named_and_carried_along(route, write):
    table = 'id,subject,Web,hours,model\n1,"Down,\nagain",0.9,0.5,v2\n2,,0.9,0,\n'
    result = route(write("outputs.csv", table), input={"model": "/model"})
    assert "not read: 'subject', 'hours'." in result.errors
    assert [(one["model"], one["source"]["line"]) for one in result.routed] == [
        ("v2", 2),
        ("default", 4),
    ]
    assert result.routed[0]["message"]["subject"] == "Down,\nagain"


@pytest.mark.parametrize("cell", ["n/a", "NaN", "#DIV/0!", "1.2.3", "-0.1"])
def test_a_bad_score_rejects_only_its_row(route, write, cell):
    result = route(write("outputs.csv", CLEAN.replace("0.45", cell)), status=1)
    assert result.decisions == DECISIONS[1:]
    assert "line 2: invalid_scores: the score of 'Network'" in result.errors


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), 'Save it as "CSV UTF-8"'),
        (CLEAN.replace("007", "é").encode("cp1252"), 'Save it as "CSV UTF-8"'),
        (CLEAN.replace(".", ","), "line 2: 7 cells under a header of 4"),
        (CLEAN.replace("007", '"007'), 'line 2: a quote (") is not closed'),
        (CLEAN.replace("007", "1.23457E+11"), "line 2: a spreadsheet has rounded the id"),
        (CLEAN.replace("Printer", "Web"), "two columns are named 'Web'"),
        (CLEAN.replace("Printer", "WEB"), "two columns are named 'WEB'"),
        ("id,prediction,score\n1,Web,0.9\n2,OS,0.8\n", "found no header row"),
        ("user_id,ticket_id,Web\n1,2,0.9\n", "'user_id' may hold the ids"),
        (CLEAN + "id,Web,Printer,Network\n9,1,0,0\n", "line 4: the header comes again"),
        ("007,0.45,0.18\n", "found no header row"),
        ("", "is empty"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(route, write, content, cause):
    result = route(write("outputs.csv", content), status=1)
    assert cause in result.errors
    assert not result.routed


def test_a_softmax_never_runs_over_part_of_the_logits(route, write):
    logits = {"input": {"kind": "logits"}, "status": 1}
    assert (
        "'Mail' may hold scores" in route(write("a.csv", "id,Web,Mail\n1,2,9\n"), **logits).errors
    )
    assert "invalid_scores" in route(write("b.csv", "id,Web,OS\n1,2,\n"), **logits).errors


@pytest.mark.parametrize(
    "labels",
    [
        "id,label\n007,Network\n8,Printer\n",
        "\ufeffLabels\r\n\r\nTicket ID;Note;True label\r\n007;a, b; network \r\n8;;PRINTER\r\n",
        ",id,label\n0,007,0.0\n1,8,1.0\n2,9,\n",
        "id,label,source\n007,Network,\n8,Printer,audit\n007,Web,Complaint\n",
    ],
)
def test_labels_as_saved_give_the_same_outcomes(evaluate, write, labels):
    files = write("outputs.csv", CLEAN), write("labels.csv", labels)
    report = evaluate(*files, input={"classes": CLASSES}).report
    assert (report["scored"], report["outcomes"]["wrong_department"]) == (2, 1)


@pytest.mark.parametrize(("one", "other"), [("class", "category"), ("label", "true_label")])
def test_two_columns_that_may_hold_the_label_are_refused(evaluate, write, one, other):
    files = write("outputs.csv", CLEAN), write("labels.csv", f"id,{one},{other}\n8,Web,Software")
    assert f"may be in {one!r}, {other!r}" in evaluate(*files, status=1).errors
