"""Going back to an earlier policy."""

from collections.abc import Collection

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.policy.calibrations import dropped_learning
from taxoroute.policy.history import History
from taxoroute.policy.version import Version
from taxoroute.problems import Problem, ProblemKind
from taxoroute.publishing.guard import routes_nothing
from taxoroute.publishing.plan import Plan, Risk, plan


def plan_rollback(
    config: ConfigTopic, policy_id: str | None = None, *, accepted: Collection[Risk] = ()
) -> Plan:
    """Plan to restore an earlier policy, by default the one before a person's last change.

    The topics of the live policy just before are taken as agreed, so that a change is undone in
    one command. Whoever read the topics of an older one may be long gone.
    """
    in_force, (undone, restored) = config.in_force(), _undoing(config.history)
    previous = restored.policy if restored else None
    policy = previous if policy_id is None else config.by_id(policy_id)
    if policy is None:
        cause = f"policy {undone.policy_id} is the first: there is none to go back to"
        if undone.policy_id == in_force.id:
            raise TaxorouteError(cause)
        advice = ". To undo the tuner's moves since, give that id"
        raise TaxorouteError(Problem(cause, advice, kind=ProblemKind.ONLY_TUNER_TO_UNDO))
    if previous and previous.id == policy.id and not routes_nothing(policy):
        accepted = {*accepted, Risk.TOPIC_CHANGE}
    return plan(config, policy, accepted=accepted)


def rollback_note(history: History, policy_id: str | None, reason: str) -> str:
    """For the version that `plan_rollback` makes of this id."""
    left = history.newest if policy_id else _undoing(history)[0]
    undone = (left and left.policy_id) or "a refused record"
    return f"rollback from {undone}" + (f": {reason}" if reason else "")


def _undoing(history: History) -> tuple[Version, Version | None]:
    """What is undone, and what is restored.

    It is a refused newest version, or else a person's last change. Where that is the first policy,
    it is what the tuner has learned since.
    """
    newest, ruling, persons = history.newest, history.ruling, history.persons_version
    assert newest is not None
    undone = newest if newest.refusal or not persons else persons
    earlier = history.accepted(before=undone)
    restored = next((each for each in earlier if each.policy_id != undone.policy_id), None)
    if ruling and not restored and dropped_learning(ruling.document(), undone.document()):
        return ruling, undone
    return undone, restored
