"""Carrying out a plan, unless someone else has changed the policy since it was made."""

from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.config_topic import HISTORY, ConfigTopic, publish_policy
from taxoroute.kafka.topics import create_for_publishing
from taxoroute.policy.history import same_but_tuning
from taxoroute.policy.version import TUNER, Version
from taxoroute.problems import Problem, ProblemKind
from taxoroute.publishing.plan import Plan

_MOST_ATTEMPTS = 5


class Ending(StrEnum):
    PUBLISHED = "published"
    ALREADY_IN_FORCE = "already_in_force"
    REFUSED = "refused"
    """The plan has refusals. Nothing was written."""
    OVERTAKEN = "overtaken"
    """Another policy took effect since the plan was made, and it stays in force."""


class Applied(NamedTuple):
    ending: Ending
    ruling: Version | None
    """The version in force when the topic was last read."""
    created_topics: list[str]


def apply(plan: Plan, *, author: str = "", note: str = "") -> Applied:
    """Create the missing topics and publish, if the policy in force is the one planned against."""
    config, history = plan.config, plan.config.history
    if plan.refusals:
        return Applied(Ending.REFUSED, history.ruling, [])
    if _is_tuners(plan, author) and not (
        plan.before and same_but_tuning(plan.before.document, plan.policy.document)
    ):
        raise TaxorouteError(
            f"the author {TUNER!r} may change only the thresholds of a policy that says `hold`, "
            "and under `learn` its calibration, since a rollback passes over its versions. "
            "Give another name with --author"
        )
    config.refresh()
    if (ending := _ending_without_writing(plan, author)) == Ending.OVERTAKEN:
        return Applied(Ending.OVERTAKEN, history.ruling, [])
    created = create_for_publishing(config.cluster, plan.missing_topics)
    ending = ending or _publish(plan, author, note)
    return Applied(ending, history.ruling, [topic.name for topic in created])


def _is_tuners(plan: Plan, author: str) -> bool:
    return author == TUNER and bool(plan.policy.held_series)


def _ending_without_writing(plan: Plan, author: str) -> Ending | None:
    """A person is not overtaken by a tuner, and a tuner is even by a refused policy."""
    history = plan.config.history
    if history.newest and history.newest.policy_id == plan.policy.id:
        return Ending.ALREADY_IN_FORCE
    if _is_tuners(plan, author):
        return None if history.newest == plan.ruling else Ending.OVERTAKEN
    expected = (plan.before and plan.before.id, plan.policy.id)
    for version in history.accepted():
        if version.policy_id in expected:
            return None
        if not version.by_tuner:
            return Ending.OVERTAKEN
    return Ending.OVERTAKEN if plan.before else None


def _publish(plan: Plan, author: str, note: str) -> Ending:
    """A race that is lost to a record which left the policy as it was is simply run again."""
    config = plan.config
    for _ in range(_MOST_ATTEMPTS):
        base = config.history.next_offsets.get(0, 0) - 1
        # A person's record is always whole, so that any publish mends a topic that lost records.
        short = config.short_form(plan.policy) if _is_tuners(plan, author) else None
        offset = publish_policy(
            config.cluster, plan.policy, author=author, note=note, base=base, short_form=short
        )
        if not _read_back(config, offset).lost:
            return Ending.PUBLISHED
        if ending := _ending_without_writing(plan, author):
            _echo_winner(config, base)
            return ending
    _echo_winner(config, base)
    cause = (
        f"policy {plan.policy.id} was not published: other records keep arriving on "
        f"{config.settings.config_topic}"
    )
    raise BrokerError(
        Problem(cause, ". See who sends them with ", HISTORY, kind=ProblemKind.UNCONFIRMED_POLICY)
    )


def _read_back(config: ConfigTopic, offset: int) -> Version:
    try:
        config.refresh()
        for version in reversed(config.history.versions):
            if (version.partition, version.offset) == (0, offset):
                return version
        raise BrokerError("the topic has lost it")
    except BrokerError as error:
        lead = "the policy was written, but could not be read back: "
        advice = ". See whether it took effect with ", HISTORY
        problem = error.problem.within(lead, *advice, kind=ProblemKind.UNCONFIRMED_POLICY)
        raise BrokerError(problem) from None


def _echo_winner(config: ConfigTopic, lost_base: int) -> None:
    """Never leave a loser as the newest record: in a mirror of the topic it would rule.

    The copy has the loser's base, so it loses too, and cannot undo a policy that comes meanwhile.
    """
    with suppress(BrokerError):  # The race is settled whether or not this succeeds.
        for _ in range(_MOST_ATTEMPTS):
            ruling, versions = config.history.ruling, config.history.versions
            newest = next((each for each in reversed(versions) if not each.refusal), None)
            if not (ruling and newest) or newest.policy_id == ruling.policy_id:
                return
            publish_policy(
                config.cluster,
                ruling.policy,
                author=ruling.author,
                note=ruling.note,
                base=lost_base,
                echo=True,
            )
            config.refresh()
