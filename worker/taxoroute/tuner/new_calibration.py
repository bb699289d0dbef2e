"""A learner's candidate, with the thresholds that keep each budget under it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from taxoroute.calibration.learned import Learned
from taxoroute.hierarchy import ROOT, Tree
from taxoroute.policy.override_spec import override_of
from taxoroute.prose import counted, quoted
from taxoroute.tuner.held_budgets import HeldBudgets
from taxoroute.tuner.learning_review import NewCalibration
from taxoroute.tuner.reviews import ModelReview
from taxoroute.tuner.training_set import LabelledOutput
from taxoroute.tuning.holding.controller import Advice
from taxoroute.tuning.learning.forgetting import Forgotten


def new_calibration(
    held: HeldBudgets, series: str, reviews: Mapping[str, ModelReview], now: int
) -> NewCalibration | None:
    """None while there is no candidate, or if it would put a budget out of reach."""
    learner, review = held.learners[series], reviews[series]
    if (candidate := learner.candidate(review.drifted_at, review.trust)) is None:
        return None
    refit, tuner, tree = candidate.refit, held.tuners[series], held.policy.tree
    by_budget: defaultdict[str | None, list[LabelledOutput]] = defaultdict(list)
    for each in refit.outputs:
        by_budget[held.series_of(each.id, each.decision)].append(each)
    (own, triage), (_, triage_alone) = (
        tuner.aim(by_budget[series], predictions, review.rank, now, learner.training)
        for predictions in (refit.predictions, candidate.without_learning)
    )
    advice = {series: own}
    for name in (each.series for each in held.policy.held_overrides):
        is_known = reviews[name].may_recalibrate
        outputs = by_budget[name] if is_known else refit.outputs
        found, _ = held.tuners[name].aim(outputs, refit.predictions, review.rank, now, None)
        advice[name] = found if is_known else _no_looser(found, reviews[name])
    for name, found in advice.items():
        rows = zip(reviews[name].groups, found, reviews[name].advice, strict=True)
        for group, after, before in rows:
            if after.unreachable and not before.unreachable:
                whose = override_of(name) or (group.name if found[1:] else None)
                learner.refuse(f"no threshold holds the budget{f' of {whose}' if whose else ''}")
                return None
    learned = Learned(
        labels=refit.labels,
        until=max(each.first_labelled_at for each in refit.outputs),
        since=refit.forgotten.since,
        since_by_node={tree.key(node): at for node, at in refit.forgotten.since_by_node.items()},
        triage=round(triage, 4),
        triage_alone=round(triage_alone, 4),
    )
    found_out = f": {'; '.join(candidate.corrections)}" if candidate.corrections else ""
    news = [
        f"Learned a calibration from {counted(refit.labels, 'label')}{found_out}.",
        *_forgetting(learner.forgotten, refit.forgotten, tree),
    ]
    data = refit.calibrator.model_copy(update={"learned": learned}).to_data()
    return NewCalibration(data, learned, advice, " ".join(news), refit.predictions)


def _no_looser(advice: list[Advice], review: ModelReview) -> list[Advice]:
    """An override with few labels leans on all of the model's, which can only tighten it."""
    return [
        each._replace(threshold=max(each.threshold, wanted), unreachable=False)
        for each, wanted in zip(advice, review.wanted, strict=True)
    ]


def _forgetting(before: Forgotten, after: Forgotten, tree: Tree) -> Iterator[str]:
    if after.since > before.since:
        yield "The traffic has changed, so it forgot the labels from before that."
    changed = dict(after.since_by_node.items() - before.since_by_node.items())
    if names := [tree.name(node) for node in sorted(changed) if node != ROOT]:
        yield f"It forgot the older labels of {quoted(names)}, whose tickets seem to have changed."
