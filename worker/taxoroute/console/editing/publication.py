"""Publishing a draft or a rollback, by the same `plan` and `apply` as the commands."""

import time
from collections.abc import Collection
from dataclasses import replace
from itertools import takewhile

from taxoroute.console.problems import for_browser
from taxoroute.console.users import User
from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy.names import fold
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.policy.history import History
from taxoroute.policy.version import TUNER, Version
from taxoroute.problems import ProblemKind
from taxoroute.prose import counted, listed
from taxoroute.publishing.plan import Plan
from taxoroute.publishing.publication import Ending, apply

_FOLLOW_SECONDS = 5
_LONGEST_NOTE = 500


def author_of(user: User) -> str:
    """Anyone may sign in under any name, but a rollback passes over the tuner's versions."""
    return f"{user.name} (a person)" if fold(user.name) == TUNER else user.name


def published_since(history: History, policy_id: str, ruling: str, user: User) -> Version | None:
    """What an earlier sending of a form published, since the version at the address `ruling`."""
    newer = takewhile(lambda each: each.address != ruling, reversed(history.versions))
    own = (each for each in newer if each.author == author_of(user) and not each.lost)
    return next((each for each in own if each.policy_id == policy_id), None)


def publish(planned: Plan, user: User, note: str, accepted: Collection[str]) -> Version | None:
    """The version as Kafka has it. None if the plan is refused, or someone else was first."""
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
    cause = for_browser(error)
    if error.problem.kind is not ProblemKind.TOPIC_NOT_CREATED:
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
