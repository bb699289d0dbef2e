"""The load's policies, and a plain reading of where they send a ticket, one at a time."""

from typing import NamedTuple

ROOT = "IT"
DEPARTMENTS = {
    "Hardware": ["Network", "Printer"],
    "Management": ["Academic", "Admin"],
    "Software": ["Database", "OS", "Web"],
}
LEAVES = [leaf for leaves in DEPARTMENTS.values() for leaf in leaves]
# From the department down, and the deepest nodes first.
PATHS = {
    **{leaf: [name, leaf] for name, leaves in DEPARTMENTS.items() for leaf in leaves},
    **{name: [name] for name in DEPARTMENTS},
    ROOT: [],
}
# The first two are over a half, so that only one node of a level can clear.
THRESHOLD, STRICTER, SUSPICION = 0.6, 0.8, 0.25
POLICY = {
    "taxonomy": {"root": ROOT, "edges": {ROOT: list(DEPARTMENTS), **DEPARTMENTS}},
    "thresholds": THRESHOLD,
}
# Every combination, with missing fields and wrong types.
FIELDS = [
    lang | customer | amount
    for lang in ({"lang": "en"}, {"lang": "de"}, {"lang": "fr"}, {})
    for customer in ({"tier": "gold"}, {"tier": "platinum"}, {"tier": "barred"}, {"tier": 1}, {})
    for amount in ({"amount": 1000}, {"amount": 999}, {"amount": "1000"})
]


class Decision(NamedTuple):
    node: str
    topic: str
    overrides: list[str]
    is_models: bool


def with_overrides(system, policy):
    """Two policies whose overrides differ in position and in a topic, but give the same figures.

    So `evaluate` needs only one, however often they take turns. The load breaks both budgets,
    since the verdict gives the counts only of those that are broken.
    """
    nodes = [
        {"name": "outage", "when": {"probability": {"Network": SUSPICION}}, "to": "Network"},
        {"name": "barred", "when": {"/tier": "barred", "/lang": ["de", "fr"]}, "to": None},
    ]
    limits = [
        {
            "name": "large-customers",
            "when": {"/tier": ["gold", "platinum"]},
            "thresholds": STRICTER,
            "budget": {"max_error": 0.01},
        },
        {"name": "costly", "when": {"/amount": {"at_least": 1000}}, "max_depth": 1},
    ]

    def topics(desk):
        routes = {"Hardware": system.topic(desk), "Web": system.topic("dept.german-web")}
        abroad = system.topic("dept.abroad")
        return [
            {"name": "german", "when": {"/lang": "de"}, "routes": routes},
            {"name": "abroad", "when": {"/lang": ["de", "fr"]}, "topic": abroad},
        ]

    orders = nodes + limits + topics("dept.berlin"), topics("dept.vienna") + limits + nodes
    return [policy | {"budget": {"max_error": 0.02}, "overrides": each} for each in orders]


def node_probabilities(scores):
    sums = {name: sum(map(scores.get, leaves)) for name, leaves in DEPARTMENTS.items()}
    return scores | sums | {ROOT: 1}


def decide(system, policy, output):
    matching = _matching(policy, output)
    if by_to := _first_with(matching, "to"):
        winner, node = by_to, by_to["to"] or ROOT
    else:
        winner = _first_with(matching, "thresholds", "max_depth", "budget")
        limits, chances = policy | winner, node_probabilities(output["probabilities"])
        node = next(
            node
            for node, path in PATHS.items()
            if chances[node] >= limits["thresholds"] and len(path) <= limits.get("max_depth", 2)
        )
    topic, by_topic = _topic(system, matching, node)
    names = [each["name"] for each in matching if each in (winner, by_topic)]
    return Decision(node, topic, names, is_models=not by_to)


def topic_after_move(system, policy, fields, node):
    return _topic(system, _matching(policy, fields), node)[0]


def _topic(system, matching, node):
    """With the override that gives it, if any."""
    path = PATHS[node]
    for override in matching:
        routes = override.get("routes", {})
        given = [routes[step] for step in reversed(path) if step in routes]
        if topic := given[0] if given else override.get("topic"):
            return topic, override
    return system.topic(f"dept.{path[0].lower()}" if path else "triage"), None


def _first_with(overrides, *keys):
    return next((each for each in overrides if any(key in each for key in keys)), {})


def _matching(policy, output):
    return [
        override
        for override in policy.get("overrides", [])
        if all(_holds(key, wanted, output) for key, wanted in override["when"].items())
    ]


def _holds(key, wanted, output):
    if key == "probability":
        scores = output.get("probabilities")  # A moved ticket has none.
        return scores and all(node_probabilities(scores)[n] >= p for n, p in wanted.items())
    value = output.get(key.removeprefix("/"))
    if isinstance(wanted, dict):
        return isinstance(value, int) and value >= wanted["at_least"]
    return value in wanted if isinstance(wanted, list) else value == wanted
