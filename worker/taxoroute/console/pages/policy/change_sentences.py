"""A change of policy, in sentences for people who do not program."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple, cast, get_args

from taxoroute.console.details import DETAILS_FOLLOW
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.paths import SEPARATOR, split_path
from taxoroute.policy import Policy, TopicPlan
from taxoroute.policy.calibrations import labels_learned_from
from taxoroute.policy.differences import Difference, differences
from taxoroute.policy.edits.kinds import BudgetKey
from taxoroute.policy.edits.phrases import budget_sentence, for_model, threshold_percent
from taxoroute.policy.override_spec import override_of
from taxoroute.prose import counted, listed, stated_percent
from taxoroute.publishing.description import Description, Regrouping, ThresholdChange, key_change

_ANOTHER_SETTING = f"A setting of the policy's file changes{DETAILS_FOLLOW}: "

_Tagged = tuple[str, str]
"""A tag and a sentence."""


class ChangeSentences(NamedTuple):
    lines: list[_Tagged]
    aliases: list[str]
    """Told apart, because one renamed department brings many."""


@lru_cache(16)
def change_sentences(before: Policy, after: Policy, plan: TopicPlan) -> ChangeSentences:
    told = Description(before, after, differences(before, after, plan))
    lines = [
        *_of_routing(told),
        *map(_of_regrouping, told.regroupings()),
        *filter(None, (_of_node(change, after.tree.name(ROOT)) for change in told.changes)),
        *(("queue", f"“{name}” keeps the queue {kept}.") for name, kept in told.kept_topics(plan)),
        *map(_of_thresholds, told.thresholds()),
        *_of_overrides(told),
        *(("share", sentence) for sentence in told.shares()),
        *_of_settings(told),
    ]
    return ChangeSentences(lines, list(map(_of_alias, told.aliases())))


def named(path: str) -> str:
    return f"“{path.replace(SEPARATOR, ' › ')}”"


def _of_routing(told: Description) -> Iterator[_Tagged]:
    if told.starts_routing:
        yield "routing", "Routing starts: from then on, tickets go to their queues."
    if told.stops_routing:
        yield "routing", "Routing stops: from then on, tickets are scored and sent nowhere."


def _of_regrouping(change: Regrouping) -> _Tagged:
    whole, parts = named(change.whole), listed(map(named, change.parts), 12)
    verb = "are" if change.parts[1:] else "is"
    match change.kind:
        case "merged":
            return "merged", f"{parts} {verb} merged into {whole}."
        case "removed":
            return "removed", f"{parts} {verb} removed. {whole} gets the tickets."
        case "split" if change.is_whole_kept:
            return "split", f"{parts} {verb} split off {whole}."
        case "split":
            return "split", f"{whole} is split into {parts}."


def _of_node(change: Difference, root: str) -> _Tagged | None:
    kind, subject, before, after, _ = change
    match kind:
        case "added" | "removed":
            return kind, f"{named(subject)} is {kind}."
        case "renamed":
            return kind, f"“{before}” is renamed “{after}”."
        case "moved":
            name = split_path(subject)[-1]
            if after == root and subject == name:
                return kind, f"“{name}” leaves {named(before)}, and becomes a department."
            return kind, f"“{name}” moves from {named(before)} to {named(after)}."
        case "topic":
            instead = f", in place of {before}" if before else ""
            return "queue", f"Tickets for {named(subject)} go to {after}{instead}."
    return None


def _of_thresholds(change: ThresholdChange) -> _Tagged:
    nodes, before, after, model = change
    where = listed(map(named, nodes)) if nodes else "every category"
    verb = "rises" if after > before else "falls"
    span = f"from {threshold_percent(before)} to {threshold_percent(after)}"
    whose = (
        f", in the override “{name}”" if (name := override_of(model or "")) else for_model(model)
    )
    return "threshold", f"The threshold of {where} {verb} {span}{whose}."


def _of_overrides(told: Description) -> Iterator[_Tagged]:
    for name, before, after, details in told.overrides():
        if before is None:
            yield "override", f"“{name}” is added. {after}"
        elif after is None:
            yield "override", f"“{name}” is removed. It said: {before}"
        else:
            yield "override", " ".join([f"“{name}” changes. {after}", *details])
            yield from () if before == after else [("before", before)]
    if order := told.override_order():
        yield "override", order


def _of_alias(change: Difference) -> str:
    alias = named(change.subject)
    if change.after is None:
        return f"{alias} no longer stands for {named(change.before)}."
    return f"{alias} stands for {named(change.after)}."


def _of_settings(told: Description) -> Iterator[_Tagged]:
    budgeted: set[str | None] = set()
    for (_, subject, was, now, model), budget_key in told.settings():
        term = budget_key and budget_key.partition(".")[0]
        if subject == "audit_rate":
            yield "audit", f"Audit {stated_percent(now)} of the tickets, not {stated_percent(was)}."
        elif subject == "out_of_scope":
            labels = listed([f"“{each}”" for each in now], 12) or "none"
            yield "labels", f"The labels that mean out of scope are now {labels}."
        elif subject == "shadow" or term == "tuned":
            continue  # Routing and the thresholds are told already.
        elif subject.startswith("models.") and subject.endswith(".shadow"):
            name = subject.removeprefix("models.").removesuffix(".shadow")
            yield "routing", f"The model “{name}” is {'now' if now else 'no longer'} a shadow."
        elif term in get_args(BudgetKey):
            once = f", not {stated_percent(was)}" if term == "max_error" and was and now else ""
            sentence = budget_sentence(cast(BudgetKey, term), now)
            yield "budget", f"{sentence}{once}{for_model(model)}."
        elif term == "departments":
            yield from () if model in budgeted else _of_department_budgets(told, model)
            budgeted.add(model)
        elif term == "confidence" and now is None:
            yield "budget", f"The budget is no longer certified{for_model(model)}."
        elif sentence := _of_learning(subject, was, now):
            yield "learning", sentence
        else:
            yield "setting", f"{_ANOTHER_SETTING}{subject}: {key_change(subject, was, now)}"


def _of_learning(subject: str, before: Any, after: Any) -> str:
    """Empty unless a calibration that the tuner fitted comes or goes."""
    section, _, key = subject.rpartition(".")
    if key != "calibration":
        return ""
    whose = for_model(section.removeprefix("models.") or None)
    old, new = labels_learned_from(before), labels_learned_from(after)
    if new is not None:
        instead = "" if old is None else f", not from {old:,}"
        return f"Route by what the tuner learned from {counted(new, 'label')}{instead}{whose}."
    if old is not None:
        return f"Forget what the tuner learned from {counted(old, 'label')}{whose}."
    return ""


def _of_department_budgets(told: Description, model: str | None) -> Iterator[_Tagged]:
    for name, share in told.department_budgets(model):
        has = "no longer has a budget of its own"
        if share is not None:
            has = f"has a budget of {stated_percent(share)}"
        yield "budget", f"{named(name)} {has}{for_model(model)}."
