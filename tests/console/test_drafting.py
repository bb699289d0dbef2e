"""What a draft makes of a policy, without a broker."""

import json
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from taxoroute.console.editing import uploads
from taxoroute.console.editing.drafts import Draft
from taxoroute.console.pages.policy.change_sentences import change_sentences
from taxoroute.console.pages.policy.percentages import typed_budget, typed_share, typed_threshold
from taxoroute.console.problems import for_browser
from taxoroute.errors import TaxorouteError
from taxoroute.files import TableChoices
from taxoroute.policy import Policy
from taxoroute.policy.edits.edited_policy import apply_edits
from taxoroute.policy.edits.kinds import (
    AddNode,
    MergeNode,
    MoveNode,
    RemoveNode,
    RenameNode,
    SetAlias,
    SetAuditRate,
    SetBudget,
    SetDepartmentBudget,
    SetOutOfScope,
    SetThreshold,
    SetTopic,
)
from taxoroute.policy.edits.rebase import rebase
from taxoroute.policy.history import AUTHOR, ConfigRecord, History
from taxoroute.sheets.changes import SheetEdits
from tests.console.desk import POLICY
from tests.console.drafting import PLAN, applied, edited, thresholds, topic_of

BUDGET = {"max_error": 0.05, "hold": True, "departments": {"Software": 0.01}}
HELD = POLICY | {"budget": BUDGET, "audit_rate": 0.1}
TUNED = HELD | {"thresholds": {"default": 0.9, "Hardware": 0.7, "Network": 0.7, "Printer": 0.7}}
NAMESAKES = {
    "taxonomy": {"root": "IT", "paths": ["A > Other", "A > One", "B > Other", "B > Two"]},
    "thresholds": 0.6,
}


def told(document, *edits):
    sentences = change_sentences(Policy(document), edited(document, *edits), PLAN)
    return [text for _, text in sentences.lines]


def test_a_renamed_department_keeps_its_topic_until_it_is_renamed_back_or_given_another():
    rename = RenameNode("Hardware", "Devices")
    assert topic_of(edited(POLICY, rename), "Devices") == "taxoroute.dept.hardware"
    assert edited(POLICY, rename, RenameNode("Hardware", "Hardware")).document == POLICY
    assert topic_of(edited(POLICY, rename, SetTopic("Hardware", None)), "Devices").endswith(
        "devices"
    )


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ([AddNode("+1", "Hardware", "printer")], "There is a “Printer” already"),
        ([AddNode("+1", "Hardware", "Printer")], "has a category named “Printer” already"),
        ([AddNode("+1", "Software", "WI-FI")], "“Wi-Fi” still stands for “Network”"),
        ([RenameNode("OS", "Linux"), RenameNode("Web", "OS")], "“OS” still stands for “Linux”"),
        ([AddNode("+1", "Software", "other")], "means out of scope"),
        ([SetOutOfScope("Wi-Fi", True)], "stands for a category"),
        ([SetAlias("Web", "OS", True)], "is the name of another category"),
        ([SetAlias("Web", "Software > OS", True)], "is the path of a category"),
        ([MoveNode("Hardware", "IT", "Printer")], "cannot hold it"),
        ([MoveNode("Printer", None, "Software")], "exactly one place"),
        ([MergeNode("Hardware", "Printer")], "is a part of “Hardware”"),
        ([RemoveNode("Web", "IT"), RenameNode("Web", "Net")], "“Web” is no longer in the tree"),
        ([RemoveNode("Hardware", "IT"), RemoveNode("Software", "IT")], "no department"),
        (
            [AddNode("+1", "OS", "Mac", "OS"), MoveNode("+1", "OS", "Hardware")],
            "Publish the split of “OS”",
        ),
        ([SetBudget("hold", True)], "no budget yet"),
        ([SetBudget("max_error", 0.1), SetDepartmentBudget("Web", 0.1)], "not a department"),
    ],
)
def test_an_edit_that_would_mislead_the_model_or_break_the_tree_is_refused(edits, cause):
    with pytest.raises(TaxorouteError, match=cause):
        edited(POLICY, *edits)


def test_a_former_name_can_be_given_to_another_category_once_it_is_taken_off():
    policy = edited(POLICY, SetAlias("Network", "Wi-Fi", False), AddNode("+1", "Hardware", "Wi-Fi"))
    assert policy.tree.path(policy.names.find("Wi-Fi")) == ["IT", "Hardware", "Wi-Fi"]


def test_a_model_that_scores_every_node_has_no_score_added_to_a_parents():
    policy = edited(POLICY | {"input": {"combiner": "multiply"}}, RemoveNode("Web", "Software"))
    assert policy.document["aliases"]["Web"] == "IT"


def test_the_tuners_thresholds_stay_except_where_the_user_set_one():
    edits = (
        SetThreshold("Web", 0.95),
        MoveNode("OS", "Software", "Hardware"),
        AddNode("+1", "Hardware", "Fax"),
    )
    assert thresholds(edited(HELD, *edits, in_force=TUNED)) == {
        **dict.fromkeys(["Hardware", "Network", "Printer", "OS", "Fax"], 0.7),
        "Software": 0.9,
        "Web": 0.95,
    }
    assert edited(HELD, SetAuditRate(0.2), in_force=TUNED).document == TUNED | {"audit_rate": 0.2}
    shared = edited(HELD, SetDepartmentBudget("Software", None), in_force=TUNED)
    assert set(thresholds(shared).values()) == {0.7}


def test_a_threshold_reaches_every_model_or_the_one_that_is_named():
    models = {"input": {"model": "/model"}, "models": {"v2": {"thresholds": 0.8}, "v3": {}}}
    policy = edited(POLICY | models, SetThreshold("Web", "never"), SetThreshold("OS", 0.9, "v3"))
    assert [thresholds(policy, name)["Web"] for name in ("default", "v2", "v3")] == [2, 2, 2]
    assert [thresholds(policy, name)["OS"] for name in ("default", "v2", "v3")] == [0.6, 0.8, 0.9]


def test_a_budget_is_certified_only_for_its_own_terms():
    budget = {"max_error": 0.05, "confidence": 0.9, "tuned": {"Hardware": 0.6}}
    certified = POLICY | {"budget": budget}
    renamed = edited(certified, RenameNode("Hardware", "Devices"), SetBudget("hold", True))
    assert renamed.document["budget"] == budget | {"tuned": {"Devices": 0.6}, "hold": True}
    assert edited(certified, SetBudget("max_error", 0.02)).spec.budget.confidence is None


def test_changes_are_told_in_sentences():
    assert told(
        HELD, RenameNode("Software", "Apps"), RemoveNode("Printer", "Hardware"), SetAuditRate(0.25)
    ) == [
        "“Hardware › Printer” is removed. “Hardware” gets the tickets.",
        "“Software” is renamed “Apps”.",
        "“Apps” keeps the queue taxoroute.dept.software.",
        "Audit 25% of the tickets, not 10%.",
    ]
    assert told(POLICY, MergeNode("OS", "Web"), SetThreshold("Printer", 0.85)) == [
        "“Software › OS” is merged into “Software › Web”.",
        "The threshold of “Hardware › Printer” rises from 60% to 85%.",
    ]
    assert told(NAMESAKES, RenameNode("A", "C")) == [
        "“A” is renamed “C”.",
        "“C” keeps the queue taxoroute.dept.a.",
    ]


def test_a_budget_is_told_by_its_model_and_its_department():
    document = HELD | {"input": {"model": "/model"}, "models": {"v2": {"budget": BUDGET}}}
    edits = (
        RenameNode("Software", "Apps"),
        SetBudget("max_error", 0.1, "v2"),
        SetDepartmentBudget("Software", None, "v2"),
        SetDepartmentBudget("Hardware", 0.0002),
    )
    assert set(told(document, *edits)) == {
        "“Software” is renamed “Apps”.",
        "“Apps” keeps the queue taxoroute.dept.software.",
        "“Hardware” has a budget of 0.02%.",
        "Let at most 10% of routed tickets be wrong, not 5%, for the model “v2”.",
        "“Apps” no longer has a budget of its own, for the model “v2”.",
    }


def test_a_collision_with_their_queue_has_a_remedy_for_a_browser():
    theirs = edited(POLICY, AddNode("+1", "IT", "Help desk"))
    [collision] = rebase((AddNode("+1", "IT", "Help/desk"),), Policy(POLICY), theirs, PLAN)
    assert "`routes`" in str(collision)
    assert for_browser(collision).endswith("Choose another name.")
    assert "routes" not in for_browser(collision)


def test_a_draft_is_carried_over_only_where_it_does_not_collide():
    theirs = edited(
        POLICY,
        RenameNode("Hardware", "Devices"),
        SetThreshold("OS", 0.8),
        MergeNode("Printer", "Network"),
        AddNode("+1", "Software", "Mail"),
    )
    mine = [
        AddNode("+1", "Hardware", "Fax"),
        RenameNode("Hardware", "Equipment"),
        SetThreshold("OS", 0.7),
        SetThreshold("Web", 0.7),
        RenameNode("Printer", "Printers"),
        AddNode("+2", "Software", "Mail"),
        SetThreshold("+2", 0.9),
        RemoveNode("Software", "IT"),
    ]
    found = rebase(tuple(mine), Policy(POLICY), theirs, PLAN)
    kept = {at: each for at, each in enumerate(found) if not isinstance(each, TaxorouteError)}
    assert list(kept) == [0, 3]
    policy = edited(theirs.document, *kept.values())
    assert policy.tree.path(policy.names.find("Fax")) == ["IT", "Devices", "Fax"]
    assert thresholds(policy) == thresholds(theirs) | {"Web": 0.7, "Fax": 0.6}


def uploaded(text, document, answers=None, origin=None, **choices):
    found = applied(document)
    data, policy = BytesIO(text.encode()), found.policy
    sheet, roles, notes = uploads.read_upload(
        data, "C:\\a\\mine.csv", TableChoices(**choices), policy, dag=False
    )
    origin = Policy(origin or document)
    edits = SheetEdits(sheet, roles, found).edits(answers or {}, "+", origin, policy)
    return edited(document, *edits), notes


def test_a_sheet_keeps_aliases_and_topics_and_says_what_it_ignored():
    text = "Path,Notes\nDevices > Network,\nDevices > Printers,mine\nSoftware > Web,\n"
    renames = {"Hardware": "Devices", "Printer": "Printers"}
    policy, notes = uploaded(text, HELD | {"routes": {"Printer": "print"}}, renames)
    assert [policy.spec.aliases[name] for name in ("Printer", "OS")] == ["Printers", "Software"]
    assert policy.spec.routes == {"Printers": "print", "Devices": "taxoroute.dept.hardware"}
    assert "not read: 'Notes'" in notes[0]
    answered, _ = uploaded(text, HELD, {"Printer": "IT", "OS": "Web"})
    assert [answered.spec.aliases[name] for name in ("Printer", "OS")] == ["IT", "Web"]


def test_a_sheet_does_not_undo_what_the_tuner_did_after_the_download():
    text = uploads.downloaded(Policy(HELD), ".csv").decode().replace("Web,,", "Web,95%,")
    policy, _ = uploaded(text, TUNED, origin=HELD)
    assert thresholds(policy) == thresholds(Policy(TUNED)) | {"Web": 0.95}


def test_a_sheets_fault_names_the_users_file_and_an_option_that_works():
    text = "Team,Kind\nHardware,Network\nHardware,Printer\nSoftware,OS\nSoftware,Web\n"
    with pytest.raises(TaxorouteError, match=r"^mine\.csv: ") as caught:
        uploaded(text, POLICY)
    assert "the option “Level columns”" in for_browser(caught.value)
    assert uploaded(text, POLICY, columns={"level": ["Team", "Kind"]})[0].document == POLICY


def test_shares_are_typed_in_percent_and_a_doubtful_threshold_is_refused():
    assert [typed_share(text, "It") for text in ("2,5", " 2.5 %", "")] == [0.025, 0.025, None]
    assert [typed_threshold(text) for text in ("85", "Never", "0.5%")] == [0.85, "never", 0.005]
    for text, cause in (
        ("0.85", "may mean 0.85% or 85%"),
        ("101", "0 to 100"),
        ("nan", "0 to 100"),
    ):
        with pytest.raises(TaxorouteError, match=cause):
            typed_threshold(text)
    assert [typed_budget(text, "It") for text in ("1", "0", "0.02%")] == [0.01, 0, 0.0002]
    for read, text in ((typed_budget, "0.02"), (typed_share, "0,1"), (typed_share, "1")):
        with pytest.raises(TaxorouteError, match="may mean"):
            read(text, "It")


def test_the_history_folds_thousands_of_the_tuners_versions_without_checking_them():
    authors = [b"first", *[b"tuner"] * 3000, b"second", *[b"tuner"] * 2000]
    tuned, held = (json.dumps(each).encode() for each in (TUNED, HELD))
    history = History(PLAN)
    history.add(
        "",
        (
            ConfigRecord(0, n, n, tuned if by == b"tuner" else held, {AUTHOR: by})
            for n, by in enumerate(authors)
        ),
    )
    assert [len(run) for run in history.runs()] == [2000, 1, 3000, 1]
    assert history.persons_version.author == "second"
    assert sum("refusal" in vars(each) for each in history.versions) < 10


def test_a_stored_draft_still_makes_the_same_policy():
    line = (Path(__file__).parents[1] / "formats" / "v1" / "draft.json").read_text()
    sample = SimpleNamespace(**json.loads(line))
    base, draft = Policy(sample.base), msgspec.convert(sample.entry["body"], Draft)
    assert draft.base == base.id
    assert apply_edits(base, draft.edits, base, PLAN).policy.document == sample.result
