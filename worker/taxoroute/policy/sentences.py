"""An override in plain words, which suit both a terminal and a browser."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from taxoroute.hierarchy import ROOT, NameIndex
from taxoroute.hierarchy.paths import join_path
from taxoroute.hierarchy.thresholds import DEFAULT, NEVER, Threshold, Thresholds
from taxoroute.policy.forms import Budget
from taxoroute.policy.override_spec import OverrideSpec
from taxoroute.prose import counted, listed, stated_percent

MOST_LISTED = 8

_Naming = Callable[[str], str]


def override_sentence(spec: OverrideSpec, names: NameIndex | None = None) -> str:
    """With `names`, a node stands by its name, whatever id or alias the override has for it."""
    node = partial(node_words, names=names)
    conditions = [
        *(condition_words(field, written) for field, written in spec.when.fields.items()),
        *(probability_words(node(text), least) for text, least in spec.when.probability.items()),
    ]
    return f"If {' and '.join(conditions)}, {_joined(list(effect_words(spec, names)), 'and')}."


def condition_words(field: str, written: Any) -> str:
    """Of one field's condition, as the policy has it."""
    return f"{field_words(field)} {demand_words(written)}"


def demand_words(written: Any) -> str:
    """What a condition asks, to follow its field."""
    if not isinstance(written, dict):
        return f"is {_any_of(written)}"
    return " and ".join(_operator_words(*each) for each in written.items())


def probability_words(node: str, least: float) -> str:
    return f"the probability of {node} is at least {stated_percent(least)}"


def field_words(field: str) -> str:
    if field.startswith("header:"):
        return f"the header {field.removeprefix('header:')}"
    if field.startswith("key:"):
        return f"the key's {field.removeprefix('key:')}"
    return {"key": "the key", "": "the message"}.get(field, field)


def value_words(value: str | float | bool) -> str:
    """Text is in quotes, so that "7" is not taken for 7, and what cannot be seen is escaped."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        return str(value).removesuffix(".0")
    return f"“{''.join(each if each.isprintable() else ascii(each)[1:-1] for each in value)}”"


def node_words(text: str, names: NameIndex | None = None) -> str:
    if names is None or (node := names.find(text)) is None:
        return f"“{text}”"
    tree = names.tree
    if node == ROOT:
        return "triage"
    return f"“{join_path(tree.path(node)[1:]) if node in tree.namesakes else tree.name(node)}”"


def effect_words(spec: OverrideSpec, names: NameIndex | None = None) -> Iterator[str]:
    """A clause for each thing that it does."""
    node = partial(node_words, names=names)
    if spec.sets_node:
        yield f"send the ticket to {node(spec.to) if spec.to else 'triage'}"
    if spec.thresholds is not None:
        yield _thresholds_words(spec.thresholds, node)
    if spec.max_depth == 0:
        yield "leave the ticket in triage"
    elif spec.max_depth is not None:
        yield f"go at most {counted(spec.max_depth, 'level')} deep"
    if spec.budget:
        yield _budget_words(spec.budget, node)
    if spec.routes:
        routes = (f"{topic} for {node(text)}" for text, topic in spec.routes.items())
        yield f"use the topic {listed(routes, MOST_LISTED)}"
    if spec.topic:
        yield f"use the topic {spec.topic}{'' if spec.sets_node else ', even for triage'}"


def _operator_words(operator: str, operand: Any) -> str:
    if operator == "exists":
        return "is present" if operand else "is missing"
    if operator == "not":
        return f"is not {_any_of(operand)}"
    verb = {"at_least": "is at least", "below": "is below", "prefix": "starts with"}[operator]
    return f"{verb} {value_words(operand)}"


def _any_of(written: Any) -> str:
    values = written if isinstance(written, list) else [written]
    shown = list(map(value_words, values[:MOST_LISTED]))
    more = [f"{len(values) - len(shown):,} more"] if values[MOST_LISTED:] else []
    return _joined(shown + more, "or")


def _thresholds_words(thresholds: Thresholds, node: _Naming) -> str:
    own = dict(thresholds) if isinstance(thresholds, Mapping) else {DEFAULT: thresholds}
    usual = _threshold_words(own.pop(DEFAULT))
    others = listed(
        (f"{_threshold_words(own[text])} for {node(text)}" for text in own), MOST_LISTED
    )
    return f"use the threshold {usual}{f' ({others})' if others else ''}"


def _threshold_words(threshold: Threshold) -> str:
    return NEVER if isinstance(threshold, str) else stated_percent(threshold, 4)


def _budget_words(budget: Budget, node: _Naming) -> str:
    own = (f"{stated_percent(most)} in {node(text)}" for text, most in budget.departments.items())
    floor = budget.min_coverage
    terms = (
        listed(own, MOST_LISTED),
        budget.per_department and "in each department",
        budget.error == "department" and "counting only a wrong department",
        "hold" in budget.model_fields_set and f"{'' if budget.hold else 'not '}held by the tuner",
        floor is not None and f"routing at least {stated_percent(floor)}",
        budget.confidence is not None and f"{stated_percent(budget.confidence)} confidence",
    )
    remarks = "; ".join(term for term in terms if isinstance(term, str) and term)
    share = stated_percent(budget.max_error)
    return f"keep to an error budget of {share}{f' ({remarks})' if remarks else ''}"


def _joined(parts: list[str], word: str) -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if parts[1:] else parts[0]
