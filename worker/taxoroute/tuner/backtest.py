"""Routes recorded traffic as the router and the tuner would have, beside the fixed policy.

Time is counted in outputs. Decisions and labels reach the tuner as the ledger's own records.
"""

import copy
import heapq
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import ROOT
from taxoroute.ledger import LabelEntry, LabelRecord, pack_decisions, unpack
from taxoroute.ledger.join import FOREVER
from taxoroute.messages import Decided, Origins, Outputs, Rank
from taxoroute.messages.decided import decide_all
from taxoroute.messages.provenance import TRIAGE, Provenance
from taxoroute.policy import Document, Policy, TopicPlan
from taxoroute.policy.calibrations import calibration_of, learning_models
from taxoroute.policy.history import History
from taxoroute.policy.version import TUNER, Version
from taxoroute.tuner.background import at_once
from taxoroute.tuner.feedback import Feedback
from taxoroute.tuner.reviews import ModelReview
from taxoroute.tuner.store import AuditStore

_ANY_TOPICS = TopicPlan("department.", "triage", frozenset())
_NO_SOURCE = Provenance(False, Rank.TRUSTED, "")
_ANSWER = Provenance(False, Rank.TRIAGE, TRIAGE)


class Turn(NamedTuple):
    policy: Policy
    """The one that decided."""
    decided: Decided


class Backtest:
    def __init__(self, policy: Policy, *, label_delays: Iterator[int], interval: int) -> None:
        """Each label comes the next of `label_delays` after its decision."""
        self.policy = with_hold(policy)
        self.outputs = self.labels_sent = self.answers_sent = 0
        self.reviews: list[ModelReview] = []
        self._label_delays = label_delays
        self._history = History(_ANY_TOPICS)
        self._history.append(self.policy.published(), at=0)
        self._due: list[tuple[int, str, str | None, Provenance]] = []
        self._store = AuditStore(FOREVER, interval)
        self._feedback = Feedback(self._store, self._history, interval, at_once)

    @property
    def moves(self) -> list[Version]:
        """What would have been published, each after `timestamp` outputs."""
        return self._history.versions[1:]

    def close(self) -> None:
        self._store.close()

    def route(
        self,
        outputs: Outputs,
        labels: list[str | None],
        provenances: Mapping[int, Provenance] | None = None,
    ) -> Turn:
        """Decide the next outputs, given with their labels, and then let the tuner look.

        `provenances` is by row. A label that has none is trusted.
        """
        policy, first = self.policy, self.outputs
        decided = decide_all(policy, outputs)
        self.outputs += len(decided.ids)
        numbers = first + np.arange(decided.rows.max(initial=0) + 1)
        origins = Origins(numbers, np.zeros_like(numbers), numbers)
        for _, value in pack_decisions(policy.id, "", decided, origins, partitions=1):
            self._feedback.take(unpack(value), self.outputs)
        # A model that learns has the scores of every decision that people label.
        for row in sorted({*np.flatnonzero(decided.audit).tolist(), *decided.own_scores}):
            if labels[row] is not None:
                label = first + row + 1 + next(self._label_delays), decided.ids[row], labels[row]
                if decided.audit[row]:
                    heapq.heappush(self._due, (*label, (provenances or {}).get(row, _NO_SOURCE)))
                if row in decided.own_scores and decided.place[row] == ROOT:
                    heapq.heappush(self._due, (*label, _ANSWER))
        self._deliver_labels()
        self._review()
        return Turn(policy, decided)

    def _deliver_labels(self) -> None:
        arrived = []
        while self._due and self._due[0][0] <= self.outputs:
            due, id_, name, (_, rank, source) = heapq.heappop(self._due)
            arrived.append(LabelEntry(id_, name, False, (due, 0, 0), None, rank, source))
        # Several models may answer one id, and its label counts once.
        new = {(e.id, e.rank) for e in arrived if not self._store.has_label(e.id, e.rank)}
        answers = sum(rank is Rank.TRIAGE for _, rank in new)
        self.answers_sent += answers
        self.labels_sent += len(new) - answers
        self._feedback.take(LabelRecord(self.policy.id, "", 1, arrived), self.outputs)

    def _review(self) -> None:
        self.reviews = self._feedback.review(self.outputs)
        if proposal := self._feedback.propose(self.reviews, self.outputs):
            self.policy = proposal.policy
            self._history.append(self.policy.published(), self.outputs, TUNER, proposal.note)
            self._feedback.published()


def with_hold(policy: Policy) -> Policy:
    """A policy that holds no budget yet is tried as if it held them all."""
    if not policy.spec.audit_rate:
        raise TaxorouteError(
            "the policy has no `audit_rate`, so the tuner would get no labels. "
            "Add one, such as `audit_rate: 0.1`"
        )
    if policy.held_series:
        return policy
    document = copy.deepcopy(policy.document)
    others = [*document.get("models", {}).values(), *document.get("overrides", ())]
    for budget in _budgets(document, *others):
        budget["hold"] = True
    if not (held := Policy(document)).held_series:
        raise TaxorouteError(
            "the policy has no budget to hold. Add one, such as `budget: {max_error: 0.05}`, "
            "or let `taxoroute tune` write it"
        )
    return held


def with_learning(policy: Policy, *, learn: bool) -> Policy:
    """The same policy, with `learn` off, or else on for some model."""
    held = with_hold(policy)
    document = copy.deepcopy(held.document)
    budgets = _budgets(document, *document.get("models", {}).values())
    if not learn:
        for budget in budgets:
            budget.pop("learn", None)
    elif not budgets:
        raise TaxorouteError(
            "no model has a budget to learn under. Add `budget: {max_error: 0.05}`"
        )
    elif not learning_models(document):
        for budget in [each for each in budgets if each.get("hold")] or budgets:
            budget |= {"hold": True, "learn": True}
    for series in learning_models(document):
        # What a tuner recorded of its fit is in the ledger's time, and this one counts outputs.
        (calibration_of(document, series) or {}).pop("learned", None)
    return Policy(document)


def _budgets(*sections: Document) -> list[Document]:
    return [section["budget"] for section in sections if section.get("budget")]
