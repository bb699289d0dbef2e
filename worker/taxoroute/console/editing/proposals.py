"""Publishing a draft or a rollback, by the same `plan` and `apply` as the commands."""

import time
from collections.abc import Collection
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from taxoroute.console.editing.drafts import Desk
from taxoroute.console.editing.remedies import for_browser
from taxoroute.console.editing.wording import summary
from taxoroute.console.users import User
from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.names import fold
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.policy import destinations
from taxoroute.policy.differences import address as path_of
from taxoroute.policy.history import History
from taxoroute.policy.version import TUNER, Version
from taxoroute.prose import counted, listed
from taxoroute.publishing.applying import Ending, apply
from taxoroute.publishing.guard import topics_in_use
from taxoroute.publishing.planning import Plan, plan
from taxoroute.publishing.replay import NOT_ROUTED
from taxoroute.publishing.rollback import plan_rollback, rollback_note

PREVIOUS = "previous"
"""In place of an id: the policy before a person's last change."""

_FOLLOW_SECONDS = 5
_LONGEST_NOTE = 500


class Proposal(NamedTuple):
    plan: Plan
    desk: Desk | None
    """None for a rollback."""
    back_to: str | None
    unseen_topics: list[str]
    """New destinations of which Kafka does not tell this user whether they exist."""
    obstacle: str | None

    @property
    def seal(self) -> str:
        """What the user was shown. It holds for as long as neither policy changes."""
        assert self.plan.ruling is not None
        return f"{self.plan.policy.id} {self.plan.ruling.address}"

    @property
    def changes_nothing(self) -> bool:
        newest = self.plan.config.history.newest
        return bool(newest and newest.policy_id == self.plan.policy.id)

    def queue_titles(self) -> dict[str, str]:
        """Each topic by the first node that it serves."""
        settings, titles = self.plan.config.settings, {}
        for policy in filter(None, (self.plan.before, self.plan.policy)):
            topics = destinations(policy, settings.topic_plan)
            firsts = {topic: place for place, topic in reversed(list(enumerate(topics)))}
            for topic, place in firsts.items():
                titles[topic] = "triage" if place == ROOT else path_of(policy.tree, place)
        return titles | {settings.dead_letters_topic: "cannot be routed", NOT_ROUTED: "nowhere"}


def propose_draft(config: ConfigTopic, desk: Desk, partitions: int | None) -> Proposal:
    return _checked(plan(config, desk.outcome.policy, partitions=partitions), desk, None)


def propose_rollback(config: ConfigTopic, to: str) -> Proposal:
    return _checked(plan_rollback(config, None if to == PREVIOUS else to), None, to)


def _checked(planned: Plan, desk: Desk | None, back_to: str | None) -> Proposal:
    cluster, settings = planned.config.cluster, planned.config.settings
    added = topics_in_use(planned.policy, settings.topic_plan)
    added -= topics_in_use(planned.before, settings.topic_plan) if planned.before else set()
    found = cluster.topics([settings.config_topic, *added])
    unseen = sorted(name for name in added if found[name].hidden)
    return Proposal(planned, desk, back_to, unseen, found[settings.config_topic].obstacle("Write"))


def author_of(user: User) -> str:
    """Anyone may sign in under any name, but a rollback passes over the tuner's versions."""
    return f"{user.name} (a person)" if fold(user.name) == TUNER else user.name


def published_since(history: History, seal: str, user: User) -> Version | None:
    """The version that an earlier sending of the same form has published."""
    policy_id, _, shown = seal.partition(" ")
    newer = takewhile(lambda each: each.address != shown, reversed(history.versions))
    own = (each for each in newer if each.author == author_of(user) and not each.lost)
    return next((each for each in own if each.policy_id == policy_id), None)


def publish(
    proposal: Proposal, user: User, reason: str, accepted: Collection[str]
) -> Version | None:
    """The version as Kafka has it. None if the plan is refused, or someone else was first."""
    planned, history = proposal.plan, proposal.plan.config.history
    reason = " ".join(reason.split())
    if proposal.desk:
        steps = proposal.desk.outcome.sentences.values()
        note = reason or summary([sentence for step in steps for sentence in step])
    else:
        note = rollback_note(
            history, None if proposal.back_to == PREVIOUS else proposal.back_to, reason
        )
    refusals = [each for each in planned.refusals if each.kind not in accepted]
    try:
        applied = apply(
            replace(planned, refusals=refusals), author=author_of(user), note=note[:_LONGEST_NOTE]
        )
    except BrokerError as error:
        raise _failure(planned, error) from None
    return applied.ruling if applied.ending in (Ending.PUBLISHED, Ending.ALREADY_IN_FORCE) else None


def wait_until_followed(config: LiveConfig, version: Version) -> None:
    """So that the next page shows it. If Kafka is slow, that page waits instead."""
    deadline = time.monotonic() + _FOLLOW_SECONDS
    while version not in config.history.versions[-100:] and time.monotonic() < deadline:
        time.sleep(0.02)


def _failure(planned: Plan, error: BrokerError) -> TaxorouteError:
    cause = for_browser(str(error))
    if not str(error).startswith("cannot create"):
        return BrokerError(
            f"Kafka did not confirm this. Try again, which cannot publish twice. {cause}"
        )
    optional = planned.config.settings.optional_topics
    needed = [each for each in planned.missing_topics if each.name not in optional]
    wanted = (
        f"{listed([each.name for each in needed if each.partitions == count], 20)}, "
        f"with {counted(count, 'partition')}"
        for count in sorted({each.partitions for each in needed})
    )
    return BrokerError(
        f"Nothing was published, because the console could not create a queue. Ask whoever runs "
        f"Kafka to create {', and '.join(wanted)}, and then publish again. {cause}"
    )
