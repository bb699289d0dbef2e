"""The labelled outputs that one model's calibration is fitted on, placed in today's tree."""

from collections import Counter
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from taxoroute.evaluation import Truth
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.candidates import CANDIDATES
from taxoroute.hierarchy.packed_scores import best_nodes
from taxoroute.ledger.join import HeldLabel, JoinState
from taxoroute.messages import Rank
from taxoroute.tuner.audit_judge import AuditJudge
from taxoroute.tuner.store import AuditedDecision
from taxoroute.tuning.learning.disputes import disputed
from taxoroute.tuning.learning.forgetting import Forgotten

_MOST_OUTPUTS, _MOST_SCORES = 20_000, 10_000_000
ARRIVAL = attrgetter("label.at", "id")
"""Labels that came together are in no order of their kind, which would look like a drift."""


class LabelledOutput(NamedTuple):
    key: int
    id: str
    decision: AuditedDecision
    scores: bytes
    best: list[int]
    """The model's own best classes."""
    label: HeldLabel
    """The audit's. Failing that it is the answer, whose rank is then `TRIAGE`."""
    truth: Truth | None
    """What the label teaches. One whose maker saw a route teaches nothing."""
    answer: Truth | None
    """Of whoever settled it in triage."""
    first_labelled_at: int

    @property
    def was_triage(self) -> bool:
        return self.decision.place == ROOT

    @property
    def is_fair(self) -> bool:
        return self.truth is not None and self.label.rank.is_fair

    def is_forgotten(self, forgotten: Forgotten) -> bool:
        return forgotten.covers(self.decision.at, self.truth and self.truth.node)


def labelled_output(
    judge: AuditJudge, id_: str, decision: AuditedDecision, state: JoinState
) -> LabelledOutput | None:
    """None if no label bears on this decision, or if another model made its scores."""
    scores = judge.scores_today(decision)
    audit = judge.ranked(state.label) if state.label and decision.choices else None
    is_waiting = decision.place == ROOT and scores and not judge.limits.is_shadow(id_, decision)
    answer = _answer(state) if is_waiting else None
    label = audit if audit and (audit.name is not None or not answer) else answer
    if label is None or scores is None:
        return None
    answered = judge.truth_today(answer) if answer else None
    truth = judge.truth_today(label) if label.rank.is_fair else answered
    first = min(each.at for each in state.labels)
    key, best = judge.key(id_, decision), best_nodes(scores, CANDIDATES)
    return LabelledOutput(key, id_, decision, scores, best, label, truth, answered, first)


def _answer(state: JoinState) -> HeldLabel | None:
    """A ticket in triage has no route to see, so any label will do that is not the audit's."""
    others = [each for each in state.newest_by_rank() if each.rank is not Rank.BLIND]
    others.sort(key=lambda each: (each.name is None, each.rank is not Rank.TRIAGE))
    return replace(others[0], rank=Rank.TRIAGE) if others else None


def most_outputs(leaves: int) -> int:
    return min(_MOST_OUTPUTS, _MOST_SCORES // leaves)


class TrainingSet:
    """The newest `most`, oldest first. Answers may take up half, and push out no more."""

    def __init__(self, outputs: list[LabelledOutput], most: int) -> None:
        newest = sorted(outputs, key=ARRIVAL, reverse=True)
        answers = [each for each in newest if each.label.rank is Rank.TRIAGE][: most // 2]
        audit = [each for each in newest if each.label.rank is not Rank.TRIAGE]
        self.outputs = sorted([*answers, *audit[: most - len(answers)]], key=ARRIVAL)

    @cached_property
    def disputed(self) -> list[Truth]:
        """The classes whose answers are set aside."""
        counts = {True: Counter[Truth](), False: Counter[Truth]()}
        for each in self.outputs:
            if each.was_triage and each.truth is not None:
                counts[each.is_fair][each.truth] += 1
        return disputed(counts[False], counts[True])

    @cached_property
    def set_aside(self) -> set[int]:
        """The keys of those answers."""
        return {e.key for e in self.outputs if not e.is_fair and e.truth in self.disputed}

    @cached_property
    def teaching(self) -> list[LabelledOutput]:
        return [e for e in self.outputs if e.truth is not None and e.key not in self.set_aside]

    @cached_property
    def answer_count(self) -> int:
        return sum(not each.is_fair for each in self.teaching)

    @cached_property
    def agreement(self) -> float:
        """Of the tickets that have both, the share where the answer is the audit's label."""
        both = [e for e in self.outputs if e.is_fair and e.answer not in (None, *self.disputed)]
        return sum(each.answer == each.truth for each in both) / len(both) if both else 1
