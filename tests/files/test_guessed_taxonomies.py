"""`policy import` on sheets that others publish or export. All names here are invented."""

from pathlib import Path

import pytest

from taxoroute.policy import load_policy
from tests.files.remedies import offered

TREE = ["Boats > Oars", "Boats > Sails", "Kites > Lines"]


@pytest.fixture
def imported(cli, write):
    """Import text into a new policy. The paths of its leaves are in `.leaves`."""

    def imported(content, *flags, name="tree.csv", status=0):
        Path("made.json").unlink(missing_ok=True)
        arguments = [write(name, content), "-o", "made.json", "--root", "Top", *flags]
        result = cli("policy", "import", *arguments, status=status)
        assert Path("made.json").exists() == (status == 0)
        if status == 0:
            result.tree = tree = load_policy("made.json").tree
            leaves = (at for at in range(tree.size) if tree.is_leaf[at])
            result.leaves = sorted(" > ".join(tree.path(at)[1:]) for at in leaves)
        return result

    return imported


@pytest.mark.parametrize(
    ("content", "oars"),
    [
        ("# Version: 1\nBoats\nBoats > Oars\nBoats > Sails\nKites\nKites > Lines\n", "Oars"),
        (
            "# v1\n1 - Boats\n30 - Boats > Oars\n4\xa0–\xa0Boats > Sails\n2 - Kites > Lines\n",
            "30",
        ),
        (
            "# Categories\n# Format: {GID} : {Ancestor} > ... > {Name}\n\n"
            "gid://s/Category/bo   : Boats\ngid://s/Category/bo-1 : Boats > Oars\n"
            "gid://s/Category/bo-2 : Boats > Sails\ngid://s/Category/ki-1 : Kites > Lines\n",
            "gid://s/Category/bo-1",
        ),
        (
            "IAB Code\tTier\tIAB Category\r\nX1\tTier 1\tBoats\r\nX12\tTier 1\tKites\r\n"
            "X12-1\tTier 2\tLines\r\nX1-1\tTier 2\tOars\r\nX1-2\tTier 2\tSails\r\n",
            "X1-1",
        ),
        (
            "value,tag,default\nBoats::Oars,b_oars,false\nBoats::Sails,b_sails,false\n"
            "Kites::Lines,k_lines,true\n",
            "b_oars",
        ),
        ("Subcategory,Category\nOars,Boats\nSails,Boats\nLines,Kites\n", "Oars"),
        ("Department,Level 2\nBoats,Oars\nBoats,Sails\nKites,Lines\n", "Oars"),
    ],
    ids=["google", "google with ids", "shopify", "iab 1.0", "zendesk", "reversed", "mixed"],
)
def test_published_forms_are_read_as_they_are(imported, content, oars):
    result = imported(content, name="tree.txt")
    assert result.leaves == TREE
    assert result.tree.name(result.tree.nodes[oars]) == "Oars"


@pytest.mark.parametrize("header", ["", "Path\n"])
@pytest.mark.parametrize(
    "mark",
    [">", "::", " :: ", "/", " / ", " - ", "|", "\\", "->", " --> ", " => ", ">>", " » ", "›"],
)
def test_paths_are_split_at_the_separator_that_they_use(imported, header, mark):
    result = imported(header + "\n".join(TREE).replace(" > ", mark))
    assert result.leaves == TREE
    assert repr(mark.strip()) in result.errors or repr(mark) in result.errors


@pytest.mark.parametrize(
    ("paths", "leaves"),
    [
        ("A/V > Mic;A/V > In|Out;A/V", "A/V > In|Out;A/V > Mic"),
        ("Net::TCP/IP;Net::Wi - Fi;Pay::C:\\Temp", "Net > TCP/IP;Net > Wi - Fi;Pay > C:\\Temp"),
        ("Net / TCP/IP;Net / VPN;Pay / Card", "Net > TCP/IP;Net > VPN;Pay > Card"),
        ("Net/TCP/IP;Net/VPN;Pay/Card", "Net > TCP/IP;Net > VPN;Pay > Card"),
        ("Net;Net/Up/down;Net/VPN;Pay;Pay/Card", "Net > Up/down;Net > VPN;Pay > Card"),
        ("Net/Wi-Fi/Guest;Net/VPN;Pay/Card", "Net > VPN;Net > Wi-Fi > Guest;Pay > Card"),
        ("/Net/VPN;/Net/DNS;/Pay", "Net > DNS;Net > VPN;Pay"),
        ("2FA - Reset;2FA - Setup;3D - Print", "2FA > Reset;2FA > Setup;3D > Print"),
        ("Billing;In|Out;Sales;TCP/IP;Web 2.0", "Billing;In|Out;Sales;TCP/IP;Web 2.0"),
    ],
)
def test_names_that_merely_hold_a_separator_stay_whole(imported, paths, leaves):
    assert imported("Path\n" + paths.replace(";", "\n")).leaves == leaves.split(";")


def test_a_name_may_hold_the_usual_separator_where_another_is_used(imported):
    tree = imported("Path\nPay::Refund > 100\nPay::Card\nNet::VPN\n").tree
    assert tree.path(tree.nodes["Refund > 100"]) == ["Top", "Pay", "Refund > 100"]


@pytest.mark.parametrize(
    ("content", "cause", "by_remedy"),
    [
        ("Path\nA/x\nB/y\n", "what separates", ["A > x;B > y", "A/x;B/y"]),
        ("Path\na.x\na.y\nb.z\n", "what separates", ["a > x;a > y;b > z", "a.x;a.y;b.z"]),
        ("Path\nA::x|1\nB::y|2\n", "what separates", ["A > x|1;B > y|2", "A::x > 1;B::y > 2"]),
        ("Path\nA > x\nA > y\nA/z\n", "but 'A/z' has '/'", ["A > x;A > y;A/z"]),
        ("Category,Issue\nA,x\nA,y\nB,z\n", "another level", ["A > x;A > y;B > z", "A;B"]),
        ("Path,Issue\nA > x,1\nA > x,2\n", "another level", ["A > x > 1;A > x > 2", "A > x"]),
        ("Id,Category,Under\n1,A,\n2,x,1\n3,B,\n", "each node's parent", ["A > x;B", "A;B;x"]),
        ("Category,Full name\nx,A > x\ny,B > y\n", "the paths", ["A > x;B > y", "x;y"]),
        ("Name,Level\nA,1\nx,2\nB,1\ny,2\n", "each node's depth", ["A > x;B > y"]),
        ("Category,Level\nA,1\nx,2\nB,1\n", "each node's depth", ["A > x;B", "A;B;x"]),
        ("Name,Title,Parent\na,A,\nb,B,\n", "the same meaning", ["a;b", "A;B"]),
    ],
)
def test_a_sheet_with_two_readings_is_refused_and_each_remedy_works(
    imported, content, cause, by_remedy
):
    errors = imported(content, status=1).errors
    assert cause in errors
    assert [";".join(imported(content, *flags).leaves) for flags in offered(errors)] == by_remedy


CHOICES = """\
table,field,text,value,depends on
case,category,Boats,boats,
case,subcategory,Oars,oars,boats
case,subcategory,Sails,sails,boats
case,category,Kites,kites,
case,subcategory,Lines,lines,kites
"""


def test_a_row_of_data_is_no_header_and_flags_name_the_true_one(imported):
    errors = imported(CHOICES, status=1).errors
    assert "--name-column and --parent-column. The table has 'table', 'field', 'text'" in errors
    result = imported(CHOICES, "--name-column", "text", "--parent-column", "depends on")
    assert result.leaves == TREE
    assert "names: 'text'; parent: 'depends on'; not read: 'table'," in result.errors
    assert "no header row" in imported(CHOICES.partition("\n")[2], status=1).errors


def test_flags_name_levels_and_settings(imported):
    flags = "--level-column Team --level-column Issue --threshold-column Sure --topic-column Queue"
    assert imported("Issue,Team,Sure,Queue\nx,A,90%,xs\ny,B,,\n", *flags.split()).leaves == [
        "A > x",
        "B > y",
    ]
    document = load_policy("made.json").document
    assert (document["thresholds"]["x"], document["routes"]) == (0.9, {"x": "xs"})


@pytest.mark.parametrize(
    ("name", "content", "form"),
    [
        ("t.json", '{\n  "1": {"title": "Boats"}\n}\n', "JSON"),
        ("t.txt", '[{"name": "Boats > Oars"}]', "JSON"),
        ("t.xml", "<tree>\n\t<node>Boats</node>\n</tree>\n", "XML"),
        ("t.csv", '<?xml version="1.0"?><tree/>', "XML"),
        ("t.yaml", "# Ours\ntaxonomy:\n  root: A\n  paths: [A > x]\n", "YAML"),
    ],
)
def test_other_formats_are_named_with_what_import_reads(imported, name, content, form):
    errors = imported(content, name=name, status=1).errors
    assert f"{name} is {form}, not a table. `policy import` reads xlsx, CSV" in errors


def test_brackets_in_a_name_make_no_json(imported):
    assert imported("[Old] > x\nNew > y\n").leaves == ["New > y", "[Old] > x"]


def test_every_row_is_accounted_for(imported):
    errors = imported("Path,Owner\nA > x,\n,desk\nA > x,\nB > y,\nB > z,\n").errors
    assert "5 read, 3 used, 2 dropped (1 empty in the columns that were read; 1 the same" in errors
    assert (
        "3 read, 2 used, 1 dropped (1 marked as a comment)"
        in imported("# Ours\nA > x\nB > y\n").errors
    )
    mostly_unread = "Path,Owner\nA > x,\n,B\n,C\n"
    assert "2 of 3 rows have nothing" in imported(mostly_unread, status=1).errors


@pytest.mark.parametrize(
    ("faulty", "remedy", "mended", "name"),
    [
        ("Ours\nA > x\nB > y\n", "with the word Path", "Ours\nPath\nA > x\nB > y\n", "t.csv"),
        ("Ours\nOld > new\nA > x\n", "word Path", "Ours\nOld > new\nPath\nA > x\nB > y\n", "t"),
        ("A > x,0.8\nB > y,\n", "add a header", "Path,Threshold\nA > x,0.8\nB > y,\n", "t.csv"),
        ("Ours\n1 - A > x\n2 - B > y\n", "put # before it", "#Ours\n1 - A > x\n2 - B > y\n", "t"),
        ("Path,Path\nA > x,\nB > y,\n", "Rename or remove", "Path,Old\nA > x,\nB > y,\n", "t.csv"),
        ("Path,Threshold\nA > x,85\n", "0.85 or 85%", "Path,Threshold\nA > x,85%\nB > y,\n", "t"),
        ("Path,Threshold %\nA > x,1\n", "a % sign", "Path,Threshold %\nA > x,1%\nB > y,\n", "t"),
        ("Name,Parent\nA,\nx,A\ny,B\n", "Add it", "Name,Parent\nA,\nx,A\ny,B\nB,\n", "t.csv"),
        ("Billing\nDomain\nDNS\nMail\n", "the word Path", "Path\nA > x\nB > y\n", "t.csv"),
        ("Path\nA > > x\nB > y\n", "Fill it in", "Path\nA > x\nB > y\n", "t.csv"),
    ],
)
def test_a_sheet_that_is_mended_as_advised_is_read(imported, faulty, remedy, mended, name):
    assert remedy in imported(faulty, status=1).errors
    assert imported(mended, name=name).leaves == ["A > x", "B > y"]


def test_a_list_whose_names_hold_commas_is_read_as_text(imported):
    content = "1 - Food, Drink\n2 - Food, Drink > Tea\n3 - Toys\n"
    assert "end the file's name in .txt" in imported(content, status=1).errors
    assert imported(content, name="tree.txt").leaves == ["Food, Drink > Tea", "Toys"]


def test_a_node_under_two_parents_is_read_with_the_flag_that_is_advised(imported):
    content = "id,parent,name\n1,,A\n2,,B\n3,1,x\n3,2,x\n"
    assert "allow it with --dag" in imported(content, status=1).errors
    assert imported(content, "--dag").leaves == ["A > x", "B > x"]


GOOD = "# Ours\ntaxonomy:\n  root: Top\n  paths: [A > x, A > y, B > z]\nthresholds: 0.6\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Path\nOpen > New\nClosed > Done\n", "lacks 3 of the policy's 3 leaves: 'x', 'y', 'z'"),
        ("Id,Path\nx,A > One\ny,A > Two\nz,B > Three\n", "lacks 3 of the policy's 3 leaves"),
        ("Path\nB > z\n", "lacks 2 of the policy's 3 leaves"),
        ("Path\nx\ny\nz\n", "every node directly under the root"),
        ("Level 1,Level 2\nx,A\ny,A\nz,B\n", "upside down"),
        ("Path\nTop > A > x\nTop > A > y\nTpo > B > z\n", "since 'Tpo' stands beside it"),
        ("Path\nUs > A > x\nUs > A > y\nUs > B > z\nTotal\n", "one department of 'Us'"),
    ],
)
def test_a_policy_is_replaced_by_quite_another_tree_only_on_request(cli, write, content, cause):
    arguments = ["policy", "import", write("tree.csv", content), "-o", write("policy.yaml", GOOD)]
    errors = cli(*arguments, status=1).errors
    assert cause in errors
    assert "repeat with --replace" in errors
    assert Path("policy.yaml").read_text() == GOOD
    assert "updated" in cli(*arguments, "--replace").stdout


def test_departments_may_be_grouped_beside_a_new_one(cli, write):
    sheet = write("tree.txt", "Old > A > x\nOld > A > y\nOld > B > z\nNew > w\n")
    assert "updated" in cli("policy", "import", sheet, "-o", write("policy.yaml", GOOD)).stdout


def test_an_update_names_the_nodes_that_it_removes_and_adds(cli, write):
    sheet = write("tree.txt", "A > x\nB > y\nB > new\n")
    errors = cli("policy", "import", sheet, "-o", write("policy.yaml", GOOD)).errors
    assert "removes 1 node: 'z'." in errors
    assert "adds 1 node: 'new'." in errors


@pytest.mark.parametrize(
    ("content", "cause", "oars"),
    [
        (
            "tid,name,parent\n5,Boats,0\n6,Oars,5\n7,Sails,5\n8,Kites,0\n9,Lines,8\n",
            "'tid' may hold the ids that the parents refer to",
            "6",
        ),
        (
            "id,slug,name,parent\n1,b,Boats,\n2,o,Oars,b\n3,s,Sails,b\n4,k,Kites,\n5,l,Lines,k\n",
            "'slug' may hold the ids that the parents refer to",
            "o",
        ),
        (
            "Group,Group Title,Class,Class Title\n10,Boats,11,Oars\n10,Boats,12,Sails\n"
            "20,Kites,21,Lines\n",
            "'Class Title' may hold the names",
            "11",
        ),
        (
            "L1,L2,L1 text,L2 text\nB1,B1.1,Boats,Oars\nB1,B1.2,Boats,Sails\nK1,K1.1,Kites,Lines\n",
            "'L1 text', 'L2 text' may hold the names",
            "B1.1",
        ),
        (
            "L1,L2,Caption\nBoats,11,Oars\nBoats,12,Sails\nKites,21,Lines\n",
            "'Caption' may hold the names",
            "11",
        ),
        (
            "Code,Wording,Parent\n1,Boats,\n2,Oars,1\n3,Sails,1\n4,Kites,\n5,Lines,4\n",
            "'Wording' may hold the names",
            "2",
        ),
        (
            "Division,Category\nBoats,Oars\nBoats,Sails\nKites,Lines\n",
            "'Division' may hold a level above",
            "Oars",
        ),
    ],
)
def test_a_column_that_bears_on_the_tree_is_read_by_the_first_remedy(
    imported, content, cause, oars
):
    errors = imported(content, status=1).errors
    assert cause in errors
    result = imported(content, *offered(errors)[0])
    assert result.leaves == TREE
    assert result.tree.name(result.tree.nodes[oars]) == "Oars"


@pytest.mark.parametrize("word", ["NA", "NULL", "None", "#N/A", "\\N"])
@pytest.mark.parametrize("form", ["L1,L2\nA,x\nB,{}\n", "Path\nA > x\nB > {}\n"])
def test_a_word_for_nothing_is_a_name_only_on_request(imported, form, word):
    content = form.format(word)
    errors = imported(content, status=1).errors
    assert f"row 3: {word!r} may be a name, or stand for an empty cell" in errors
    leaves = [imported(content, *flags).leaves for flags in offered(errors)]
    assert leaves == [["A > x", "B"], ["A > x", f"B > {word}"]]


def test_one_such_word_may_be_a_name_beside_another(imported):
    content = "L1,L2\nSales,NA\nSales,EU\nLegal,NULL\n"
    assert imported(content, "--na-values=NULL").leaves == ["Legal", "Sales > EU", "Sales > NA"]


def test_ids_before_paths_are_ids_under_a_heading_too(imported):
    result = imported("Path\n3 - Boats > Oars\n4\xa0-\xa0Boats > Sails\n5 - Kites > Lines\n")
    assert (result.leaves, result.tree.name(result.tree.nodes["3"])) == (TREE, "Oars")


@pytest.mark.parametrize("header", ["", "Path\n"])
def test_numbered_departments_keep_their_numbers(imported, header):
    paths = ["1 - Boats > Oars", "1 - Boats > Sails", "2 - Kites > Lines"]
    assert imported(header + "\n".join(paths)).leaves == paths


@pytest.mark.parametrize("above", ["", "# Ours\n", "label\n", "Classes\n", "Ours\n\nname\n"])
def test_a_bare_list_of_classes_is_a_flat_taxonomy(imported, above):
    names = ["Wi-Fi", "lost_card?", "refund, partial", "top up"]
    assert imported(above + "\n".join(names), name="classes.txt").leaves == names


@pytest.mark.parametrize("title", ["Ours\n\n", "Our classes:\n"])
def test_a_title_above_a_bare_list_is_no_class(imported, title):
    assert "may be a title or a node" in imported(f"{title}fee\nrate\n", status=1).errors


def test_a_class_named_like_a_heading_is_kept_under_the_word_path(imported):
    assert imported("Path\nBilling\nDomain\nName\n").leaves == ["Billing", "Domain", "Name"]


def test_levels_of_words_and_of_codes_keep_their_order(imported):
    content = "L1,L2,L2 Title,L3,L3 Title\nA,11,x,111,p\nA,11,x,112,q\nB,21,y,,\n"
    [flags, _] = offered(imported(content, status=1).errors)
    assert imported(content, *flags).leaves == ["A > x > p", "A > x > q", "B > y"]
