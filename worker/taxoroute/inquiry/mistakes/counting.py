"""What each id adds to a period and to the one before it.

As in the scorer, a decision is in the period of its own ledger time, and its outcome is in that of
the decision or the label, whichever came later.
"""

from collections import Counter, defaultdict

from taxoroute.evaluation import Tally
from taxoroute.evaluation.examples import Examples
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.figures.classes import Identity
from taxoroute.figures.keys import PolicyFamily
from taxoroute.inquiry.mistakes.judging import Judging, Node, Place
from taxoroute.inquiry.window import Window
from taxoroute.ledger.join import Decision, HeldLabel, JoinState
from taxoroute.policy import OTHER_MODEL

NOW, BEFORE = 0, 1

# Both come from messages, so there can be as many of them as there are ids.
MOST_NAMES, _MOST_MODELS = 10_000, 50


class Group:
    """The tickets that have something in common."""

    __slots__ = ("_newest", "before", "count", "examples", "nodes")

    def __init__(self) -> None:
        self.count = self.before = self._newest = 0
        self.examples = Examples()
        self.nodes: tuple[Node, ...] = ()
        """As they were named for the newest ticket."""

    def add(self, period: int, at: int, id_: str, *nodes: Node) -> None:
        if period == BEFORE:
            self.before += 1
            return
        self.count += 1
        self.examples.add(at, id_)
        if at >= self._newest:
            self._newest, self.nodes = at, nodes


Groups = defaultdict[tuple[Identity, ...], Group]


class Counts:
    def __init__(self, judging: Judging, window: Window, model: str | None = None) -> None:
        self.judging, self.window, self._model = judging, window, model
        self._previous_start = window.previous_start
        self.tallies: defaultdict[str, tuple[Tally, Tally]]
        """By the model's name in metrics, and then by period."""
        self.tallies = defaultdict(lambda: (Tally(), Tally()))
        self.confusions: Groups = defaultdict(Group)
        self.missed: Groups = defaultdict(Group)
        """The chosen node's own tickets that went elsewhere."""
        self.triage: Groups = defaultdict(Group)
        self.complaints: Groups = defaultdict(Group)
        self.unknown: Groups = defaultdict(Group)
        self.totals: Counter[str] = Counter()
        """Of `unknown` labels and of `complaints`, whose groups are limited, and `damaged` ones."""
        self.triaged = Group()
        self.unmatched = Group()
        """The labels that still wait for a decision."""
        self.models_seen: set[str] = set()
        self.families: set[PolicyFamily] = set()

    def add(self, id_: str, state: JoinState) -> None:
        state = state.alive_at(self.window.clock, self.window.lifetimes)
        label, complaint = state.label, state.complaint
        if label and label.name is not None and not state.decisions:
            self._add_to(self.unmatched, label.at, id_)
        unknown_at = None
        for decision in state.decisions:
            family = self.judging.family(decision.policy)
            series = decision.model if decision.model in family.models else OTHER_MODEL
            if decision.at > self.window.start and len(self.models_seen) < _MOST_MODELS:
                self.models_seen.add(decision.model)
            if self._model not in (None, decision.model, series):
                continue
            if (place := self.judging.place(family, decision.place)) is None:
                self.totals["damaged"] += 1
                continue
            tallies = self.tallies[series]
            if place.node.is_chosen and (period := self._period(decision.at)) is not None:
                self.families.add(family)
                tallies[period].decided[place.depth, place.is_leaf] += 1
                if not place.depth:
                    self.triaged.add(period, decision.at, id_)
            if label:
                unknown_at = self._add_label(id_, decision, family, place, label, tallies)
            if complaint:
                self._add_complaint(id_, decision, family, place.node, complaint)
        if label and label.name and unknown_at:  # Once, however many models answered.
            lacked = self.judging.unknown(label.name)
            self._add_limited("unknown", self.unknown, unknown_at, id_, lacked)

    def tally(self, period: int) -> Tally:
        """Of all models together."""
        total = Tally()
        for each in self.tallies.values():
            total.decided += each[period].decided
            total.scored += each[period].scored
        return total

    def has_labels(self) -> bool:
        """Whether any label met a decision in the period."""
        elsewhere = (each.count for each in (*self.missed.values(), *self.triage.values()))
        return bool(self.tally(NOW).scored or self.totals["unknown"] or any(elsewhere))

    def is_empty(self) -> bool:
        return not (self.tally(NOW).decided or self.has_labels() or self.totals["complaints"])

    def _add_label(
        self,
        id_: str,
        decision: Decision,
        family: PolicyFamily,
        place: Place,
        label: HeldLabel,
        tallies: tuple[Tally, Tally],
    ) -> int | None:
        """Gives the time at which the two met, if the label names no class."""
        at, decided = max(decision.at, label.at), place.node
        if label.name is None or (period := self._period(at)) is None:
            return None
        labelling = self.judging.family(label.policy)
        verdict = self.judging.verdict(family, decision.place, label.name, labelling)
        if verdict is None:
            return at if decided.is_chosen else None
        if decided.is_chosen:
            tallies[period].scored[place.depth, verdict] += 1
        if place.depth and verdict.outcome not in WRONG:
            return None
        true = self.judging.label(family, label.name, labelling)
        if not place.depth:
            if true.is_chosen or decided.is_chosen:
                self.triage[true.identity,].add(period, at, id_, true)
        elif decided.is_chosen or true.is_chosen:
            groups = self.confusions if decided.is_chosen else self.missed
            groups[decided.identity, true.identity].add(period, at, id_, decided, true)
        return None

    def _add_complaint(
        self, id_: str, decision: Decision, family: PolicyFamily, node: Node, complaint: HeldLabel
    ) -> None:
        if complaint.name is not None:
            named = self.judging.label(
                family, complaint.name, self.judging.family(complaint.policy)
            )
            if node.is_chosen or named.is_chosen:
                at = max(decision.at, complaint.at)
                self._add_limited("complaints", self.complaints, at, id_, node, named)

    def _add_limited(self, total: str, groups: Groups, at: int, id_: str, *nodes: Node) -> None:
        """Ids come in no order of time or name, so a common name is met long before the limit."""
        self.totals[total] += self._period(at) == NOW
        key = tuple(node.identity for node in nodes)
        if key in groups or nodes[-1].path or len(groups) < MOST_NAMES:
            self._add_to(groups[key], at, id_, *nodes)

    def _add_to(self, group: Group, at: int, id_: str, *nodes: Node) -> None:
        if (period := self._period(at)) is not None:
            group.add(period, at, id_, *nodes)

    def _period(self, at: int) -> int | None:
        return NOW if at > self.window.start else BEFORE if at > self._previous_start else None
