"""One budget's labels, brake and safeguards. The budget is a model's, or an override's."""

import numpy as np

from taxoroute.messages import Rank
from taxoroute.policy.history import History
from taxoroute.tuner.audit_judge import AuditJudge
from taxoroute.tuner.cautions import Caution, LabelFlow
from taxoroute.tuner.judged_labels import JudgedLabels
from taxoroute.tuner.memory import held_since, last_moves, set_by_person_at
from taxoroute.tuner.refit import Predictions
from taxoroute.tuner.reviews import ModelReview
from taxoroute.tuner.store import AuditStore
from taxoroute.tuner.training_set import LabelledOutput, TrainingSet
from taxoroute.tuning.holding.answers import TriageAnswers, labels_saved
from taxoroute.tuning.holding.brake import Brake
from taxoroute.tuning.holding.controller import (
    LEAST_LABELS,
    Advice,
    Situation,
    advise,
    coverage,
    keeps_budgets,
    thresholds_in,
)
from taxoroute.tuning.holding.evidence import Spans
from taxoroute.tuning.label_ranks import RANKS

# Each new calibration has its thresholds chosen anew, and so is one more chance to be unlucky.
_LEARNING_MARGIN = 0.4
_EARLY_SHARE = 0.1
"""Of the labels that came after a drift, this many are taken to be of outputs before it."""


class ModelTuner:
    """Times are in the ledger's unit, as is `interval`, the least time between two moves."""

    def __init__(
        self, judge: AuditJudge, store: AuditStore, history: History, interval: int
    ) -> None:
        self.thresholds, self.judge, self.labels = judge.thresholds, judge, JudgedLabels(judge)
        self._series, self._horizon = self.thresholds.series, store.lifetimes.horizon
        self._set_by_person_at = set_by_person_at(history, self._series)
        self.held_since = held_since(history, self._series)
        self._flow = LabelFlow(store, self.thresholds, self.held_since, interval)
        self.follow(history)
        self.brake = Brake(since=int(self._moves.tightened_at.max()))
        self._shifted_at = 0

    def follow(self, history: History) -> None:
        self._moves = last_moves(history, self.thresholds)

    def review(self, now: int, training: TrainingSet | None) -> ModelReview:
        """`training` is that of a model that learns, and says which triage answers are sound."""
        spans = self._alive(self.labels, now)
        fair = spans.up_to(Rank.TRUSTED, self.labels.capacity)
        self._watch(fair)
        rank = self._best_rank(spans, now)
        answers = self._answers(spans, training) if rank.is_fair else None
        spans = spans.up_to(rank, self.labels.capacity)
        caution, age = self._flow.caution(spans if rank.is_fair else fair, now)
        spans = self._not_overruled(spans)
        if not rank.is_fair and caution not in (Caution.NO_AUDIT, Caution.LABELS_STOPPED):
            caution = Caution.SAW_ROUTE
        if spans.label_count < LEAST_LABELS:
            caution = caution or Caution.FEW_LABELS
        advice, used = advise(spans, self._situation(answers, may_loosen=not caution))
        loosens = training or (thresholds_in(advice) < self._moves.thresholds).any()
        if loosens and not caution and self._flow.neglects_triage(used):
            caution = Caution.TRIAGE_UNLABELLED
            advice, used = advise(spans, self._situation(answers, may_loosen=False))
        wanted, alarm = thresholds_in(advice), self.brake.alarm
        if alarm and caution != Caution.NO_AUDIT:
            braked = alarm.tighten(self._moves.thresholds, self.thresholds.budget.min_coverage or 0)
            if (braked <= wanted).all():
                alarm = self.brake.alarm = None
            wanted = np.maximum(wanted, braked)
        best_guesses, policy = used.at(0.0) & ~used.labels, self.thresholds.policy
        return ModelReview(
            self._series,
            self.thresholds.groups,
            self._moves.thresholds.tolist(),
            wanted.tolist(),
            advice,
            alarm,
            caution,
            has_traffic=self._flow.first is not None or self._series == policy.held_series[0],
            labels=used.label_count,
            rank=rank,
            untrusted=self.labels.untrusted,
            unknown_labels=self.labels.unknown_among(used),
            shallow_labels=int((best_guesses & ~used.judged).sum()),
            label_age=age,
            recovered_since=None if caution or alarm else self._recovered_since(spans),
            coverage=(coverage(used, self._moves.thresholds), coverage(used, wanted)),
            min_coverage=self.thresholds.budget.min_coverage,
            unheld_overrides=[
                each.name
                for each in policy.overrides
                if each.thresholds is not None and not each.spec.budget
            ],
            may_recalibrate=not (caution or alarm) and self._may_loosen_again(spans),
            drifted_at=_drifted_at(spans, used) or self._moves.raised_at,
            trust=answers.trust(used) if answers else 0,
            labels_saved=labels_saved(used, answers, self._moves.thresholds) if answers else 0,
        )

    def aim(
        self,
        outputs: list[LabelledOutput],
        predictions: Predictions,
        rank: Rank,
        now: int,
        training: TrainingSet | None,
    ) -> tuple[list[Advice], float]:
        """The thresholds for another calibration, and the share that they leave in triage."""
        labels = JudgedLabels(self.judge)
        for each in outputs:
            labels.add(each.id, each.decision, each.label, predictions[each.key].choices)
        spans = self._alive(labels, now)
        situation = self._situation(self._answers(spans, training), may_loosen=True)
        audit = self._not_overruled(spans.up_to(rank, labels.capacity))
        advice, used = advise(audit, situation._replace(recalibrated=True))
        return advice, 1 - coverage(used, thresholds_in(advice))

    def _may_loosen_again(self, spans: Spans) -> bool:
        """A new calibration comes with new thresholds, which must not undo a tightening unseen."""
        since = max(self._moves.tightened_at.max(), self._shifted_at)
        return bool((spans.labels & (spans.decided_at > since)).sum() >= LEAST_LABELS)

    def _alive(self, labels: JudgedLabels, now: int) -> Spans:
        return labels.spans.take(labels.spans.decided_at > now - self._horizon)

    def _answers(self, spans: Spans, training: TrainingSet | None) -> TriageAnswers | None:
        if training is None:
            return None
        is_sound = (spans.rank == Rank.TRIAGE) & ~np.isin(spans.key, list(training.set_aside))
        return TriageAnswers(self._not_overruled(spans.take(is_sound)), training.agreement)

    def _recovered_since(self, spans: Spans) -> int | None:
        thresholds, _, raised_at = self._moves
        if raised_at is None:
            return None
        since = spans.take(spans.decided_at > raised_at)
        return raised_at if keeps_budgets(since, thresholds, self.thresholds.groups) else None

    def _not_overruled(self, spans: Spans) -> Spans:
        """What a person has overruled is not put back on the labels that were known by then."""
        return spans.take(spans.labelled_at > self._set_by_person_at)

    def _best_rank(self, spans: Spans, now: int) -> Rank:
        """The best that has enough labels. One whose labels are old gives way to one with new."""
        present = [rank for rank in RANKS if (spans.rank == rank).any()] or [Rank.TRUSTED]
        if len(present) == 1:
            return present[0]
        enough = {
            rank: own
            for rank in present
            if self._not_overruled(own := spans.up_to(rank, self.labels.capacity)).label_count
            >= LEAST_LABELS
        }
        old = (Caution.STALE, Caution.LABELS_STOPPED)
        flowing = [r for r, own in enough.items() if self._flow.caution(own, now)[0] not in old]
        return min(flowing or enough, default=present[-1])

    def _watch(self, spans: Spans) -> None:
        self.brake.catch_up()
        if alarm := self.brake.alarm:
            self._shifted_at = alarm.at
            if (spans.labels & (spans.decided_at > alarm.at)).sum() >= LEAST_LABELS:
                self.brake.alarm = None  # Labels from after the shift know better.

    def _situation(self, answers: TriageAnswers | None, *, may_loosen: bool) -> Situation:
        return Situation(
            self.thresholds.groups,
            self._moves.thresholds,
            np.maximum(self._moves.tightened_at, self._shifted_at),
            may_loosen and not self.brake.alarm,
            self.thresholds.budget.min_coverage or 0,
            self.thresholds.move_as_one,
            answers,
            _LEARNING_MARGIN if answers else 0,
        )


def _drifted_at(spans: Spans, used: Spans) -> int | None:
    """The controller leaves out the labels from before a change in the error."""
    if used.label_count == spans.label_count:
        return None
    return int(np.quantile(used.decided_at[used.labels], _EARLY_SHARE))
