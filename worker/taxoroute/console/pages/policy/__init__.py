"""The policy's pages. `frame` has what they share."""

from flask import Blueprint

from taxoroute.console.pages.policy import (
    draft,
    first_policy,
    frame,
    history,
    limits,
    overrides,
    plan,
    sheet,
    tree,
)

blueprint = Blueprint("policy", __name__, url_prefix="/policy")
blueprint.register_error_handler(frame.NotReadyError, frame.waiting_page)
for _part in (tree, overrides, limits, sheet, draft, plan, history, first_policy):
    blueprint.register_blueprint(_part.blueprint)
