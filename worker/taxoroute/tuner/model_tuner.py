"""One model's labels, brake and safeguards, from one publish by a person to the next."""

import heapq
from collections import Counter
from itertools import count

import numpy as np
from msgspec.structs import replace

from taxoroute.figures.counts import rank_under, trust_of
from taxoroute.hierarchy.arrays import Floats
from taxoroute.ledger.join import HeldLabel
from taxoroute.messages import Rank
from taxoroute.policy.history import History
from taxoroute.tuner.audit_judge import AuditJudge
from taxoroute.tuner.memory import held_since, last_moves, set_by_person_at
from taxoroute.tuner.reviews import Caution, ModelReview
from taxoroute.tuner.store import AuditedDecision, AuditStore
from taxoroute.tuning.holding.brake import Brake
from taxoroute.tuning.holding.controller import (
    LEAST_LABELS,
    Advice,
    Situation,
    advise,
    coverage,
    keeps_budgets,
    labels_remembered,
)
from taxoroute.tuning.holding.evidence import Labelled, Spans
from taxoroute.tuning.holding.thresholds import GroupThresholds
from taxoroute.tuning.label_ranks import RANKS, UntrustedSources

# Labels are overdue after twice the time that nine in ten take, and after so many intervals.
_DELAY_QUANTILE, _DELAYS, _INTERVALS = 0.9, 2, 12
_UNLABELLED_AUDITS = 50
_LONGEST_NAME = 80
_MOST_UNCERTAINTIES, _MOST_RECORDS = 400_000, 50_000


class ModelTuner:
    """Times are in the ledger's unit, as is `interval`, the least time between two moves."""

    def __init__(
        self,
        thresholds: GroupThresholds,
        judge: AuditJudge,
        store: AuditStore,
        history: History,
        interval: int,
    ) -> None:
        self.thresholds, self.judge = thresholds, judge
        self.capacity = labels_remembered(thresholds.groups)
        self._store, self._interval = store, interval
        self._series = thresholds.series
        self._set_by_person_at = set_by_person_at(history, self._series)
        self.held_since = held_since(history, self._series)
        self.follow(history)
        self._spans = Spans.none()
        self._arrived: list[Labelled] = []
        self._unknown_names: dict[int, str] = {}
        """By key, the labels that name no class."""
        self._untrusted = UntrustedSources()
        self._brake = Brake()
        self._watch_from = int(self._moves.tightened_at.max())
        self._shifted_at = 0
        self._uncertainties: list[tuple[int, int, Floats]] = []
        self._uncertainties_held, self._serial = 0, count()

    def follow(self, history: History) -> None:
        self._moves = last_moves(history, self.thresholds)

    def add_label(self, id_: str, decision: AuditedDecision, label: HeldLabel) -> None:
        today = self.thresholds.policy
        label = replace(label, rank=rank_under(trust_of(today), label.rank, label.source))
        labelled = self.judge.labelled(id_, decision, label)
        self._unknown_names.pop(labelled.key, None)
        if label.name is not None and any(choice.unknown for choice in labelled.choices or ()):
            if today.judge.truth(label.name) is None:
                self._unknown_names[labelled.key] = label.name[:_LONGEST_NAME]
            else:  # A node or an alias was added since, which must mend the earlier labels too.
                labelled = self.judge.labelled(id_, decision, replace(label, policy=today.id))
        self._untrusted.add(label.rank, label.source)
        self._arrived.append(labelled)
        if len(self._arrived) >= self.capacity:
            self._absorb_labels()

    def add_uncertainties(self, uncertainties: Floats, at: int) -> None:
        """The ledger's partitions are read unevenly, so the newest wait to be put in order."""
        if at >= self._watch_from:
            heapq.heappush(self._uncertainties, (at, next(self._serial), uncertainties.copy()))
            self._uncertainties_held += len(uncertainties)
        while (
            self._uncertainties_held > _MOST_UNCERTAINTIES
            or len(self._uncertainties) > _MOST_RECORDS
        ):
            self._uncertainties_held -= len(heapq.heappop(self._uncertainties)[-1])

    def published(self) -> None:
        self._brake.alarm = None

    def review(self, now: int) -> ModelReview:
        self._absorb_labels()
        spans = self._spans.take(self._spans.decided_at > now - self._store.lifetimes.horizon)
        fair = spans.up_to(Rank.TRUSTED, self.capacity)
        self._watch(fair)
        first = self._store.first_audit(self._series, self.held_since)
        rank = self._best_rank(spans, first, now)
        spans = spans.up_to(rank, self.capacity)
        caution, age = self._caution(spans if rank.is_fair else fair, first, now)
        spans = self._not_overruled(spans)
        if not rank.is_fair and caution not in (Caution.NO_AUDIT, Caution.LABELS_STOPPED):
            caution = Caution.SAW_ROUTE
        if spans.label_count < LEAST_LABELS:
            caution = caution or Caution.FEW_LABELS
        advice, used = self._advise(spans, may_loosen=not caution)
        if (_wanted(advice) < self._moves.thresholds).any() and self._triage_is_neglected(used):
            caution = Caution.TRIAGE_UNLABELLED
            advice, used = self._advise(spans, may_loosen=False)
        wanted, alarm = _wanted(advice), self._brake.alarm
        if alarm and caution != Caution.NO_AUDIT:
            braked = alarm.tighten(self._moves.thresholds, self.thresholds.budget.min_coverage or 0)
            if (braked <= wanted).all():
                alarm = self._brake.alarm = None
            wanted = np.maximum(wanted, braked)
        best_guesses = used.at(0.0) & ~used.labels
        names = map(self._unknown_names.get, used.key[used.labels].tolist())
        return ModelReview(
            self._series,
            self.thresholds.groups,
            self._moves.thresholds.tolist(),
            wanted.tolist(),
            advice,
            alarm,
            caution,
            has_traffic=first is not None or self._series == self.thresholds.policy.held_models[0],
            labels=used.label_count,
            rank=rank,
            untrusted=self._untrusted,
            unknown_labels=Counter(name for name in names if name is not None),
            shallow_labels=int((best_guesses & ~used.judged).sum()),
            label_age=age,
            recovered_since=None if caution or alarm else self._recovered_since(spans),
            coverage=(coverage(used, self._moves.thresholds), coverage(used, wanted)),
            min_coverage=self.thresholds.budget.min_coverage,
        )

    def _recovered_since(self, spans: Spans) -> int | None:
        thresholds, _, raised_at = self._moves
        if raised_at is None:
            return None
        since = spans.take(spans.decided_at > raised_at)
        return raised_at if keeps_budgets(since, thresholds, self.thresholds.groups) else None

    def _absorb_labels(self) -> None:
        if self._arrived:
            descend = self.thresholds.policy.spec.rule == "descend"
            self._spans = self._spans.updated(self._arrived, descend=descend, most=self.capacity)
            kept = set(self._spans.key[self._spans.unknown].tolist())
            self._unknown_names = {k: name for k, name in self._unknown_names.items() if k in kept}
            self._arrived = []

    def _not_overruled(self, spans: Spans) -> Spans:
        """What a person has overruled is not put back on the labels that were known by then."""
        return spans.take(spans.labelled_at > self._set_by_person_at)

    def _best_rank(self, spans: Spans, first: int | None, now: int) -> Rank:
        """The best that has enough labels. One whose labels are old gives way to one with new."""
        present = [rank for rank in RANKS if (spans.rank == rank).any()] or [Rank.TRUSTED]
        if len(present) == 1:
            return present[0]
        enough = {
            rank: own
            for rank in present
            if self._not_overruled(own := spans.up_to(rank, self.capacity)).label_count
            >= LEAST_LABELS
        }
        old = (Caution.STALE, Caution.LABELS_STOPPED)
        flowing = [r for r, own in enough.items() if self._caution(own, first, now)[0] not in old]
        return min(flowing or enough, default=present[-1])

    def _watch(self, spans: Spans) -> None:
        for at, _, uncertainties in sorted(self._uncertainties):
            self._brake.watch(uncertainties, at)
        self._uncertainties, self._uncertainties_held = [], 0
        if alarm := self._brake.alarm:
            self._shifted_at = alarm.at
            if (spans.labels & (spans.decided_at > alarm.at)).sum() >= LEAST_LABELS:
                self._brake.alarm = None  # Labels from after the shift know better.

    def _advise(self, spans: Spans, *, may_loosen: bool) -> tuple[list[Advice], Spans]:
        situation = Situation(
            self.thresholds.groups,
            self._moves.thresholds,
            np.maximum(self._moves.tightened_at, self._shifted_at),
            may_loosen and not self._brake.alarm,
            self.thresholds.budget.min_coverage or 0,
            self.thresholds.move_as_one,
        )
        return advise(spans, situation)

    def _caution(
        self, spans: Spans, first: int | None, now: int
    ) -> tuple[Caution | None, int | None]:
        """Why these labels may not loosen a threshold, and the age of the newest.

        `first` is when the first output was audited.
        """
        if not self.thresholds.policy.spec.audit_rate:
            return Caution.NO_AUDIT, None
        if not spans.label_count:
            overdue = first is not None and now - first > self._store.lifetimes.horizon / 4
            return Caution.LABELS_STOPPED if overdue else Caution.FEW_LABELS, None
        delays = (spans.labelled_at - spans.decided_at)[spans.labels][-1000:]
        usual = _DELAYS * float(np.quantile(delays, _DELAY_QUANTILE))
        newest = int(spans.labelled_at[-1])
        age = max(now - newest, 0)
        if age > max(usual, _INTERVALS * self._interval):
            # After a pause in the traffic, the first audits are not overdue at once.
            unlabelled, _ = self._store.audited(self._series, newest + 1, now - int(usual))
            return (
                Caution.LABELS_STOPPED if unlabelled >= _UNLABELLED_AUDITS else Caution.STALE,
                age,
            )
        # The first labels to arrive are the quick ones, which flatter a model.
        early = first is not None and now - first < usual
        return Caution.EARLY if early and spans.label_count >= LEAST_LABELS else None, age

    def _triage_is_neglected(self, spans: Spans) -> bool:
        """Without fair labels of triage, any looser threshold looks safe."""
        times, labels = spans.decided_at, spans.label_count
        since = int(times.min()) - self._store.step + 1
        audited, triaged = self._store.audited(self._series, since, int(times.max()))
        expected = labels * triaged / max(audited, 1)
        missing = expected - int((spans.was_triage & spans.labels).sum())
        return bool(missing > max(expected / 3, 2 * expected**0.5))


def _wanted(advice: list[Advice]) -> Floats:
    return np.array([each.threshold for each in advice])
