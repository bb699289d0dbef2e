"""Decisions and their outcomes, counted at a node and beneath it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from taxoroute.evaluation import Outcome, Ratio
from taxoroute.evaluation.figures import ErrorKind, error_ratio
from taxoroute.figures.follow_ups import FOLLOWED, FOLLOWED_ELSEWHERE
from taxoroute.hierarchy.paths import NamePath
from taxoroute.messages import Rank
from taxoroute.messages.provenance import read_provenance
from taxoroute.policy import Policy
from taxoroute.policy.judge import Trust

NodeCount = tuple[NamePath, int | str, int]
"""A path without its root, a key of `DecisionCounts`, and an amount."""


UNKNOWN = "unknown"
"""Stands for the outcome of a routed decision whose label names no class."""

RANKS = Rank.BLIND, Rank.TRUSTED, Rank.SAW_ROUTE
"""Those that feed the figures, best first."""


def outcome_key(outcome: str, rank: Rank, source: str = "") -> str:
    """The key of `DecisionCounts` for an outcome under labels of one rank.

    Labels that have their rank by a policy's trust alone are kept apart by their `source`.
    """
    key = str(outcome) if rank is Rank.TRUSTED else f"{outcome}_{rank.name.lower()}"
    return f"{key}@{source}" if source else key


_COUNTED = *Outcome, UNKNOWN, FOLLOWED, FOLLOWED_ELSEWHERE
_KEYS = [(outcome_key(each, rank), each, rank) for rank in RANKS for each in _COUNTED]
_MEANINGS = {key: (str(outcome), rank) for key, outcome, rank in _KEYS}


def rank_under(trust: Trust, rank: Rank, source: str) -> Rank:
    """A label that a policy's trust raised falls back once its source is no longer trusted."""
    return read_provenance(source, trust).rank if source and rank is Rank.TRUSTED else rank


def trust_of(policy: Policy) -> Trust:
    return policy.judge.trust


@lru_cache(4096)
def _meaning(key: str, trust: Trust) -> tuple[str, Rank]:
    ranked, _, source = key.partition("@")
    outcome, rank = _MEANINGS[ranked]
    return outcome, rank_under(trust, rank, source)


class DepthShare(NamedTuple):
    name: str
    decisions: int
    share: float


def depth_name(depth: int) -> str:
    return {0: "triage", 1: "department"}.get(depth, f"{depth} levels")


class DecisionCounts(Counter[int | str]):
    """Every decision by its depth, and those that are routed and labelled by `outcome_key` too."""

    @property
    def by_depth(self) -> dict[int, int]:
        return {depth: count for depth, count in self.items() if isinstance(depth, int)}

    @property
    def decided(self) -> int:
        return sum([count for key, count in self.items() if isinstance(key, int)])

    @property
    def routed(self) -> int:
        return self.decided - self[0]

    @property
    def mean_depth(self) -> Ratio:
        return Ratio(sum(depth * count for depth, count in self.by_depth.items()), self.routed)

    @property
    def wrong(self) -> int:
        return int(self.error("node").numerator)

    def error(self, kind: ErrorKind) -> Ratio:
        """As in the metrics: by the labels of every rank that name a class."""
        return error_ratio(self.outcomes(), kind)

    def outcomes(self, down_to: Rank = Rank.SAW_ROUTE, trust: Trust = "all") -> dict[str, int]:
        """By the labels of this rank and of the better ones."""
        found: dict[str, int] = {}
        for key, count in self.items():
            if isinstance(key, str) and (meaning := _meaning(key, trust))[1] <= down_to:
                found[meaning[0]] = found.get(meaning[0], 0) + count
        return found

    def depth_shares(self, height: int) -> list[DepthShare]:
        """Every depth of a tree this high, and any deeper one that an earlier policy reached."""
        total = self.decided or 1
        depths = range(max([height, *self.by_depth]) + 1)
        return [DepthShare(depth_name(each), self[each], self[each] / total) for each in depths]


class CountTree:
    """One model's counts at a node and beneath it. Each sum is made when it is first asked for.

    Nodes go by the names on their paths, so those of earlier taxonomies keep their counts.
    """

    def __init__(self, counts: Iterable[NodeCount] = (), path: NamePath = ()) -> None:
        """All of `counts` must be at `path` or beneath it."""
        self.path = path
        # Triage is never wrong, so its outcomes would only flatter the error.
        self._counts = [
            each for each in counts if each[2] and (each[0] or isinstance(each[1], int))
        ]

    @cached_property
    def whole(self) -> DecisionCounts:
        whole = DecisionCounts()
        for _, key, amount in self._counts:
            whole[key] = whole.get(key, 0) + amount
        return whole

    @cached_property
    def here(self) -> DecisionCounts:
        """Of the decisions that went no deeper."""
        return CountTree(each for each in self._counts if each[0] == self.path).whole

    @cached_property
    def parts(self) -> dict[str, "CountTree"]:
        """The children that have counts, by name."""
        depth = len(self.path)
        by_name: defaultdict[str, list[NodeCount]] = defaultdict(list)
        for each in self._counts:
            if len(each[0]) > depth:
                by_name[each[0][depth]].append(each)
        return {name: CountTree(own, (*self.path, name)) for name, own in by_name.items()}

    @cached_property
    def by_node(self) -> dict[NamePath, DecisionCounts]:
        """What stopped at each node."""
        by_node: defaultdict[NamePath, DecisionCounts] = defaultdict(DecisionCounts)
        for path, key, amount in self._counts:
            counts = by_node[path]
            counts[key] = counts.get(key, 0) + amount
        return dict(by_node)

    def without(self, part: "CountTree") -> "CountTree":
        """`part` has some of these decisions, and is at the same node."""
        rest: Counter[tuple[NamePath, int | str]] = Counter()
        for counts, sign in ((self._counts, 1), (part._counts, -1)):
            for path, key, amount in counts:
                rest[path, key] += sign * amount
        return CountTree(((*cell, amount) for cell, amount in rest.items()), self.path)

    def at(self, path: NamePath) -> "CountTree":
        if path == self.path:
            return self
        return CountTree((each for each in self._counts if each[0][: len(path)] == path), path)


def count_trees(nodes: Iterable[Mapping[str, Any]]) -> dict[str, CountTree]:
    """By model, from the `nodes` of a summary."""
    by_model: defaultdict[str, list[NodeCount]] = defaultdict(list)
    for node in nodes:
        counts, path = by_model[node["model"]], tuple(node["path"][1:])
        counts.append((path, len(path), node["decided"]))
        counts += [(path, key, count) for key, count in node["by_rank"].items()]
    return {model: CountTree(counts) for model, counts in by_model.items()}
