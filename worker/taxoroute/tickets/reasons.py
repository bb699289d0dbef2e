"""Why a decision came out as it did. The steps take the model's output, which is read again."""

from typing import NamedTuple

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.reading import read_one
from taxoroute.ledger.join import Decision
from taxoroute.messages import Decided, decide_outputs, id_text
from taxoroute.policy import Policy
from taxoroute.policy.history import History
from taxoroute.problems import ProblemKind
from taxoroute.publishing.recent_fields import OutputFields
from taxoroute.registry import RegistryError
from taxoroute.router.batches import TopicRecords
from taxoroute.tickets.answers import OwnAndLearned, compare_answers, gives_learned_answers
from taxoroute.tickets.conditions import MetCondition, met_conditions
from taxoroute.tickets.steps import DecisionStep, explain_steps

_SAME_CONFIDENCE = 1e-6  # the ledger holds single precision


class GoneError(TaxorouteError):
    """Kafka no longer gives a record or a policy. It has the cause alone, without a remedy."""


UNAVAILABLE = (GoneError, BrokerError, RegistryError)
"""What reading a ticket's records again can raise."""


class Reasons(NamedTuple):
    """What needs a policy that is gone or refused is None."""

    threshold: float | None = None
    """Of the decided node. Triage has none, and nor has a node that an override set."""
    rule: str | None = None
    max_depth: int | None = None
    steps: list[DecisionStep] | None = None
    no_steps: str | None = None
    """Why there are none."""
    is_learned: bool = False
    """Whether the probabilities are a Dirichlet calibration's, which may overrule the model."""
    answers: OwnAndLearned | None = None
    """Only then, and like the steps only while the output can be read."""
    conditions: dict[str, list[MetCondition]] | None = None
    """Likewise, by the name of each override that took effect. They quote the ticket."""


def read_reasons(cluster: Cluster, history: History, id_: str, decision: Decision) -> Reasons:
    reasons = Reasons()
    try:
        policy = policy_of(history, decision)
        by_node, by_limits, _ = winners = list(
            map(policy.override_at, decision.overrides or (0, 0, 0))
        )
        model = policy.limited(policy.model(decision.model), by_limits)
        threshold = float(model.thresholds[decision.place]) if decision.place else None
        is_learned = gives_learned_answers(model)
        reasons = Reasons(is_learned=is_learned)
        if by_node is None:
            reasons = Reasons(threshold, policy.spec.rule, model.max_depth, is_learned=is_learned)
        source, _, at = decide_again(cluster, policy, id_, decision)
    except UNAVAILABLE as error:
        return reasons._replace(no_steps=cause_of(error))
    answers = compare_answers(policy, source.records, at) if is_learned else None
    steps, fields = explain_steps(policy, source.records)[at], OutputFields(policy, source.records)
    conditions = {each.name: met_conditions(each, fields, at) for each in winners if each}
    return reasons._replace(steps=steps, answers=answers, conditions=conditions)


def cause_of(error: TaxorouteError) -> str:
    """Creating a missing topic would bring no record back, so that advice is left out."""
    problem = error.problem
    return problem.cause if problem.kind is ProblemKind.MISSING_TOPIC else str(problem)


def policy_of(history: History, decision: Decision) -> Policy:
    version = history.version(decision.policy)
    if version is None:
        raise GoneError("its policy is no longer on the config topic")
    if version.refusal:
        raise GoneError(f"its policy is refused here: {version.refusal}")
    return version.policy


def decide_again(
    cluster: Cluster, policy: Policy, id_: str, decision: Decision
) -> tuple[TopicRecords, Decided, int]:
    """The source record, its decisions, and the position of the very same one among them."""
    record = read_one(cluster, decision.topic, decision.partition, decision.offset)
    if record is None:
        raise GoneError("the source record has expired")
    source = TopicRecords.of(decision.topic, [record], cluster.decoder)
    again = decide_outputs(policy, source.records)
    held = id_text(id_), decision.model, decision.place
    for at, made in enumerate(zip(again.ids, again.models, again.place, strict=True)):
        if made == held and abs(again.confidence[at] - decision.confidence) < _SAME_CONFIDENCE:
            return source, again, at
    raise GoneError("another record now stands at the source position")
