"""Whether labels arrive as they should. Missing ones make any threshold look safe."""

from enum import StrEnum

import numpy as np

from taxoroute.tuner.store import AuditStore
from taxoroute.tuning.holding.controller import LEAST_LABELS
from taxoroute.tuning.holding.evidence import Spans
from taxoroute.tuning.holding.thresholds import GroupThresholds

# Labels are overdue after twice the time that nine in ten take, and after so many intervals.
_DELAY_QUANTILE, _DELAYS, _INTERVALS = 0.9, 2, 12
_UNLABELLED_AUDITS = 50


class Caution(StrEnum):
    """Why no threshold may be loosened."""

    NO_AUDIT = "no_audit"
    FEW_LABELS = "few_labels"
    EARLY = "early"
    STALE = "stale"
    LABELS_STOPPED = "labels_stopped"
    TRIAGE_UNLABELLED = "triage_unlabelled"
    SAW_ROUTE = "saw_route"


class LabelFlow:
    """Compares one model's labels with the outputs that were audited."""

    def __init__(
        self, store: AuditStore, thresholds: GroupThresholds, held_since: int, interval: int
    ) -> None:
        self._store, self._series = store, thresholds.series
        self._has_audit = bool(thresholds.policy.spec.audit_rate)
        self._held_since, self._interval = held_since, interval

    @property
    def first(self) -> int | None:
        """When the first output was audited."""
        return self._store.first_audit(self._series, self._held_since)

    def caution(self, spans: Spans, now: int) -> tuple[Caution | None, int | None]:
        """Why these labels may not loosen a threshold, and the age of the newest."""
        if not self._has_audit:
            return Caution.NO_AUDIT, None
        first = self.first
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

    def neglects_triage(self, spans: Spans) -> bool:
        """Without fair labels of triage, any looser threshold looks safe."""
        times, labels = spans.decided_at, spans.label_count
        since = int(times.min()) - self._store.step + 1
        audited, triaged = self._store.audited(self._series, since, int(times.max()))
        expected = labels * triaged / max(audited, 1)
        missing = expected - int((spans.was_triage & spans.labels).sum())
        return bool(missing > max(expected / 3, 2 * expected**0.5))
