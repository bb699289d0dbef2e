"""Judges each level choice of an audited decision by its label, and places it in today's tree."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from msgspec.structs import replace

from taxoroute.evaluation import OUT_OF_SCOPE, Outcome, Truth
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.figures.counts import rank_under, trust_of
from taxoroute.hierarchy import ROOT, UNKNOWN
from taxoroute.hierarchy.arrays import Ints
from taxoroute.hierarchy.packed_scores import renumbered
from taxoroute.hierarchy.rules import SLACK
from taxoroute.hierarchy.thresholds import OUT_OF_REACH
from taxoroute.ledger.join import HeldLabel
from taxoroute.policy import Document
from taxoroute.policy.counterparts import Counterparts
from taxoroute.policy.history import History
from taxoroute.policy.vocabulary import Vocabulary
from taxoroute.tuner.limits import LimitsToday
from taxoroute.tuner.store import AuditedDecision
from taxoroute.tuning.holding.evidence import JudgedChoice, Labelled
from taxoroute.tuning.holding.thresholds import TRIAGE, GroupThresholds, meaning_of_scores, scale_of

_JUDGEMENTS_KEPT, _POLICIES_KEPT = 20_000, 4096

_Aspect = Callable[[Document, str], object]
Choices = list[tuple[int, float]]


class AuditJudge:
    """For one budget, under the version that is in force."""

    def __init__(
        self, thresholds: GroupThresholds, limits: LimitsToday, history: History, ruling: Document
    ) -> None:
        self.thresholds, self.limits = thresholds, limits
        self._history, self._ruling = history, ruling
        self._today, self._trust = thresholds.policy, trust_of(thresholds.policy)
        self._agrees = lru_cache(_POLICIES_KEPT)(self._compare)
        self._places = lru_cache(_JUDGEMENTS_KEPT)(self._judge_place)
        self._heirs = lru_cache(8)(self._find_heirs)

    def is_comparable(self, policy: str, model: str, aspect: _Aspect = scale_of) -> bool:
        """Whether that policy's decisions say anything of today's thresholds."""
        declared = model if model in self._today.models else ""
        return self._history.knows(policy) and self._agrees(policy, declared, aspect)

    def key(self, id_: str, decision: AuditedDecision) -> int:
        return hash((id_, decision.model, self._history.node(decision.policy, decision.place)))

    def ranked(self, label: HeldLabel) -> HeldLabel:
        """By the sources that are trusted today."""
        return replace(label, rank=rank_under(self._trust, label.rank, label.source))

    def labelled(
        self, id_: str, decision: AuditedDecision, label: HeldLabel, anew: Choices | None = None
    ) -> Labelled:
        """`anew` are choices in today's tree, to judge in place of the decision's own."""
        policy = decision.policy if anew is None else self._today.id
        limits, choices = self.limits.of(id_, decision), None
        is_as_then = limits and limits.is_as_deep and self.is_comparable(policy, decision.model)
        if label.name is not None and limits and (anew is not None or is_as_then):
            labelling = label.policy if self._history.knows(label.policy) else decision.policy
            choices = [
                self._choice(policy, place, probability, label.name, labelling)
                for place, probability in (anew or decision.choices)[: limits.max_depth]
                if place != ROOT
            ]
        key, at = self.key(id_, decision), max(label.at, decision.at)
        return Labelled(key, decision.at, at, decision.place == ROOT, choices, label.rank)

    def scores_today(self, decision: AuditedDecision) -> bytes | None:
        """None if they are another model's."""
        if not self.is_comparable(decision.policy, decision.model, meaning_of_scores):
            return None
        then = self._history.judge(decision.policy).vocabulary
        is_same = then.tree is self._today.tree
        return decision.scores if is_same else renumbered(decision.scores, self._heirs(then))

    def truth_today(self, label: HeldLabel) -> Truth | None:
        """A label that fits no class of today's is taken as out of scope. The root says nothing."""
        if label.name is None:
            return None
        truth = self._today.judge.truth(label.name)
        if truth is None and self._history.knows(label.policy):
            then = self._history.judge(label.policy).vocabulary
            if (old := then.truth(label.name)) and (heir := self._heirs(then)[old.node]) > ROOT:
                truth = Truth(int(heir))
        return None if truth == Truth(ROOT) else truth or OUT_OF_SCOPE

    def _compare(self, policy: str, model: str, aspect: _Aspect) -> bool:
        then = aspect(self._history.document(policy), model)
        return then == aspect(self._ruling, model)

    def _choice(
        self, policy: str, place: int, probability: float, label: str, under: str
    ) -> JudgedChoice:
        floor, choice = self._places(policy, place, label, under)
        return JudgedChoice(probability, probability >= floor - SLACK, *choice[2:])

    def _judge_place(
        self, policy: str, place: int, label: str, under: str
    ) -> tuple[float, JudgedChoice]:
        """All that does not depend on the probability, and the least that it must be."""
        thresholds, then = self.thresholds, self._history.judge(policy).vocabulary
        today = self._place_today(then, place)
        group = int(thresholds.group_of[today])
        floor = OUT_OF_REACH if group == TRIAGE else float(thresholds.floors[today])
        known = (0, True, group, int(then.tree.depth[place]))
        if (verdict := self._history.verdict(policy, place, label, under)) is None:
            return floor, JudgedChoice(*known, judged=False, wrong=False, unknown=True)
        judged, wrong = verdict.outcome != Outcome.UNDECIDED, verdict.outcome in WRONG
        if thresholds.budget.error == "department":
            judged, wrong = True, verdict.outcome == Outcome.WRONG_DEPARTMENT
        return floor, JudgedChoice(*known, judged, wrong, unknown=False)

    def _place_today(self, then: Vocabulary, place: int) -> int:
        """A node that is gone counts under its nearest ancestor that is not."""
        if then.tree is self._today.tree:
            return place
        heirs = self._heirs(then)[list(then.tree.lineage(place))]
        return int(heirs[heirs != UNKNOWN][0])

    def _find_heirs(self, then: Vocabulary) -> Ints:
        """By node, today's that has its tickets, or UNKNOWN, which indexes the spare last entry."""
        found = Counterparts(then.names, self._today.names).heirs
        return np.array([found.get(node, UNKNOWN) for node in range(then.tree.size + 1)])
