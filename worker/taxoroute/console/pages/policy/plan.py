"""The plan for a draft or a rollback, and the form that publishes it."""

from threading import Lock

from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue

from taxoroute.console.editing import proposals
from taxoroute.console.editing.drafts import Desk
from taxoroute.console.editing.proposals import Proposal
from taxoroute.console.editing.wording import account
from taxoroute.console.journal_writer import NotSentError
from taxoroute.console.pages.access import needs, user, workspace
from taxoroute.console.pages.policy.desks import desk, in_plain_words, page
from taxoroute.console.users import Role
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.logs import log
from taxoroute.policy.version import Version

blueprint = Blueprint("plan", __name__, url_prefix="/plan")

_MOST_PARTITIONS = 1000
_publishing = Lock()
"""So that a form that is sent twice at once finds its first sending in the history."""


@blueprint.get("")
@needs(Role.PUBLISHER)
def show() -> ResponseReturnValue:
    """`to` asks for a rollback. Without `ready`, the page says at once that it is working."""
    if "to" not in request.args and not _can_be_published(desk()):
        return redirect(url_for("policy.draft.show"))
    if "ready" not in request.args:
        return page("planning", to=request.args.get("to"))
    with in_plain_words():
        proposal = _proposal(workspace().config.read_ahead())
    return _plan_page(proposal) if proposal else redirect(url_for("policy.draft.show"))


@blueprint.post("")
@needs(Role.PUBLISHER)
def publish() -> ResponseReturnValue:
    """The plan is made again. If it is not the one that was shown, the new one is shown."""
    form, seal = request.form, request.form["seal"]
    desk()
    with _publishing, in_plain_words():
        config = workspace().config.read_ahead()
        if version := proposals.published_since(config.history, seal, user()):
            return _published(version, None)
        if (proposal := _proposal(config)) is None:
            return redirect(url_for("policy.draft.show", did="overtaken"), 303)
        if proposal.seal != seal:
            return _plan_page(proposal, "changed")
        accepted = form.getlist("accept")
        if any(each.kind not in accepted for each in proposal.plan.refusals):
            return _plan_page(proposal, "refused")
        if version := proposals.publish(proposal, user(), form.get("note", ""), accepted):
            return _published(version, proposal.desk)
        if (proposal := _proposal(config)) is None:
            return redirect(url_for("policy.draft.show", did="overtaken"), 303)
        return _plan_page(proposal, "changed")


def _can_be_published(own: Desk | None) -> bool:
    return bool(own and own.draft.steps and not (own.broken or own.is_behind))


def _proposal(config: ConfigTopic) -> Proposal | None:
    if to := request.args.get("to"):
        return proposals.propose_rollback(config, to)
    own = workspace().drafts.desk(user(), config.history)
    if own is None or not _can_be_published(own):
        return None
    given = request.form.get("partitions", type=int)
    partitions = None if given is None else min(max(given, 1), _MOST_PARTITIONS)
    return proposals.propose_draft(config, own, partitions)


def _plan_page(proposal: Proposal, again: str | None = None) -> str:
    planned = proposal.plan
    assert planned.before is not None
    return page(
        "plan",
        proposal=proposal,
        plan=planned,
        changes=account(planned.before, planned.policy, workspace().settings.topic_plan),
        titles=proposal.queue_titles(),
        again=again,
        most_partitions=_MOST_PARTITIONS,
    )


def _published(version: Version, own: Desk | None) -> ResponseReturnValue:
    space = workspace()
    if steps := request.form.getlist("step"):
        try:
            space.drafts.close(user(), steps, own.outcome if own else None)
        except NotSentError as error:  # The policy is in force all the same.
            log.warning("a published draft was not emptied", cause=str(error))
    proposals.wait_until_followed(space.config, version)
    return redirect(url_for("policy.history.version", at=version.address, did="published"), 303)
