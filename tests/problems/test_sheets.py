"""Awkward sheets, through the reader that an upload meets."""

import re

import pytest
from openpyxl import Workbook

from taxoroute.console.problems import SHEET_OPTIONS, as_clause
from taxoroute.errors import TaxorouteError
from taxoroute.files import InputFile, TableChoices, input_file
from taxoroute.policy import destinations
from taxoroute.sheets.outline_reader import read_outline
from taxoroute.sheets.policy_import import imported_policy
from tests.changes.help_desk import PLAN
from tests.problems.words import browser_words

FIELDS = {title: name for name, title in SHEET_OPTIONS.items()}


@pytest.fixture
def read(tmp_path):
    """Read CSV, or a workbook's sheets, with the upload form's fields. Gives the notes."""

    def read(content, **fields):
        if isinstance(content, str):
            (path := tmp_path / "tree.csv").write_text(content)
        else:
            book = Workbook()
            for title, lines in content.items():
                sheet = book.create_sheet(title)
                for line in lines:
                    sheet.append([line])
            book.save(path := tmp_path / "tree.xlsx")
        [sheet], [separator] = fields.pop("sheet", [None]), fields.pop("separator", [None])
        columns = {name.removesuffix("-column"): values for name, values in fields.items()}
        choices, notes = TableChoices(columns, sheet, separator=separator), []
        file = InputFile(path, note=notes.append, choices=choices, wording=as_clause)
        destinations(imported_policy(read_outline(file)), PLAN)
        return notes

    return read


@pytest.fixture
def refused(read):
    def refused(content, **fields):
        with pytest.raises(TaxorouteError) as caught:
            read(content, **fields)
        return browser_words(caught.value)

    return refused


@pytest.mark.parametrize(
    ("content", "titles"),
    [
        ("Path\nA/x\nB/y\n", ["Separator in paths"] * 2),
        ("Path\nA > x\nA > y\nA/z\n", ["Separator in paths"]),
        ("Category,Issue\nA,x\nA,y\nB,z\n", ["Level columns", "Columns to ignore"]),
        ("Path,Issue\nA > x,1\nA > x,2\n", ["Name column", "Columns to ignore"]),
        ("Id,Category,Under\n1,A,\n2,x,1\n3,B,\n", ["Parent column", "Columns to ignore"]),
        ("Category,Full name\nx,A > x\ny,B > y\n", ["Path column", "Columns to ignore"]),
        ("Name,Level\nA,1\nx,2\nB,1\ny,2\n", ["Depth column"]),
        ("Name,Title,Parent\na,A,\nb,B,\n", ["Name column"] * 2),
    ],
)
def test_a_sheet_with_two_readings_is_read_with_each_field_that_is_offered(
    read, refused, content, titles
):
    offers = re.findall("((?:“[^”]+”(?: and )?)+) in the option “([^”]+)”", refused(content))
    assert [title for _, title in offers] == titles
    for values, title in offers:
        assert read(content, **{FIELDS[title]: re.findall("“([^”]+)”", values)})


PATHS = ["Path", "A > x", "B > y"]


@pytest.mark.parametrize(
    ("content", "fields", "remedy"),
    [
        ("Team,Issue\nA,x\n", {}, "give the option “Path column”, or the option “Level columns”"),
        ("A > x,0.8\nA > y,0.9\n", {}, "the option “Name column” and the option “Parent column”"),
        ("Path,Owner\nA > x,\n,B\n,C\n", {}, "as with the option “Level columns”"),
        ("id,parent,name\n1,,A\n2,,B\n3,1,x\n3,2,x\n", {}, "it with the option “A category may"),
        ("Path\nA > x\n", {"id-column": ["No"]}, "for the option “Id column”. Name one of 'Path'"),
        ("Path,a,b\nA > x\n", {"id-column": ["a", "b"]}, "the option “Id column” takes one"),
        ({"a": PATHS, "b": PATHS}, {}, "Name one with the option “Sheet”"),
        ({"a": PATHS}, {"sheet": ["b"]}, "Name one with the option “Sheet”"),
        ('{"Boats": []}', {}, "is JSON, not a table. The console reads xlsx, CSV"),
        ("Path\nC++ > x\nC# > y\n", {}, "would share 'it.dept.c'. Choose another name."),
        ("Path,Topic\nA > x,it.ledger\nB\n", {}, "the worker's own topics. Choose another."),
        ("Path,Topic\nA > x,no spaces\nB\n", {}, "illegal topic name"),
    ],
)
def test_a_refusal_offers_what_a_browser_has(refused, content, fields, remedy):
    assert remedy in refused(content, **fields)


def test_a_remedy_that_needs_a_terminal_is_left_out(refused, monkeypatch):
    monkeypatch.setattr(input_file, "LONGEST_LINE", 10)
    assert refused("A" * 11).endswith("Give each row or message a line of its own.")


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ({"a": PATHS, "b": ["Remarks"]}, "'a'; the option “Sheet” names another."),
        ("Path\nNet/TCP/IP\nNet/VPN\nPay/Card\n", "“/” in the option “Separator in paths” splits"),
    ],
)
def test_a_note_names_the_field_that_overrules_it(read, content, note):
    assert note in " ".join(map(browser_words, read(content)))


def test_a_users_text_that_looks_like_a_remedy_stays_as_it_is(read):
    with pytest.raises(TaxorouteError) as caught:
        read("Name,Parent\nA,\nx,--dag {0}\n")
    assert "the parent '--dag {0}' has no row" in as_clause(caught.value)
