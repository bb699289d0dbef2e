"""Downloading the spreadsheet, and uploading it: first to see what it would do, then for good."""

import hashlib
from io import BytesIO

import msgspec
from flask import Blueprint, abort, request, send_file
from flask.blueprints import BlueprintSetupState
from flask.typing import ResponseReturnValue

from taxoroute.console.editing import uploads
from taxoroute.console.editing.drafts import Draft, DraftStep, OpenDraft
from taxoroute.console.editing.publication import author_of
from taxoroute.console.editing.uploads import Upload
from taxoroute.console.pages.access import needs, user, workspace
from taxoroute.console.pages.policy.frame import (
    changes_between,
    history,
    open_draft,
    page,
    ref_in,
    step_id,
    take_step,
    was_sent,
)
from taxoroute.console.problems import SHEET_OPTIONS
from taxoroute.console.users import Role
from taxoroute.errors import TaxorouteError
from taxoroute.files import TableChoices
from taxoroute.policy import Policy
from taxoroute.policy.counterparts import same_tree
from taxoroute.policy.edits import kinds
from taxoroute.policy.edits.kinds import Edit, NodeRef
from taxoroute.policy.edits.phrases import summary
from taxoroute.prose import listed
from taxoroute.sheets.changes import SheetEdits, unlikely_change

blueprint = Blueprint("sheet", __name__, url_prefix="/sheet")

_MOST_QUESTIONS = 200
MOST_CHARACTERS = 2_000_000
_MOST_FIELDS = 5000


@blueprint.record_once
def _allow_large_forms(state: BlueprintSetupState) -> None:
    """A sheet comes back in a field, and the budgets have two fields for each department."""
    state.app.config.update(MAX_FORM_MEMORY_SIZE=4 * MOST_CHARACTERS, MAX_FORM_PARTS=_MOST_FIELDS)


@blueprint.get("")
@needs(Role.VIEWER)
def show() -> str:
    return page("sheet")


@blueprint.get("/download")
@needs(Role.VIEWER)
def download() -> ResponseReturnValue:
    own, suffix = _current_draft(), ".csv" if request.args.get("as") == "csv" else ".xlsx"
    data = uploads.downloaded(own.edited.policy, suffix)
    name = uploads.download_name(workspace().settings.app_id, own.ruling.policy, suffix)
    return send_file(BytesIO(data), as_attachment=True, download_name=name)


@blueprint.post("/check")
@needs(Role.PUBLISHER)
def check() -> str:
    own, file = _current_draft(), request.files["file"]
    if not file.filename:
        raise TaxorouteError("Choose a file first.")
    draft, dag = own.edited.policy, "dag" in request.form
    sheet, roles, notes = uploads.read_upload(
        file.stream, file.filename, table_choices(), draft, dag=dag
    )
    origin = _origin(uploads.origin_in(file.filename))
    dated_by = origin or own.ruling.policy
    return _check_page(
        Upload(sheet.document, roles, dated_by.id, bool(origin), file.filename[-100:], notes)
    )


@blueprint.post("")
@needs(Role.PUBLISHER)
def accept() -> ResponseReturnValue:
    """Only what the page has listed enters the draft. Other answers bring another list first."""
    own, form = _current_draft(), request.form
    if was_sent():
        return take_step([], "policy.tree.show")
    if (form["base"], form["revision"]) != (own.edited.base.id, str(own.revision)):
        raise TaxorouteError("The policy or your draft has changed since. Upload the sheet again.")
    try:
        upload = msgspec.json.decode(form["upload"], type=Upload)
    except msgspec.DecodeError:
        abort(400)
    if form.get("listed_for") != _digest(_given_heirs()):
        return _check_page(upload)
    sheet = Policy(upload.document)
    if unlikely_change(own.edited.policy.tree, sheet.tree) and "replace" not in form:
        raise TaxorouteError("Tick the box to say that this sheet is meant to replace the tree.")
    return take_step(_edits(_compared(upload), upload, f"+{step_id()}."), "policy.tree.show")


def _check_page(upload: Upload) -> str:
    """Where a missing category may have been renamed, nothing is listed until the user says."""
    if len(text := msgspec.json.encode(upload).decode()) > MOST_CHARACTERS:
        raise TaxorouteError("This tree is too large for a draft. Ask an engineer to import it.")
    own, compared = open_draft(), _compared(upload)
    draft, sheet = own.edited.policy, Policy(upload.document).tree
    missing = compared.missing[:_MOST_QUESTIONS]
    heirs = {e.node: "" if e.new_names else e.heirs[0] for e in missing} | _given_heirs()
    found, changes = _edits(compared, upload, "+sheet."), None
    if all(heirs.values()):
        trial = Draft(own.edited.base.id, (*own.stored.steps, DraftStep("sheet", tuple(found))))
        result = workspace().drafts.edited(trial, history()).policy if found else draft
        changes = changes_between(draft, result)
    return page(
        "sheet_check",
        upload=upload,
        upload_text=text,
        changes=changes,
        listed_for=_digest(heirs) if changes else "",
        missing=missing,
        heirs=heirs,
        unasked=len(compared.missing[_MOST_QUESTIONS:]),
        sheet=sheet,
        doubt=unlikely_change(draft.tree, sheet),
        is_empty=not found,
        sets_thresholds=any(isinstance(each, kinds.SetThreshold) for each in found),
    )


def _compared(upload: Upload) -> SheetEdits:
    roles = upload.roles - {"threshold"} if "keep_thresholds" in request.form else upload.roles
    return SheetEdits(Policy(upload.document), roles, open_draft().edited)


def _given_heirs() -> dict[NodeRef, str]:
    return {ref_in(name): key for name, key in request.form.items() if name.startswith("of.")}


def _digest(heirs: dict[NodeRef, str]) -> str:
    """Of all the answers that the list of changes depends on."""
    answers = sorted(heirs.items()), "keep_thresholds" in request.form
    return hashlib.sha256(repr(answers).encode()).hexdigest()


def _current_draft() -> OpenDraft:
    if not open_draft().is_current:
        raise TaxorouteError("Your draft is out of date. Open it first, to carry it over.")
    return open_draft()


def table_choices() -> TableChoices:
    given = {name: text for name in SHEET_OPTIONS if (text := request.form.get(name, "").strip())}
    columns = {
        name.removesuffix("-column"): [each.strip() for each in text.splitlines() if each.strip()]
        for name, text in given.items()
        if name.endswith("-column")
    }
    sheet, separator, na_values = map(given.get, ("sheet", "separator", "na-values"))
    return TableChoices(columns, sheet, separator=separator, na_values=na_values)


def _origin(policy_id: str | None) -> Policy | None:
    """Refuses a sheet that would undo what anyone has done to the tree since."""
    if not (version := history().accepted_with_id(policy_id) if policy_id else None):
        return None
    origin, now = version.policy, open_draft().ruling.policy
    authors = {each.author for each in history().by_people_since(version)}
    if authors and not same_tree(origin.tree, now.tree):
        known = {"": "someone", author_of(user()): "you"}
        who = listed(sorted(known.get(each, each) for each in authors))
        lines = changes_between(origin, now).lines
        raise TaxorouteError(
            f"This sheet would undo what {who} published after it was downloaded: "
            f"{summary([text for _, text in lines])} Download it again, and repeat your changes."
        )
    return origin


def _edits(sheet_edits: SheetEdits, upload: Upload, prefix: str) -> list[Edit]:
    in_force, then = open_draft().ruling.policy, history().accepted_with_id(upload.origin)
    return sheet_edits.edits(_given_heirs(), prefix, then.policy if then else in_force, in_force)
