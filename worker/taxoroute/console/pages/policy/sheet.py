"""Downloading the spreadsheet, and uploading it: first to see what it would do, then for good."""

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
from taxoroute.policy.edits.kinds import Edit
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
    upload = Upload(sheet.document, roles, (origin or own.ruling.policy).id)
    if len(text := msgspec.json.encode(upload).decode()) > MOST_CHARACTERS:
        raise TaxorouteError("This tree is too large for a draft. Ask an engineer to import it.")
    sheet_edits = SheetEdits(sheet, roles, own.edited)
    found = _edits(sheet_edits, upload, "+sheet.")
    trial = Draft(own.edited.base.id, (*own.stored.steps, DraftStep("sheet", tuple(found))))
    result = workspace().drafts.edited(trial, history()).policy if found else draft
    return page(
        "sheet_check",
        file_name=file.filename[-100:],
        upload=text,
        notes=notes,
        changes=changes_between(draft, result),
        missing=sheet_edits.missing[:_MOST_QUESTIONS],
        unasked=len(sheet_edits.missing[_MOST_QUESTIONS:]),
        sheet=sheet.tree,
        doubt=unlikely_change(draft.tree, sheet.tree),
        is_empty=not found,
        sets_thresholds=any(isinstance(each, kinds.SetThreshold) for each in found),
        is_undated=origin is None,
    )


@blueprint.post("")
@needs(Role.PUBLISHER)
def accept() -> ResponseReturnValue:
    own, form = _current_draft(), request.form
    if was_sent():
        return take_step([], "policy.tree.show")
    if (form["base"], form["revision"]) != (own.edited.base.id, str(own.revision)):
        raise TaxorouteError("The policy or your draft has changed since. Upload the sheet again.")
    try:
        upload = msgspec.json.decode(form["upload"], type=Upload)
    except msgspec.DecodeError:
        abort(400)
    sheet = Policy(upload.document)
    if unlikely_change(own.edited.policy.tree, sheet.tree) and "replace" not in form:
        raise TaxorouteError("Tick the box to say that this sheet is meant to replace the tree.")
    if "keep_thresholds" in form:
        upload.roles.discard("threshold")
    found = _edits(SheetEdits(sheet, upload.roles, own.edited), upload, f"+{step_id()}.")
    return take_step(found, "policy.tree.show")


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
    """Refuses a sheet that would undo what someone else has done to the tree since."""
    if not (version := history().accepted_with_id(policy_id) if policy_id else None):
        return None
    origin, now = version.policy, open_draft().ruling.policy
    others = {each.author for each in history().by_people_since(version)} - {author_of(user())}
    if others and not same_tree(origin.tree, now.tree):
        who = listed(sorted(each or "someone" for each in others))
        lines = changes_between(origin, now).lines
        raise TaxorouteError(
            f"This sheet would undo what {who} published after it was downloaded: "
            f"{summary([text for _, text in lines])} Download it again, and repeat your changes."
        )
    return origin


def _edits(sheet_edits: SheetEdits, upload: Upload, prefix: str) -> list[Edit]:
    in_force, then = open_draft().ruling.policy, history().accepted_with_id(upload.origin)
    heirs = {ref_in(name): key for name, key in request.form.items() if name[:3] == "of."}
    return sheet_edits.edits(heirs, prefix, then.policy if then else in_force, in_force)
