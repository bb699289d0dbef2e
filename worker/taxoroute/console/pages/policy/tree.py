"""The tree of categories, and the forms that change one of them."""

from flask import Blueprint, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from taxoroute.console.pages.access import needs, workspace
from taxoroute.console.pages.policy.frame import (
    may_edit,
    open_draft,
    page,
    step_id,
    take_step,
    was_sent,
)
from taxoroute.console.pages.policy.percentages import typed_threshold
from taxoroute.console.pages.policy.tree_views import TreeView
from taxoroute.console.users import Role
from taxoroute.errors import TaxorouteError
from taxoroute.files.cells import tidy
from taxoroute.policy.edits import kinds
from taxoroute.policy.edits.kinds import Edit, NodeRef
from taxoroute.policy.forms import LEGAL_TOPIC, MAX_NAME_LENGTH, checked_name

blueprint = Blueprint("tree", __name__)

_MOST_NAMES = 100


@blueprint.get("")
@needs(Role.VIEWER)
def show() -> str:
    """`node` is the chosen one, by its ref or any name, and `do` opens one of its forms."""
    view = TreeView(open_draft().edited, workspace().settings.topic_plan)
    wanted, search = request.args.get("node"), request.args.get("q", "").strip()
    node = view.find(wanted)
    doing = request.args.get("do") if may_edit() and (node or not wanted) else None
    return page(
        "tree",
        view=view,
        node=view.node(node or view.root),
        is_missing=bool(wanted and not node),
        doing=doing,
        search=search,
        rows=view.matches(search) if search else view.rows(node or view.root),
    )


@blueprint.post("/edit")
@needs(Role.PUBLISHER)
def edit() -> ResponseReturnValue:
    form, node = request.form, request.form["node"]
    then = form.get("into") or node
    return take_step([] if was_sent() else _edits(form["do"], node), "policy.tree.show", node=then)


def _edits(action: str, node: NodeRef) -> list[Edit]:
    form, editor = request.form, open_draft().edited.editor
    match action:
        case "add" | "split":
            names = _names(form["names"], least=2 if action == "split" else 1)
            like = node if action == "split" else None
            return [kinds.AddNode(_new(n), node, name, like) for n, name in enumerate(names)]
        case "divide":
            if not (taken := form.getlist("take")):
                raise TaxorouteError("Tick the categories that the new part is to take.")
            moves = (kinds.MoveNode(child, node, _new(0)) for child in taken)
            return [kinds.AddNode(_new(0), form["source"], _name(form["name"]), node), *moves]
        case "rename":
            name = _name(form["name"])
            return [] if name == editor.names.get(node) else [kinds.RenameNode(node, name)]
        case "move":
            return [kinds.MoveNode(node, form.get("source") or None, _chosen("parent"))]
        case "unlink":
            return [kinds.MoveNode(node, form["source"], None)]
        case "merge":
            into, name = _chosen("into"), form.get("name", "").strip()
            return [
                kinds.MergeNode(node, into),
                *([kinds.RenameNode(into, _name(name))] if name else []),
            ]
        case "remove" if "keep" in form:
            return [kinds.MergeNode(node, form["source"])]
        case "remove":
            return [kinds.RemoveNode(node, _chosen("into"))]
        case "threshold":
            return _threshold(node)
        case "topic":
            return _topic(node)
        case "names":
            dropped = (kinds.SetAlias(node, name, keep=False) for name in form.getlist("drop"))
            given = _names(form["names"], least=0, may_be_paths=True)
            return [*dropped, *(kinds.SetAlias(node, name, keep=True) for name in given)]
    raise BadRequest


def _threshold(node: NodeRef) -> list[Edit]:
    form = request.form
    choice = form.get("choice", "own")
    value = (
        None if choice == "usual" else typed_threshold(form["value"] if choice == "own" else choice)
    )
    if value is None and choice == "own":
        raise TaxorouteError("Write how sure the model must be, as a percentage such as 85.")
    return [kinds.SetThreshold(node, value, form.get("model") or None)]


def _topic(node: NodeRef) -> list[Edit]:
    topic = request.form["topic"].strip()
    if topic and not LEGAL_TOPIC.fullmatch(topic):
        raise TaxorouteError("A queue's name may hold only English letters, digits and . _ -")
    return [] if topic == request.form.get("was") else [kinds.SetTopic(node, topic or None)]


def _new(number: int) -> NodeRef:
    return f"+{step_id()}.{number}"


def _chosen(field: str) -> NodeRef:
    if not (node := request.form.get(field)):
        raise TaxorouteError("Choose a place from the list.")
    return node


def _names(text: str, *, least: int, may_be_paths: bool = False) -> list[str]:
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) < least:
        raise TaxorouteError(f"Write {'two names or more, one a line' if least > 1 else 'a name'}.")
    if len(lines) > _MOST_NAMES:
        raise TaxorouteError(f"That is over {_MOST_NAMES} names. Upload a spreadsheet instead.")
    return [_name(line, may_be_path=may_be_paths) for line in lines]


def _name(text: str, *, may_be_path: bool = False) -> str:
    name = " ".join(tidy(text).split())
    if not name or len(name) > MAX_NAME_LENGTH:
        raise TaxorouteError(f"Write a name of up to {MAX_NAME_LENGTH:,} characters.")
    if ">" in name and not may_be_path:
        raise TaxorouteError(f"“{name}” holds a >, which parts the names in a path. Leave it out.")
    try:
        return checked_name(name)
    except ValueError as error:
        raise TaxorouteError(f"{error}.") from None
