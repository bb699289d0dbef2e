"""The status page: what `/status.json` says, laid over the policy in force."""

import secrets
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import urlencode

from taxoroute.dashboard.environment import page_templates
from taxoroute.dashboard.nodes import NodeView, locate
from taxoroute.dashboard.renames import counts_today, path_today
from taxoroute.dashboard.sorting import Sorting
from taxoroute.figures.budgets import ModelBudget
from taxoroute.figures.counts import CountTree, DecisionCounts
from taxoroute.figures.recent_outputs import RecentOutputs
from taxoroute.figures.scorer_status import ScorerWindow
from taxoroute.figures.verdict import VERDICT_WINDOW, live_models
from taxoroute.figures.windows import all_windows
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.paths import NamePath
from taxoroute.ledger.join import Lifetimes
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.settings import Settings
from taxoroute.web.causes import FindConfusions, find_causes, mistakes_command
from taxoroute.web.overrides import override_rows
from taxoroute.web.tree import outline, tree_order
from taxoroute.web.verdict import worker_verdict

_templates = page_templates("taxoroute.web")
_templates.filters["explained"] = lambda text: text.replace("`", "")  # Its reader wants it all.

_CHOICES = ("window", "model", "node", "place", "sort")


def render_page(
    status: Mapping[str, Any],
    policy: Policy | None,
    settings: Settings,
    query: Mapping[str, str],
    confusions: FindConfusions | None,
) -> str:
    """`query` may choose a `window`, a `model` and a `node`. `confusions` comes with a scorer.

    A choice that does not exist is no error, since a link can outlive the policy that it came from.
    """
    chosen = {key: text for key, text in query.items() if key in _CHOICES}
    stages = status["stages"]
    router, scorer = stages.get("router"), stages.get("scorer")
    return _templates.get_template("page.html").render(
        status=status,
        config=stages["config"],
        router=router,
        scorer=scorer,
        tuner=stages.get("tuner"),
        policy=policy,
        outage=RecentOutputs(**status["recent_outputs"]).outage,
        outputs_topics=settings.outputs_topics,
        now=datetime.now(UTC).timestamp(),
        nonce=secrets.token_hex(16),
        chosen=chosen,
        link=partial(_link, chosen),
        **(
            _sections(status, policy, settings, chosen, confusions)
            if policy and (router or scorer)
            else {"top": None, "unrouted": {}, "routed_twice": 0}
        ),
    )


def _sections(
    status: Mapping[str, Any],
    policy: Policy,
    settings: Settings,
    chosen: Mapping[str, str],
    confusions: FindConfusions | None,
) -> dict[str, Any]:
    """The scorer's counts where there is one, else the router's, which know no labels or models."""
    router: Any = status["stages"].get("router")
    scorer: Any = status["stages"].get("scorer")
    windows = all_windows(Lifetimes.of(settings.label_horizon, settings.label_wait).horizon)
    window = windows.get(chosen.get("window", ""), windows[VERDICT_WINDOW])
    busy = scorer["windows"]["all"] if scorer else {}
    models = list(dict.fromkeys([*policy.models, *busy]))
    live = live_models(policy, busy)
    if (model := chosen.get("model", "")) not in models:
        routing = [name for name in models if name in live] or [DEFAULT_MODEL]
        model = next((name for name in routing if name in busy), routing[0])
    tree, found = policy.tree, _chosen_place(policy, chosen)
    top = found or ROOT
    if scored := scorer and ScorerWindow(scorer, window.name):
        stored = scored.counts.get(model, CountTree())
        by_series = {name: counts_today(policy.names, own) for name, own in scored.counts.items()}
        counts = by_series.get(model, stored)
        depths = counts.whole
    else:
        stored = counts = _routed_counts(policy, router)
        by_series = {model: counts}
        depths = DecisionCounts({int(depth): n for depth, n in router["by_depth"].items()})
    budget = ModelBudget.among(policy, model, by_series)
    sorting = Sorting(chosen.items())
    order = tree_order(sorting)
    node = NodeView(tree, budget, counts.at(tuple(tree.path(top)[1:])), top)
    by_model, by_node = scored.by_model if scored else {}, node.counts.by_node
    return {
        "window": window,
        "model": model,
        "models": models,
        "scored": scored,
        "verdict": scored and worker_verdict(status, policy, window.name, [*live, model]),
        "unrouted": {name: each["unrouted"] for name, each in by_model.items() if each["unrouted"]},
        "routed_twice": sum(each["routed_twice"] for each in by_model.values()),
        "overrides": scored and override_rows(policy, scored),
        "error_name": "Department error" if budget.kind == "department" else "Routed error",
        "depths": depths.depth_shares(tree.height),
        "decided": counts.whole.decided,
        "elsewhere": sum(n.decided for path, n in by_node.items() if locate(tree, path) is None),
        "node": node,
        "top": outline(policy, settings, node, order),
        "tree_order": order,
        "sorting": sorting,
        "no_such_node": found is None,
        "causes": confusions and find_causes(node, stored, policy.names, window, confusions),
        "command": mistakes_command(policy, top, model, window),
        "place_link": partial(_place_link, policy, chosen),
        "node_link": partial(_node_link, policy, chosen),
        "model_link": lambda name: _link(chosen, model=name),
    }


def _routed_counts(policy: Policy, router: Mapping[str, Any]) -> CountTree:
    # For a moment after a change, the router's places are still the old tree's.
    by_place = router["by_place"] if router["policy"] == policy.id else {}
    paths = ((tuple(policy.tree.path(int(place))[1:]), n) for place, n in by_place.items())
    return CountTree((path, len(path), count) for path, count in paths)


def _link(chosen: Mapping[str, str], **changes: object) -> str:
    return "?" + urlencode({key: value for key, value in {**chosen, **changes}.items() if value})


def _node_link(
    policy: Policy, chosen: Mapping[str, str], path: NamePath, id_: str | None
) -> str | None:
    if (place := locate(policy.tree, path_today(policy.names, path))) is None:
        return None
    return _place_link(policy, chosen, policy.tree.nodes.get(id_, place) if id_ else place)


def _place_link(policy: Policy, chosen: Mapping[str, str], place: int) -> str:
    """A node's name stands for its first place. Under a second parent it needs the number too."""
    tree = policy.tree
    return _link(chosen, node=place and tree.key(place), place=tree.node[place] != place and place)


def _chosen_place(policy: Policy, chosen: Mapping[str, str]) -> int | None:
    node = policy.names.find(chosen["node"]) if chosen.get("node") else ROOT
    if node is None:
        return None
    places = (policy.tree.node == node).nonzero()[0].tolist()
    return next((place for place in places if str(place) == chosen.get("place")), node)
