"""A policy's overrides, ready to apply: which of those that match wins each effect."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from taxoroute.hierarchy import ROOT, UNKNOWN, NameIndex, Probabilities, Tree
from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.hierarchy.rules import clears
from taxoroute.hierarchy.thresholds import DEFAULT, OUT_OF_REACH, by_node, thresholds_by_place
from taxoroute.policy.forms import LEGAL_TOPIC
from taxoroute.policy.judge import Judge
from taxoroute.policy.model import Model
from taxoroute.policy.override_conditions import Condition, condition_of
from taxoroute.policy.override_spec import OverrideSpec, override_series
from taxoroute.policy.refusals import refusing

WINNERS = np.dtype([("node", "<u2"), ("limits", "<u2"), ("topic", "<u2")])
"""For each effect, the position from 1 of the override that set it, or 0. The ledger stores it."""

Winners = NDArray[np.void]


@dataclass(frozen=True, eq=False)
class Override:
    spec: OverrideSpec
    position: int
    """In the policy, from 1."""
    conditions: dict[str, Condition]
    """By field."""
    probability: dict[int, float]
    """The least that each node must have."""
    to: int | None
    """A place. Triage is ROOT."""
    routes: dict[int, str]
    """By node."""
    held: bool
    """Whether it has a budget that a tuner holds."""
    names: NameIndex

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def series(self) -> str:
        return override_series(self.name)

    @property
    def sets_limits(self) -> bool:
        return self.spec.sets_limits

    @property
    def has_own_thresholds(self) -> bool:
        """It gives some, or has a budget for which they are chosen. The model's do not bind it."""
        return self.spec.thresholds is not None or self.spec.budget is not None

    @property
    def topics(self) -> list[str]:
        return [self.spec.topic] if self.spec.topic else list(dict.fromkeys(self.routes.values()))

    @cached_property
    def thresholds(self) -> Floats | None:
        """By place."""
        written = self.spec.thresholds
        return None if written is None else thresholds_by_place(written, self.names)

    @cached_property
    def digest(self) -> str:
        """Of its `when`. Routed messages carry it, so it must stay as it is."""
        when = self.spec.when
        text = json.dumps(_canonical([when.fields, {"probability": when.probability}]))
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def topic_at(self, place: int) -> str | None:
        """The topic that it gives a ticket there, if any. The root's route is for triage alone."""
        tree = self.names.tree
        while (topic := self.routes.get(tree.node[place])) is None:
            if (place := tree.parent[place]) == ROOT:
                return self.spec.topic
        return topic

    def sets_topic_of_move(self, place: int) -> bool:
        """A person who takes a ticket from under its `to` takes it from its `topic` too."""
        if self.to is None or self.spec.topic is None:
            return self.topic_at(place) is not None
        return place == ROOT if self.to == ROOT else self.to in self.names.tree.lineage(place)


def _canonical(written: Any) -> Any:
    """The same whatever the order of keys and values, and for 1 and 1.0."""
    if isinstance(written, dict):
        return {key: _canonical(written[key]) for key in sorted(written)}
    if isinstance(written, list):
        return sorted(map(_canonical, written), key=repr)
    return float(written) if type(written) is int else written


def compile_override(spec: OverrideSpec, position: int, judge: Judge) -> Override:
    names, section = judge.names, f"overrides.{spec.name}"
    with refusing(f"{section}.when.probability"):
        probability = by_node(spec.when.probability, names)
    with refusing(f"{section}.to"):
        to = names.require(spec.to) if spec.to else ROOT if spec.sets_node else None
    with refusing(f"{section}.routes"):
        routes = routes_by_node(spec.routes or {}, names)
    with refusing(f"{section}.topic"):
        if spec.topic is not None:
            _refuse_illegal(spec.topic, repr(spec.topic))
    check_limits(spec, judge)
    conditions = {field: condition_of(written) for field, written in spec.when.fields.items()}
    budget = judge.budget(override_series(spec.name))
    held = bool(budget and budget.hold)
    return Override(spec, position, conditions, probability, to, routes, held, names)


def check_limits(spec: OverrideSpec, judge: Judge) -> None:
    """Refuse a threshold or a budget for a node that the tree lacks."""
    with refusing(f"overrides.{spec.name}.thresholds"):
        if isinstance(spec.thresholds, dict):
            by_node(dict.fromkeys(node for node in spec.thresholds if node != DEFAULT), judge.names)
    with refusing(f"overrides.{spec.name}.budget.departments"):
        if spec.budget and spec.budget.departments:
            judge.budget_groups(spec.budget)


def routes_by_node(routes: Mapping[str, str], names: NameIndex) -> dict[int, str]:
    """Give the topic of each node that has a route."""
    for node, topic in routes.items():
        _refuse_illegal(topic, f"{topic!r}, for {node!r},")
    return by_node(routes, names)


def _refuse_illegal(topic: str, subject: str) -> None:
    if not LEGAL_TOPIC.fullmatch(topic):
        raise ValueError(
            f"{subject} is an illegal topic name. Use up to 249 ASCII letters, "
            "digits, '.', '_' and '-', not starting with '__'"
        )


class OverrideTable:
    """Finds the winners for a batch. `matches` has a row an output, and a column an override."""

    def __init__(self, overrides: Sequence[Override], tree: Tree) -> None:
        self._overrides, self._tree = overrides, tree
        self._sets_node = np.array([each.to is not None for each in overrides], np.bool_)
        self._sets_limits = np.array([each.sets_limits for each in overrides], np.bool_)
        self.to = np.array([UNKNOWN, *(each.to or ROOT for each in overrides)])
        """By position."""
        self._limiting = np.flatnonzero([True, *self._sets_limits])
        self._thresholds: dict[Model, Floats] = {}
        depths = (each.spec.max_depth for each in overrides)
        self._depths = np.array([-1, *(-1 if d is None else min(d, tree.height) for d in depths)])
        least: dict[int, dict[int, float]] = {}
        for column, override in enumerate(overrides):
            for node, probability in override.probability.items():
                least.setdefault(node, {})[column] = probability
        self._least = [
            (np.flatnonzero(tree.node == node), np.array(list(own)), np.array(list(own.values())))
            for node, own in least.items()
        ]

    def with_probabilities(
        self, matches: Bools, probabilities: Probabilities, *, is_stopped: bool = False
    ) -> Bools:
        """From the matches of the fields, those of whole overrides.

        The probabilities of a model that `is_stopped` count as 0.
        """
        if self._least:
            matches = matches.copy()
        for places, columns, least in self._least:
            rows = probabilities.rows
            found = np.max([probabilities.at(np.full_like(rows, at)) for at in places], axis=0)
            matches[:, columns] &= clears(found[:, None] * (not is_stopped), least)
        return matches

    def node_winners(self, matches: Bools) -> Ints:
        return _first(matches, self._sets_node)

    def limits_winners(self, matches: Bools, node_winners: Ints) -> Ints:
        return np.where(node_winners, 0, _first(matches, self._sets_limits))

    def depths(self, model: Model) -> Ints:
        """By position, the deepest level at which the model may decide."""
        if model.is_stopped:
            return np.zeros_like(self._depths)
        own = self._tree.height if model.max_depth is None else model.max_depth
        return np.where(self._depths < 0, min(own, self._tree.height), self._depths)

    def thresholds(self, model: Model, winners: Ints) -> tuple[Floats, Ints]:
        """A table of thresholds by place, and each winner's row in it. `max_depth` is in them."""
        if model not in self._thresholds:
            own = [None, *(each.thresholds for each in self._overrides)]
            rows = [model.thresholds if own[at] is None else own[at] for at in self._limiting]
            too_deep = self._tree.depth > self.depths(model)[self._limiting, None]
            self._thresholds[model] = np.where(too_deep, OUT_OF_REACH, np.array(rows))
        return self._thresholds[model], self._limiting.searchsorted(winners)

    def topic_winners(self, matches: Bools, places: Ints) -> Ints:
        zones, _, has_topic = self._zones
        return _first(matches, has_topic.take(zones.take(places), axis=0))

    def topics(self, places: Ints, winners: Ints) -> NDArray[np.object_]:
        zones, topics, _ = self._zones
        return topics[zones.take(places), winners - 1]

    @cached_property
    def _zones(self) -> tuple[Ints, NDArray[np.object_], Bools]:
        """Each place's zone, and by zone and override, the topic and whether there is one.

        A zone starts at a place that some `routes` name, so the table does not grow with the tree.
        Zone 0 is beneath none of them.
        """
        tree = self._tree
        routes: dict[int, dict[int, str]] = {ROOT: {}}
        for column, override in enumerate(self._overrides):
            for node, topic in override.routes.items():
                routes.setdefault(node, {})[column] = topic
        starts = np.flatnonzero(np.isin(tree.node, list(routes)))
        zones = np.zeros(tree.size, np.intp)
        zones[starts] = np.arange(1, len(starts) + 1)
        above = np.zeros(tree.size, np.intp)
        for depth in range(2, tree.height + 1):
            level = np.asarray(tree.level(depth))
            above[level] = zones[tree.parent[level]]
            zones[level] = np.where(zones[level], zones[level], above[level])
        topics = np.empty((len(starts) + 1, len(self._overrides)), object)
        topics[0] = [each.spec.topic for each in self._overrides]
        for zone, place in enumerate(starts.tolist(), 1):
            own = routes[tree.node[place]]
            topics[zone] = topics[above[place]]
            topics[zone, list(own)] = list(own.values())
        return zones, topics, topics.astype(np.bool_)


def _first(matches: Bools, sets_effect: Bools) -> Ints:
    """The position of each row's first match that sets the effect, or 0."""
    found = matches & sets_effect
    first = found.argmax(axis=1)
    winners: Ints = (first + 1) * found[np.arange(len(found)), first]
    return winners
