"""Reasons to look again at a policy that is valid. They are warnings, and never stop a publish."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from taxoroute.calibration import Dirichlet
from taxoroute.hierarchy import ROOT, UNKNOWN
from taxoroute.inference.advice import layout_advice
from taxoroute.messages import Outputs, Records, read_outputs
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.policy.calibrations import names_in
from taxoroute.policy.differences import Difference
from taxoroute.problems import Command, Part, PolicyKey, Problem, ProblemKind
from taxoroute.prose import counted, listed
from taxoroute.publishing.key_ids import shared_keys
from taxoroute.publishing.shares import shadow_answers


def hazards(policy: Policy, recent: Records) -> Iterator[Problem]:
    """How the policy fails to fit the recent outputs, or its own calibrations."""
    outputs = read_outputs(policy, recent)
    if unknown := dict.fromkeys(name for (_, name), _ in outputs.unknown_classes.most_common()):
        yield Problem(
            f"recent outputs have classes that the policy lacks: {listed(list(unknown))}",
            ". Their probability reaches no node. Add them to the taxonomy or to ",
            PolicyKey("aliases"),
            kind=ProblemKind.UNKNOWN_CLASSES,
        )
    advice = layout_advice(policy, recent)
    for reason, count in Counter(reject.reason for reject in outputs.rejects).most_common():
        example = next(reject.detail for reject in outputs.rejects if reject.reason == reason)
        if advice:  # It is told once, with the commonest reason.
            example, advice = f"{example}. In this sample, {advice}", None
        yield Problem(
            f"{counted(count, 'recent output')} would be rejected as {reason}",
            f", such as: {example}",
            kind=ProblemKind.REJECTED_OUTPUTS,
            count=count,
            reason=reason,
            example=example,
        )
    if advice:
        yield advice
    if shared := shared_keys(policy, recent):
        yield shared
    yield from _of_models(policy, outputs)
    for name in policy.models:
        yield from _of_calibration(policy, name, outputs)


def outdated_budgets(before: Policy, after: Policy, changes: list[Difference]) -> Iterator[Problem]:
    """What is right or wrong depends on the tree, so a budget certified for another is void."""
    if any(change.kind in ("added", "removed", "moved", "merged", "split") for change in changes):
        owners = {name: f"model {name}" for name in after.models}
        owners |= {each.series: f"override {each.name!r}" for each in after.overrides}
        for name, owner in owners.items():
            budget = after.judge.budget(name)
            if budget and budget.confidence and budget == before.judge.budget(name):
                yield _needs_tuning(f"the budget of {owner} was certified for another tree")


def changed_emit(before: Policy, after: Policy) -> Iterator[Problem]:
    if before.spec.emit != after.spec.emit and not before.shadow:
        form = "the model's own records" if after.spec.emit == "original" else "routed messages"
        yield Problem(
            f"departments and triage will get {form} from now on, behind records of the other "
            "kind. Make sure that their consumers read both"
        )


def _of_models(policy: Policy, outputs: Outputs) -> Iterator[Problem]:
    seen = dict.fromkeys(outputs.models)
    undeclared = [name for name in seen if name not in policy.models]
    if undeclared:
        yield Problem(
            f"recent outputs come from models that the policy does not declare: "
            f"{listed(undeclared)}. They are decided uncalibrated",
            ". Add them under ",
            PolicyKey("models"),
            kind=ProblemKind.UNDECLARED_MODELS,
        )
    if policy.shadow:
        return
    shadows = shadow_answers(policy, outputs.models, outputs.ids)
    if seen and shadows.all():
        yield Problem("every recent output is from a shadow model, so none of them would be routed")
    routed_by: defaultdict[str, set[str]] = defaultdict(set)
    for id_, name, is_shadow in zip(outputs.ids, outputs.models, shadows, strict=True):
        if not is_shadow:
            routed_by[id_].add(name)
    if shared := [names for names in routed_by.values() if len(names) > 1]:
        yield Problem(
            f"{counted(len(shared), 'recent id')} would be routed once for each of the models "
            f"{listed(sorted(set().union(*shared)))}",
            ". Give all but one ",
            PolicyKey("shadow: true"),
            kind=ProblemKind.ROUTED_TWICE,
        )


def _of_calibration(policy: Policy, name: str, outputs: Outputs) -> Iterator[Problem]:
    model, tree = policy.model(name), policy.tree
    if (calibrator := model.calibrator) is None:
        return
    outdated = _is_refitted if model.learns else _needs_tuning
    whose = "the calibration" if name == DEFAULT_MODEL else f"the calibration of model {name}"
    fitted = {text: policy.names.find(text) for text in names_in(calibrator)}
    if lost := [text for text, node in fitted.items() if node is None]:
        cause = f"{whose} was fitted on classes that the tree lacks: {listed(lost)}"
        advice = ". If they were renamed, say so in ", PolicyKey("aliases")
        yield _is_refitted(cause, *advice) if model.learns else _needs_tuning(cause)
    uses = Counter(fitted.values())
    if merged := [text for text, node in fitted.items() if node is not None and uses[node] > 1]:
        yield outdated(f"{whose} was fitted on classes that are merged: {listed(merged)}")
    # The parts of a split leaf need no calibration of their own until the model scores them.
    known = {UNKNOWN, *fitted.values()}
    leaves = np.unique(tree.node[tree.is_leaf]).tolist()
    wanted = {leaf for leaf in leaves if known.isdisjoint(tree.lineage(leaf))}
    scored: set[int] = set()
    for group in outputs.groups:
        if group.model == name:
            scored.update(np.unique(group.scores.nodes).tolist())
    if isinstance(calibrator, Dirichlet):
        # It never reads the root's score, nor under a combiner that of any node above the leaves.
        scored &= set(leaves) if model.scale.every_node else scored - {ROOT}
    wanted |= scored - {UNKNOWN, *(fitted[text] for text in calibrator.classes)}
    if unfitted := [tree.key(node) for node in sorted(wanted)]:
        yield outdated(f"{whose} was not fitted on {listed(unfitted)}")


def _is_refitted(cause: str, *advice: Part) -> Problem:
    return Problem(f"{cause}. The tuner will learn another once it has new labels", *advice)


def _needs_tuning(cause: str) -> Problem:
    return Problem(cause, ". Run ", Command("tune"), " again", kind=ProblemKind.NEEDS_TUNING)
