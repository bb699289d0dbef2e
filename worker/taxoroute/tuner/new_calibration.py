"""A candidate with the thresholds that keep the budget under it, ready to be published."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from taxoroute.calibration.learned import Learned
from taxoroute.hierarchy import ROOT, Tree
from taxoroute.policy import Document
from taxoroute.prose import counted, quoted
from taxoroute.tuner.audit_judge import AuditJudge
from taxoroute.tuner.judged_labels import JudgedLabels
from taxoroute.tuner.learner import Candidate
from taxoroute.tuner.refit import Predictions
from taxoroute.tuning.holding.controller import Advice, coverage, thresholds_in
from taxoroute.tuning.holding.evidence import Spans
from taxoroute.tuning.learning.forgetting import Forgotten

Aim = Callable[[JudgedLabels], tuple[list[Advice], Spans]]
"""From labels to the thresholds that the tuner would aim at, and the labels that those rest on."""


class NewCalibration(NamedTuple):
    data: Document
    learned: Learned
    advice: list[Advice]
    """With the evidence under the new thresholds."""
    news: str
    """What it learned and forgot."""
    held_out: Predictions


def new_calibration(
    candidate: Candidate, judge: AuditJudge, aim: Aim, forgotten_before: Forgotten
) -> NewCalibration:
    refit, tree = candidate.refit, judge.thresholds.policy.tree

    def triage_under(predictions: Predictions) -> tuple[list[Advice], float]:
        labels = JudgedLabels(judge)
        for each in refit.outputs:
            labels.add(each.id, each.decision, each.label, predictions[each.key].choices)
        advice, used = aim(labels)
        return advice, round(1 - coverage(used, thresholds_in(advice)), 4)

    advice, triage = triage_under(refit.predictions)
    learned = Learned(
        labels=refit.labels,
        until=max(each.first_labelled_at for each in refit.outputs),
        since=refit.forgotten.since,
        since_by_node={tree.key(node): at for node, at in refit.forgotten.since_by_node.items()},
        triage=triage,
        triage_alone=triage_under(candidate.without_learning)[1],
    )
    found = f": {'; '.join(candidate.corrections)}" if candidate.corrections else ""
    news = [
        f"Learned a calibration from {counted(refit.labels, 'label')}{found}.",
        *_forgetting(forgotten_before, refit.forgotten, tree),
    ]
    data = refit.calibrator.model_copy(update={"learned": learned}).to_data()
    return NewCalibration(data, learned, advice, " ".join(news), refit.predictions)


def _forgetting(before: Forgotten, after: Forgotten, tree: Tree) -> Iterator[str]:
    if after.since > before.since:
        yield "The traffic has changed, so it forgot the labels from before that."
    changed = dict(after.since_by_node.items() - before.since_by_node.items())
    if names := [tree.name(node) for node in sorted(changed) if node != ROOT]:
        yield f"The tickets of {quoted(names)} have changed, so it forgot their older labels."
