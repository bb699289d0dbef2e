"""A change of policy, grouped for a reader. The terminal and the console each put it into words."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.thresholds import by_node
from taxoroute.policy import Policy, TopicPlan, destinations
from taxoroute.policy.calibrations import FITTED_KEYS, labels_learned_from
from taxoroute.policy.counterparts import counterparts
from taxoroute.policy.differences import Difference, address
from taxoroute.policy.sentences import MOST_LISTED, field_words, override_sentence, value_words
from taxoroute.prose import counted, listed, stated_percent
from taxoroute.publishing.guard import routes_nothing

_ALIASES = "aliases."
_LONGEST_VALUE = 60


class Regrouping(NamedTuple):
    kind: Literal["merged", "removed", "split"]
    """A removal that leaves its tickets to an ancestor is a merge, but nobody would call it so."""
    whole: str
    parts: list[str]
    """Without the whole itself."""
    is_whole_kept: bool


class ThresholdChange(NamedTuple):
    nodes: list[str] | None
    """Those that change alike. None for all."""
    before: float
    after: float
    model: str | None


class OverrideChange(NamedTuple):
    name: str
    before: str | None
    after: str | None
    """Its sentence under each policy. None where it is added or removed."""
    details: list[str]
    """Sentences on what changes in lists that are too long to be shown whole."""


class Description:
    """`changes` are the `differences` between the two policies."""

    def __init__(self, before: Policy, after: Policy, changes: list[Difference]) -> None:
        self.before, self.after, self.changes = before, after, changes
        self._nodes = counterparts(before.names, after.names)
        self.starts_routing = routes_nothing(before) and not routes_nothing(after)
        self.stops_routing = routes_nothing(after) and not routes_nothing(before)

    def aliases(self) -> Iterator[Difference]:
        """Each with the alias as its subject."""
        for change in self.changes:
            if change.kind == "key" and change.subject.startswith(_ALIASES):
                yield change._replace(subject=change.subject.removeprefix(_ALIASES))

    def settings(self) -> Iterator[tuple[Difference, str | None]]:
        """The other keys. One within a budget comes with its path there, and names its model."""
        models = self.before.spec.models | self.after.spec.models
        budgets = {"budget.": None, **{f"models.{name}.budget.": name for name in models}}
        for change in self.changes:
            if change.kind != "key" or change.subject.startswith(_ALIASES):
                continue
            if budget := next(filter(change.subject.startswith, budgets), None):
                yield change._replace(model=budgets[budget]), change.subject.removeprefix(budget)
            else:
                yield change, None

    def regroupings(self) -> Iterator[Regrouping]:
        old, new, nodes = self.before.tree, self.after.tree, self._nodes
        origins = {now: node for node, now in nodes.items()}
        for heir, merged in nodes.merges.items():
            kept = origins.get(heir)
            parts = [node for node in merged if node != kept]
            is_removal = all(kept in old.lineage(part) for part in parts)
            yield Regrouping(
                "removed" if is_removal else "merged",
                address(new, heir),
                [address(old, part) for part in parts],
                kept is not None,
            )
        for node, parts in nodes.splits.items():
            others = [address(new, part) for part in parts if part != nodes.get(node)]
            yield Regrouping("split", address(old, node), others, node in nodes)

    def kept_topics(self, plan: TopicPlan) -> Iterator[tuple[str, str]]:
        """Each department with a new name and an old topic, which one would expect to follow it."""
        old, new, origins = self.before.tree, self.after.tree, self._nodes.origins()
        were, are = destinations(self.before, plan), destinations(self.after, plan)
        for now in new.children(ROOT):
            earlier = {old.name(n): were[n] for n in origins.get(now, ()) if old.depth[n] == 1}
            if new.name(now) not in earlier and are[now] in earlier.values():
                yield new.name(now), are[now]

    def thresholds(self) -> Iterator[ThresholdChange]:
        alike = defaultdict(list)
        for kind, subject, before, after, model in self.changes:
            if kind == "threshold":
                alike[before, after, model].append(subject)
        for change, nodes in alike.items():
            is_all = len(nodes) == len(self.after.tree.nodes) - 1 > 1
            yield ThresholdChange(None if is_all else nodes, *change)

    def overrides(self) -> Iterator[OverrideChange]:
        old, new = (
            {each.name: override_sentence(each.spec, policy.names) for each in policy.overrides}
            for policy in (self.before, self.after)
        )
        for kind, name, was, now, _ in self.changes:
            if kind == "override":
                details = list(_of_long_lists(was, now)) if was and now else []
                yield OverrideChange(name, old.get(name), new.get(name), details)

    def override_order(self) -> str | None:
        """A sentence, if the overrides that stay are in another order."""
        for change in self.changes:
            if change.kind == "override_order":
                names = listed(map(value_words, change.after), len(change.after))
                return f"The overrides are now tried in the order {names}."
        return None

    def shares(self) -> Iterator[str]:
        """A sentence for each model whose `share` changes."""
        for kind, model, was, now, _ in self.changes:
            if kind == "share" and now is None:
                yield f"The model “{model}” no longer has a share of {stated_percent(was)}."
            elif kind == "share":
                once = "" if was is None else f", not {stated_percent(was)}"
                yield f"The model “{model}” routes {stated_percent(now)} of the ids{once}."

    def department_budgets(self, model: str | None) -> list[tuple[str, float | None]]:
        """Each department whose budget changes, with the new one. A rename is no change."""
        old, new = (_department_budgets(each, model) for each in (self.before, self.after))
        kept = {self._nodes[node]: share for node, share in old.items() if node in self._nodes}
        changed = (node for node in sorted(kept | new) if kept.get(node) != new.get(node))
        return [(self.after.tree.name(node), new.get(node)) for node in changed]


def _department_budgets(policy: Policy, model: str | None) -> dict[int, float]:
    section = policy.spec if model is None else policy.spec.models.get(model)
    return by_node(section.budget.departments, policy.names) if section and section.budget else {}


def _of_long_lists(before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    old, new = _lists_in(before), _lists_in(after)
    for subject in (each for each in new if each in old):
        was, now = old[subject], new[subject]
        for verb, one, other in (("gains", now, set(was)), ("loses", was, set(now))):
            changed = [each for each in one if each not in other]
            if changed and max(len(was), len(now)) > MOST_LISTED:
                yield f"The list of {subject} {verb} {listed(changed, MOST_LISTED)}."


def _lists_in(override: dict[str, Any]) -> dict[str, list[str]]:
    routes = override.get("routes") or {}
    lists = {"topics": [f"{topic} for “{node}”" for node, topic in routes.items()]}
    for field, written in override["when"].items():
        values = written.get("not") if isinstance(written, dict) else written
        if isinstance(values, list):
            lists[field_words(field)] = list(map(value_words, values))
    return lists


def key_change(key: str, before: Any, after: Any) -> str:
    if key.rpartition(".")[2] in FITTED_KEYS and isinstance(before or after, dict):
        old, new = _fitted(before), _fitted(after)
        return f"{old} → {new}" if old != new else "fitted anew"
    return f"{_value(before)} → {_value(after)}"


def _fitted(fitted: dict[str, Any] | None) -> str:
    if (labels := labels_learned_from(fitted)) is not None:
        return f"learned from {counted(labels, 'label')}"
    return fitted.get("method", "fitted") if fitted else "(unset)"


def _value(value: Any) -> str:
    if value is None or value == {}:
        return "(unset)" if value is None else "declared"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
