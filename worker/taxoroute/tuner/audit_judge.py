"""Judges each level choice of an audited decision by its label, and places it in today's tree."""

from functools import lru_cache

from taxoroute.evaluation import Outcome
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.rules import SLACK
from taxoroute.hierarchy.thresholds import OUT_OF_REACH
from taxoroute.ledger.join import HeldLabel
from taxoroute.policy.counterparts import Counterparts
from taxoroute.policy.history import History
from taxoroute.policy.vocabulary import Vocabulary
from taxoroute.tuner.store import AuditedDecision
from taxoroute.tuning.holding.evidence import JudgedChoice, Labelled
from taxoroute.tuning.holding.thresholds import TRIAGE, GroupThresholds, scale_of

_JUDGEMENTS_KEPT = 20_000


class AuditJudge:
    """For one model."""

    def __init__(self, thresholds: GroupThresholds, history: History) -> None:
        self._thresholds, self._history = thresholds, history
        self._scale = scale_of(thresholds.policy.document, thresholds.series)
        self._comparable: dict[tuple[str, str], bool] = {}
        self._places = lru_cache(_JUDGEMENTS_KEPT)(self._judge_place)
        self._counterparts = lru_cache(8)(Counterparts)

    def is_comparable(self, policy: str, model: str) -> bool:
        """Whether that policy's decisions say anything of today's thresholds."""
        declared = model if model in self._thresholds.policy.models else ""
        if (policy, declared) not in self._comparable:
            if not self._history.knows(policy):
                return False
            scale = scale_of(self._history.document(policy), declared)
            self._comparable[policy, declared] = scale == self._scale
        return self._comparable[policy, declared]

    def labelled(self, id_: str, decision: AuditedDecision, label: HeldLabel) -> Labelled:
        choices = None
        if label.name is not None and self.is_comparable(decision.policy, decision.model):
            labelling = label.policy if self._history.knows(label.policy) else decision.policy
            choices = [
                self._choice(decision.policy, place, probability, label.name, labelling)
                for place, probability in decision.choices
                if place != ROOT
            ]
        key = hash((id_, decision.model, self._history.node(decision.policy, decision.place)))
        at = max(label.at, decision.at)
        return Labelled(key, decision.at, at, decision.place == ROOT, choices, label.rank)

    def _choice(
        self, policy: str, place: int, probability: float, label: str, under: str
    ) -> JudgedChoice:
        floor, choice = self._places(policy, place, label, under)
        return JudgedChoice(probability, probability >= floor - SLACK, *choice[2:])

    def _judge_place(
        self, policy: str, place: int, label: str, under: str
    ) -> tuple[float, JudgedChoice]:
        """All that does not depend on the probability, and the least that it must be."""
        thresholds, then = self._thresholds, self._history.judge(policy).vocabulary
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
        if then.tree is self._thresholds.policy.tree:
            return place
        heirs = self._counterparts(then.names, self._thresholds.policy.names).heirs
        return next((heirs[node] for node in then.tree.lineage(place) if node in heirs), ROOT)
