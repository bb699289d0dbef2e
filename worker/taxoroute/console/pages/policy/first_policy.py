"""The first policy: proposed from the outputs, reviewed, and published as a shadow run.

The forms carry the answers and then the policy itself, so what is published is what was reviewed,
whatever the topic has received since.
"""

from io import BytesIO
from typing import TypeVar

import msgspec
from flask import Blueprint, abort, redirect, request, send_file, url_for
from flask.typing import ResponseReturnValue

from taxoroute.console.editing import proposal, publication, uploads
from taxoroute.console.editing.proposal import PublisherAnswers, Question
from taxoroute.console.pages.access import needs, user, workspace
from taxoroute.console.pages.policy.frame import open_draft, page
from taxoroute.console.pages.policy.sheet import MOST_CHARACTERS, table_choices
from taxoroute.console.users import Role
from taxoroute.errors import TaxorouteError
from taxoroute.policy import Document, Policy
from taxoroute.policy.version import Version
from taxoroute.problems import ProblemKind
from taxoroute.publishing.plan import plan

blueprint = Blueprint("first", __name__, url_prefix="/first")

_NOTE = "The first policy, as a shadow run."
_TOLD_BY_THE_PROPOSAL = (ProblemKind.REJECTED_OUTPUTS, ProblemKind.UNKNOWN_CLASSES)

_Field = TypeVar("_Field")


@blueprint.post("")
@needs(Role.PUBLISHER)
def propose() -> ResponseReturnValue:
    space = workspace()
    config = space.config.read_ahead()
    if config.history.ruling:
        return _overtaken(config.history.ruling)
    answers, notes = _answers()
    outcome = proposal.propose(space.cluster, answers, space.options.fields)
    values = {"draft": None, "answers": answers, "carried": _carried(answers)}
    if isinstance(outcome, Question):
        rivals = [(_carried(each.choices), each.description) for each in outcome.rivals]
        return page("first_question", question=outcome.text, rivals=rivals, **values)
    planned = plan(config, outcome.found.policy)
    return page(
        "first_proposal",
        proposal=outcome,
        document=_carried(planned.policy.document),
        notes=notes,
        hazards=[each for each in planned.hazards if each.kind not in _TOLD_BY_THE_PROPOSAL],
        new_topics=[each.name for each in planned.missing_topics],
        outputs_topics=space.settings.outputs_topics,
        **values,
    )


@blueprint.post("/sheet")
@needs(Role.PUBLISHER)
def download() -> ResponseReturnValue:
    data = uploads.downloaded(_reviewed(), ".xlsx")
    return send_file(BytesIO(data), as_attachment=True, download_name="departments.xlsx")


@blueprint.post("/publish")
@needs(Role.PUBLISHER)
def publish() -> ResponseReturnValue:
    live, policy = workspace().config, _reviewed()
    config = live.read_ahead()
    if config.history.ruling is None:
        planned = plan(config, policy)
        if planned.refusals:
            raise TaxorouteError(f"Nothing was published, since {planned.refusals[0].cause}.")
        publication.publish(planned, user(), _NOTE, ())
    ruling = config.history.ruling or abort(503, "Kafka did not confirm this. Try again.")
    if ruling.policy_id != policy.id:
        return _overtaken(ruling)
    publication.wait_until_followed(live, ruling)
    return redirect(url_for("policy.first.next_steps"), 303)


@blueprint.get("/next")
@needs(Role.VIEWER)
def next_steps() -> ResponseReturnValue:
    policy = open_draft().ruling.policy
    if not policy.shadow:
        return redirect(url_for("policy.tree.show"))
    return page("first_next_steps", audit_rate=policy.spec.audit_rate)


def _overtaken(ruling: Version) -> ResponseReturnValue:
    publication.wait_until_followed(workspace().config, ruling)
    return redirect(url_for("policy.history.version", at=ruling.address, did="not-first"), 303)


def _answers() -> tuple[PublisherAnswers, list[str]]:
    """The earlier ones with this form's, and what the reader of a sheet had to say."""
    form, notes = request.form, list[str]()
    answers = _received("answers", PublisherAnswers) if "answers" in form else PublisherAnswers()
    if "choice" in form:
        answers.choices |= _received("choice", dict[str, str])
    if "classes" in form:
        answers.classes = uploads.read_typed_classes(form["classes"])
    if "departments" in form:
        answers.departments, answers.taxonomy = form.get("departments", type=int), None
        if answers.departments is None or answers.departments < 2:
            raise TaxorouteError("Give the number of departments as a whole number, at least 2.")
    if "file" in request.files:
        if not (file := request.files["file"]).filename:
            raise TaxorouteError("Choose a file first.")
        sheet, notes = uploads.read_first_upload(
            file.stream, file.filename, table_choices(), dag="dag" in form
        )
        answers.departments, answers.taxonomy = None, sheet.document
    return answers, notes


def _reviewed() -> Policy:
    policy = Policy(_received("document", Document))
    return policy if policy.shadow else abort(400)


def _carried(value: object) -> str:
    if len(text := msgspec.json.encode(value).decode()) > MOST_CHARACTERS:
        raise TaxorouteError("This tree is too large for the console. Ask an engineer to start it.")
    return text


def _received(name: str, form: type[_Field]) -> _Field:
    try:
        return msgspec.json.decode(request.form[name], type=form)
    except msgspec.DecodeError:
        abort(400)
