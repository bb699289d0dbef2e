"""A reassignment on the ledger, read by the policy that it was delivered under."""

from typing import NamedTuple

from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.ledger import Move
from taxoroute.policy import destinations

MOST_MOVES = 100


class PastMove(NamedTuple):
    at: int
    policy: str
    origin: list[str]
    to: list[str]
    """Only the node, where its policy is gone."""
    topic: str | None
    by: str | None
    note: str | None


def past_move(
    config: ConfigTopic, at: int, policy_id: str, name: str | None, move: Move
) -> PastMove:
    to, topic = [name or ""], None
    if (version := config.history.version(policy_id)) and not version.refusal:
        policy = version.policy
        to = policy.tree.path(move.place)
        topic = destinations(policy, config.settings.topic_plan)[move.place]
    return PastMove(at, policy_id, move.origin, to, topic, move.by, move.note)
