"""From a policy, a labelled sample and a budget to the most specific policy that keeps it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from taxoroute.calibration import Dirichlet
from taxoroute.calibration.isotonic import IsotonicCurve
from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Bools, Floats
from taxoroute.policy import DEFAULT_MODEL, Model, Policy
from taxoroute.prose import listed, percent
from taxoroute.tuning.calibrators import AUTO
from taxoroute.tuning.coverage_floor import require_coverage
from taxoroute.tuning.document import (
    owners_thresholds,
    with_tuning,
    written_budget,
    written_thresholds,
)
from taxoroute.tuning.fitting import fit_on_first_rows, method_of
from taxoroute.tuning.goal import Goal
from taxoroute.tuning.groups import claim, of_groups, title
from taxoroute.tuning.learning.corrections import corrections
from taxoroute.tuning.learning.predictions import Prediction, predict
from taxoroute.tuning.performance import Performance
from taxoroute.tuning.sample import Sample
from taxoroute.tuning.shortfall import NotCertifiedError, Shortfall
from taxoroute.tuning.thresholds import Choice, choose_thresholds
from taxoroute.tuning.trial import Trial, is_decisive

_ROWS_FOR_CORRECTIONS = 5000


class UnplacedLabelsError(TaxorouteError):
    """What could be certified is only a remnant of the labelled traffic."""


@dataclass(frozen=True)
class Tuning:
    policy: Policy
    goal: Goal
    """With the departments' budgets that the policy had."""
    leaning: dict[int, Shortfall]
    """By place, the departments that are not certified, and lean on the pooled labels."""
    method: str
    corrections: list[str]
    """What a Dirichlet calibration learned, in class names."""
    memorised: Bools
    """The rows that a Dirichlet calibration was fitted on, and so does too well on."""
    thresholds: dict[str, float]
    """What was chosen, by department."""
    kept: dict[str, float]
    """The owner's thresholds that are stricter, and stay."""
    raised: dict[str, float]
    """The owner's thresholds that were too loose, and are gone."""
    fitting_rows: int
    certifying_rows: int
    inner_labels: int
    before: Performance
    after: Performance
    """Both on the certifying rows."""

    @property
    def certified(self) -> str | None:
        """The claim that the labels showed, if they showed any."""
        groups = self.goal.groups(self.policy.names)
        shown = [group for group in groups if group.departments[0] not in self.leaning]
        return claim(self.goal, shown) if shown else None

    @property
    def note(self) -> str:
        """For the policy's history."""
        leaning = listed(map(self.policy.tree.name, self.leaning))
        parts = self.certified, leaning and f"not certified, for too few labels: {leaning}"
        return "; ".join(filter(None, parts))


def tune(
    policy: Policy,
    sample: Sample,
    goal: Goal,
    *,
    model: str = DEFAULT_MODEL,
    calibration: str = AUTO,
    seed: int = 0,
    unplaced: Sample | None = None,
) -> Tuning:
    """Calibrate one model on some rows, and certify its thresholds on the others.

    Raises `NotCertifiedError` if the labels do not show that any threshold keeps the budget.
    `unplaced` are outputs whose labels the taxonomy lacks. They are certified as mistakes, so that
    the claim holds whatever they mean. Raises `UnplacedLabelsError` if they could break the budget.
    Raises `UnderCoverageError` if the thresholds would route less than the policy's `min_coverage`.
    """
    current, tree = policy.model(model), policy.tree
    goal = goal.with_budgets_of(policy, model)
    inner_labels = sum(not is_decisive(current, truth) for truth in sample.truths)
    _refuse_unusable(sample, goal, inner_labels)
    random = np.random.default_rng(seed)
    owners = owners_thresholds(policy, model)
    kept = np.array([owners.get(node, 0.0) for node in tree.node.tolist()])
    calibrator, fitting, guide = fit_on_first_rows(current, sample, goal, kept, calibration, random)
    calibrated, certifying = replace(current, calibrator=calibrator), sample.select(~fitting)
    is_mapped = isinstance(calibrator, Dirichlet)

    proof = placed = Trial(calibrated, certifying)
    unknown = [Trial(calibrated, unplaced)] if unplaced else []
    if unplaced:
        share = len(certifying) / len(sample)
        proof = Trial(calibrated, certifying + unplaced.split(share, random)[0])

    def in_effect(choice: Choice) -> Floats:
        return np.asarray(np.maximum(choice.thresholds[tree.department - 1], kept))

    def certify(goal: Goal) -> Choice:
        if unknown:
            thresholds = in_effect(choose_thresholds(guide, placed, kept, goal))
            _refuse_remnant([guide, placed], unknown[0], thresholds, goal)
        return choose_thresholds(guide, proof, kept, goal)

    def coverage(choice: Choice) -> float:
        return float((proof.decide(in_effect(choice)).place != ROOT).mean())

    def coverage_under(goal: Goal) -> float:
        try:
            return coverage(certify(goal))
        except (NotCertifiedError, UnplacedLabelsError):
            return 0

    chosen, leaning = choice = certify(goal)
    if (before := policy.judge.budget(model)) and before.min_coverage:
        require_coverage(coverage(choice), before.min_coverage, goal, coverage_under)
    by_place = chosen[tree.department - 1]
    calibrated = replace(calibrated, thresholds=in_effect(choice))

    by_department = dict(zip(map(tree.key, tree.children(ROOT)), chosen.tolist(), strict=True))
    budget = written_budget(before, goal, by_department, certified=not leaning)
    fitted = {
        "budget": budget,
        "calibration": None if calibrator is None else calibrator.to_data(),
        "reliability": _reliability([guide, placed, *unknown], calibrated.thresholds),
    }
    document = with_tuning(policy, model, written_thresholds(tree, chosen, owners), fitted)
    return Tuning(
        Policy(document),
        goal,
        leaning,
        method=method_of(calibrator),
        corrections=_corrections(calibrated, certifying) if is_mapped else [],
        memorised=fitting & is_mapped,
        thresholds=by_department,
        kept={tree.key(node): v for node, v in owners.items() if v >= by_place[node]},
        raised={tree.key(node): v for node, v in owners.items() if v < by_place[node]},
        fitting_rows=len(guide.sample),
        certifying_rows=len(proof.sample),
        inner_labels=inner_labels,
        before=Performance.of(Trial(current, proof.sample), current.thresholds, goal.error),
        after=Performance.of(proof, calibrated.thresholds, goal.error),
    )


def _refuse_unusable(sample: Sample, goal: Goal, inner_labels: int) -> None:
    if goal.error == "node" and inner_labels == len(sample):
        raise TaxorouteError(
            "every label names an inner node, so none can show that a deeper decision is right. "
            "Use --error department, or label leaves"
        )
    if len(sample) < 2:
        raise TaxorouteError("one labelled output can certify nothing. Label a few hundred")


def _refuse_remnant(placed: list[Trial], unplaced: Trial, thresholds: Floats, goal: Goal) -> None:
    groups = goal.groups(unplaced.model.names)
    counts = [of_groups(t.counts(thresholds, goal.error), groups) for t in (*placed, unplaced)]
    judged, wrong = np.sum(counts, axis=0)
    error = wrong / np.maximum(judged, 1)
    excess = np.where(counts[-1].judged > 0, error - [group.max_error for group in groups], 0)
    if excess[worst := int(excess.argmax())] > 0:
        where = "" if goal.is_pooled else f" in {title(groups[worst])}"
        count = len(unplaced.sample)
        labels = "1 label names a class" if count == 1 else f"{count:,} labels name classes"
        raise UnplacedLabelsError(
            f"{labels} that the taxonomy lacks. If their "
            f"outputs are mistakes, the {goal.figure}{where} is {percent(error[worst])}, "
            "which is over the budget"
        )


def _reliability(trials: list[Trial], thresholds: Floats) -> dict[str, Any] | None:
    """The line from a routed decision's confidence to its chance of being right.

    It changes no decision, so it may learn from every row.
    """
    found = []
    for trial in trials:
        decisions = trial.decide(thresholds)
        rows = trial.decisive & (decisions.place != ROOT)
        found.append((decisions.confidence[rows], ~trial.wrong(decisions.place, "node")[rows]))
    confidence, right = map(np.concatenate, zip(*found, strict=True))
    if not len(right):
        return None
    line = IsotonicCurve.fit(confidence, right)
    return {"confidence": list(line.scores), "correct": list(line.chances)}


def _corrections(model: Model, sample: Sample) -> list[str]:
    some = sample.select(np.arange(len(sample)) % (1 + len(sample) // _ROWS_FOR_CORRECTIONS) == 0)

    def predictions(of: Model) -> Iterator[Prediction]:
        for scores, rows in some.by_group():
            yield from predict(of, of.probabilities, scores, some.truths[rows])

    before, after = predictions(replace(model, calibrator=None)), predictions(model)
    return corrections(zip(before, after, some.truths, strict=True), model.names.tree)
