"""Whether the audit sample yields the labels that the tuner needs for each budget."""

import math
from collections import Counter
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from taxoroute.evaluation import Ratio
from taxoroute.hierarchy import ROOT
from taxoroute.inquiry.doctor.findings import Finding, Findings, Level
from taxoroute.inquiry.doctor.rates import Rate, measure, together
from taxoroute.inquiry.prospects import may_gain_by_learning
from taxoroute.kafka.cluster import Cluster
from taxoroute.messages import Decided, Records, decide_outputs, read_labels
from taxoroute.messages.ids import audited
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.policy.budgets import REST, BudgetGroup
from taxoroute.prose import listed, percent
from taxoroute.publishing.shares import shadow_answers
from taxoroute.settings import spelling
from taxoroute.tuning.holding.controller import LEAST_LABELS, labels_remembered
from taxoroute.tuning.holding.curves import labels_to_stand_alone
from taxoroute.tuning.holding.reaction import reaction_to_doubling

_SPARE = 1.1  # A remedy must still be enough when the sample falls a little short.
_SLOW = timedelta(days=7)
_TRY_LEARNING = (
    "To see by how much, add `learn: true` to the budget in a copy of the policy, and run "
    "`taxoroute backtest --from-kafka --policy FILE`"
)
_IDS = ("", -1)
"""Among the counts by model and department, that of ids. Several models may answer one."""


class Supply(NamedTuple):
    """Of one model or override, within the label horizon."""

    outputs: float
    audit_rate: float
    labelled: float
    """The share of the audited outputs that get a label."""
    horizon: timedelta

    @property
    def labels(self) -> float:
        return self.outputs * self.audit_rate * self.labelled

    def remedy(self, needed: float) -> str:
        label_all = 'have every message with `"audit": true` labelled, those in triage too'
        if self.outputs * self.audit_rate >= needed:
            return f"{label_all}: only about {percent(self.labelled)} are"
        rate = _SPARE * needed / self.outputs
        if needed <= self.outputs:
            step = 10 ** (math.floor(math.log10(rate)) - 1)
            return f"set `audit_rate: {min(math.ceil(rate / step) * step, 1):g}`, and {label_all}"
        days = math.ceil(rate * self.horizon / timedelta(days=1))
        return (
            f"set `audit_rate: 1`, {label_all}, and lengthen the ledger's retention.ms and then "
            f"{spelling('label_horizon')} to {days}d"
        )


def check_audit(cluster: Cluster, policy: Policy, in_force: Policy | None) -> Findings:
    settings, audit_rate = cluster.settings, policy.spec.audit_rate
    if not audit_rate:
        text = "`audit_rate` is 0, so the tuner gets no labels and moves nothing"
        yield Finding(Level.PROBLEM, text, "set `audit_rate`, and label the messages that it marks")
        return
    names = settings.outputs_topics
    if unreadable := [name for name in names if not cluster.topic(name).readable]:
        text = f"{listed(unreadable)} cannot be read, so the audit's yield is unknown"
        yield Finding(Level.SKIPPED, text)
        return
    rates = _measure_outputs(cluster, policy)
    if young := [name for name in names if name not in rates]:
        effect = "its outputs are not counted" if rates else "the audit's yield is unknown"
        yield Finding(Level.SKIPPED, f"{listed(young)} has not flowed for long enough, so {effect}")
    if not rates:
        return
    outputs = together(rates.values())

    labelled, basis = 1.0, f"at the rate of the last {_spelled(outputs.period)}"
    # People can have labelled only what the policy in force has marked.
    marked = in_force is not None and in_force.spec.audit_rate >= audit_rate
    if labels := _measure_labels(cluster, policy) if marked else None:
        audits = outputs.per_horizon[_IDS] * audit_rate
        labelled = min(sum(labels.per_horizon.values()) / audits, 1)
    else:
        basis += ", if every audited output is labelled"

    owners = {
        name: "" if name == DEFAULT_MODEL else f"model {name}: " for name in policy.held_models
    }
    owners |= {each.series: f"override {each.name}: " for each in policy.held_overrides}
    for series, whose in owners.items():
        own = {at: count for (model, at), count in outputs.per_horizon.items() if model == series}
        if not own or not (budget := policy.judge.budget(series)):
            continue
        supply = Supply(sum(own.values()), audit_rate, labelled, settings.label_horizon)
        groups = policy.judge.budget_groups(budget)
        shares = [sum(own.get(at, 0) for at in g.departments) / supply.outputs for g in groups]
        found = *judge_supply(supply, groups, shares, basis), *_reaction(supply, groups, shares)
        for level, text, remedy in found:
            yield Finding(level, whose + text, remedy)
        triage = Ratio(own.get(ROOT, 0), supply.outputs)
        may_learn = labels and series in policy.models
        if may_learn and may_gain_by_learning(policy, series, triage, supply.labels):
            text = f"{percent(triage.value)} of the outputs go to triage, which `learn` may shrink"
            yield Finding(Level.OK, f"{whose}{text}. {_TRY_LEARNING}")


def judge_supply(
    supply: Supply, groups: list[BudgetGroup], shares: list[float], basis: str
) -> Findings:
    """`shares` has the share of all outputs that is routed to each group."""
    wanted = labels_remembered(groups)
    text = f"about {supply.labels:,.0f} audit labels come in {_spelled(supply.horizon)} ({basis})"
    if supply.labels < LEAST_LABELS:
        text += f": the tuner needs {LEAST_LABELS} to act, and does best with {wanted:,}"
        # Where no audit rate gives the best, the least is what can be asked for.
        needed = wanted if wanted <= supply.outputs else LEAST_LABELS
        yield Finding(Level.PROBLEM, text, supply.remedy(needed))
        return
    if supply.labels < wanted:
        text += f": with under {wanted:,} the error is less sure, and more goes to triage"
        yield Finding(Level.WARNING, text, supply.remedy(wanted))
    else:
        yield Finding(Level.OK, f"{text}, and the tuner uses the newest {wanted:,}")

    # How many labels of the whole model it takes for a group to have enough of its own.
    needs = {
        group.name: labels_to_stand_alone(group.max_error) / share
        for group, share in zip(groups, shares, strict=True)
        if share
    }
    effect = "so it can be over unseen" if groups[1:] else "so all may be sent to triage"
    if short := {name: need for name, need in needs.items() if supply.labels < need <= wanted}:
        text = f"too few labels fall under the budget of {listed(short)}, {effect}"
        yield Finding(Level.WARNING, text, supply.remedy(max(short.values())))
    if rare := [name for name, need in needs.items() if need > wanted]:
        text = (
            f"at any audit rate, too few labels fall under the budget of {listed(rare)}, {effect}"
        )
        or_share = ", or let departments share a budget" if groups[1:] else ""
        yield Finding(Level.WARNING, text, f"allow more error there{or_share}")
    if groups[1:] and (idle := [group.name for group in groups if group.name not in needs]):
        text = f"no recent output is routed to {listed(idle)}, so the labels there are not counted"
        yield Finding(Level.SKIPPED, text)


def _reaction(supply: Supply, groups: list[BudgetGroup], shares: list[float]) -> Findings:
    horizon = supply.horizon / timedelta(days=1)
    daily = supply.labels / horizon
    if not (found := reaction_to_doubling(daily, supply.audit_rate, horizon, groups, shares)):
        return
    name = "the other departments" if found.group.name == REST else found.group.name
    text = (
        f"at about {daily:,.{0 if daily >= 10 else 1}f} audit labels a day, "
        f"a doubling of the error{f' in {name}' if groups[1:] else ''} would "
    )
    if found.days is None:
        slow, gain = True, "make it show"
        text += "not show"
    else:
        wait = timedelta(days=found.days)
        slow, gain = wait > _SLOW, "halve that"
        text += f"typically take {_spelled(wait)} to show, plus the time that a label takes"
    if found.halving_rate:
        remedy = f"`audit_rate: {found.halving_rate:g}` would {gain}"
    else:
        remedy = f"no audit rate would {gain}"
        if supply.labelled < 1:
            remedy += f", while {percent(supply.labelled)} of the audited outputs get a label"
    yield Finding(Level.WARNING, text, remedy) if slow else Finding(Level.OK, f"{text}; {remedy}")


def _measure_outputs(cluster: Cluster, policy: Policy) -> dict[str, Rate[tuple[str, int]]]:
    """The topics that have flowed for long enough. An id that several have counts in one."""
    rates, ids = {}, {name: set[str]() for name in cluster.settings.outputs_topics}
    for name, own in ids.items():
        rate = measure(cluster, name, partial(_count_outputs, policy, own), policy)
        if rate and rate.per_horizon.get(_IDS):
            rates[name] = rate
    seen: set[str] = set()
    # A quiet topic's sample reaches further back, so a busier one's ids are looked for in it.
    for name in sorted(rates, key=lambda name: rates[name].per_horizon[_IDS]):
        rates[name].per_horizon[_IDS] *= len(ids[name] - seen) / len(ids[name])
        seen |= ids[name]
    return rates


def _measure_labels(cluster: Cluster, policy: Policy) -> Rate[str] | None:
    names = cluster.settings.labels_topics
    if not all(cluster.topic(name).readable for name in names):
        return None
    rates = [
        rate for name in names if (rate := measure(cluster, name, partial(_count_labels, policy)))
    ]
    return together(rates) if rates else None


def _count_outputs(policy: Policy, ids: set[str], records: Records) -> Counter[tuple[str, int]]:
    decided = decide_outputs(policy, records)
    ids.update(decided.ids)
    departments = policy.tree.department[decided.place].tolist()
    owned = zip(_budget_owners(policy, decided), departments, strict=True)
    counts = Counter((series, at) for series, at in owned if series is not None)
    counts[_IDS] = len(set(decided.ids))
    return counts


def _budget_owners(policy: Policy, decided: Decided) -> list[str | None]:
    """The series whose budget judges each decision. What `to` decides is under none."""
    owners: list[str | None] = [decided.series_names[number] for number in decided.series]
    if decided.overrides is not None:
        shadows = shadow_answers(policy, decided.models, decided.ids)
        for at, (node, limits, _) in enumerate(decided.overrides.tolist()):
            if node:
                owners[at] = None
            elif (override := policy.override_at(limits)) and override.spec.budget:
                owners[at] = None if shadows[at] else override.series
    return owners


def _count_labels(policy: Policy, records: Records) -> Counter[str]:
    labels, _ = read_labels(policy, records)
    fair = (each for each in labels if each.rank.is_fair and not each.complaint)
    ids = list({each.id for each in fair if each.name is not None})
    return Counter(audited=int(audited(ids, policy.spec.audit_rate).sum()) if ids else 0)


def _spelled(period: timedelta) -> str:
    hours = period / timedelta(hours=1)
    if hours < 1:
        return f"{max(hours * 60, 1):.0f} min"
    return f"{hours / 24:,.0f} days" if hours >= 48 else f"{hours:.2g} h"
