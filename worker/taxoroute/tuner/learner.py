"""Keeps one model's calibration fitted. It lasts for as long as one calibration is in force."""

from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple, TypeVar

from taxoroute.calibration import Dirichlet
from taxoroute.calibration.learned import Learned
from taxoroute.evaluation import OUT_OF_SCOPE
from taxoroute.ledger.join import JoinState
from taxoroute.logs import log
from taxoroute.policy import Model
from taxoroute.policy.calibrations import calibration_of
from taxoroute.policy.history import History
from taxoroute.tuner.audit_judge import AuditJudge
from taxoroute.tuner.background import Runner
from taxoroute.tuner.contest import beats
from taxoroute.tuner.learning_review import LearningReview
from taxoroute.tuner.memory import calibrated_at
from taxoroute.tuner.refit import Predictions, Refit, best_refit, predict_outputs, refit
from taxoroute.tuner.store import AuditedDecision
from taxoroute.tuner.training_set import (
    ARRIVAL,
    LabelledOutput,
    TrainingSet,
    labelled_output,
    most_outputs,
)
from taxoroute.tuning.holding.controller import LEAST_LABELS
from taxoroute.tuning.learning.corrections import corrections
from taxoroute.tuning.learning.forgetting import Compared, Forgotten, changed_nodes, swapped_nodes
from taxoroute.tuning.learning.predictions import Prediction

_T = TypeVar("_T")

# A refit waits for so many new labels, and for this share of those since the last change.
_FEWEST_NEW, _GROWTH = 100, 0.15
_FEWEST_TO_COMPARE = 50
"""Audit labels that the calibration in force has not seen."""


class BetterFit(NamedTuple):
    """A refit that beats the calibration in force."""

    refit: Refit
    corrections: list[str]
    without_learning: Predictions


class Learner:
    def __init__(
        self, judge: AuditJudge, history: History, run: Runner, held_out: Predictions | None
    ) -> None:
        """`held_out` is from the refit in force, if this tuner made it. Else it is made again."""
        assert history.ruling is not None
        series = judge.thresholds.series
        self._judge, self._run = judge, run
        self.calibration = calibration_of(history.ruling.document(), series)
        # To any depth, since an override may allow more than the model does.
        self._model = replace(history.ruling.policy.model(series), max_depth=None)
        self.capacity = most_outputs(len(self._model.names.tree.leaves))
        self.learned = learned_by(self._model)
        self.forgotten = _forgotten(self.learned, self._model)
        self._seen_until = -1
        if self.learned:
            self._seen_until = self.learned.until
        elif self._model.calibrator:  # `tune` may have fitted it on any label that there was.
            self._seen_until = calibrated_at(history, series)
        self.held_out = held_out if self.learned else {}
        """For the labels that the calibration in force has seen. None until they are made again."""
        self._recall: Future[Refit] | None = None
        self._outputs: dict[int, LabelledOutput] = {}
        self._unpredicted: dict[int, LabelledOutput] = {}
        self._predictions: Predictions = {}
        self.training = TrainingSet([], self.capacity)
        self._job: Future[BetterFit | None] | None = None
        self._tried_until, self._tried_changes = self._seen_until, dict[int, int]()
        self._fault: str | None = None
        self._refusal: str | None = None

    def close(self) -> None:
        if self._recall:
            self._recall.cancel()
        if self._job:
            self._job.cancel()

    def add(self, id_: str, decision: AuditedDecision, state: JoinState) -> None:
        output = labelled_output(self._judge, id_, decision, state)
        if output and not output.is_forgotten(self.forgotten):
            self._outputs[output.key] = self._unpredicted[output.key] = output
        if len(self._outputs) > 2 * self.capacity:
            self._trim(0)

    def newly_predicted(self, expired_until: int) -> list[tuple[LabelledOutput, Prediction]]:
        """What the calibration in force says of each output, had it never seen the label."""
        if not self._unpredicted:
            return []
        self._trim(expired_until)
        held_out, waiting = self._recalled(), self._unpredicted
        fresh = [each for each in waiting.values() if self.is_fresh(each)]
        found = {key: held_out[key] for key in waiting if key in held_out} if held_out else {}
        found |= predict_outputs(self._model, fresh)
        self._predictions |= found
        left = waiting.items() if held_out is None else ()
        self._unpredicted = {key: output for key, output in left if key not in found}
        return [(each, found[each.key]) for each in sorted(map(waiting.pop, found), key=ARRIVAL)]

    def candidate(self, drifted_at: int | None, trust: float) -> BetterFit | None:
        """Begins a refit when one is due. A candidate is offered until it is refused."""
        if self._job is None and self.held_out is not None:
            self._begin(drifted_at, trust)
        if not (self._job and self._job.done()):
            return None
        if (found := self._result(self._job)) is None:
            self.refuse(None)
        return found

    def refuse(self, cause: str | None) -> None:
        """`cause` is why a fit that was better cannot go out."""
        self._job, self._refusal = None, cause

    def review(self, trust: float, labels_saved: int) -> LearningReview:
        training, tree = self.training, self._model.names.tree
        return LearningReview(
            self.learned,
            len(training.teaching),
            training.answer_count,
            trust,
            labels_saved,
            [tree.name(each.node) if each.node else "out of scope" for each in training.disputed],
            len(training.set_aside),
            self._refusal,
            self._fault,
        )

    def is_fresh(self, output: LabelledOutput) -> bool:
        """Whether the calibration in force has not seen its label."""
        return output.first_labelled_at > self._seen_until

    def _trim(self, expired_until: int) -> None:
        alive = [each for each in self._outputs.values() if each.decision.at > expired_until]
        self.training = TrainingSet(alive, self.capacity)
        self._outputs = {each.key: each for each in self.training.outputs}
        self._unpredicted = {k: v for k, v in self._unpredicted.items() if k in self._outputs}
        self._predictions = {k: v for k, v in self._predictions.items() if k in self._outputs}

    def _recalled(self) -> Predictions | None:
        """After a start or a person's publish, the labels that were seen are cross-fitted again."""
        if self.held_out is None and self._recall is None:
            seen = [each for each in self.training.outputs if not self.is_fresh(each)]
            if len((training := TrainingSet(seen, self.capacity)).teaching) < LEAST_LABELS:
                self.held_out = {}
            else:
                self._recall = self._run(partial(refit, self._model, training, self.forgotten))
        if self._recall and self._recall.done():
            found, self._recall = self._result(self._recall), None
            self.held_out = found.predictions if found else {}
        return self.held_out

    def _result(self, job: Future[_T]) -> _T | None:
        """None if it failed, since the budget can be held without it."""
        if error := job.exception():
            log.error("a calibration could not be fitted", exc_info=error)
        self._fault = type(error).__name__ if error else None
        return None if error else job.result()

    def _begin(self, drifted_at: int | None, trust: float) -> None:
        teaching = self.training.teaching
        fresh = [each for each in teaching if self.is_fresh(each)]
        new = sum(each.first_labelled_at > self._tried_until for each in fresh)
        if not new or sum(each.is_fair for each in fresh) < _FEWEST_TO_COMPARE:
            return
        # What surprises any other calibration may always have been so.
        changes = self._changed_nodes() if self.learned else {}
        if drifted_at and drifted_at <= self.forgotten.since:
            drifted_at = None
        last_change = max(self.forgotten.last_change, drifted_at or 0, *changes.values())
        older = sum(each.decision.at >= last_change for each in teaching) - new
        is_news = not changes.keys() <= self._tried_changes.keys()
        if new < max(_FEWEST_NEW, _GROWTH * older) and not is_news:
            return
        oldest = min(each.decision.at for each in teaching)
        ways = [self.forgotten.after_changes(changes, oldest)]
        if drifted_at and sum(each.decision.at >= drifted_at for each in teaching) >= LEAST_LABELS:
            ways.append(self.forgotten.after_drift(drifted_at))
        self._tried_until = max(each.first_labelled_at for each in fresh)
        self._tried_changes = changes
        job = partial(self._find, self.training, ways, fresh, dict(self._predictions), trust)
        self._job = self._run(job)

    def _changed_nodes(self) -> dict[int, int]:
        is_leaf = self._model.names.tree.is_leaf
        outputs = [
            (each, each.truth.node)
            for each in sorted(self.training.teaching, key=attrgetter("decision.at"))
            if each.truth and (each.truth == OUT_OF_SCOPE or is_leaf[each.truth.node])
        ]
        return changed_nodes(
            Compared(each.decision.at, found, truth, each.best)
            for each, truth in outputs
            if each.is_fair and (found := self._predictions.get(each.key)) and is_leaf[found.guess]
        ) | swapped_nodes((e.decision.at, e.best[0], truth) for e, truth in outputs if e.best)

    def _find(
        self,
        training: TrainingSet,
        ways: list[Forgotten],
        fresh: list[LabelledOutput],
        in_force: Predictions,
        trust: float,
    ) -> BetterFit | None:
        """It runs beside the tuner, so it changes nothing and reads nothing that changes."""
        found = best_refit(self._model, training, ways)
        changed = [
            each
            for each in training.teaching
            if each.truth and (since := found.forgotten.since_by_node.get(each.truth.node))
            if self.is_fresh(each) or since != self.forgotten.since_by_node.get(each.truth.node)
        ]
        if not beats(found.predictions, in_force, fresh, changed, trust):
            return None
        compared = (
            (in_force[each.key], found.predictions[each.key], each.truth)
            for each in training.teaching
            if each.truth and each.key in in_force and each.key in found.predictions
        )
        learned = corrections(compared, self._model.names.tree)
        return BetterFit(found, learned, predict_outputs(self._persons_model(), found.outputs))

    def _persons_model(self) -> Model:
        model = self._judge.thresholds.policy.model(self._model.series)
        return replace(self._model, calibrator=None if learned_by(model) else model.calibrator)


def learned_by(model: Model) -> Learned | None:
    return model.calibrator.learned if isinstance(model.calibrator, Dirichlet) else None


def _forgotten(learned: Learned | None, model: Model) -> Forgotten:
    if learned is None:
        return Forgotten(0, {})
    nodes = ((model.names.find(key), since) for key, since in learned.since_by_node.items())
    return Forgotten(learned.since, {node: since for node, since in nodes if node is not None})
