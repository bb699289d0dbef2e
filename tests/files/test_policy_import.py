import json
from pathlib import Path

import pytest
from openpyxl import Workbook

from taxoroute.policy import load_policy

LEVELS = """\
Level 1,Level 2,Threshold,Topic
Hardware,Wi Fi,,
Hardware,"Printer, laser",0.85,print.tickets
Büro,Café,,
"""
POLICY = {
    "taxonomy": {
        "root": "All",
        "edges": {
            "All": ["Hardware", "Büro"],
            "Hardware": ["Wi Fi", "Printer, laser"],
            "Büro": ["Café"],
        },
    },
    "thresholds": {"default": 0.7, "Printer, laser": 0.85},
    "routes": {"Printer, laser": "print.tickets"},
}
SAVED = {
    "levels": LEVELS,
    "european excel": "\ufeffOur tree;;;\r\n;;;\r\nTIER 1;Tier 2;threshold;topic\r\n"
    "Hardware;Wi Fi\r\nhardware ;Printer, laser;0,85;print.tickets\r\nBüro;Café;;\r\n",
    "outline": "Department,Category,Threshold %,Topic\nHardware\n,Wi Fi\n"
    ',"Printer, laser",85,print.tickets\nBüro,Café\n',
    "invisible differences": LEVELS.replace("ü", "u\u0308").replace("Wi Fi", '"Wi\xa0Fi"'),
    "one row in another case": LEVELS.replace("Hardware", "HARDWARE", 1),
    "copied from markdown": f"```csv\n{LEVELS}```\n",
    "line break in a cell": LEVELS.replace("Wi Fi", '"Wi\nFi"'),
    "paths": "path\tthreshold\ttopic\nHardware>Wi Fi\n"
    "Hardware > Printer, laser\t85%\tprint.tickets\nBüro > Café\n",
    "parents by name, children first": "Name,Parent,Threshold,Topic\nWi Fi,Hardware\n"
    '"Printer, laser",Hardware,.85,print.tickets\nCafé,Büro\nHardware,\nBüro,NULL\n',
    "paths beside levels": "Path,Level 1,Level 2,Threshold,Topic\nHardware > Wi Fi,Hardware,wi fi\n"
    '"Hardware > Printer, laser",,"Printer, laser",0.85,print.tickets\nBüro > Café,,\n',
    "paths beside departments": "Department;Path;Threshold;Topic\nHardware;Hardware > Wi Fi\n"
    "Hardware;Hardware > Printer, laser;0,85;print.tickets\nBüro;Büro > Café\n",
    "edge list": "parent,child,threshold,topic\nHardware,Wi Fi\n"
    'Hardware,"Printer, laser",0.85,print.tickets\nBüro,Café\n',
}


@pytest.fixture
def imported(cli):
    def imported(sheet, *flags, status=0):
        result = cli("policy", "import", sheet, "-o", "made.json", *flags, status=status)
        made = Path("made.json")
        result.policy = json.loads(made.read_bytes()) if made.exists() else None
        return result

    return imported


@pytest.mark.parametrize("form", SAVED)
def test_each_form_as_saved_gives_the_same_policy(imported, write, form):
    assert imported(write("tree.csv", SAVED[form])).policy == POLICY


def test_merged_cells_and_percent_formats_mean_what_they_show(imported):
    workbook = Workbook()
    sheet = workbook.active
    for row in (["Level 1", "Level 2", "Threshold"], ["A", 10, 0.85], [None, "y"], ["B", "z"]):
        sheet.append(row)
    sheet.merge_cells("A2:A3")
    sheet.merge_cells("C2:C3")
    sheet["C2"].number_format = "0%"
    workbook.copy_worksheet(sheet)
    workbook.save("tree.xlsx")
    assert "all look like the table" in imported("tree.xlsx", status=1).errors
    policy = imported("tree.xlsx", "--sheet", "Sheet", "--threshold", 0.5).policy
    assert policy["thresholds"] == {"default": 0.5, "10": 0.85, "y": 0.85}


@pytest.mark.parametrize(
    "content",
    [
        "# version 3\n1 - A\n20 - A > x\n3 - B\n",
        "1\tA\n20\tA > x\n3\tB\n",
        "id,parent_id,name\n20,1.0,x\n1,,A\n3,0,B\n",
        "id,path\n1.0,A\n20.0,A > x\n3.0,B\n",
    ],
)
def test_ids_are_kept_apart_from_names(imported, write, content):
    assert imported(write("tree.txt", content), "--root", "Top").policy["taxonomy"] == {
        "root": "Top",
        "edges": {"Top": ["1", "3"], "1": ["20"]},
        "names": {"1": "A", "3": "B", "20": "x"},
    }


def test_a_node_named_like_a_heading_hides_no_rows(imported, write):
    edges = imported(write("tree.txt", "Mail > Spam\nDomain\nDomain > DNS\n")).policy["taxonomy"][
        "edges"
    ]
    assert edges == {"All": ["Mail", "Domain"], "Mail": ["Spam"], "Domain": ["DNS"]}


def test_one_name_under_two_parents_is_two_nodes_unless_it_is_a_graph(imported, write):
    sheet = write("tree.csv", "Path,Threshold\nIT > A > Other,0.9\nIT > B > Other,\n")
    assert imported(sheet).policy == {
        "taxonomy": {"root": "IT", "paths": ["A", "A > Other", "B", "B > Other"]},
        "thresholds": {"default": 0.7, "A > Other": 0.9},
    }
    edges = {"IT": ["A", "B"], "A": ["Other"], "B": ["Other"]}
    assert imported(sheet, "--dag").policy["taxonomy"] == {
        "root": "IT",
        "edges": edges,
        "dag": True,
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,parent,name\n1,,A\n2,1,x\n2,1,y\n", "rows 3 and 4: 'x' and 'y' have the same id"),
        ("id,parent,name\n1,,A\n2,,B\n3,1,x\n3,2,x\n", "rows 4 and 5: 'x' stands under 'A' and"),
        ("id,parent,name\n1,,A\n2,3,x\n3,2,y\n", "rows 3 and 4: these form a circle"),
        ("id,parent,name\n1,,A\n2,9,x\n", "row 3: the parent '9' has no row"),
        ("id,path\n1,A > x\n2,A > x\n", "rows 2 and 3: 'A > x' has the ids '1' and '2'"),
        ("path,threshold\nA > x,.5\nA > x,.6\n", "rows 2 and 3: 'x' has the thresholds 0.5 and"),
        ("path,threshold\nA > x,85\n", "row 2: the threshold '85' is not a number from 0 to 1"),
        ("Level 1,Level 2,Level 3\nA,,x\n", "row 2: a name is missing"),
        (
            "Path,L1,L2\nA > x,B,x\n",
            "row 2: the path is 'A > x', but the level columns say 'B > x'",
        ),
        ("Path,L1,L2\nA > x,A,\n", "row 2: the path is 'A > x', but the level columns say 'A'"),
        ("Path,L1,L2\nA > x,A,x\n,A,y\n", "row 3: the path is '', but the level columns say"),
        ("path,threshold %\nA > x,0.85\n", "the threshold '0.85' may mean 0.85% or 85%"),
        ("Id,Tier,Name\nA,1,a\nA-1,two,x\n", "row 3: the depth 'two' is no number"),
        ("Level 1,Level 2\nA,#REF!\n", "row 2: a formula has failed with #REF!"),
        ("Level 1,Level 2\nA,x\x07\n", "row 2: 'x\\x07' holds the control character"),
        ("path,topic\nA > x,no spaces\n", "illegal topic name"),
        ("path\nC++ > x\nC# > y\n", "'C++' and 'C#' would share"),
        ("Our tree\nA > x\nB > y\n", "row 1: 'Our tree' may be a title or a node"),
        ("A > x,0.8\nA > y,0.9\n", "no header says what they hold"),
        ("Team,Issue\nA,x\n", "found no header row. It needs a column Path"),
    ],
)
def test_contradictions_name_their_rows_and_write_nothing(imported, write, content, cause):
    result = imported(write("tree.csv", content), status=1)
    assert cause in result.errors
    assert result.policy is None


def test_what_may_not_be_meant_as_a_node_is_pointed_out(imported, write):
    sheet = write("tree.csv", "Level 1,Level 2,Owner\nA,x,desk\nB,y,\nDraft of May,,\n")
    notes = imported(sheet).errors
    for expected in ("not read: 'Owner'", "row 4: 'Draft of May' is now"):
        assert expected in notes


KEPT = """\
# Ours
taxonomy:
  root: IT
  edges:
    IT: [A]
    # soon more
    A: [x, y]

# Agreed in May
thresholds: {default: 0.6, x: 0.9}  # strict
rule: climb
"""


def test_an_update_keeps_what_the_sheet_does_not_speak_of(cli, write):
    policy = write("policy.yaml", KEPT)
    cli("policy", "import", write("tree.txt", "A > x\nA > z\n"), "-o", policy)
    assert load_policy(policy).document["taxonomy"]["edges"] == {"IT": ["A"], "A": ["x", "z"]}
    text = Path(policy).read_text()
    assert text.startswith("# Ours\n")
    assert text.endswith(KEPT[KEPT.index("\n# Agreed") :])


def test_a_section_that_becomes_one_number_keeps_the_comments_around_it(cli, write):
    policy = write("policy.yaml", KEPT)
    cli("policy", "import", write("tree.csv", "Path,Threshold\nA > x,\nA > y,\n"), "-o", policy)
    assert Path(policy).read_text() == KEPT.replace("{default: 0.6, x: 0.9}  # strict", "0.6")


def test_a_model_that_the_new_thresholds_do_not_reach_is_named(cli, write):
    policy = write("policy.yaml", KEPT + "models: {default: {thresholds: 0.7}, v2: {}}\n")
    sheet = write("tree.csv", "Path,Threshold\nA > x,0.95\nA > y,\n")
    assert "do not reach 'default':" in cli("policy", "import", sheet, "-o", policy).errors


def test_an_update_that_would_break_the_policy_leaves_it_alone(cli, write):
    policy = write("policy.yaml", KEPT)
    result = cli("policy", "import", write("tree.txt", "A > y\n"), "-o", policy, status=1)
    assert "unknown node 'x'" in result.errors
    assert Path(policy).read_text() == KEPT


def test_the_iab_file_imports_as_it_is_and_its_contradictions_are_reported(imported, shared_data):
    result = imported(shared_data / "taxonomies" / "iab-content-3.1.tsv")
    first, second = (line for line in result.errors.splitlines() if "by its parent" in line)
    assert "row 232: 'Public Radio' (id 376)" in first
    assert "row 520: 'Horse Racing' (id 497)" in second
    tree = load_policy("made.json").tree
    assert (tree.size, len(tree.children(0))) == (704 + 1, 37)
    assert tree.path(tree.nodes["497"]) == ["All", "Sports", "Horse Racing"]
