"""Thresholds for each override that has a budget. It shares the model's calibration."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import Ratio
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Floats
from taxoroute.policy import Document, Policy
from taxoroute.policy.calibrations import section_of
from taxoroute.policy.overrides import Override
from taxoroute.policy.thresholds import loosest_by_place, with_thresholds
from taxoroute.tuning.certification import Trials
from taxoroute.tuning.document import kept_by_place, owners_thresholds, written_thresholds
from taxoroute.tuning.goal import Goal
from taxoroute.tuning.shortfall import NotCertifiedError


class TunedOverride(NamedTuple):
    override: Override
    goal: Goal
    thresholds: Floats
    """By department."""
    error: Ratio
    coverage: Ratio
    """Both under them, on its certifying outputs."""
    doubt: str | None
    """Why it is not certified."""

    def write(self, policy: Policy, document: Document) -> Document:
        tree, series = policy.tree, self.override.series
        written = written_thresholds(tree, self.thresholds, owners_thresholds(policy, series))
        document = with_thresholds(document, series, written)
        own = section_of(document, series)  # A copy, by now.
        own["budget"] = {k: v for k, v in own["budget"].items() if k not in ("confidence", "tuned")}
        if not self.doubt:
            own["budget"]["confidence"] = self.goal.confidence
        if not self.goal.is_pooled:
            chosen = zip(map(tree.key, tree.children(ROOT)), self.thresholds.tolist(), strict=True)
            own["budget"]["tuned"] = {key: value for key, value in chosen if value <= 1}
        return document


def budgeted_overrides(policy: Policy, model: str) -> list[Override]:
    """None for a shadow model, whose scores must not move the thresholds of live tickets."""
    return [] if policy.judge.is_shadowed(model) else [e for e in policy.overrides if e.spec.budget]


def tune_override(
    policy: Policy, override: Override, own: Trials, everything: Trials, goal: Goal, risk: float
) -> TunedOverride:
    """With too few outputs of its `own`, it leans on all of the model's, as a department does.

    `goal` has the confidence of the whole run, of whose risk this budget takes `risk`.
    """
    budget, series = override.spec.budget, override.series
    assert budget is not None
    if not 0 < budget.max_error < 1:
        raise TaxorouteError(
            f"overrides.{override.name}.budget: no labels can test a budget of "
            f"{budget.max_error:g}. Write a share between 0 and 1"
        )
    asked = Goal(budget.max_error, goal.confidence, budget.error, budget.per_department)
    asked = asked.with_budgets_of(policy, series)
    tested, kept = replace(asked, confidence=1 - risk), kept_by_place(policy, series)
    present = loosest_by_place(policy, series, asked.groups(policy.names))
    present, doubt = present[policy.tree.children(ROOT)], None
    try:
        try:
            choice = own.certify(kept, tested, budget.min_coverage)
            doubt = "some of its departments have too few labels" if choice.leaning else None
        except NotCertifiedError as refusal:
            if any(each.hopeless for each in refusal.shortfalls.values()):
                raise
            choice = everything.certify(kept, tested, budget.min_coverage)
            choice = choice._replace(thresholds=np.maximum(choice.thresholds, present))
            doubt = f"{next(iter(refusal.shortfalls.values())).describe()}. It leans on all labels"
    except TaxorouteError as fault:
        raise TaxorouteError(
            f"the override {override.name!r}, whose budget is in the policy: {fault}"
        ) from None
    if _is_shared(policy, everything.guide.model.series) and (present > choice.thresholds).any():
        choice = choice._replace(thresholds=np.maximum(choice.thresholds, present))
        doubt = doubt or "another live model goes by its thresholds too, so they are not lowered"
    judged, wrong = own.proof.counts(by_place := own.in_effect(choice, kept), asked.error)
    coverage = Ratio(int((own.proof.decide(by_place).place != ROOT).sum()), len(own.proof.sample))
    error = Ratio(int(wrong.sum()), int(judged.sum()))
    return TunedOverride(override, asked, choice.thresholds, error, coverage, doubt)


def _is_shared(policy: Policy, model: str) -> bool:
    others = (name for name in policy.models if name != model)
    return policy.spec.input.model is not None and not all(map(policy.judge.is_shadowed, others))
