"""The figures of the contract, summed from counts. Reports and `/metrics` both come from here."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from taxoroute.evaluation.outcomes import NO_DEPTH, Outcome, Truth, Verdict, judge
from taxoroute.hierarchy import Tree

ErrorKind = Literal["node", "department"]
"""Whether any wrong node is an error, or only a wrong department."""
Pairs = Mapping[tuple[int, Truth | None], int]
"""How often each place was decided with each truth."""


class Ratio(NamedTuple):
    numerator: float
    denominator: float

    @property
    def value(self) -> float | None:
        return self.numerator / self.denominator if self.denominator else None


def error_ratio(outcomes: Mapping[Any, int], kind: ErrorKind) -> Ratio:
    """From the number of routed decisions that have each outcome."""
    elsewhere, within = outcomes.get("wrong_department", 0), outcomes.get("wrong_within", 0)
    scored = elsewhere + within + outcomes.get("correct", 0)
    if kind == "department":
        return Ratio(elsewhere, scored + outcomes.get("undecided", 0))
    return Ratio(elsewhere + within, scored)


class Tally:
    """Counts of decisions and of verdicts, by the decision's depth."""

    def __init__(self) -> None:
        self.decided: Counter[tuple[int, bool]] = Counter()
        self.scored: Counter[tuple[int, Verdict]] = Counter()

    def add_decided(self, depth: int, is_leaf: bool, count: int = 1) -> None:
        self.decided[int(depth), bool(is_leaf)] += count

    def add_scored(self, depth: int, verdict: Verdict, count: int = 1) -> None:
        """Count a labelled decision. It must be counted as decided too."""
        self.scored[int(depth), verdict] += count

    def ratios(self) -> dict[str, Ratio]:
        """Each figure whose numerator and denominator can be summed over workers."""
        count = self.decided.total()
        covered = sum(n for (depth, _), n in self.decided.items() if depth)
        at_leaf = sum(n for (_, is_leaf), n in self.decided.items() if is_leaf)
        everywhere, routed = self.outcomes(), self.outcomes(min_depth=1)
        judged = [(v, n) for (_, v), n in self.scored.items() if v.outcome != Outcome.UNDECIDED]
        overlap = sum(v.overlap * n for v, n in judged)
        specific = [
            (depth / v.label_depth if v.label_depth else 1.0, n)
            for (depth, v), n in self.scored.items()
            if v.label_depth != NO_DEPTH
        ]
        return {
            "accuracy": Ratio(everywhere[Outcome.CORRECT], sum(n for _, n in judged)),
            "routed_error": error_ratio(routed, "node"),
            "department_error": error_ratio(routed, "department"),
            "coverage": Ratio(covered, count),
            "leaf_rate": Ratio(at_leaf, count),
            "mean_specificity": Ratio(
                math.fsum(share * n for share, n in specific), sum(n for _, n in specific)
            ),
            "hierarchical_precision": Ratio(overlap, sum(v.predicted_size * n for v, n in judged)),
            "hierarchical_recall": Ratio(overlap, sum(v.true_size * n for v, n in judged)),
        }

    def outcomes(self, min_depth: int = 0) -> Counter[Outcome]:
        outcomes: Counter[Outcome] = Counter()
        for (depth, verdict), count in self.scored.items():
            if depth >= min_depth:
                outcomes[verdict.outcome] += count
        return outcomes

    def report(self, undefined: float | None = None) -> dict[str, Any]:
        """Every figure by its name in reports. `undefined` stands where a denominator is zero."""
        ratios = self.ratios()
        precision, recall = ratios.pop("hierarchical_precision"), ratios.pop("hierarchical_recall")
        ratios |= {"hP": precision, "hR": recall, "hF": hierarchical_f(precision, recall)}
        outcomes = self.outcomes()
        return {
            "count": self.decided.total(),
            "scored": ratios["accuracy"].denominator,
            **{name: r.value if r.denominator else undefined for name, r in ratios.items()},
            "outcomes": {outcome.value: outcomes[outcome] for outcome in Outcome},
            "by_predicted_depth": self._by_depth(),
        }

    def _by_depth(self) -> dict[int, dict[str, float]]:
        scored: Counter[int] = Counter()
        correct: Counter[int] = Counter()
        for (depth, verdict), count in self.scored.items():
            scored[depth] += count * (verdict.outcome != Outcome.UNDECIDED)
            correct[depth] += count * (verdict.outcome == Outcome.CORRECT)
        return {
            depth: {"count": count, "accuracy": correct[depth] / count}
            for depth, count in sorted((+scored).items())
        }


def hierarchical_f(precision: Ratio, recall: Ratio) -> Ratio:
    """The harmonic mean of hP and hR, which share their numerator."""
    return Ratio(2 * precision.numerator, precision.denominator + recall.denominator)


def tally_decisions(tree: Tree, places: Iterable[int], truths: Iterable[Truth | None]) -> Tally:
    """Count each decision, and judge those that have a truth."""
    return tally_pairs(tree, Counter(zip(places, truths, strict=True)))


def tally_pairs(tree: Tree, pairs: Pairs) -> Tally:
    tally = Tally()
    for (place, truth), count in pairs.items():
        tally.add_decided(tree.depth[place], tree.is_leaf[place], count)
        if truth is not None:
            tally.add_scored(tree.depth[place], judge(tree, place, truth), count)
    return tally
