"""The fields of an override's form, from its terms and back.

A row is one value in each of several fields of the same name. One that is left empty says nothing.
"""

from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from werkzeug.datastructures import MultiDict

from taxoroute.console.pages.policy.percentages import (
    typed_budget,
    typed_share,
    typed_threshold,
)
from taxoroute.console.pages.policy.typed_values import spelt, typed_values
from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy.thresholds import NEVER
from taxoroute.messages.fields import is_number
from taxoroute.policy.edits.kinds import NodeRef
from taxoroute.policy.edits.override_terms import Terms, is_same, without_empty
from taxoroute.policy.forms import LEGAL_TOPIC
from taxoroute.policy.override_spec import MAX_OVERRIDE_NAME_LENGTH

Fields = MultiDict[str, str]

TESTS = {
    "is": "is",
    "not": "is not",
    "at_least": "is at least",
    "below": "is below",
    "prefix": "starts with",
    "exists": "is there",
    "missing": "is missing",
}
_LIMITS = ("thresholds", "max_depth", "budget")


def fields_of(terms: Terms) -> Fields:
    budget = terms.get("budget", {})
    fields = Fields(
        {
            "name": terms.get("name", ""),
            "to": terms.get("to", ""),
            "max_depth": str(int(terms["max_depth"])) if "max_depth" in terms else "",
            "max_error": _exact(budget.get("max_error")),
            "min_coverage": _exact(budget.get("min_coverage")),
            "error": budget.get("error", "node"),
            "per_department": "on" if budget.get("per_department") else "",
            "hold": {True: "yes", False: "no", None: ""}[budget.get("hold")],
        }
    )
    for place, condition in terms.get("fields", {}).items():
        for test, value in _tests(condition):
            fields.update({"field": spelt(place), "test": test, "value": value})
    for term in ("probability", "thresholds", "departments"):
        for node, share in terms.get(term, {}).items():
            text = NEVER if share == NEVER else _exact(share)
            fields.update({f"{term}.node": node, term: text})
    queues = terms.get("routes", {}) | ({"": terms["topic"]} if "topic" in terms else {})
    for node, topic in queues.items():
        fields.update({"routes.node": node, "routes": topic})
    return fields


def changed_terms(fields: Fields, drawn: Terms, root: NodeRef) -> Terms:
    """Only what differs from the terms that the form was drawn with, so the rest stays exact."""
    before, after = _terms_in(fields_of(drawn)) if drawn else {}, _terms_in(fields)
    if after.keys() != before.keys():
        _refuse_senseless(after)
    if root not in after.get("thresholds", [root]):
        raise TaxorouteError("Say also how sure the model must be of any other category.")
    terms = before | after
    return {t: after.get(t) for t in terms if not is_same(before.get(t), after.get(t))}


def rows(fields: Fields, *names: str) -> list[tuple[str, ...]]:
    return list(zip(*map(fields.getlist, names), strict=False))


def _tests(condition: Any) -> Iterator[tuple[str, str]]:
    for test, value in condition.items() if isinstance(condition, dict) else [("is", condition)]:
        if test == "exists":
            yield "exists" if value else "missing", ""
        else:
            yield test, spelt(value)


def _exact(share: float | None) -> str:
    """A percentage that reads back as the same number. A small one has its sign, or is refused."""
    if share is None:
        return ""
    text = f"{Decimal(repr(share)).scaleb(2).normalize():f}"
    return f"{text}%" if 0 < share <= 0.01 else text


def _terms_in(fields: Fields) -> Terms:
    queues = _by_node(fields, "routes", _topic)
    if not 0 < len(name := fields["name"].strip()) <= MAX_OVERRIDE_NAME_LENGTH:
        raise TaxorouteError(f"Give it a name of up to {MAX_OVERRIDE_NAME_LENGTH} characters.")
    depth = fields["max_depth"].strip()
    if depth and not (depth.isascii() and depth.isdigit() and len(depth) < 9):
        raise TaxorouteError("Write the deepest level as a whole number. Departments are level 1.")
    return without_empty(
        {
            "name": name,
            "fields": _conditions(fields),
            "probability": _by_node(fields, "probability", _probability),
            "to": fields["to"] or None,
            "thresholds": _by_node(fields, "thresholds", typed_threshold),
            "max_depth": int(depth) if depth else None,
            "budget": _budget(fields),
            "departments": _by_node(fields, "departments", _department_budget),
            "topic": queues.pop("", None),
            "routes": queues,
        }
    )


def _conditions(fields: Fields) -> dict[str, Any]:
    tests: dict[str, dict[str, Any]] = {}
    for field, test, text in rows(fields, "field", "test", "value"):
        if not (field.strip() or text.strip()):
            continue
        place = _place(field)
        own, key = tests.setdefault(place, {}), "exists" if test == "missing" else test
        if key in own or (own and "is" in (key, *own)):
            raise TaxorouteError(
                f"The conditions on {place} contradict or repeat each other. "
                "For several values, write them in one condition, with commas between."
            )
        own[key] = _value(place, test, text)
        if own.keys() >= {"at_least", "below"} and own["at_least"] >= own["below"]:
            raise TaxorouteError(f"No number meets both conditions on {place}. Change one of them.")
    return {place: own.get("is", own) for place, own in tests.items()}


def _place(text: str) -> str:
    """`customer/tier` is /customer/tier."""
    places = typed_values(text, all_text=True)
    if len(places) != 1:
        raise TaxorouteError("Name one field in each condition, such as /lang or /customer/tier.")
    place: str = places[0]
    is_whole = place == "key" or place.startswith(("/", "key:", "header:"))
    return place if is_whole else f"/{place}"


def _value(place: str, test: str, text: str) -> Any:
    if test in ("exists", "missing"):
        return test == "exists"
    values = typed_values(text, all_text=test == "prefix")
    if test in ("at_least", "below") and (len(values) != 1 or not is_number(values[0])):
        raise TaxorouteError(f"After “{place} {TESTS[test]}”, write one number, such as 99.5.")
    if not values:
        raise TaxorouteError(f"After “{place} {TESTS.get(test, 'is')}”, write a value.")
    if test == "prefix" and values[1:]:
        raise TaxorouteError(
            f"Write one text that {place} starts with, in quotes if it has commas."
        )
    return values if values[1:] else values[0]


def _by_node(fields: Fields, term: str, read: Callable[[str], object]) -> dict[str, object]:
    given = [(node, text) for node, text in rows(fields, f"{term}.node", term) if text.strip()]
    if len(dict(given)) < len(given):
        raise TaxorouteError("Two lines of one kind are for the same tickets. Remove one of them.")
    if term != "routes" and "" in dict(given):
        raise TaxorouteError("A line has a percentage and no category. Choose one from its list.")
    if term == "probability" and {*fields.getlist("probability.node")} - {"", *dict(given)}:
        raise TaxorouteError("Write how likely the category must be, or remove that line.")
    return {node: read(text) for node, text in given}


def _probability(text: str) -> float | None:
    return typed_share(text, "The likelihood")


def _department_budget(text: str) -> float | None:
    return typed_budget(text, "A department's budget")


def _topic(text: str) -> str:
    if not LEGAL_TOPIC.fullmatch(text.strip()):
        raise TaxorouteError("A queue's name may hold only English letters, digits and . _ -")
    return text.strip()


def _budget(fields: Fields) -> Terms | None:
    rest = without_empty(
        {
            "error": None if fields["error"] == "node" else fields["error"],
            "per_department": bool(fields.get("per_department")) or None,
            "hold": {"yes": True, "no": False}.get(fields["hold"]),
            "min_coverage": typed_share(fields["min_coverage"], "The least share to route"),
        }
    )
    most = typed_budget(fields["max_error"], "The budget")
    return None if most is None else {"max_error": most} | rest


def _refuse_senseless(terms: Terms) -> None:
    if not terms.keys() & {"fields", "probability"}:
        raise TaxorouteError("Say when the override applies: fill in at least one condition.")
    if not terms.keys() & {"to", "routes", "topic", *_LIMITS}:
        raise TaxorouteError("Say what the override does: give it a queue, a category or a limit.")
    if "to" in terms and terms.keys() & _LIMITS:
        raise TaxorouteError(
            "An override that decides the category itself has no use for thresholds, a depth or a "
            "budget. Empty those, or leave the category to the model."
        )
    if terms.keys() >= {"topic", "routes"}:
        raise TaxorouteError(
            "Choose a queue for all of its tickets, or queues for some. For both, add a second "
            "override after this one."
        )
    if "departments" in terms and "budget" not in terms:
        raise TaxorouteError("Say first how many of this override's tickets may be wrong in all.")
