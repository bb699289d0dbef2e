"""Under `learn`: whether the tuner has a model that can learn, and labels to learn from."""

from collections.abc import Iterable
from itertools import compress

from taxoroute.hierarchy import ROOT
from taxoroute.inquiry.doctor.findings import Finding, Findings, Level
from taxoroute.inquiry.doctor.outputs import recent_records
from taxoroute.kafka.cluster import Cluster
from taxoroute.messages import Decided, Label, Rank, Records, decide_outputs, read_labels
from taxoroute.messages.ids import audited
from taxoroute.policy import OTHER_MODEL, Policy
from taxoroute.policy.calibrations import learning_models
from taxoroute.prose import counted, listed


def check_learning(cluster: Cluster, policy: Policy) -> Findings:
    outputs = _newest(cluster, cluster.settings.outputs_topics, policy)
    if outputs is None or not (decided := decide_outputs(policy, outputs)).ids:
        yield Finding(Level.SKIPPED, "no recent output can be read")
        return
    learns = [policy.model(name).learns for name in decided.models]
    yield from _check_models(policy, decided, any_learns=any(learns))
    if not any(learns):
        return
    if (records := _newest(cluster, cluster.settings.labels_topics)) is None:
        yield Finding(Level.SKIPPED, "the labels cannot be read")
        return
    live = decided.select(learns & ~decided.shadow)
    in_triage = dict(zip(live.ids, (live.place == ROOT).tolist(), strict=True))
    yield from _check_labels(policy, read_labels(policy, records)[0], in_triage)


def _newest(cluster: Cluster, names: Iterable[str], policy: Policy | None = None) -> Records | None:
    """None unless every topic can be read."""
    samples = [recent_records(cluster, name, policy) for name in names]
    first, *others = samples
    return None if first is None or None in others else sum(filter(None, others), first)


def _check_models(policy: Policy, decided: Decided, *, any_learns: bool) -> Findings:
    undeclared = sorted(set(decided.models) - policy.models.keys())
    budget = policy.judge.budget(OTHER_MODEL)
    if undeclared and budget and budget.learn:
        yield Finding(
            Level.WARNING if any_learns else Level.PROBLEM,
            f"nothing is learned for {listed(undeclared)}, which the policy does not declare",
            "list each under `models`, as in `models: {NAME: {}}`",
        )
    elif not any_learns:
        models = listed(learning_models(policy.document))
        text = f"no recent output is from {models}, so nothing is learned"
        yield Finding(Level.WARNING, text, "put `learn` in the budget of a model that answers")


def _check_labels(policy: Policy, labels: list[Label], in_triage: dict[str, bool]) -> Findings:
    """`in_triage` has the recent outputs' ids."""
    named = [each for each in labels if each.name is not None and not each.complaint]
    sampled = audited([each.id for each in named], policy.spec.audit_rate).tolist() if named else []
    audits = sum(each.rank.is_fair for each in compress(named, sampled))
    others = [each for each, is_sampled in zip(named, sampled, strict=True) if not is_sampled]
    # Any label is an answer if its ticket was in triage, whatever its source.
    answers = {each.id for each in named if each.rank is Rank.TRIAGE}
    answers |= {each.id for each in others if in_triage.get(each.id)}
    among = f"among the newest {counted(len(labels), 'label')}" if labels else "at all"
    if audits:
        found = f"{counted(audits, 'audit label')} and {counted(len(answers), 'triage answer')}"
        yield Finding(Level.OK, f"{found} {among}")
    else:
        yield Finding(
            Level.WARNING,
            f"there is no audit label {among}, and no calibration goes out without them",
            'have the messages with `"audit": true` labelled, as in the console\'s audit queue',
        )
    if answers or not any(in_triage.values()) or policy.spec.audit_rate == 1:
        return
    if 2 * sum(each.id in in_triage for each in others) < len(others):
        text = "most other labels are of older outputs, so they may or may not be triage answers"
        yield Finding(Level.SKIPPED, text)
    else:
        yield Finding(
            Level.WARNING,
            f"there is no triage answer {among}, so the work done there teaches nothing",
            'settle triage in the console, or send each answer as a label with `"source": '
            '"triage"`. A move alone is not one',
        )
