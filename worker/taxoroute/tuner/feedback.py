"""The tuner's step: ledger records in, and the policy that would hold the budgets out."""

from dataclasses import replace
from typing import NamedTuple

from taxoroute.ledger import DecisionRecord, LabelRecord, LedgerRecord
from taxoroute.ledger.join import arrival_in
from taxoroute.messages.ids import audited
from taxoroute.policy import Policy
from taxoroute.policy.calibrations import with_calibration
from taxoroute.policy.history import History
from taxoroute.tuner.background import Runner
from taxoroute.tuner.held_budgets import HeldBudgets
from taxoroute.tuner.learning_review import NewCalibration
from taxoroute.tuner.new_calibration import new_calibration
from taxoroute.tuner.reviews import ModelReview
from taxoroute.tuner.store import AuditStore
from taxoroute.tuning.holding.controller import thresholds_in


class Proposal(NamedTuple):
    policy: Policy
    note: str


class Feedback:
    """`history` has a valid version, and may grow.

    `interval` is the least time between two versions, in the unit of the ledger's times.
    """

    def __init__(self, store: AuditStore, history: History, interval: int, run: Runner) -> None:
        self._store, self._history, self._interval, self._run = store, history, interval, run
        self._versions = history.versions
        self.reviewed = history.copy()
        """The versions that the last review went by."""
        self._held = HeldBudgets(store, history, self.reviewed, interval, run)
        self._proposed: dict[str, NewCalibration] = {}

    @property
    def held_since(self) -> int:
        """No earlier ledger record can be of use."""
        return min((each.held_since for each in self._held.tuners.values()), default=0)

    def take(self, record: LedgerRecord, at: int) -> None:
        self._follow_versions()
        if isinstance(record, LabelRecord):
            labels = [arrival_in(record, each, at) for each in record.labels if not each.complaint]
            awaited = audited([each.sent.id for each in labels], self._held.policy.spec.audit_rate)
            self._held.add(self._store.add_labels(zip(labels, awaited.tolist(), strict=True)))
        elif record.packed_doubts is not None:
            self._take_decisions(record, at)

    def review(self, now: int) -> list[ModelReview]:
        self._follow_versions()
        self._held.predict(now)
        reviews = {
            series: tuner.review(now, self._held.training_of(series))
            for series, tuner in self._held.tuners.items()
        }
        for series, learner in self._held.learners.items():
            review, new = reviews[series], None
            # One at a time, since an override's thresholds go with every model's calibration.
            is_first = not any(each.new_calibration for each in reviews.values())
            if review.may_recalibrate and is_first and self._may_publish(now):
                new = new_calibration(self._held, series, reviews, now)
            learning = learner.review(review.trust, review.labels_saved)
            reviews[series] = replace(review, learning=learning, new_calibration=new)
        return list(reviews.values())

    def propose(self, reviews: list[ModelReview], now: int) -> Proposal | None:
        """None if nothing is to change, or if the policy in force is too young."""
        ruling, moving = self.reviewed.ruling, [each for each in reviews if each.moves]
        if not (ruling and moving and self._may_publish(now)):
            return None
        document, wanted = ruling.document(), {each.series: each.wanted for each in moving}
        self._proposed = {e.series: e.new_calibration for e in moving if e.new_calibration}
        for series, new in self._proposed.items():
            # Its confidence is the chance of being right, so it needs no `reliability`.
            document = with_calibration(document, series, new.data, None)
            wanted |= {name: thresholds_in(advice).tolist() for name, advice in new.advice.items()}
            moving = [e for e in moving if e.series == series or e.series not in new.advice]
        for series, thresholds in wanted.items():
            document = self._held.tuners[series].thresholds.write(document, thresholds)
        return Proposal(Policy(document), " ".join(each.note() for each in moving))

    def published(self) -> None:
        """The last proposal is in force."""
        for tuner in self._held.tuners.values():
            tuner.brake.alarm = None

    def close(self) -> None:
        self._held.close()

    def _may_publish(self, now: int) -> bool:
        ruling = self.reviewed.ruling
        return ruling is not None and now - ruling.timestamp >= self._interval

    def _follow_versions(self) -> None:
        if self._history.versions is self._versions:
            return
        self._versions, latest = self._history.versions, self._history.copy()
        if latest.ruling is None:  # The topic was emptied, and workers keep their policy.
            return
        before, self.reviewed = self.reviewed.persons_version, latest
        if latest.persons_version is before:
            self._held.follow(latest, self._proposed)
        else:
            self._held.close()
            self._held = HeldBudgets(self._store, self._history, latest, self._interval, self._run)
        self._proposed = {}

    def _take_decisions(self, record: DecisionRecord, at: int) -> None:
        if record.packed_rungs or record.own_scores:
            held = self._held
            held.add(self._store.add_decisions(record, held.series_of, at, self._history.node))
        self._held.watch(record, at)
