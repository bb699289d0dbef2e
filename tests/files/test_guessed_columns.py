"""Tables of outputs and labels: what is guessed is said, and what is in doubt is refused."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from openpyxl import Workbook

from tests.files.remedies import offered

OUTPUTS = "id,Network,Printer,Web\n1,0.9,0.1,0\n2,0,0.1,0.9\n3,0.1,0.9,0\n"
ROUTED = [("1", "Network", 0.9), ("2", "Web", 0.9), ("3", "Printer", 0.9)]


def figures(result):
    return result.report["scored"], round(result.report["accuracy"] or 0, 2)


@pytest.fixture
def labelled(evaluate, write):
    def labelled(labels, *flags, outputs=OUTPUTS, **changes):
        return evaluate(
            write("outputs.csv", outputs), write("labels.csv", labels), *flags, **changes
        )

    return labelled


def test_each_reader_says_which_columns_it_chose(labelled):
    notes = labelled("Checked in May\nTicket no,Class,By\n1,Web,desk\n2,Web,\n3,Web,\n").errors
    assert "outputs.csv: the header is line 1; ids: 'id'; scores: 'Network', 'Printer'," in notes
    assert (
        "labels.csv: the header is line 2, under 1 other line; ids: 'Ticket no'; labels: 'Class'; "
        "not read: 'By'."
    ) in notes


@pytest.mark.parametrize(
    "labels",
    [
        "id,Category,Subcategory\n1,Hardware,Printer\n2,Software,OS\n3,Hardware,Printer\n",
        "Sub-category,category,id\nPrinter,Hardware,1\nOS,software,2\nPrinter,,3\n",
        "id,Department,Category\n1,Hardware,Printer\n2,Software,OS\n3,Hardware,Printer\n",
        "id,Department,Category\n1,Sales,Printer\n2,Legal,OS\n3,Sales,Printer\n",
        "id,Tier 1,Tier 2,Tier 3\n1,Hardware,Printer,-\n2,Software,OS,\n3,Hardware,Printer,Jam\n",
        "id,label\n1,Hardware::Printer\n2,Software / OS\n3,Hardware -> Printer\n",
        "id,label,predicted\n1,Printer,Network\n2,OS,Web\n3,Printer,Printer\n",
        "id,Department,Category\n1,Hardware,Printer\n2,Hardware,OS\n3,Software,Printer\n",
        "id,label,source,type\n1,Printer,,complaint\n2,OS,,\n3,Printer,,\n",
        "id,label,team\n1,Printer,Hardware\n2,OS,Software\n3,Printer,Hardware\n",
    ],
)
def test_labels_are_read_to_their_deepest_level(labelled, labels):
    assert figures(labelled(labels)) == (3, 0.33)


def test_a_lower_column_from_another_list_is_no_level(labelled):
    result = labelled("id,Category,Intent\n1,Hardware,buy\n2,Software,fix\n")
    assert result.report["labels"]["unknown"] == 0
    assert "labels: 'Category'; not read: 'Intent'" in result.errors


def test_the_upper_level_tells_names_apart_and_is_never_overruled(labelled):
    taxonomy = {"root": "R", "paths": ["A > Other", "A > x", "B > Other"]}
    result = labelled(
        "id,Category,Subcategory\n1,A,Other\n2,B,Other\n3,B,x\n",
        outputs="id,A > Other,x\n1,1,0\n2,1,0\n3,0,1\n",
        taxonomy=taxonomy,
    )
    assert figures(result) == (2, 0.5)
    assert "'B > x'" in result.errors


@pytest.mark.parametrize(
    ("labels", "cause", "by_remedy"),
    [
        (
            "id,Category,Issue type\n1,Hardware,Printer\n2,Software,Web\n3,Hardware,Printer\n",
            "'Issue type' holds classes beneath those of 'Category'",
            [(3, 0.67), (0, 0)],
        ),
        (
            "id,label,corrected\n1,Network,Printer\n2,Web,Web\n3,Printer,Printer\n",
            "'corrected' may hold the labels, in place of 'label'",
            [(3, 0.67), (3, 1)],
        ),
        (
            "id,category,closed as\n1,Network,Printer\n2,Web,Web\n3,Printer,Printer\n",
            "'closed as' may hold the labels, in place of 'category'",
            [(3, 0.67), (3, 1)],
        ),
        (
            "id,label,true label\n1,Network,Printer\n2,Web,Web\n3,Printer,Printer\n",
            "the label may be in 'label', 'true label'",
            [(3, 1), (3, 0.67)],
        ),
        (
            "id,label,kind\n1,Printer,complaint\n2,Web,audit\n3,Printer,audit\n",
            "'kind' may mark complaints",
            [(2, 1), (3, 0.67)],
        ),
        (
            "id,ticket_id,label\n1,3,Printer\n2,1,Network\n3,2,Web\n",
            "'ticket_id' may hold the ids, in place of 'id'",
            [(3, 1), (3, 0)],
        ),
    ],
)
def test_labels_with_two_readings_are_refused_and_each_remedy_works(
    labelled, labels, cause, by_remedy
):
    errors = labelled(labels, status=1).errors
    assert cause in errors
    assert [figures(labelled(labels, *flags)) for flags in offered(errors)] == by_remedy


def test_labels_under_an_unknown_heading_are_read_by_a_flag(labelled):
    labels = "id,Verdict\n1,Network\n2,OS\n3,Printer\n"
    assert "give --label-column. The table has 'id', 'Verdict'" in labelled(labels, status=1).errors
    assert figures(labelled(labels, "--label-column", "verdict")) == (3, 0.67)


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("number,client_id", "T1,c5", "T2,c5"),
        ("client_id,Case #,Ref", "c5,x,T1", "c6,x,T2"),
        ("serial,store_id", "T1,5", "T2,6"),
        ("code,client_id", "T1,c5", "T2,c5"),
        ("client_id,ticket_id", "c5,T1", "c5,T2"),
        ("subject,serial", "Down,T1", "Slow,T2"),
    ],
)
def test_an_id_column_in_doubt_is_refused_and_one_flag_serves_both_files(
    labelled, header, first, second
):
    outputs = f"{header},Network,Web\n{first},0.9,0.1\n{second},0.1,0.9\n"
    labels = f"{header},label\n{first},Printer\n{second},Web\n"
    errors = labelled(labels, outputs=outputs, status=1).errors
    assert re.search("(may hold|cannot tell which column holds) the ids", errors)
    right = header.split(",")[first.split(",").index("T1")]
    [flags] = (flags for flags in offered(errors) if flags[1] == right)
    assert figures(labelled(labels, *flags, outputs=outputs)) == (2, 0.5)
    for labels_as_saved in (labels, "id,label\nT1,Printer\nT2,Web\n"):
        assert figures(labelled(labels_as_saved, "--id-column", right, outputs=outputs)) == (2, 0.5)


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        ("client_id,Network,Web\nc5,0.9,0.1\nc5,0.1,0.9\n", "'client_id' repeats its values"),
        ("Netwrk,Web\n0.9,0.1\n0.2,0.8\n", "'Netwrk' holds fractions"),
        ("Network,Web\n0.9,0.1\n", "Give it the heading id"),
    ],
)
def test_a_column_that_cannot_hold_ids_is_not_taken_for_them(route, write, outputs, cause):
    assert cause in route(write("outputs.csv", outputs), status=1).errors


@pytest.mark.parametrize(
    ("header", "changes"),
    [
        ("id,p_Network,p_Printer,p_Web", {}),
        ("id,score: Network,score: Printer,score: Web", {}),
        ("id,proba.Network,proba.Printer,Web", {}),
        ("id,LABEL_0,LABEL_1,LABEL_2", {"classes": ["Network", "Printer", "Web"]}),
    ],
)
def test_prefixed_classes_name_the_setting_that_reads_them(route, write, header, changes):
    outputs = write("outputs.csv", OUTPUTS.replace("id,Network,Printer,Web", header))
    errors = route(outputs, input=changes, status=1).errors
    prefix = json.loads(re.search(r"`input\.strip_prefix: (.*?)`", errors)[1])
    assert route(outputs, input=changes | {"strip_prefix": prefix}).decisions == ROUTED


@pytest.mark.parametrize(
    ("header", "remedy"),
    [
        ("id,P(Network),P(Printer),P(Web)", "its class alone for a heading, such as 'Network'"),
        ("id,Network_prob,Printer_prob,Web_prob", "such as 'Network'"),
        ("id,0,1,2", "list the classes in their order under `input.classes`"),
    ],
)
def test_other_headings_of_scores_are_told_what_to_change(route, write, header, remedy):
    outputs = write("outputs.csv", OUTPUTS.replace("id,Network,Printer,Web", header))
    assert remedy in route(outputs, status=1).errors


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("id,Ticket", "1,VPN is down", "2,Site is slow"),
        ("id,number", "1,5", "2,5"),
        ("ticket_id,#", "1,0", "2,1"),
        ("mail_id,created_at", "1,1760000000", "2,1760000007"),
        ("id,rank_Network,rank_Web", "1,1,2", "2,2,1"),
    ],
)
def test_a_column_that_is_no_rival_raises_no_doubt(route, write, header, first, second):
    outputs = write("a.csv", f"{header},Network,Web\n{first},0.9,0.1\n{second},0.1,0.9\n")
    assert route(outputs).decisions == ROUTED[:2]


def test_true_classes_as_0_and_1_do_not_hide_the_scores_beside_them(route, write):
    outputs = write("a.csv", "id,Network,Web,p_Network,p_Web\n1,0,1,0.9,0.1\n")
    assert "seem to be in 'p_Network', 'p_Web'" in route(outputs, status=1).errors


def test_a_numbered_column_beside_named_classes_is_no_score(route, write):
    outputs = write("outputs.csv", "id,Network,Web,1\n1,0.9,0.1,4\n")
    result = route(outputs, input={"classes": ["Network", "Printer", "Web"]})
    assert result.decisions == ROUTED[:1]
    assert "not read: '1'" in result.errors


def test_numbers_beside_logits_can_be_left_out(route, write):
    outputs, logits = write("a.csv", "id,Web,OS,age,row no\n1,9,0,30,7\n"), {"kind": "logits"}
    [flags] = offered(route(outputs, input=logits, status=1).errors)
    assert [node for _, node, _ in route(outputs, *flags, input=logits).decisions] == ["Web"]


def test_a_column_that_may_name_the_model_is_never_passed_over_in_silence(route, write):
    outputs = write("a.csv", "id,model_name,Web\n1,v1,0.9\n1,v2,0.9\n")
    assert "set `input.model: /model_name`" in route(outputs, status=1).errors
    assert len(route(outputs, input={"model": "/model_name"}).routed) == 2
    assert "no effect" in route(outputs, "--model-column", "model_name", status=1).errors
    told = {"input": {"model": "/model"}}
    remedies = offered(route(outputs, status=1, **told).errors)
    models = [[one["model"] for one in route(outputs, *flags, **told).routed] for flags in remedies]
    assert models == [["v1", "v2"], ["default", "default"]]


@pytest.mark.parametrize("content", ["id,label\n1,Web\n", "id,guess,note\n1,Web,x\n2,OS,y\n"])
def test_a_row_of_data_is_not_taken_for_the_header(route, write, content):
    assert "found no header row" in route(write("a.csv", content), status=1).errors


def test_a_flag_that_names_no_column_lists_those_there_are(route, write):
    errors = route(write("a.csv", OUTPUTS), "--id-column", "nr", status=1).errors
    assert "no column 'nr' for --id-column. Name one of 'id', 'Network'" in errors


def test_flags_choose_among_sheets(evaluate):
    workbook = Workbook()
    sheets = {
        "April": [["id", "OS"], [1, 1]],
        "May": [["id", "Web"], [1, 1]],
        "Draft": [["id", "label"], [1, "Printer"]],
        "Final": [["id", "label"], [1, "Web"]],
    }
    for title, rows in sheets.items():
        list(map(workbook.create_sheet(title).append, rows))
    workbook.save("all.xlsx")
    files = "all.xlsx", "all.xlsx"
    assert "with --sheet" in evaluate(*files, "--label-sheet", "Final", status=1).errors
    assert "with --label-sheet" in evaluate(*files, "--sheet", "May", status=1).errors
    assert figures(evaluate(*files, "--sheet", "May", "--label-sheet", "Final")) == (1, 1)


@pytest.mark.parametrize("command", ["route", "evaluate", "tune", "send", "policy diff"])
def test_every_command_that_reads_tables_has_the_flags(cli, command):
    text = cli(*command.split(), "--help").stdout
    assert {"--id-column", "--label-column", "--ignore-column"} <= set(text.split())


MESSAGES = [{"id": n, "probabilities": {name: 0.9}} for n, name, _ in ROUTED]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(MESSAGES), "is one JSON list"),
        (json.dumps(MESSAGES, indent=1), "spread over many lines"),
        ("[" + ",\n".join(map(json.dumps, MESSAGES)) + "]\n", "spread over many lines"),
        ("\n".join(json.dumps(one, indent=1) for one in MESSAGES), "spread over many lines"),
    ],
    ids=["one line", "indented", "a message a line", "indented messages"],
)
def test_json_that_is_not_lines_is_converted_by_the_command_in_the_message(
    route, write, content, cause
):
    errors = route(write("all.json", content), status=1).errors
    assert cause in errors
    program = re.search(r"jq -c '(.*)' FILE", errors)[1]
    if shutil.which("jq"):
        lines = subprocess.check_output(["jq", "-c", program, "all.json"])
        assert route(write("all.jsonl", lines)).decisions == ROUTED
    assert program == (".[]" if content.startswith("[") else ".")


def test_a_list_is_one_message_where_the_policy_says_so(route, write):
    assert route(write("all.json", json.dumps(MESSAGES)), input={"each": ""}).decisions == ROUTED


@pytest.mark.parametrize(
    ("name", "content", "remedy", "renamed"),
    [
        ("a.csv", "\n".join(map(json.dumps, MESSAGES)), "is JSON, not a table", "a.jsonl"),
        ("a.txt", OUTPUTS, "a file named .csv", "a.csv"),
        ("a.xlsx", OUTPUTS, "end its name in .csv", "a.csv"),
    ],
    ids=["json", "text", "workbook"],
)
def test_a_misnamed_file_is_read_under_the_name_that_is_advised(
    route, write, name, content, remedy, renamed
):
    errors = route(write(name, content), status=1).errors
    assert remedy in errors
    assert Path(renamed).suffix in errors
    assert route(Path(name).rename(renamed)).decisions == ROUTED


@pytest.mark.parametrize(
    ("faulty", "remedy", "mended"),
    [
        ("id,Web,note\n2,0.9,a, b\n", "put quotes around a cell", 'id,Web,note\n2,0.9,"a, b"\n'),
        ("id,Web\n2,0.9,x\n", "Give every column a heading", "id,Web,note\n2,0.9,x\n"),
        ('id,Web,note\n2,0.9,"a" b\n', "double any quote", 'id,Web,note\n2,0.9,"""a"" b"\n'),
        ("id,Web,web\n2,0.9,0.9\n", "Remove one", "id,Web\n2,0.9\n"),
        ("a_id,b_id,Web\n1,2,0.9\n", "--id-column b_id", "a_id,id,Web\n1,2,0.9\n"),
        ("id,Web\n2,0.9\n".encode("utf-16"), '"CSV UTF-8"', "id,Web\n2,0.9\n".encode("utf-8-sig")),
    ],
)
def test_a_table_that_is_mended_as_advised_is_read(route, write, faulty, remedy, mended):
    assert remedy in route(write("a.csv", faulty), status=1).errors
    assert route(write("a.csv", mended)).decisions == ROUTED[1:2]


def test_whole_numbers_with_a_point_are_the_same_ids(evaluate, write):
    workbook = Workbook()
    for row in (["id", "label"], [1.0, "Network"], ["2.0", "Web"], [3, "Web"]):
        workbook.active.append(row)
    workbook.save("labels.xlsx")
    outputs = write("outputs.csv", OUTPUTS.replace("\n3,", "\n3.0,"))
    assert figures(evaluate(outputs, "labels.xlsx")) == (3, 0.67)


@pytest.mark.parametrize(
    "changes",
    [
        {"labels": {"preset": "debezium"}},
        {"input": {"id": "key:/id"}, "labels": {"id": "key:/id"}},
        {"input": {"scores": "", "score_field": "confidence"}},
        {"input": {"scores": "/answer", "score_field": "confidence"}},
    ],
    ids=str,
)
def test_tables_are_read_whatever_layouts_the_topics_have(cli, write, help_desk, changes):
    labels = write("labels.csv", "id,label\n1,Network\n2,OS\n3,Printer\n4,\n")
    files = [write("a.csv", OUTPUTS), "--labels", labels, "--policy", "policy.json"]
    write("policy.json", help_desk | changes)
    report = json.loads(cli("evaluate", *files, "--json").stdout)
    assert (report["scored"], report["accuracy"]) == (3, 2 / 3)


def test_a_column_that_was_not_chosen_never_stands_in_for_an_empty_id(route, write):
    outputs = write("a.csv", "id,ref,Web\n7,2,0.9\n8,,0.9\n")
    result = route(outputs, "--id-column", "ref", status=1)
    assert result.decisions == ROUTED[1:2]
    assert "line 3: no_id" in result.errors


def test_a_class_without_a_log_probability_has_no_mass(route, write):
    outputs = write("a.csv", "id,Network,Web,age\n1,-0.10536051565782628,,3\n")
    assert route(outputs, input={"kind": "logprobs"}).decisions == ROUTED[:1]
