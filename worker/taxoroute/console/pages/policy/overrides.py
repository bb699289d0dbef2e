"""The overrides in their order, the form for one of them, and a model's share."""

import msgspec
from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from taxoroute.console.pages.access import needs, workspace
from taxoroute.console.pages.policy import override_form
from taxoroute.console.pages.policy.frame import open_draft, page, take_step, was_sent
from taxoroute.console.pages.policy.percentages import typed_share
from taxoroute.console.pages.policy.recent_values import offered_fields
from taxoroute.console.pages.policy.tree_views import TreeView
from taxoroute.console.users import Role
from taxoroute.errors import TaxorouteError
from taxoroute.policy.edits import kinds
from taxoroute.policy.edits.edited_policy import EditedPolicy
from taxoroute.policy.edits.override_terms import Terms, as_text, nodes_in, terms_of, with_nodes
from taxoroute.policy.override_order import hidden_overrides
from taxoroute.policy.sentences import override_sentence

blueprint = Blueprint("overrides", __name__, url_prefix="/overrides")

_LIST = "policy.overrides.show"
_MOST_OPTIONS = 30_000


@blueprint.get("")
@needs(Role.VIEWER)
def show() -> str:
    policy = open_draft().edited.policy
    models = policy.spec.models if policy.spec.input.model else {}
    return page(
        "overrides",
        sentences={o.name: override_sentence(o.spec, policy.names) for o in policy.overrides},
        hidden={each.name: each for each in hidden_overrides(policy)},
        models={name: own for name, own in models.items() if own.share is not None} or models,
    )


@blueprint.get("/form")
@needs(Role.PUBLISHER)
def form() -> str:
    """`override` names the one to change."""
    edited, name = open_draft().edited, request.args.get("override", "")
    editor, budget = edited.editor, edited.policy.spec.budget
    terms = _terms(edited, name) if name else {}
    categories = dict(TreeView(edited, workspace().settings.topic_plan).places())
    return page(
        "override_form",
        name=name,
        drawn=as_text(terms),
        fields=override_form.fields_of(terms),
        rows=override_form.rows,
        tests=override_form.TESTS,
        root=editor.root,
        categories=categories,
        departments={node: editor.names[node] for node in editor.children[editor.root]},
        is_crowded=len(nodes_in(terms)) * len(categories) > _MOST_OPTIONS,
        is_held=bool(budget and budget.hold),
    )


@blueprint.get("/offers")
@needs(Role.PUBLISHER)
def offers() -> ResponseReturnValue:
    return offered_fields()


@blueprint.post("")
@needs(Role.PUBLISHER)
def save() -> ResponseReturnValue:
    try:
        drawn = msgspec.json.decode(request.form["drawn"], type=Terms)
    except msgspec.DecodeError:
        abort(400)
    root = open_draft().edited.editor.root
    changes = not was_sent() and override_form.changed_terms(request.form, drawn, root)
    name = request.form["override"] or None
    return take_step([kinds.SetOverride(name, as_text(changes))] if changes else [], _LIST)


@blueprint.post("/move")
@needs(Role.PUBLISHER)
def move() -> ResponseReturnValue:
    """`way` names the button, which keeps the focus."""
    edit = kinds.MoveOverride(request.form["override"], request.form["before"] or None)
    return take_step([edit], _LIST, moved=edit.name, way=request.args.get("way"))


@blueprint.post("/remove")
@needs(Role.PUBLISHER)
def remove() -> ResponseReturnValue:
    return take_step([kinds.RemoveOverride(request.form["override"])], _LIST)


@blueprint.post("/share")
@needs(Role.PUBLISHER)
def share() -> ResponseReturnValue:
    """It cannot be taken away, since both models would then route every ticket."""
    text = request.form["share"].strip()
    if text == request.form["was"]:
        return take_step([], _LIST)
    if (value := typed_share(text, "The share")) is None:
        raise TaxorouteError("Write a share: 0 for none of the tickets, or 100 for all of them.")
    return take_step([kinds.SetShare(request.form["model"], value)], _LIST)


def _terms(edited: EditedPolicy, name: str) -> Terms:
    """As the draft makes them, with the tuner's newest thresholds."""
    policy = edited.policy
    written = {each["name"]: each for each in policy.document.get("overrides", ())}
    if name not in written:
        abort(404, "There is no such override. Choose one from the list under Overrides.")
    terms = terms_of(written[name], policy.names)
    return with_nodes(terms, lambda key: edited.ref(policy.tree.nodes[key]))
