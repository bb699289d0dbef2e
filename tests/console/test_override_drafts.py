"""What a draft, a form and a sheet make of overrides, without a broker."""

from io import BytesIO

import msgspec
import pytest

from taxoroute.console.editing import uploads
from taxoroute.console.pages.policy.override_form import changed_terms, fields_of
from taxoroute.console.pages.policy.typed_values import spelt, typed_values
from taxoroute.errors import TaxorouteError
from taxoroute.files import InputFile, TableChoices
from taxoroute.policy import Policy
from taxoroute.policy.edits import kinds
from taxoroute.policy.edits.kinds import (
    AddNode,
    MergeNode,
    MoveNode,
    MoveOverride,
    RemoveNode,
    RemoveOverride,
    RenameNode,
    SetOverride,
    SetShare,
)
from taxoroute.policy.edits.override_terms import as_text, is_same, terms_of
from taxoroute.policy.edits.rebase import rebase
from taxoroute.policy.edits.tree_editor import EditError
from taxoroute.sheets.changes import SheetEdits
from taxoroute.sheets.outline_reader import read_outline
from taxoroute.sheets.policy_import import imported_policy
from tests.console.desk import POLICY as DESK
from tests.console.drafting import PLAN, applied, edited

RISKY = {"name": "risky", "when": {"probability": {"Web": 0.123456789}}, "to": "OS"}
LARGE = {
    "name": "large",
    "when": {
        "/tier": ["gold", "1", 1, True, "a, b", " padded", ""],
        "/amount": {"at_least": 1000, "below": 1e6},
        "header:source": {"not": ["test"], "prefix": "49"},
        "/odd, “one” ": {"exists": False},
    },
    "thresholds": {"default": 0.9, "Wi-Fi": "never", "Printer": 0.005},
    "max_depth": 2,
    "budget": {"max_error": 0.01, "confidence": 0.9, "departments": {"Hardware": 0.002}},
}
GERMAN = {"name": "german", "when": {"/lang": ["de"]}, "routes": {"Hardware": "de", "IT": "de.0"}}
VAGUE = {"name": "vague", "when": {"key": "x"}, "to": None, "topic": "vague"}
POLICY = DESK | {"overrides": [RISKY, LARGE, GERMAN, VAGUE]}


def change(name, /, **terms):
    return SetOverride(name, as_text(terms))


def overrides(*edits, base=POLICY, in_force=None):
    found = edited(base, *edits, in_force=in_force).document.get("overrides", [])
    return {each["name"]: each for each in found}


def sent(terms, **fields):
    form = fields_of(terms)
    for name, values in fields.items():
        form.setlist(name, values if isinstance(values, list) else [values])
    return changed_terms(form, terms, "IT")


@pytest.mark.parametrize("override", POLICY["overrides"], ids=lambda each: each["name"])
def test_a_form_holds_all_of_an_override_and_changes_only_what_was_changed(override):
    terms = terms_of(override, Policy(POLICY).names)
    assert sent(terms) == {}
    edit = change(override["name"], **sent(terms, name="new"))
    assert is_same(overrides(edit)["new"], override | {"name": "new"})

    copy = change(None, **changed_terms(fields_of(terms), {}, "IT"))
    policy = edited(DESK, copy)
    expected = msgspec.json.decode(
        as_text(terms).replace('["de"]', '"de"').replace('["test"]', '"test"')
    )
    expected.get("budget", {}).pop("confidence", None)
    assert is_same(terms_of(policy.document["overrides"][0], policy.names), expected)


def test_values_keep_their_type_from_the_form_to_the_policy():
    assert as_text(typed_values('1, "1", “1”, true, True, 007, -2.5')) == as_text(
        [1, "1", "1", True, "True", "007", -2.5]
    )
    awkward = ["true", '"', "\\", "a\nb", "„x“", "1,000", "\u2028", "für"]
    assert typed_values(spelt(awkward)) == awkward
    terms = {"name": "german", "fields": {"/lang": 1}, "topic": "de"}
    for text in ("true", '"1"', "2", "1.5"):
        edit = change("german", **sent(terms, value=text))
        assert as_text(overrides(edit)["german"]["when"]["/lang"]) == text


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"value": "1,000"}, "may be one number or several"),
        ({"value": '"de'}, "do not enclose a whole value"),
        ({"value": "9" * 20}, "too long for a number"),
        ({"value": ""}, "“/lang is”, write a value"),
        ({"test": "at_least"}, "write one number"),
        ({"field": "", "value": ""}, "at least one condition"),
        ({"field": ["/a", "a"], "test": ["is", "not"], "value": ["1", "2"]}, "conditions on /a"),
        ({"routes": ""}, "Say what the override does"),
        ({"routes.node": ["", "OS"], "routes": ["a", "b"]}, "or queues for some"),
        ({"thresholds.node": "OS", "thresholds": "90"}, "of any other category"),
        ({"probability.node": "OS", "probability": ""}, "how likely the category must be"),
        ({"probability.node": "OS", "probability": "0.2"}, "may mean 0.2% or 20%"),
        ({"routes": "a b"}, "queue's name"),
        ({"to": "OS", "max_error": "1"}, "has no use for thresholds"),
    ],
)
def test_a_form_that_makes_no_sense_is_refused(fields, cause):
    with pytest.raises(TaxorouteError, match=cause):
        sent({"name": "german", "fields": {"/lang": "de"}, "topic": "de"}, **fields)


def test_a_certificate_lasts_until_the_budget_or_the_conditions_change():
    def is_certified(**terms):
        return "confidence" in overrides(change("large", **terms))["large"]["budget"]

    assert is_certified(budget={"max_error": 0.01, "hold": False})
    assert not is_certified(budget={"max_error": 0.02})
    assert not is_certified(fields={"/tier": "gold"})


def test_overrides_follow_renames_merges_and_splits():
    found = overrides(
        RenameNode("Hardware", "Devices"),
        RenameNode("Web", "Browser"),
        AddNode("+1", "IT", "Printing", like="Hardware"),
        MoveNode("Printer", "Hardware", "+1"),
        MergeNode("OS", "Web"),
    )
    assert found["risky"] == RISKY | {
        "when": {"probability": {"Browser": 0.123456789}},
        "to": "Browser",
    }
    assert found["large"]["thresholds"] == {"default": 0.9, "Network": "never", "Printer": 0.005}
    assert found["large"]["budget"]["departments"] == {"Devices": 0.002, "Printing": 0.002}
    assert found["german"]["routes"] == {"Devices": "de", "Printing": "de", "IT": "de.0"}
    assert found["vague"] == VAGUE


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ([MergeNode("Web", "OS")], "“risky” asks how likely “Web” is"),
        ([AddNode("+1", "Software", "Shop", like="Web")], "“risky” asks how likely “Web” is"),
        ([RemoveNode("OS", "IT")], "“risky” decides for “OS”"),
        ([MergeNode("Network", "Printer")], "“large” has a threshold for “Network”"),
        ([MoveNode("Hardware", "IT", "Software")], "“large” has a budget for the department"),
        ([RemoveOverride("large"), MergeNode("Hardware", "Software")], "“german” has a queue for"),
        ([change(None, name="german")], "There is an override “german” already"),
    ],
)
def test_an_edit_that_an_override_cannot_follow_is_refused_by_its_name(edits, cause):
    with pytest.raises(EditError, match=cause):
        edited(POLICY, *edits)


def test_a_sheet_in_the_console_renames_what_overrides_name_and_cannot_drop_it():
    def upload(old, new):
        draft = applied(POLICY)
        data = BytesIO(uploads.downloaded(draft.policy, ".csv").replace(old, new))
        sheet, roles, _ = uploads.read_upload(
            data, "a.csv", TableChoices(), draft.policy, dag=False
        )
        heirs = {"OS": "Systems"}
        return overrides(*SheetEdits(sheet, roles, draft).edits(heirs, "+", draft.base, draft.base))

    assert upload(b"OS", b"Systems")["risky"]["to"] == "Systems"
    with pytest.raises(EditError, match="“risky” asks how likely “Web” is"):
        upload(b"Software,Web", b"Software,")


def test_an_import_renames_what_overrides_name_and_cannot_drop_it(tmp_path):
    def imported(text):
        (file := tmp_path / "tree.csv").write_text(f"path\n{text}\nSoftware > OS\n")
        outline = read_outline(InputFile(file), base, dag=False)
        return imported_policy(outline, base).document["overrides"]

    base = Policy(DESK | {"overrides": [RISKY, GERMAN]})
    rows = "Devices > Network\nDevices > Printer\nSoftware > Web"
    assert imported(rows) == [RISKY, GERMAN | {"routes": {"Devices": "de", "IT": "de.0"}}]
    with pytest.raises(TaxorouteError, match="the override 'risky' names 'Web', which the sheet"):
        imported(rows.replace("Web", "Mail"))


def test_the_tuners_later_thresholds_are_laid_over_a_draft():
    def held(**thresholds):
        budget = {"max_error": 0.05, "departments": {"Hardware": 0.01}}
        own = {"name": "large", "when": {"/tier": "gold"}, "budget": budget, **thresholds}
        return DESK | {"budget": {"max_error": 0.1, "hold": True}, "overrides": [own]}

    def thresholds(*edits):
        return overrides(*edits, base=held(), in_force=tuned)["large"]["thresholds"]

    lower = {"default": 0.9, "Software": 0.7, "OS": 0.7}
    tuned = held(thresholds=lower | {"Web": 0.7})
    assert thresholds(change("large", topic="gold")) == lower | {"Web": 0.7}
    assert thresholds(MoveNode("Web", "Software", "Hardware")) == lower
    assert thresholds(AddNode("+1", "Software", "Mail")) == lower | {"Web": 0.7, "Mail": 0.7}
    assert thresholds(change("large", thresholds={"IT": 0.95})) == 0.95
    assert overrides(MergeNode("Web", "Printer"), base=tuned)["large"]["thresholds"] == lower
    with pytest.raises(EditError, match="has a threshold for “Web”"):
        edited(held(thresholds=lower | {"Web": 0.99}), MergeNode("Web", "Printer"))


def test_a_draft_is_carried_over_unless_they_changed_the_same_thing():
    theirs = edited(
        POLICY,
        RenameNode("Software", "Apps"),
        change("german", fields={"/lang": "at"}),
        MoveOverride("vague", "german"),
        change(None, name="new", fields={"/a": 1}, topic="a"),
    )
    edits = (
        change("german", routes={"Software": "de"}),
        MoveOverride("large", "risky"),
        change("german", fields={"/lang": "ch"}),
        RemoveOverride("german"),
        MoveOverride("vague", "risky"),
        change(None, name="new", fields={"/b": 1}, topic="b"),
    )
    first, second, *rest = rebase(edits, Policy(POLICY), theirs, PLAN)
    assert (first, second) == (change("german", routes={"Apps": "de"}), edits[1])
    assert [str(each)[:20] for each in rest] == ["They changed the sam"] * 3 + [
        "There is an override"
    ]


def test_stored_edits_still_make_the_same_policy():
    stored = rb"""[
      {"edit": "override", "name": null,
       "terms": "{\"name\":\"a\",\"fields\":{\"/a\":true},\"to\":\"IT\"}"},
      {"edit": "override", "name": "german", "terms": "{\"routes\":null,\"topic\":\"de\"}"},
      {"edit": "moveoverride", "name": "a", "before": "german"},
      {"edit": "removeoverride", "name": "risky"},
      {"edit": "share", "model": "v2", "value": 0.1}]"""
    base = DESK | {"input": {"model": "/model"}, "models": {"v1": {}, "v2": {"shadow": True}}}
    edits = msgspec.json.decode(stored, type=list[kinds.Edit])
    document = edited(base | {"overrides": [RISKY, GERMAN]}, *edits).document
    assert document["models"] == {"v1": {}, "v2": {"share": 0.1}}
    assert document["overrides"] == [
        {"name": "a", "when": {"/a": True}, "to": None},
        {"name": "german", "when": {"/lang": ["de"]}, "topic": "de"},
    ]
    with pytest.raises(EditError, match="Only one model can have a share"):
        edited(document, SetShare("v1", 0.5))
