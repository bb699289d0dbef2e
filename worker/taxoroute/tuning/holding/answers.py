"""Triage answers as evidence, beside the audit sample.

The audit labels a few of the tickets in triage, and answers label them all. So the weight of those
few is spread over the many, as far as the two agree. Routed tickets keep a weight of one.
"""

from typing import NamedTuple

import numpy as np

from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.tuning.holding.curves import effective_size
from taxoroute.tuning.holding.evidence import Spans
from taxoroute.tuning.shares import likelihood_ratio

_FEWEST_AUDITED = 10
_NO_TRUST = 2.0
"""In standard errors between the answers and the audit. Trust is whole up to one less."""


class TriageAnswers(NamedTuple):
    spans: Spans
    """Of tickets without an audit label."""
    agreement: float
    """The share of the tickets with both where the two are the same. Without any it is 1."""

    def trust(self, audit: Spans) -> float:
        """From 0 to 1. One who accepts any suggestion flatters the best guess, which shows here."""
        answered, audited = (_best_guesses(each) for each in (self.spans, audit))
        if audited[0] < _FEWEST_AUDITED or not answered[0]:
            return 0
        gap = max(float(likelihood_ratio(answered, answered + audited)), 0) ** 0.5
        return float(np.clip(_NO_TRUST - gap, 0, 1)) * max(2 * self.agreement - 1, 0)

    def beside(self, audit: Spans) -> Spans:
        """The audit's spans and the answers' decisions, weighted, for the time that both cover."""
        if not (audit.label_count and self.spans.label_count):
            return audit
        since = max(audit.labelled_at[0], self.spans.labelled_at[0])
        answers = self.spans.take(self.spans.labelled_at >= since)
        shared = audit.was_triage & (audit.labelled_at >= since)
        trust = TriageAnswers(answers, self.agreement).trust(audit.take(shared))
        if not trust:
            return audit
        own, each = weights(int((shared & audit.labels).sum()), answers.label_count, trust)
        audit = audit._replace(weight=np.where(shared, own, 1))
        answers = answers._replace(weight=answers.weight * each).take(~answers.labels)
        both = Spans._make(map(np.append, audit, answers))
        return both.take(np.argsort(both.labelled_at, kind="stable"))


def weights(audited: int, answered: int, trust: float) -> tuple[float, float]:
    """Of one audited ticket in triage, and of one answer. In all they weigh as the audited do."""
    each = trust * audited / max(audited + answered, 1)
    return 1 - trust + each, each


def labels_saved(audit: Spans, answers: TriageAnswers, thresholds: Floats) -> int:
    """How many more audit labels would tell the error under these thresholds as well."""
    spans = answers.beside(audit)
    judged = spans.at(thresholds[spans.group]) & spans.judged
    wrong = spans.weight[judged & spans.wrong]
    size = effective_size(spans.weight[judged].sum(), wrong.sum(), wrong @ wrong)
    gain = float(size) / max(int((judged & spans.of_audit).sum()), 1) - 1
    return max(round(gain * audit.label_count), 0)


def _best_guesses(spans: Spans) -> Ints:
    """Of those in triage, how many are judged, and how many of them are wrong."""
    judged = spans.at(0.0) & spans.judged & spans.was_triage
    return np.array([judged.sum(), (judged & spans.wrong).sum()])
