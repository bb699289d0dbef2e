"""Why a ticket went where it did, as plain data."""

import time
from typing import Any

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.kafka.reading import read_one
from taxoroute.ledger.join import Decision, HeldLabel, JoinState, Lifetimes
from taxoroute.messages import Decided, decide_outputs, id_text
from taxoroute.policy import Policy, destinations
from taxoroute.policy.history import History
from taxoroute.prose import moment
from taxoroute.registry import RegistryError
from taxoroute.router.batches import TopicRecords
from taxoroute.tickets.ledger import IdHistory, read_id_history
from taxoroute.tickets.moves import MOST_MOVES, PastMove, past_move
from taxoroute.tickets.steps import Step, explain_steps

_SAME_CONFIDENCE = 1e-6  # the ledger holds single precision


def look_up(config: ConfigTopic, id_: str) -> IdHistory:
    """Raises if the ledger holds nothing about the id."""
    for spelling in dict.fromkeys([id_text(id_), id_]):  # Release 0.1.0 stored 7.0 as it came.
        found = read_id_history(config.cluster, spelling, _lifetimes(config), MOST_MOVES)
        if found.decisions or found.state.label or found.state.complaint:
            return found
    raise TaxorouteError(
        f"{config.settings.ledger_topic} holds nothing about the id {id_!r}. Its output may not "
        "have been read yet, be older than the ledger, or be in `taxoroute dead-letters list`"
    )


def explain(config: ConfigTopic, id_: str) -> dict[str, Any]:
    lifetimes = _lifetimes(config)
    decisions, left_out, state, moves, moves_left_out = look_up(config, id_)
    history = config.history
    return {
        "id": id_,
        "decisions": [
            _as_the_ledger_holds_it(decision, _standing(decision, state, lifetimes))
            | under_its_policy(config, id_, decision)
            | judged(history, decision, state)
            for decision in decisions
        ],
        "decisions_left_out": left_out,
        "moves": [_move(past_move(config, *each)) for each in moves],
        "moves_left_out": moves_left_out,
        "label": _label(state.label),
        "complaint": _label(state.complaint),
    }


def _lifetimes(config: ConfigTopic) -> Lifetimes:
    return Lifetimes.of(config.settings.label_horizon, config.settings.label_wait)


def _move(move: PastMove) -> dict[str, Any]:
    return {
        "time": moment(move.at),
        "from": move.origin,
        "to": move.to,
        "topic": move.topic,
        "by": move.by,
        "note": move.note,
        "policy": move.policy,
    }


def _standing(decision: Decision, state: JoinState, lifetimes: Lifetimes) -> str:
    if decision.at + lifetimes.horizon <= time.time() * 1000:
        return "expired"
    return "counts" if decision in state.decisions else "replaced"


def _as_the_ledger_holds_it(decision: Decision, standing: str) -> dict[str, Any]:
    return {
        "time": moment(decision.at),
        "policy": decision.policy,
        "model": decision.model,
        "confidence": round(decision.confidence, 6),
        "source": {
            "topic": decision.topic,
            "partition": decision.partition,
            "offset": decision.offset,
        },
        "standing": standing,
    }


def under_its_policy(config: ConfigTopic, id_: str, decision: Decision) -> dict[str, Any]:
    unknown = dict.fromkeys(("path", "topic", "shadow", "threshold", "rule", "max_depth", "steps"))
    version = config.history.version(decision.policy)
    if version is None:
        return unknown | {"no_steps": "its policy is no longer on the config topic"}
    if version.refusal:
        return unknown | {"no_steps": f"its policy is refused here: {version.refusal}"}
    policy = version.policy
    model, place = policy.model(decision.model), decision.place
    known = unknown | {
        "path": policy.tree.path(place),
        "topic": destinations(policy, config.settings.topic_plan)[place],
        "shadow": model.shadow,
        "threshold": float(model.thresholds[place]) if place else None,
        "rule": policy.spec.rule,
        "max_depth": model.max_depth,
    }
    try:
        return known | {"steps": _steps(config, policy, id_, decision), "no_steps": None}
    except (BrokerError, RegistryError) as error:
        return known | {"no_steps": str(error)}


def _steps(config: ConfigTopic, policy: Policy, id_: str, decision: Decision) -> list[Step]:
    source, _, at = decide_again(config, policy, id_, decision)
    return explain_steps(policy, source.records)[at]


def decide_again(
    config: ConfigTopic, policy: Policy, id_: str, decision: Decision
) -> tuple[TopicRecords, Decided, int]:
    """The source record, its decisions, and the position of the very same one among them."""
    record = read_one(config.cluster, decision.topic, decision.partition, decision.offset)
    if record is None:
        raise BrokerError("the source record has expired")
    source = TopicRecords.of(decision.topic, [record], config.cluster.decoder)
    again = decide_outputs(policy, source.records)
    held = id_text(id_), decision.model, decision.place
    for at, made in enumerate(zip(again.ids, again.models, again.place, strict=True)):
        if made == held and abs(again.confidence[at] - decision.confidence) < _SAME_CONFIDENCE:
            return source, again, at
    raise BrokerError("another record now stands at the source position")


def judged(history: History, decision: Decision, state: JoinState) -> dict[str, str | None]:
    """By the scorer's own rule. A label whose policy is gone is read by the one that decided."""
    label = state.label
    if not (
        label and label.name and decision in state.decisions and history.knows(decision.policy)
    ):
        return {"outcome": None}
    label_policy = label.policy if history.knows(label.policy) else decision.policy
    verdict = history.verdict(decision.policy, decision.place, label.name, label_policy)
    return {"outcome": verdict.outcome.value if verdict else "unknown"}


def _label(label: HeldLabel | None) -> dict[str, str | None] | None:
    return None if label is None else {"label": label.name, "time": moment(label.at)}
