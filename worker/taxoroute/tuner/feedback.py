"""The tuner's step: ledger records in, and the policy that would hold the budgets out."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple, cast

from taxoroute.ledger import DecisionRecord, LabelRecord, LedgerRecord
from taxoroute.ledger.join import JoinState, arrival_in
from taxoroute.messages import Rank
from taxoroute.messages.ids import audited
from taxoroute.policy import Policy
from taxoroute.policy.history import History
from taxoroute.tuner.audit_judge import AuditJudge
from taxoroute.tuner.model_tuner import ModelTuner
from taxoroute.tuner.reviews import ModelReview
from taxoroute.tuner.store import AuditedDecision, AuditStore
from taxoroute.tuning.holding.thresholds import GroupThresholds

_MOST_IDS_RECALLED = 200_000


class Proposal(NamedTuple):
    policy: Policy
    note: str


class Feedback:
    """`history` has a valid version, and may grow.

    `interval` is the least time between two versions, in the unit of the ledger's times.
    """

    def __init__(self, store: AuditStore, history: History, interval: int) -> None:
        self._store, self._history, self._interval = store, history, interval
        self._versions = history.versions
        self.reviewed = history.copy()
        """The versions that the last review went by."""
        self._start_afresh()

    @property
    def held_since(self) -> int:
        """No earlier ledger record can be of use."""
        return min((model.held_since for model in self._models.values()), default=0)

    def take(self, record: LedgerRecord, at: int) -> None:
        self._follow_versions()
        if isinstance(record, LabelRecord):
            self._take_labels(record, at)
        elif record.packed_doubts is not None:
            self._take_decisions(record, at)

    def review(self, now: int) -> list[ModelReview]:
        self._follow_versions()
        return [model.review(now) for model in self._models.values()]

    def propose(self, reviews: list[ModelReview], now: int) -> Proposal | None:
        """None if no threshold is to move, or if the policy in force is too young."""
        ruling, moving = self.reviewed.ruling, [each for each in reviews if each.moves]
        if not (ruling and moving) or now - ruling.timestamp < self._interval:
            return None
        document = ruling.document()
        for each in moving:
            document = self._models[each.series].thresholds.write(document, each.wanted)
        return Proposal(Policy(document), " ".join(each.note() for each in moving))

    def published(self) -> None:
        """The last proposal is in force."""
        for model in self._models.values():
            model.published()

    def _follow_versions(self) -> None:
        if self._history.versions is self._versions:
            return
        self._versions, latest = self._history.versions, self._history.copy()
        if latest.ruling is None:  # The topic was emptied, and workers keep their policy.
            return
        before, self.reviewed = self.reviewed.persons_version, latest
        if latest.persons_version is not before:
            self._start_afresh()
        for model in self._models.values():
            model.follow(latest)

    def _start_afresh(self) -> None:
        """Judge the stored labels anew, by the last policy that a person published."""
        persons = self.reviewed.persons_version
        assert persons is not None
        self._policy = Policy(persons.document())
        self._models = {series: self._model_tuner(series) for series in self._policy.held_models}
        recalled: Counter[tuple[str, Rank]] = Counter()
        for id_, state in islice(self._store.labelled(), _MOST_IDS_RECALLED):
            assert state.label is not None
            rank = state.label.rank
            series = {self._policy.judge.series(each.model) for each in state.decisions}
            held = series & self._models.keys()
            if any(recalled[name, rank] < self._models[name].capacity for name in held):
                self._add_labelled([(id_, state)])
                recalled.update((name, rank) for name in held)

    def _model_tuner(self, series: str) -> ModelTuner:
        thresholds = GroupThresholds(self._policy, series)
        judge = AuditJudge(thresholds, self._history)
        return ModelTuner(thresholds, judge, self._store, self.reviewed, self._interval)

    def _take_decisions(self, record: DecisionRecord, at: int) -> None:
        series = self._policy.judge.series(record.model)
        if record.packed_rungs:
            self._add_labelled(self._store.add_decisions(record, series, at, self._history.node))
        model = self._models.get(series)
        if model and model.judge.is_comparable(record.policy, record.model):
            model.add_uncertainties(record.doubts.astype(float), at)

    def _take_labels(self, record: LabelRecord, at: int) -> None:
        judging = [
            arrival_in(record, each, at)
            for each in record.labels
            if not each.complaint and each.rank is not Rank.TRIAGE
        ]
        awaited = audited([each.sent.id for each in judging], self._policy.spec.audit_rate)
        self._add_labelled(self._store.add_labels(zip(judging, awaited.tolist(), strict=True)))

    def _add_labelled(self, states: Iterable[tuple[str, JoinState]]) -> None:
        for id_, state in states:
            assert state.label is not None
            for decision in cast(tuple[AuditedDecision, ...], state.decisions):
                if model := self._models.get(self._policy.judge.series(decision.model)):
                    model.add_label(id_, decision, state.label)
