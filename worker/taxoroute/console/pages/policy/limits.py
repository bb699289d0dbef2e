"""The budgets, the audit rate and the labels that mean out of scope.

Each field comes with the value that it was drawn with, and only those that differ are edits. So a
form in one tab does not put back what another tab has changed.
"""

from collections.abc import Iterator

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from taxoroute.console.pages.access import needs
from taxoroute.console.pages.policy.frame import open_draft, page, ref_in, take_step
from taxoroute.console.pages.policy.percentages import typed_budget, typed_share
from taxoroute.console.users import Role
from taxoroute.files.cells import tidy
from taxoroute.policy.edits import kinds
from taxoroute.policy.edits.kinds import Edit

blueprint = Blueprint("limits", __name__, url_prefix="/limits")


@blueprint.get("")
@needs(Role.VIEWER)
def show() -> str:
    editor = open_draft().edited.editor
    departments = {node: editor.names[node] for node in editor.children[editor.root]}
    return page(
        "limits", editor=editor, budgets={None: {}} | editor.budgets, departments=departments
    )


@blueprint.post("")
@needs(Role.PUBLISHER)
def change() -> ResponseReturnValue:
    models = enumerate(request.form.getlist("model"))
    found = [edit for number, model in models for edit in _of_budget(f"{number}.", model or None)]
    return take_step([*found, *_of_audit()], "policy.limits.show")


def _of_budget(prefix: str, model: str | None) -> Iterator[Edit]:
    changed = _changed_fields(prefix)
    if "max_error" in changed:
        most = typed_budget(changed["max_error"], "The budget")
        yield kinds.SetBudget("max_error", most, model)
        if most is None:
            return
    if changed.get(
        "learn"
    ):  # To ask for learning is to ask for the tuner, unless that is unticked.
        is_held = request.form.get(f"was.{prefix}hold")
        changed = changed if is_held else {"hold": "on"} | changed
    for field, text in changed.items():
        match field:
            case "error":
                yield kinds.SetBudget("error", text, model)
            case "per_department" | "hold" | "learn":
                yield kinds.SetBudget(field, bool(text), model)
            case "min_coverage":
                yield kinds.SetBudget(field, typed_share(text, "The least share to route"), model)
            case _ if field.startswith("of."):
                share = typed_budget(text, "A department's budget")
                yield kinds.SetDepartmentBudget(ref_in(field), share, model)


def _of_audit() -> Iterator[Edit]:
    if (rate := _changed_fields("").get("audit_rate")) is not None:
        yield kinds.SetAuditRate(typed_share(rate, "The audit rate") or 0)
    were, are = (
        dict.fromkeys(filter(str.strip, request.form[field].splitlines()))
        for field in ("was.out_of_scope", "out_of_scope")
    )
    yield from (kinds.SetOutOfScope(name, keep=False) for name in were if name not in are)
    yield from (kinds.SetOutOfScope(tidy(name), keep=True) for name in are if name not in were)


def _changed_fields(prefix: str) -> dict[str, str]:
    """By their names without the prefix. A box that is not ticked is not sent, and so is empty."""
    form, start = request.form, f"was.{prefix}"
    were = {name.removeprefix(start): form[name] for name in form if name.startswith(start)}
    are = {name: form.get(prefix + name, "").strip() for name in were}
    return {name: text for name, text in are.items() if text != were[name]}
