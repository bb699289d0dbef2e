"""A tuner for each budget that is held, and a learner for each model that learns.

It lasts from one publish by a person to the next, and gives each label to those that it concerns.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from typing import cast

import numpy as np

from taxoroute.ledger import DecisionRecord
from taxoroute.ledger.join import JoinState
from taxoroute.messages import Rank
from taxoroute.policy import Policy
from taxoroute.policy.calibrations import calibration_of
from taxoroute.policy.history import History
from taxoroute.tuner.audit_judge import AuditJudge
from taxoroute.tuner.background import Runner
from taxoroute.tuner.learner import Learner
from taxoroute.tuner.learning_review import NewCalibration
from taxoroute.tuner.limits import LimitsToday
from taxoroute.tuner.model_tuner import ModelTuner
from taxoroute.tuner.refit import Predictions
from taxoroute.tuner.store import AuditedDecision, AuditStore
from taxoroute.tuner.training_set import TrainingSet
from taxoroute.tuning.holding.thresholds import GroupThresholds

_MOST_IDS_RECALLED, _USUAL_LABELS = 200_000, 2000


class HeldBudgets:
    def __init__(
        self, store: AuditStore, history: History, reviewed: History, interval: int, run: Runner
    ) -> None:
        """`history` grows, and `reviewed` is a copy of it that stands still."""
        assert reviewed.persons_version is not None
        self._store, self._history, self._interval, self._run = store, history, interval, run
        self.policy = Policy(reviewed.persons_version.document())
        self._limits, self._reviewed = LimitsToday(self.policy, history), reviewed
        self.tuners: dict[str, ModelTuner] = {}
        self.learners: dict[str, Learner] = {}
        self._begin(self.policy.held_series, {})

    def close(self) -> None:
        for learner in self.learners.values():
            learner.close()

    def follow(self, reviewed: History, proposed: Mapping[str, NewCalibration]) -> None:
        """Go on under a tuner's version. If it has a `proposed` calibration, no refit is needed."""
        assert reviewed.ruling is not None
        ruling, self._reviewed = reviewed.ruling.document(), reviewed
        changed = [
            series
            for series, learner in self.learners.items()
            if learner.calibration != calibration_of(ruling, series)
        ]
        known = {
            series: new.held_out
            for series, new in proposed.items()
            if new.data == calibration_of(ruling, series)
        }
        if changed and (overrides := [each.series for each in self.policy.held_overrides]):
            # An override's labels come from every model.
            for series in self.learners.keys() - changed:
                if (predictions := self.learners[series].held_out) is not None:
                    known[series] = predictions
            changed = [*self.learners, *overrides]
        if changed:
            self._begin(changed, known)
        for tuner in self.tuners.values():
            tuner.follow(reviewed)

    def series_of(self, id_: str, decision: AuditedDecision) -> str | None:
        """Whose budget the decision is under."""
        limits = self._limits.of(id_, decision)
        return limits.series if limits else None

    def training_of(self, series: str) -> TrainingSet | None:
        return self.learners[series].training if series in self.learners else None

    def add(self, states: Iterable[tuple[str, JoinState]]) -> None:
        for id_, state in states:
            self._add(id_, state, self.tuners)

    def predict(self, now: int) -> None:
        """The labels of a model that learns are judged under its calibration of today."""
        for learner in self.learners.values():
            usual: defaultdict[ModelTuner, list[float]] = defaultdict(list)
            for each, found in learner.newly_predicted(now - self._store.lifetimes.horizon):
                if tuner := self.tuners.get(self.series_of(each.id, each.decision) or ""):
                    tuner.labels.add(each.id, each.decision, each.label, found.choices)
                    if each.is_fair and not learner.is_fresh(each):
                        usual[tuner].append(found.uncertainty)
            # Else each new calibration would leave the brake blind for thousands of outputs.
            for tuner, uncertainties in usual.items():
                tuner.brake.expect(np.array(uncertainties[-_USUAL_LABELS:]))

    def watch(self, record: DecisionRecord, at: int) -> None:
        """Give each brake the uncertainties of the outputs that are under its budget."""
        if not self._history.knows(record.policy):
            return
        doubts, winners = record.doubts.astype(float), record.overrides
        positions = np.zeros(len(doubts), int)
        if winners is not None:
            by_model = winners["node"] == 0
            doubts, positions = doubts[by_model], winners["limits"][by_model]
        for position in np.bincount(positions).nonzero()[0].tolist():
            series = self._limits.under(record.policy, record.model, position).series
            tuner = self.tuners.get(series or "")
            if tuner and tuner.judge.is_comparable(record.policy, record.model):
                tuner.brake.add(doubts[positions == position], at)

    def _begin(self, series: Collection[str], held_out: Mapping[str, Predictions]) -> None:
        """Judge these series' stored labels anew."""
        reviewed = self._reviewed
        assert reviewed.ruling is not None
        for name in series:
            thresholds = GroupThresholds(self.policy, name)
            judge = AuditJudge(thresholds, self._limits, self._history, reviewed.ruling.document())
            self.tuners[name] = ModelTuner(judge, self._store, reviewed, self._interval)
            if name in self.learners:
                self.learners[name].close()
            if self.policy.model(name).learns:
                self.learners[name] = Learner(judge, reviewed, self._run, held_out.get(name))
        room = {
            name: max(each.capacity for each in (tuner.labels, self.learners.get(name)) if each)
            for name, tuner in self.tuners.items()
            if name in series
        }
        recalled: Counter[tuple[str, Rank]] = Counter()
        for id_, state in islice(self._store.labelled(), _MOST_IDS_RECALLED):
            rank, concerned = state.labels[0].rank, set()
            for each in cast(tuple[AuditedDecision, ...], state.decisions):
                concerned |= {self.policy.judge.series(each.model), self.series_of(id_, each)}
            if any(recalled[name, rank] < room[name] for name in room.keys() & concerned):
                self._add(id_, state, series)
                recalled.update((name, rank) for name in room.keys() & concerned)

    def _add(self, id_: str, state: JoinState, series: Collection[str]) -> None:
        for decision in cast(tuple[AuditedDecision, ...], state.decisions):
            model = self.policy.judge.series(decision.model)
            if model in self.learners and decision.scores:
                if model in series:
                    self.learners[model].add(id_, decision, state)
            elif state.label and decision.choices:
                name = self.series_of(id_, decision)
                if name and name in series:
                    self.tuners[name].labels.add(id_, decision, state.label)
