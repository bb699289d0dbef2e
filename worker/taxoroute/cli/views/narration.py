"""A ticket's account, in words and as JSON."""

from collections.abc import Iterator
from typing import Any

from taxoroute.cli.views.text import columns, indented
from taxoroute.hierarchy.paths import join_path
from taxoroute.hierarchy.thresholds import threshold_text
from taxoroute.ledger.join import HeldLabel
from taxoroute.prose import counted, moment, stated_percent
from taxoroute.tickets.account import (
    TicketAccount,
    TicketDecision,
    TicketMove,
    TicketOverride,
    TicketShare,
)
from taxoroute.tickets.answers import Answer, OwnAndLearned
from taxoroute.tickets.reasons import Reasons
from taxoroute.tickets.steps import DecisionStep

_STANDINGS = {
    "replaced": "no: a newer output of this model has replaced it",
    "expired": "no longer: it is past the label horizon",
}
_OUTCOMES = {
    "correct": "correct",
    "wrong_department": "wrong_department: the label is in another department",
    "wrong_within": "wrong_within: the right department, but off the label's path",
    "undecided": "undecided: the label does not go as deep as the decision",
    "unknown": "unknown: the policy lacks the label's class, so it is not scored",
}


def narrate(account: TicketAccount, reasons: list[Reasons]) -> Iterator[str]:
    """`reasons` has those of each decision."""
    if not account.decisions:
        yield f"{account.id} has no decision in the ledger."
        yield ""
    if left_out := account.decisions_left_out:
        yield f"{account.id} has {counted(left_out, 'earlier decision')} besides these."
        yield ""
    for decision, own in zip(account.decisions, reasons, strict=True):
        yield f"{account.id} {_destination(decision)}"
        yield from indented(columns(_facts(decision, own)))
        yield ""
        if own.steps:
            yield from indented(_step_lines(own.steps))
            yield ""
    if left_out := account.moves_left_out:
        yield f"{account.id} has {counted(left_out, 'earlier move')} besides these."
        yield ""
    for move in account.moves:
        yield f"{account.id} was moved" + (f" to {move.topic}" if move.topic else "")
        yield from indented(columns(_move_facts(move)))
        yield ""
    if account.is_undelivered and any(each.share for each in account.decisions):
        yield "No answer has routed it. Under a live policy, `taxoroute reassign --unrouted` does."
    yield f"Label: {_label_text(account.label)}" if account.label else "No label yet."
    for label in account.other_labels:
        yield f"Other label, which does not count: {_label_text(label)}"
    if account.complaint and not account.complaint_is_a_move:
        yield f"Complaint: {_label_text(account.complaint)}"


def account_json(id_: str, account: TicketAccount, reasons: list[Reasons]) -> dict[str, Any]:
    """`id_` is the id as it was asked for."""
    decisions = zip(account.decisions, reasons, strict=True)
    return {
        "id": id_,
        "decisions": [_decision_json(*each) for each in decisions],
        "decisions_left_out": account.decisions_left_out,
        "moves": list(map(_move_json, account.moves)),
        "moves_left_out": account.moves_left_out,
        "label": _label_json(account.label),
        "other_labels": list(map(_label_json, account.other_labels)),
        "complaint": _label_json(account.complaint),
    }


def place_text(path: list[str]) -> str:
    return join_path(path[1:]) or "triage"


def _label_text(label: HeldLabel) -> str:
    source = f", from the source {label.source}" if label.source else ""
    return f"{label.name or '(withdrawn)'}, since {moment(label.at)}{source}"


def _move_facts(move: TicketMove) -> Iterator[tuple[str, str]]:
    yield "from", place_text(move.origin)
    yield "to", place_text(move.path) if move.path else move.node
    if move.override:
        yield "override", f"{move.override} set the topic"
    if move.by:
        yield "by", move.by
    if move.note:
        yield "note", move.note
    yield "time", moment(move.at)


def _destination(decision: TicketDecision) -> str:
    if decision.is_shadow:
        return "was decided in shadow, and not sent" + (
            f" to {decision.topic}" if decision.topic else ""
        )
    return f"went to {decision.topic}" if decision.topic else "was decided"


def _facts(decision: TicketDecision, reasons: Reasons) -> Iterator[tuple[str, str]]:
    held = decision.held
    confidence = f"confidence {held.confidence:.4f}"
    if reasons.threshold is not None:
        confidence += f" against {threshold_text(reasons.threshold)}"
    if (path := decision.path) is None:
        yield "decision", confidence
    elif any("node" in each.effects for each in decision.overrides):
        yield "decision", place_text(path) + (f", {confidence}" if path[1:] else "")
    elif len(path) == 1:
        yield "decision", f"triage: it stayed at {path[0]}"
    else:
        yield "decision", f"{place_text(path)}, {confidence}"
    for name, effects in decision.overrides:
        yield "override", f"{name} set the {' and the '.join(effects)}"
        yield from (("", each.words) for each in (reasons.conditions or {}).get(name, ()))
    if reasons.answers:
        yield from _answer_facts(reasons.answers)
    yield "time", moment(held.at)
    yield "policy", held.policy
    yield "model", held.model
    if decision.share:
        yield "share", _share_text(decision.share)
    if reasons.rule and reasons.rule != "descend":
        yield "rule", reasons.rule
    if reasons.max_depth is not None:
        yield "max depth", str(reasons.max_depth)
    yield "source", f"{held.topic}, partition {held.partition}, offset {held.offset}"
    if reasons.no_steps:
        yield "steps", f"not known: {reasons.no_steps}"
    if decision.outcome:
        yield "outcome", _OUTCOMES[decision.outcome]
    if decision.standing in _STANDINGS:
        yield "counted", _STANDINGS[decision.standing]


def _share_text(share: TicketShare) -> str:
    part = f"the {stated_percent(share.share)} that {share.model} routes"
    return f"the id is {'among' if share.has_id else 'not among'} {part}"


def _answer_facts(answers: OwnAndLearned) -> Iterator[tuple[str, str]]:
    def place(answer: Answer) -> str:
        return place_text(answer.path) if answer.path else "a class that the taxonomy lacks"

    own, learned, out_of_scope = answers
    yield "own answer", f"{place(own)}, score {own.probability:.4f}"
    leaf = f"{place(learned)}, probability {learned.probability:.4f}"
    if answers.is_out_of_scope:
        leaf = f"out of scope, probability {out_of_scope:.4f}; else {leaf}"
    yield "learned answer", leaf


def _step_lines(steps: list[DecisionStep]) -> Iterator[str]:
    rows = (
        (
            step["node"],
            f"{step['confidence']:.4f}",
            threshold_text(step["threshold"]),
            _result(step),
        )
        for step in steps
    )
    return columns([("step", "probability", "threshold", ""), *rows], right=[1, 2])


def _result(step: DecisionStep) -> str:
    """`max_depth` and the other rules can part what clears from what is taken."""
    if step["taken"]:
        return "clears" if step["clears"] else "too low, but a node beneath it clears"
    return "clears, but is not taken" if step["clears"] else "too low"


def _decision_json(decision: TicketDecision, reasons: Reasons) -> dict[str, Any]:
    held = decision.held
    return {
        "time": moment(held.at),
        "policy": held.policy,
        "model": held.model,
        "confidence": round(held.confidence, 6),
        "source": {"topic": held.topic, "partition": held.partition, "offset": held.offset},
        "standing": decision.standing,
        "path": decision.path,
        "topic": decision.topic,
        "shadow": decision.is_shadow,
        "threshold": reasons.threshold,
        "rule": reasons.rule,
        "max_depth": reasons.max_depth,
        "steps": reasons.steps,
        "no_steps": reasons.no_steps,
        "outcome": decision.outcome,
        "answers": _answers_json(reasons.answers) if reasons.answers else None,
        "overrides": [_override_json(each, reasons) for each in decision.overrides],
        "share": decision.share._asdict() if decision.share else None,
    }


def _override_json(override: TicketOverride, reasons: Reasons) -> dict[str, Any]:
    met = (reasons.conditions or {}).get(override.name)
    return override._asdict() | {"conditions": [each._asdict() for each in met] if met else None}


def _answers_json(answers: OwnAndLearned) -> dict[str, Any]:
    own, learned, out_of_scope = answers
    return {
        "own": {"path": own.path, "score": round(own.probability, 6)},
        "learned": {"path": learned.path, "probability": round(learned.probability, 6)},
        "out_of_scope": round(out_of_scope, 6),
    }


def _move_json(move: TicketMove) -> dict[str, Any]:
    return {
        "time": moment(move.at),
        "from": move.origin,
        "to": move.path or [move.node],
        "topic": move.topic,
        "by": move.by,
        "note": move.note,
        "policy": move.policy,
        "override": move.override,
    }


def _label_json(label: HeldLabel | None) -> dict[str, str | None] | None:
    if label is None:
        return None
    return {"label": label.name, "time": moment(label.at), "source": label.source or None}
