"""Reasons to look again at a policy's overrides. None of them quotes a ticket."""

from collections.abc import Iterator

from taxoroute.hierarchy import ROOT
from taxoroute.kafka.topics import triage_topics
from taxoroute.policy import Policy, TopicPlan
from taxoroute.policy.calibrations import calibration_of
from taxoroute.policy.differences import Difference
from taxoroute.policy.override_order import hidden_overrides
from taxoroute.problems import Problem
from taxoroute.prose import counted, listed, quoted
from taxoroute.publishing.replay import OverridePreview

_EFFECTS = {"node": "the node", "limits": "the limits", "topic": "the topic"}


def hidden_hazards(policy: Policy) -> Iterator[Problem]:
    """Of overrides, or parts of them, that can have no effect."""
    for each in policy.overrides:
        if each.spec.budget and each.thresholds is None and not each.held:
            yield Problem(
                f"the budget of override {each.name!r} is judged, but changes no decision",
                ". ",
                "Give it thresholds, by hand or by tuning, or have the tuner hold it",
            )
    for name, by, wholly in hidden_overrides(policy):
        if by.get("limits") == name:
            yield Problem(
                f"the limits of override {name!r} do nothing, since it sets the node",
                ". ",
                "Remove them, or `to`",
            )
        if lost := [effect for effect, winner in by.items() if winner != name]:
            effects = " or ".join(map(_EFFECTS.__getitem__, lost))
            winners = quoted(dict.fromkeys(by[effect] for effect in lost))
            yield Problem(
                f"override {name!r} never {'takes effect' if wholly else f'sets {effects}'}, since "
                f"{winners} matches all of its tickets and wins",
                ". ",
                "Change their order or their conditions, or remove one",
            )


def unmatched_hazards(previews: list[OverridePreview]) -> Iterator[Problem]:
    if names := [each.name for each in previews if not each.matches]:
        subject = "overrides {} match" if names[1:] else "override {} matches"
        tickets = counted(previews[0].tickets, "ticket")
        yield Problem(f"{subject.format(quoted(names))} none of the last {tickets}")


def probability_hazards(
    before: Policy | None, after: Policy, changes: list[Difference]
) -> Iterator[Problem]:
    """A `probability` condition goes by the calibration, so it changes with that."""
    names = [each.name for each in after.overrides if each.probability]
    edited = {change.subject for change in changes if change.kind == "override"}
    kept = [name for name in names if before and name in before.judge.overrides]
    if before and kept and any(_is_recalibrated(before, after, name) for name in after.models):
        yield Problem(
            f"the calibration changes, and with it the tickets that {quoted(kept)} match by "
            "`probability`. Check that those levels still suit"
        )
    learns = [any(m.learns for m in p.models.values()) if p else False for p in (before, after)]
    if learns[1] and (told := [name for name in names if name in edited or not learns[0]]):
        yield Problem(
            f"the tickets that {quoted(told)} match by `probability` will change whenever the "
            "tuner learns a calibration"
        )


def naming_hazards(before: Policy | None, after: Policy) -> Iterator[Problem]:
    """For an override that seems to be renamed, or that takes its budget with it."""
    if before is None:
        return
    new = [each.spec.when for each in after.overrides if each.name not in before.judge.overrides]
    budgeted = {each.name for each in after.overrides if each.spec.budget}
    for each in before.overrides:
        if each.spec.budget and budgeted and each.name not in budgeted:
            yield Problem(
                f"the budget of override {each.name!r} goes, and an override's figures go by its "
                "name. No verdict can hold while its tickets are in the window, and under a new "
                "name they start from nothing"
            )
        elif each.name not in after.judge.overrides and each.spec.when in new:
            yield Problem(
                f"an override's figures go by its name, so those of {each.name!r} start from "
                "nothing under its new one"
            )


def diverted_triage(before: Policy | None, after: Policy, plan: TopicPlan) -> Iterator[Problem]:
    """The console follows a route for the root, but not a `topic`, which has other tickets too."""
    known = {after.routes.get(ROOT), *(each.routes.get(ROOT) for each in after.overrides)}
    known.update([plan.triage], triage_topics(before, plan) if before else ())
    if topics := [topic for topic in triage_topics(after, plan) if topic not in known]:
        yield Problem(
            f"overrides would send triage tickets to {listed(topics)}, where the console's queue "
            "does not see them. Make sure that someone reviews them there, or give "
            "the override `routes` in place of `topic`"
        )


def _is_recalibrated(before: Policy, after: Policy, model: str) -> bool:
    old, new = (calibration_of(each.document, model) for each in (before, after))
    return model in before.models and old != new
