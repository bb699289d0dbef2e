"""The plan for a draft or a rollback, and the form that publishes it."""

from collections.abc import Iterator
from threading import Lock

from flask import Blueprint, redirect, request, url_for
from flask.typing import ResponseReturnValue

from taxoroute.console.editing import publication
from taxoroute.console.editing.drafts import OpenDraft
from taxoroute.console.journal_writer import NotSentError
from taxoroute.console.pages.access import needs, user, workspace
from taxoroute.console.pages.policy.change_sentences import named
from taxoroute.console.pages.policy.frame import changes_between, open_draft, page
from taxoroute.console.pages.policy.recent_values import mismatch_sentences
from taxoroute.console.problems import as_clause
from taxoroute.console.rights import gain
from taxoroute.console.users import EVERYONE, Role
from taxoroute.hierarchy import ROOT
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.logs import log
from taxoroute.policy import Policy, destinations
from taxoroute.policy.differences import address
from taxoroute.policy.edits.phrases import summary
from taxoroute.policy.sentences import override_sentence
from taxoroute.policy.version import Version
from taxoroute.problems import Problem
from taxoroute.prose import listed
from taxoroute.publishing.guard import TopicChange
from taxoroute.publishing.plan import Plan, plan
from taxoroute.publishing.replay import NOT_ROUTED
from taxoroute.publishing.rollback import plan_rollback, rollback_note
from taxoroute.tuner.forecast import forecast

blueprint = Blueprint("plan", __name__, url_prefix="/plan")

_MOST_PARTITIONS = 1000
_publishing = Lock()
"""So that a form that is sent twice at once finds its first sending in the history."""


@blueprint.get("")
@needs(Role.PUBLISHER)
def show() -> ResponseReturnValue:
    """`to` asks for a rollback. Without `ready`, the page says at once that it is working."""
    if "to" not in request.args and not _can_be_published(open_draft()):
        return redirect(url_for("policy.draft.show"))
    if "ready" not in request.args:
        return page("planning", to=request.args.get("to"))
    planned, draft = _plan(workspace().config.read_ahead())
    return _plan_page(planned, draft) if planned else redirect(url_for("policy.draft.show"))


@blueprint.post("")
@needs(Role.PUBLISHER)
def publish() -> ResponseReturnValue:
    """The plan is made again. If it is not the one that was shown, the new one is shown."""
    shown = request.form["policy"], request.form["ruling"]
    accepted = request.form.getlist("accept")
    open_draft()
    with _publishing:
        config = workspace().config.read_ahead()
        if version := publication.published_since(config.history, *shown, user()):
            return _published(version, None)
        planned, draft = _plan(config)
        if planned and planned.ruling and shown == (planned.policy.id, planned.ruling.address):
            if any(each.kind not in accepted for each in planned.refusals):
                return _plan_page(planned, draft, "refused")
            if version := publication.publish(planned, user(), _note(config, draft), accepted):
                return _published(version, draft)
            planned, draft = _plan(config)
        if planned is None:
            return redirect(url_for("policy.draft.show", did="overtaken"), 303)
        return _plan_page(planned, draft, "changed")


def _can_be_published(draft: OpenDraft) -> bool:
    return bool(draft.stored.steps) and draft.is_current


def _rollback_target() -> str | None:
    """None for the policy before a person's last change."""
    return None if request.args["to"] == "previous" else request.args["to"]


def _plan(config: ConfigTopic) -> tuple[Plan | None, OpenDraft | None]:
    """A rollback has no draft, and a draft that cannot be published has no plan."""
    if request.args.get("to"):
        return plan_rollback(config, _rollback_target()), None
    draft = workspace().drafts.open(user(), config.history)
    if not (draft and _can_be_published(draft)):
        return None, draft
    given = request.form.get("partitions", type=int)
    partitions = None if given is None else min(max(given, 1), _MOST_PARTITIONS)
    return plan(config, draft.edited.policy, partitions=partitions), draft


def _note(config: ConfigTopic, draft: OpenDraft | None) -> str:
    reason = " ".join(request.form.get("note", "").split())
    if draft:
        return reason or summary(draft.edited.editor.sentences)
    return rollback_note(config.history, _rollback_target(), reason)


def _plan_page(planned: Plan, draft: OpenDraft | None, again: str | None = None) -> str:
    before, after, config = planned.before, planned.policy, planned.config
    assert before is not None
    settings, newest = config.settings, config.history.newest
    added = TopicChange.between(before, after, settings.topic_plan).added
    topics = config.cluster.topics([settings.config_topic, *added])
    obstacle = topics[settings.config_topic].problem("Write")
    touched = _touched_overrides(planned)
    of_overrides = (t for each in after.overrides if each.name in touched for t in each.topics)
    tuned, hazards = forecast(planned), planned.hazards
    if isinstance(tuned, Problem):
        hazards, tuned = [*hazards, tuned], None
    return page(
        "plan",
        plan=planned,
        hazards=hazards,
        tuned=tuned,
        tuners_changes=tuned and tuned.policy is not after and changes_between(after, tuned.policy),
        wider_access=list(_wider_access(before, after)),
        planned_steps=draft.stored.steps if draft else (),
        back_to=request.args.get("to") or None,
        changes=changes_between(before, after),
        changes_nothing=bool(newest and newest.policy_id == after.id),
        not_routed=NOT_ROUTED,
        titles=_queue_titles(before, after),
        unseen_topics=[name for name in added if topics[name].hidden],
        touched=touched,
        sentences={
            each.name: override_sentence(each.spec, after.names) for each in after.overrides
        },
        mismatches={each.name: mismatch_sentences(each) for each in planned.mismatches},
        override_topics=list(dict.fromkeys(of_overrides)),
        obstacle=obstacle and as_clause(obstacle),
        again=again,
        most_partitions=_MOST_PARTITIONS,
    )


def _wider_access(before: Policy, after: Policy) -> Iterator[str]:
    provider = workspace().options.provider
    for group, grant in provider.grants.items() if provider else ():
        if grant.departments is None:
            continue
        nodes, overrides = gain(grant.departments, before, after)
        gained = [named(address(before.tree, node)) for node in nodes]
        gained += (f"the override “{name}”" for name in overrides)
        if gained:
            who = "Everyone who signs in" if group == EVERYONE else f"The group “{group}”"
            yield f"{who} will also be able to read the tickets of {listed(gained, 12)}."


def _touched_overrides(planned: Plan) -> set[str]:
    """Those that change, or whose tickets do."""
    changed = {each.subject for each in planned.changes if each.kind == "override"}
    return changed | {
        each.name for each in planned.overrides if each.moves or each.matches != each.matched_before
    }


def _queue_titles(*policies: Policy) -> dict[str, str]:
    """Each topic by the first node that it serves, or else by an override that sends to it."""
    settings = workspace().settings
    overrides = (each for policy in policies for each in reversed(policy.overrides))
    titles = {topic: f"queue of “{each.name}”" for each in overrides for topic in each.topics}
    for policy in policies:
        topics = destinations(policy, settings.topic_plan)
        firsts = {topic: place for place, topic in reversed(list(enumerate(topics)))}
        for topic, place in firsts.items():
            titles[topic] = "triage" if place == ROOT else address(policy.tree, place)
    return titles | {settings.dead_letters_topic: "cannot be routed", NOT_ROUTED: "nowhere"}


def _published(version: Version, draft: OpenDraft | None) -> ResponseReturnValue:
    space = workspace()
    if steps := request.form.getlist("step"):
        try:
            space.drafts.close(user(), steps, draft.edited if draft else None)
        except NotSentError as error:  # The policy is in force all the same.
            log.warning("a published draft was not emptied", cause=str(error))
    publication.wait_until_followed(space.config, version)
    return redirect(url_for("policy.history.version", at=version.address, did="published"), 303)
