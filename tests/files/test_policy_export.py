import csv
import json
from pathlib import Path

import pytest
from openpyxl import load_workbook

from taxoroute.policy import load_policy

AWKWARD = ["=1+1", "'=x", "+49", "@home", "007", "1-2", "TRUE", 'a, "b"; c', "網路", "None", "Path"]
POLICIES = {
    "awkward names": {
        "taxonomy": {"root": "IT", "edges": {"IT": ["A", "B"], "A": AWKWARD, "B": ["default"]}},
        "thresholds": {"default": 0.6, "007": 0.85, "=1+1": 0, "IT > B > default": 1},
        "routes": {"1-2": "dates", "IT": "people"},
    },
    "repeated names": {
        "taxonomy": {"root": "IT", "paths": ["A", "A > Other", "B", "B > Other"]},
        "thresholds": {"default": 0.6, "B > Other": 0.9},
    },
    "never": {
        "taxonomy": {"root": "IT", "edges": {"IT": ["A", "B"], "A": ["never", "x"]}},
        "thresholds": {"default": "never", "A": 0.6, "x": "never", "never": 0.9},
    },
    "ids": {
        "taxonomy": {
            "root": "0",
            "edges": {"0": ["1.0", "02"], "1.0": ["1.1"], "02": ["1.10"]},
            "names": {"0": "IT", "1.0": "A", "02": "B", "1.1": "Other", "1.10": "Other"},
        },
        "thresholds": 0.5,
    },
    "graph": {
        "taxonomy": {
            "root": "IT",
            "edges": {"IT": ["A", "B"], "A": ["x", "both"], "B": ["both", "y"], "both": ["z"]},
            "dag": True,
        },
        "thresholds": {"default": 0.6, "both": 0.9},
    },
    "graph with namesakes": {
        "taxonomy": {
            "root": "IT",
            "edges": {"IT": ["A", "B"], "A": ["both", "A > Other"], "B": ["both", "B > Other"]},
            "names": {"A > Other": "Other", "B > Other": "Other"},
            "dag": True,
        },
        "thresholds": 0.6,
    },
}


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx"])
@pytest.mark.parametrize("form", ["levels", "paths", "parents"])
@pytest.mark.parametrize("kind", POLICIES)
def test_a_sheet_imports_back_to_the_same_policy(cli, write, kind, form, suffix):
    sheet = f"sheet.{suffix}"
    cli("policy", "export", write("policy.json", POLICIES[kind]), "-o", sheet, "--form", form)
    has_none = "None" in json.dumps(POLICIES[kind])  # only its own policy shows that to be a name
    cli("policy", "import", sheet, "-o", "back.yaml", *["--na-values="] * has_none)
    assert load_policy("back.yaml").document == POLICIES[kind]
    assert "no change" in cli("policy", "import", sheet, "-o", "policy.json").stdout


def test_in_a_graph_with_namesakes_any_other_name_still_means_one_node(cli, write):
    policy = write("policy.json", POLICIES["graph with namesakes"])
    rows = ["Path", *(f"{top} > {name}" for top in "AB" for name in ("both", "Other", "new"))]
    cli("policy", "import", write("sheet.csv", "\n".join(rows)), "-o", policy)
    edges = load_policy("policy.json").document["taxonomy"]["edges"]
    assert [edges[top] for top in "AB"] == [["both", f"{top} > Other", "new"] for top in "AB"]


def test_importing_an_unchanged_sheet_leaves_the_policy_file_as_it_is(cli, write):
    text = (Path(__file__).parents[2] / "config" / "policy.yaml").read_text()
    write("sheet.csv", cli("policy", "export", write("policy.yaml", text)).stdout)
    assert "no change" in cli("policy", "import", "sheet.csv", "-o", "policy.yaml").stdout
    assert Path("policy.yaml").read_text() == text


def test_names_stay_text_in_a_spreadsheet(cli, write):
    policy = write("policy.json", POLICIES["awkward names"])
    cli("policy", "export", policy, "-o", "sheet.xlsx")
    cells = [cell for cell in load_workbook("sheet.xlsx").active["C"] if cell.value in AWKWARD]
    assert [(cell.data_type, cell.number_format) for cell in cells] == [("s", "@")] * len(AWKWARD)
    rows = csv.reader(cli("policy", "export", policy).stdout.splitlines())
    assert [row[2] for row in rows][3:7] == ["'=1+1", "''=x", "'+49", "'@home"]


@pytest.mark.parametrize(("names", "form"), [(["a > b"], "paths"), (["IT", "it"], "levels")])
def test_a_form_that_would_change_the_policy_is_refused(cli, write, names, form):
    document = {"taxonomy": {"root": "R", "edges": {"R": ["A"], "A": names}}, "thresholds": 0.6}
    export = ["policy", "export", write("policy.json", document), "-o", "sheet.csv", "--form"]
    assert "use --form parents" in cli(*export, form, status=1).errors
    cli(*export, "parents")
    cli("policy", "import", "sheet.csv", "-o", "back.json")
    assert json.loads(Path("back.json").read_text()) == document
