"""The tuner's step: ledger records in, and the policy that would hold the budgets out."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple, cast

from taxoroute.ledger import DecisionRecord, LabelRecord, LedgerRecord
from taxoroute.ledger.join import JoinState, arrival_in
from taxoroute.messages import Rank
from taxoroute.messages.ids import audited
from taxoroute.policy import Policy
from taxoroute.policy.calibrations import calibration_of, with_calibration
from taxoroute.policy.history import History
from taxoroute.tuner.audit_judge import AuditJudge
from taxoroute.tuner.background import Runner
from taxoroute.tuner.learner import Learner
from taxoroute.tuner.model_tuner import ModelTuner
from taxoroute.tuner.new_calibration import NewCalibration
from taxoroute.tuner.reviews import ModelReview
from taxoroute.tuner.store import AuditedDecision, AuditStore
from taxoroute.tuning.holding.controller import thresholds_in
from taxoroute.tuning.holding.thresholds import GroupThresholds

_MOST_IDS_RECALLED = 200_000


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
        self._models: dict[str, ModelTuner] = {}
        self._proposed: dict[str, NewCalibration] = {}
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
        may_publish = self._may_publish(now)
        return [model.review(now, may_publish=may_publish) for model in self._models.values()]

    def propose(self, reviews: list[ModelReview], now: int) -> Proposal | None:
        """None if nothing is to change, or if the policy in force is too young."""
        ruling, moving = self.reviewed.ruling, [each for each in reviews if each.moves]
        if not (ruling and moving and self._may_publish(now)):
            return None
        document, self._proposed = ruling.document(), {}
        for each in moving:
            wanted = each.wanted
            if new := each.new_calibration:
                # Its confidence is the chance of being right, so it needs no `reliability`.
                document = with_calibration(document, each.series, new.data, None)
                wanted, self._proposed[each.series] = thresholds_in(new.advice).tolist(), new
            document = self._models[each.series].thresholds.write(document, wanted)
        return Proposal(Policy(document), " ".join(each.note() for each in moving))

    def published(self) -> None:
        """The last proposal is in force."""
        for model in self._models.values():
            model.published()

    def close(self) -> None:
        for model in self._models.values():
            model.close()

    def _may_publish(self, now: int) -> bool:
        ruling = self.reviewed.ruling
        return ruling is not None and now - ruling.timestamp >= self._interval

    def _follow_versions(self) -> None:
        if self._history.versions is self._versions:
            return
        self._versions, latest = self._history.versions, self._history.copy()
        if latest.ruling is None:  # The topic was emptied, and workers keep their policy.
            return
        before, self.reviewed = self.reviewed, latest
        if latest.persons_version is not before.persons_version:
            self._start_afresh()
        else:
            assert before.ruling is not None
            old, new = before.ruling.document(), latest.ruling.document()
            for series in self._models:
                if calibration_of(old, series) != calibration_of(new, series):
                    self._recalibrate(series)
        for model in self._models.values():
            model.follow(latest)

    def _start_afresh(self) -> None:
        """Judge the stored labels anew, by the last policy that a person published."""
        persons = self.reviewed.persons_version
        assert persons is not None
        self.close()
        self._proposed.clear()
        self._policy = Policy(persons.document())
        self._models = {series: self._model_tuner(series) for series in self._policy.held_models}
        self._recall(self._models)

    def _recalibrate(self, series: str) -> None:
        """Judge them anew under a calibration that a tuner published."""
        self._models[series].close()
        self._models[series] = self._model_tuner(series)
        self._recall({series: self._models[series]})

    def _model_tuner(self, series: str) -> ModelTuner:
        assert self.reviewed.ruling is not None
        ruling, learner = self.reviewed.ruling.document(), None
        judge = AuditJudge(GroupThresholds(self._policy, series), self._history, ruling)
        if self._policy.model(series).learns:
            own = self._proposed.pop(series, None)
            held_out = own.held_out if own and own.data == calibration_of(ruling, series) else None
            learner = Learner(judge, self.reviewed, self._run, held_out)
        return ModelTuner(judge, self._store, self.reviewed, self._interval, learner)

    def _recall(self, models: Mapping[str, ModelTuner]) -> None:
        recalled: Counter[tuple[str, Rank]] = Counter()
        for id_, state in islice(self._store.labelled(), _MOST_IDS_RECALLED):
            rank = state.labels[0].rank
            held = {self._policy.judge.series(e.model) for e in state.decisions} & models.keys()
            if any(recalled[name, rank] < models[name].capacity for name in held):
                self._add_labelled([(id_, state)], models)
                recalled.update((name, rank) for name in held)

    def _take_decisions(self, record: DecisionRecord, at: int) -> None:
        series = self._policy.judge.series(record.model)
        if record.packed_rungs or record.own_scores:
            states = self._store.add_decisions(record, series, at, self._history.node)
            self._add_labelled(states, self._models)
        model = self._models.get(series)
        if model and model.judge.is_comparable(record.policy, record.model):
            model.brake.add(record.doubts.astype(float), at)

    def _take_labels(self, record: LabelRecord, at: int) -> None:
        labels = [arrival_in(record, each, at) for each in record.labels if not each.complaint]
        awaited = audited([each.sent.id for each in labels], self._policy.spec.audit_rate)
        states = self._store.add_labels(zip(labels, awaited.tolist(), strict=True))
        self._add_labelled(states, self._models)

    def _add_labelled(
        self, states: Iterable[tuple[str, JoinState]], models: Mapping[str, ModelTuner]
    ) -> None:
        for id_, state in states:
            for decision in cast(tuple[AuditedDecision, ...], state.decisions):
                if model := models.get(self._policy.judge.series(decision.model)):
                    model.add_labelled(id_, decision, state)
