"""The batch path against a plain reading of the rules for overrides, one ticket at a time."""

import json
import random
import re
from contextlib import nullcontext
from unittest import mock

import pytest

from taxoroute.messages import Records, RoutedEncoder, decide_outputs, read_outputs
from taxoroute.messages.layout import Layout
from taxoroute.messages.typed_layout import TypedLayout
from taxoroute.messages.typed_pointers import TypedPointers
from taxoroute.policy import Policy
from taxoroute.policy.destinations import TopicMap
from taxoroute.policy.override_order import hidden_overrides
from tests.changes.help_desk import PLAN
from tests.messages import commands
from tests.messages.batches import CLASSES, EDGES, policy, route, routed
from tests.messages.test_fast_path import ODD_FIELDS
from tests.support.messages import output, records

PARENT = {child: parent for parent, children in EDGES.items() for child in children}
NODES = ["IT", *PARENT]
TEXTS, NUMBERS = ["de", "de-AT", "d", "", "1", "true", "é"], [0, 1, 1.0, -2, 2.5, 1000, 2**53 - 1]
SENT = [*TEXTS, *NUMBERS, "fr", "de-CH", True, False, None, 999.5, 2**53 + 1, -(10**30), 7]
SENT += [["de"], [1, "de"], {"tier": "de"}, {"0": 1}]
BYTES = [None, b"", b"de", b"de-CH", b"1", b"1.0", b"01", b"1e3", b"true", b"\xff", b'{"a":1}']
POINTERS = ["/lang", "/amount", "/customer/tier", "/customer", "/lang/0", '/a"b', "/data/zone"]
OUTSIDE = ["key", "key:/a", "header:lang"]
LAYOUTS = {
    "a map": ({}, lambda scores, fields: fields | {"probabilities": scores}),
    "nested": (
        {"scores": "/data/p", "classes": CLASSES},
        lambda scores, fields: fields | {"data": fields["data"] | {"p": list(scores.values())}},
    ),
    "each": ({"each": "/all"}, lambda scores, fields: fields | {"probabilities": scores}),
}


def draw_condition(draw):
    def values():
        pool = draw.choice([TEXTS, NUMBERS, [True, False], TEXTS + NUMBERS])
        return draw.choice([draw.choice(pool), draw.sample(pool, 2)])

    operators = {
        "at_least": draw.choice([-2, 0, 1]),
        "below": draw.choice([2.5, 1000, 2**53 - 1]),
        "prefix": draw.choice(["d", "de", "de-", "1"]),
        "not": values(),
        "exists": True,
    }
    some = dict(draw.sample(list(operators.items()), draw.choice([1, 1, 2])))
    return draw.choice([values(), some, some, {"exists": draw.random() < 0.5}])


def draw_override(draw, name, fields):
    when = {field: draw_condition(draw) for field in draw.sample(fields, draw.choice([0, 1, 1, 2]))}
    if not when or draw.random() < 0.2:
        when["probability"] = {n: draw.choice([0, 0.125, 0.5]) for n in draw.sample(NODES, 2)}
    effects = [
        {"to": draw.choice([None, *NODES])},
        {"thresholds": draw.choice([0.25, 0.875, "never", {"default": 0.5, "Printer": 0.125}])},
        {"max_depth": draw.choice([0, 1, 5])},
        {"budget": {"max_error": 0.1}},
        {"routes": {node: f"{name}.{node}" for node in draw.sample(NODES, 2)}},
        {"topic": f"{name}.all"},
    ]
    own = draw.choice(effects) | draw.choice(effects)
    own.pop("budget" if "to" in own else "", None)
    own.pop("topic" if "routes" in own else "", None)
    return {"name": name, "when": when, **own}


def draw_ticket(draw, number, pool):
    scores = dict(zip(CLASSES, draw.sample(draw.choice([(1, 2, 13), (2, 5, 9)]), 3), strict=True))
    fields = {name: draw.choice(pool) for name in ("lang", "amount", 'a"b') if draw.random() < 0.8}
    fields["customer"] = draw.choice([{"tier": draw.choice(pool)}] * 3 + [draw.choice(pool)])
    fields |= {"id": number, "data": {"zone": draw.choice(pool)}}
    headers = draw.choice([None, [("lang", b"fr"), ("lang", draw.choice(BYTES))]])
    return {name: n / 16 for name, n in scores.items()}, fields, draw.choice(BYTES), headers


def meanings(field, document, key, headers):
    """What the field may be taken for. A missing one has no meaning."""
    if field in ("key", "header:lang"):
        found = key if field == "key" else dict(headers or ()).get("lang")
        if found in (None, b"\xff"):
            return [] if found is None else [[]]
        spelled = re.fullmatch(rb"true|1(\.0|e3)?", found)
        return [found.decode(), *([json.loads(found)] if spelled else [])]
    if field == "key:/a":
        return [1] if key == b'{"a":1}' else []
    for step in field.split("/")[1:]:
        if isinstance(document, list):
            document = {str(at): each for at, each in enumerate(document)}
        document = document.get(step) if isinstance(document, dict) else None
    return [] if document is None else [document]


def meets(found, condition):
    def is_among(wanted):
        listed = wanted if isinstance(wanted, list) else [wanted]
        return any(a == b and (type(a) is bool) == (type(b) is bool) for a in found for b in listed)

    if not isinstance(condition, dict):
        return is_among(condition)
    numbers = [each for each in found if type(each) in (int, float)]
    operators = {
        "at_least": lambda least: any(each >= least for each in numbers),
        "below": lambda bound: any(each < bound for each in numbers),
        "prefix": lambda start: any(type(each) is str and each.startswith(start) for each in found),
        "not": lambda wanted: not is_among(wanted),
        "exists": lambda wanted: bool(found) == wanted,
    }
    return all(operators[name](operand) for name, operand in condition.items())


def lineage(node):
    """Up to its department. Triage is beneath nothing."""
    return [node] if PARENT.get(node, "IT") == "IT" else [node, *lineage(PARENT[node])]


def plainly(overrides, rule, is_stopped, scores, *record):
    def probability(node):
        return sum(map(probability, EDGES[node])) if node in EDGES else scores[node]

    def matches(override):
        when = dict(override["when"])
        asked = when.pop("probability", {}).items()
        likely = all((0 if is_stopped else probability(n)) >= least for n, least in asked)
        return likely and all(meets(meanings(f, *record), each) for f, each in when.items())

    def first(*keys):
        return next((each for each in matching if each.keys() & keys), {})

    def threshold(node):
        own = limits.get("thresholds", 0.6)
        own = own.get(node, own["default"]) if isinstance(own, dict) else own
        return 2.0 if own == "never" else own

    def is_safe(node):
        return probability(node) >= threshold(node) and len(lineage(node)) <= depth

    def best_child(node):
        return max(EDGES.get(node, [None]), key=lambda each: each and probability(each))

    def topic_of(override):
        routes = override.get("routes", {})
        return next(
            (routes[each] for each in lineage(node) if each in routes), override.get("topic")
        )

    matching = list(filter(matches, overrides))
    sender = first("to")
    limits = {} if sender else first("thresholds", "max_depth", "budget")
    node, depth = "IT", 0 if is_stopped else limits.get("max_depth", 9)
    if sender:
        node = sender["to"] or "IT"
    elif rule == "descend":
        while best_child(node) and is_safe(best_child(node)):
            node = best_child(node)
    else:
        leaf = max(CLASSES, key=probability)
        safe = filter(is_safe, lineage(leaf) if rule == "climb" else PARENT)
        node = max(safe, key=lambda each: (len(lineage(each)), probability(each)), default="IT")
    desk = next(filter(topic_of, matching), {})
    usual = PLAN.triage if node == "IT" else PLAN.department_prefix + lineage(node)[-1].lower()
    child = best_child(node)
    return {
        "node": node,
        "confidence": probability(node),
        "next": child
        and {"node": child, "confidence": probability(child), "threshold": threshold(child)},
        "overrides": [each["name"] for each in overrides if each in (sender, limits, desk)] or None,
        "topic": topic_of(desk) or usual,
    }


def general_reader_only():
    return mock.patch.object(
        TypedLayout, "read", lambda _, __, values, **___: ([], range(len(values)))
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_batch_is_routed_as_each_ticket_would_be_by_the_plain_rules(layout):
    keys, write = LAYOUTS[layout]
    draw, took_effect, found_hidden = random.Random(layout), 0, 0
    for number in range(60):
        fields = draw.sample([*POINTERS, *OUTSIDE, "/id", "/probabilities/Web"], 3)
        overrides = [draw_override(draw, f"o{n}", fields) for n in range(draw.randint(1, 8))]
        rule = draw.choice(["descend", "climb", "deepest"])
        is_stopped = number % 6 == 0
        models = {"default": {"max_depth": 0}} if is_stopped else {}
        rules = policy(overrides=overrides, input=keys, rule=rule, models=models)
        pool = draw.choice([SENT, SENT, [*TEXTS, None, "fr"], [*NUMBERS, None, 7, 2**60]])
        tickets = [draw_ticket(draw, n, pool) for n in range(30)]
        tickets = [(s, write(s, own), key, headers) for s, own, key, headers in tickets]
        expected = [plainly(overrides, rule, is_stopped, *ticket) for ticket in tickets]

        _, documents, record_keys, headers = map(list, zip(*tickets, strict=True))
        values = [json.dumps({"all": [d]} if "each" in keys else d).encode() for d in documents]
        for column, bad in ((values, b"{"), (record_keys, None), (headers, None)):
            column.insert(7, bad)
        for reader in (nullcontext, general_reader_only):
            with reader():
                decided = decide_outputs(rules, Records(values, record_keys, headers))
            assert [reject.row for reject in decided.rejects] == [7]
            messages = map(json.loads, RoutedEncoder(rules).encode(decided, [b"0"] * len(values)))
            topics = TopicMap(rules, PLAN).topics(decided.place, decided.overrides)
            found = [each | {"topic": topic} for each, topic in zip(messages, topics, strict=True)]
            assert [{key: each.get(key) for key in expected[0]} for each in found] == expected

        limited = (rules.limited(rules.model("default"), each) for each in rules.overrides)
        assert not is_stopped or {each.max_depth for each in limited} == {0}
        winners = [name for each in expected for name in each["overrides"] or ()]
        hidden = {each.name for each in hidden_overrides(rules) if each.wholly}
        assert hidden.isdisjoint(winners)
        took_effect, found_hidden = took_effect + len(winners), found_hidden + len(hidden)
    assert took_effect > 1000
    assert found_hidden


def asking(field, condition):
    return [{"name": "asked", "when": {field: condition}, "topic": "desk"}]


def test_untidy_fields_are_read_in_the_one_pass_of_the_fast_path():
    customers = [{"tier": "gold"}, None, "gold", ["gold"], {}, {"tier": {}}]
    values = [output(1), *(output(1, customer=each) for each in customers)]
    with (
        mock.patch.object(Layout, "read", side_effect=AssertionError),
        mock.patch.object(TypedPointers, "read_apart", side_effect=AssertionError),
    ):
        found = read_outputs(policy(overrides=asking("/customer/tier", "gold")), records(values))
    assert found.matches.ravel().nonzero()[0].tolist() == [1]


@pytest.mark.parametrize("odd", [*ODD_FIELDS, b"9" * 5000, b"[" * 600 + b"]" * 600], ids=len)
def test_what_a_condition_cannot_read_changes_no_output(odd):
    texts = (odd, b"5", b'{"y":%b}' % odd)
    values = [b'{"id":1,"probabilities":{"Web":0.9},"x":%b}' % each for each in texts * 3]
    plain, rejects = route(policy(), values)
    for field in ("/x", "/x/y"):
        messages, own = route(policy(overrides=asking(field, {"not": 5})), values)
        assert (len(messages), own) == (len(plain), rejects)
        fives = [each for each in messages if each.endswith(b'"x":5}}')]
        assert [b"asked" in each for each in fives] == [field != "/x"] * 3


def test_a_tables_cells_are_read_as_the_conditions_expect():
    table = (
        "id,Web,Printer,Customer Tier,amount,vip,lang\n"
        '1,3,0,gold,1000,TRUE,de\n2,3,0,007,"999,5",false,\n3,3,0,7,"1,000",,no\n'
    )
    conditions = {
        "tier": {"/customer/tier": ["gold", "007"]},
        "large": {"/amount": {"at_least": 999.25}},
        "vip": {"/vip": True},
        "silent": {"header:lang": {"exists": False}},
        "abroad": {"/country": "no"},
    }
    overrides = [{"name": n, "when": when, "topic": n} for n, when in conditions.items()]
    result = commands.route(table, overrides=overrides, forward=[], input={"kind": "logits"})
    names = {each.digest: each.name for each in policy(overrides=overrides).overrides}
    matched = [[names[own] for own in each.get("also_matched", [])] for each in result.routed]
    assert matched == [["tier", "large", "vip"], ["tier", "large", "silent"], []]
    notes = " ".join(result.stderr.split())
    assert "no column is read as '/country'" in notes
    assert "line 4 is the first where 'amount' is no plain number" in notes


def test_a_node_with_two_parents_takes_the_route_of_the_path_that_was_decided():
    edges = {"IT": ["A", "B"], "A": ["Both", "a"], "B": ["Both", "b"]}
    overrides = [{"name": "o", "when": {"/id": {"exists": True}}, "routes": {"B": "desk"}}]
    taxonomy = {"root": "IT", "dag": True, "edges": edges}
    rules = Policy({"taxonomy": taxonomy, "thresholds": 0.6, "overrides": overrides})
    found = routed(rules, [output(1, {"Both": 0.8, other: 0.2}) for other in "ab"])
    assert [(each["path"], each.get("overrides")) for each in found] == [
        (["IT", "A", "Both"], None),
        (["IT", "B", "Both"], ["o"]),
    ]
