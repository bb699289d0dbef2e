"""An explanation, put into words."""

from collections.abc import Iterator, Mapping
from typing import Any

from taxoroute.cli.views.text import columns, indented
from taxoroute.hierarchy.paths import join_path
from taxoroute.hierarchy.thresholds import threshold_text
from taxoroute.prose import counted
from taxoroute.tickets.steps import Step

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


def narrate(explanation: Mapping[str, Any]) -> Iterator[str]:
    if not explanation["decisions"]:
        yield f"{explanation['id']} has no decision in the ledger."
        yield ""
    if left_out := explanation["decisions_left_out"]:
        yield f"{explanation['id']} has {counted(left_out, 'earlier decision')} besides these."
        yield ""
    for decision in explanation["decisions"]:
        yield f"{explanation['id']} {_destination(decision)}"
        yield from indented(columns(_facts(decision)))
        yield ""
        if decision["steps"] is not None:
            yield from indented(_step_lines(decision["steps"]))
            yield ""
    if left_out := explanation["moves_left_out"]:
        yield f"{explanation['id']} has {counted(left_out, 'earlier move')} besides these."
        yield ""
    for move in explanation["moves"]:
        yield f"{explanation['id']} was moved" + (f" to {move['topic']}" if move["topic"] else "")
        yield from indented(columns(_move_facts(move)))
        yield ""
    if explanation["label"] is None:
        yield "No label yet."
    for kind in ("label", "complaint"):
        if sent := explanation[kind]:
            yield f"{kind.capitalize()}: {sent['label'] or '(withdrawn)'}, since {sent['time']}"


def place_text(path: list[str]) -> str:
    return join_path(path[1:]) or "triage"


def _move_facts(move: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield "from", place_text(move["from"])
    yield "to", place_text(move["to"]) if move["topic"] else join_path(move["to"])
    yield from ((name, move[name]) for name in ("by", "note", "time") if move[name])


def _destination(decision: Mapping[str, Any]) -> str:
    if decision["shadow"]:
        return f"was decided in shadow, and not sent to {decision['topic']}"
    return f"went to {decision['topic']}" if decision["topic"] else "was decided"


def _facts(decision: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    confidence = f"confidence {decision['confidence']:.4f}"
    if (path := decision["path"]) is None:
        yield "decision", confidence
    elif len(path) == 1:
        yield "decision", f"triage: it stayed at {path[0]}"
    else:
        threshold = threshold_text(decision["threshold"])
        yield "decision", f"{join_path(path[1:])}, {confidence} against {threshold}"
    yield "time", decision["time"]
    yield "policy", decision["policy"]
    yield "model", decision["model"]
    if decision["rule"] not in (None, "descend"):
        yield "rule", decision["rule"]
    if decision["max_depth"] is not None:
        yield "max depth", str(decision["max_depth"])
    yield "source", "{topic}, partition {partition}, offset {offset}".format_map(decision["source"])
    if decision["no_steps"]:
        yield "steps", f"not known: {decision['no_steps']}"
    if decision["outcome"]:
        yield "outcome", _OUTCOMES[decision["outcome"]]
    if decision["standing"] in _STANDINGS:
        yield "counted", _STANDINGS[decision["standing"]]


def _step_lines(steps: list[Step]) -> Iterator[str]:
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


def _result(step: Step) -> str:
    """`max_depth` and the other rules can part what clears from what is taken."""
    if step["taken"]:
        return "clears" if step["clears"] else "too low, but a node beneath it clears"
    return "clears, but is not taken" if step["clears"] else "too low"
