"""From a policy, a labelled sample and a budget to the most specific policy that keeps it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from taxoroute.calibration import Dirichlet
from taxoroute.calibration.isotonic import IsotonicCurve
from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import Ratio
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Bools, Floats
from taxoroute.policy import DEFAULT_MODEL, Model, Policy
from taxoroute.prose import listed, quoted
from taxoroute.tuning.calibrators import AUTO
from taxoroute.tuning.certification import Trials
from taxoroute.tuning.document import (
    kept_by_place,
    owners_thresholds,
    with_tuning,
    written_budget,
    written_thresholds,
)
from taxoroute.tuning.fitting import fit_on_first_rows, method_of
from taxoroute.tuning.goal import Goal
from taxoroute.tuning.groups import claim
from taxoroute.tuning.learning.corrections import corrections
from taxoroute.tuning.learning.predictions import Prediction, predict
from taxoroute.tuning.performance import Performance
from taxoroute.tuning.sample import Sample
from taxoroute.tuning.shortfall import Shortfall
from taxoroute.tuning.trial import Trial, is_decisive
from taxoroute.tuning.tuned_overrides import TunedOverride, budgeted_overrides, tune_override

_ROWS_FOR_CORRECTIONS = 5000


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
    """Both on the certifying rows that go by the model's thresholds."""
    overrides: list[TunedOverride]
    untuned: list[str]
    """The overrides whose own thresholds stay as they are, and whose tickets no claim covers."""
    with_untuned: Ratio
    """The error as the verdict will count it: with those of them that have no budget."""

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
        doubted = quoted(each.override.name for each in self.overrides if each.doubt)
        parts = (
            self.certified,
            leaning and f"not certified, for too few labels: {leaning}",
            doubted and f"overrides that are not certified: {doubted}",
            self.untuned and f"without the tickets of {quoted(self.untuned)}",
        )
        return "; ".join(str(each) for each in parts if each)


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
    inner_labels = sum(not is_decisive(tree, current.max_depth, truth) for truth in sample.truths)
    _refuse_unusable(sample, goal, inner_labels)
    random = np.random.default_rng(seed)
    owners, kept = owners_thresholds(policy, model), kept_by_place(policy, model)
    calibrator, fitting, guide = fit_on_first_rows(current, sample, goal, kept, calibration, random)
    calibrated, certifying = replace(current, calibrator=calibrator), sample.select(~fitting)
    is_mapped = isinstance(calibrator, Dirichlet)

    proof = placed = Trial(calibrated, certifying)
    if unplaced:
        share = len(certifying) / len(sample)
        proof = Trial(calibrated, certifying + unplaced.split(share, random)[0])
    everything = Trials(guide, placed, Trial(calibrated, unplaced or Sample([], [])), proof)
    by_series = everything.by_thresholds(policy)
    if not (trials := by_series[current.series]).proof.sample:
        raise TaxorouteError(
            "overrides set the node or the thresholds of every labelled output, so none can "
            "certify the model's own thresholds. Label other tickets too, or narrow the overrides"
        )
    budgeted, before = budgeted_overrides(policy, model), policy.judge.budget(model)
    # The confidence is that of all budgets holding at once.
    risk = (1 - goal.confidence) / (1 + len(budgeted))
    tested = replace(goal, confidence=1 - risk) if budgeted else goal
    chosen, leaning = choice = trials.certify(kept, tested, before.min_coverage if before else None)
    by_place, thresholds = chosen[tree.department - 1], trials.in_effect(choice, kept)
    overrides = [
        tune_override(policy, each, by_series[each.series], everything, goal, risk)
        for each in budgeted
    ]

    by_department = dict(zip(map(tree.key, tree.children(ROOT)), chosen.tolist(), strict=True))
    budget = written_budget(before, goal, by_department, certified=not leaning)
    fitted = {
        "budget": budget,
        "calibration": None if calibrator is None else calibrator.to_data(),
        "reliability": _reliability(everything[:3], thresholds),
    }
    document = with_tuning(policy, model, written_thresholds(tree, chosen, owners), fitted)
    for each in overrides:
        document = each.write(policy, document)
    as_it_was = Trials(*[Trial(current, proof.sample)] * 4).by_thresholds(policy)[current.series]
    in_budget = [trials.proof.counts(thresholds, goal.error)] + [
        by_series[each.series].proof.counts(each.thresholds, goal.error)
        for each in policy.overrides
        if each.thresholds is not None and not each.spec.budget
    ]
    judged, wrong = np.sum(in_budget, axis=(0, 2)).tolist()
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
        before=Performance.of(as_it_was.proof, current.thresholds, goal.error),
        after=Performance.of(trials.proof, thresholds, goal.error),
        overrides=overrides,
        with_untuned=Ratio(wrong, judged),
        untuned=[
            each.name
            for each in policy.overrides
            if each.series in by_series and each not in budgeted
        ],
    )


def _refuse_unusable(sample: Sample, goal: Goal, inner_labels: int) -> None:
    if goal.error == "node" and inner_labels == len(sample):
        raise TaxorouteError(
            "every label names an inner node, so none can show that a deeper decision is right. "
            "Use --error department, or label leaves"
        )
    if len(sample) < 2:
        raise TaxorouteError("one labelled output can certify nothing. Label a few hundred")


def _reliability(trials: Sequence[Trial], thresholds: Floats) -> dict[str, Any] | None:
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
