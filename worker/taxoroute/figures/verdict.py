"""Whether the error budgets hold. Every page and command that says so asks this module."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from taxoroute.figures.budgets import (
    LEAST_LABELS,
    BudgetFinding,
    BudgetState,
    ModelBudget,
    budgeted_overrides,
    model_in_words,
)
from taxoroute.figures.counts import CountTree
from taxoroute.figures.series import is_model, override_of_limits
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.prose import listed, percent, quoted

VERDICT_WINDOW = "24h"
"""Of the verdict in `/status.json` and in the metrics."""
UnknownNames = Mapping[str, Mapping[str, int]]
"""By model, how many routed decisions have each label that names no class."""
_NAMES_TOLD = 3
_UNDER_NO_OVERRIDE = "the tickets under no override's budget"
_GET_FAIR_LABELS = (
    "Labels by people who saw the route can show that a budget is broken, but not that it holds. "
    "Label an audit sample (`audit_rate`), or name the sources that are fair in `labels.trust`."
)
_DECLARE_MODELS = (
    "Undeclared models are counted together, so a good one can hide a bad one. "
    "Declare each under `models` in the policy."
)


class BudgetVerdict(NamedTuple):
    """It holds only if every budget is known to."""

    findings: list[BudgetFinding]
    caveat: str | None = None
    """Why the counts are not all that there is. They can then show a breach, and nothing else."""
    unknown_names: tuple[str, ...] = ()
    """The commonest labels that name no class."""

    def with_caveat(self, caveat: str | None) -> "BudgetVerdict":
        return self._replace(caveat=" ".join(filter(None, [caveat, self.caveat])) or None)

    @property
    def state(self) -> BudgetState:
        states = {each.check.state for each in self.findings}
        if self.caveat and states:
            states.add(BudgetState.UNSURE)
        return next((state for state in BudgetState if state in states), BudgetState.NONE)

    @property
    def faults(self) -> list[BudgetFinding]:
        """The budgets that are broken, and then those that cannot be told."""
        states = BudgetState.BROKEN, BudgetState.UNSURE
        return [each for state in states for each in self.findings if each.check.state == state]

    @property
    def reasons(self) -> list[str]:
        told = self.findings if self.state == BudgetState.HOLDS else self.faults
        lack = [] if self.findings else ["The policy has no budget for a live model."]
        # A list that is cut short must keep what is to be done.
        first, rest = [*lack, *map(self.reason, told[:1])], map(self.reason, told[1:])
        return [*first, *filter(None, [self.caveat, self.warning]), *self.advice, *rest]

    @property
    def warning(self) -> str | None:
        """Says so if the labels that a budget does not go by contradict those that it does."""
        for each in self.findings:
            if error := each.check.contradiction:
                return (
                    f"In {self.scope(each) or 'all'}, the other labels are over the budget beyond "
                    f"chance: {percent(error.value)} went wrong ({int(error.numerator):,} of "
                    f"{int(error.denominator):,}). The verdict goes by {each.check.basis}, "
                    "so check that the audit is still running."
                )
        return None

    @property
    def advice(self) -> list[str]:
        checks, advice = [each.check for each in self.findings], []
        if any(each.is_pooled for each in checks):
            advice.append(_DECLARE_MODELS)
        if any(each.unknown_labels for each in checks):
            such = f", such as {quoted(self.unknown_names)}," if self.unknown_names else ""
            advice.append(
                f"Labels that name no class{such} count as mistakes. "
                "Give each a new node or an alias, or list it in `out_of_scope`."
            )
        if any(each.state == BudgetState.UNSURE and not each.rank.is_fair for each in checks):
            advice.append(_GET_FAIR_LABELS)
        return advice

    def scope(self, finding: BudgetFinding) -> str | None:
        """Whose budget it is, to follow "in". None for all departments of the only model."""
        models = {each.model for each in self.findings if each.is_of_model}
        if models == {DEFAULT_MODEL} and finding.is_of_model:
            return finding.departments or (_UNDER_NO_OVERRIDE if finding.is_rest else None)
        return " of ".join(filter(None, [finding.departments, model_in_words(finding.model)]))

    def reason(self, finding: BudgetFinding) -> str:
        check, start = finding.check, f"In {self.scope(finding) or 'all'},"
        wrong, decisions = map(int, check.error)
        if check.has_few_labels:
            return (
                f"{start} there are too few labels to tell: {check.labels}, "
                f"where a verdict takes {LEAST_LABELS}."
            )
        found = (
            f"{start} {percent(check.error.value)} went wrong ({wrong:,} of {decisions:,}), "
            f"and the budget allows {check.allowed}. That is by {check.basis}"
        )
        if not check.rank.is_fair:
            found += f", as fewer than {LEAST_LABELS} are blind or trusted"
        if unknown := check.unknown_labels:
            found += f", and {unknown:,} of them named no class"
        return f"{found}."

    def to_data(self) -> dict[str, Any]:
        return {"state": self.state.value, "reasons": self.reasons}


def live_models(policy: Policy, counted_models: Iterable[str]) -> list[str]:
    """Those declared or counted, but for shadows. In a shadow run, those that would be live."""
    models = {*policy.models, *filter(is_model, counted_models)}
    return sorted(name for name in models if not is_always_shadow(policy, name))


def is_always_shadow(policy: Policy, model: str) -> bool:
    """Whether it routes no id, by `shadow` or by a `share` of 0 or 1."""
    if model in policy.spec.models and policy.spec.models[model].shadow:
        return True
    canary = policy.judge.canary
    return canary is not None and canary[1] == (0 if model == canary[0] else 1)


def gone_budgets(policy: Policy, counts: Mapping[str, CountTree]) -> list[str]:
    """The series of overrides whose routed tickets were counted under a budget that is gone.

    The counts cannot tell these from the tickets of the other overrides' budgets, so they return
    to their model's only once no override has one.
    """
    if not (kept := set(budgeted_overrides(policy))):
        return []
    counted = (override_of_limits(series) for series, own in counts.items() if own.parts)
    return sorted(set(filter(None, counted)) - kept)


def _under_no_budget(gone: list[str]) -> str | None:
    if not gone:
        return None
    return (
        f"Some tickets are under no budget: that of {listed(map(model_in_words, gone))} was "
        "removed or renamed, and an override's figures go by its name. Restore it, or wait until "
        "those tickets have left this period."
    )


def judge_budgets(
    policy: Policy,
    counts: Mapping[str, CountTree],
    unknown_names: UnknownNames,
    models: Iterable[str] | None = None,
) -> BudgetVerdict:
    """`counts` are by series, and need go no deeper than the departments.

    The verdict is on `models`, or else on every live one. Overrides span the models, so they
    are left out only with a live model that routed. What routed nothing has broken nothing, but if
    nothing did, nothing is known.
    """
    live = live_models(policy, counts)
    names = live if models is None else sorted(set(models))
    routing = {name for name in live if name in counts and counts[name].parts}
    overrides = budgeted_overrides(policy) if routing <= set(names) else []
    limited = dict.fromkeys([*filter(policy.judge.budget, names), *overrides])
    budgets = [ModelBudget.among(policy, series, counts) for series in limited]
    busy = [each for each in budgets if each.groups]
    findings = [finding for each in busy or budgets[:1] for finding in each.findings()]
    unknown: Counter[str] = Counter()
    for name in names if overrides else (each.model for each in busy):
        unknown.update(unknown_names.get(name, {}))
    commonest = heapq.nsmallest(_NAMES_TOLD, unknown, key=lambda name: (-unknown[name], name))
    is_concerned = overrides or any(each.is_rest for each in budgets)
    caveat = _under_no_budget(gone_budgets(policy, counts) if is_concerned else [])
    return BudgetVerdict(findings, caveat, tuple(commonest))
