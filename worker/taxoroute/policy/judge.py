"""The part of a policy that judges labels."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from taxoroute.errors import PolicyError
from taxoroute.evaluation import OUT_OF_SCOPE, Truth, Verdict, judge
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Floats
from taxoroute.hierarchy.paths import join_path
from taxoroute.policy.budgets import BudgetGroup, budget_groups
from taxoroute.policy.document import Document
from taxoroute.policy.model import DEFAULT_MODEL, OTHER_MODEL
from taxoroute.policy.spec import Budget
from taxoroute.policy.vocabulary import vocabulary_of

Trust = tuple[str, ...] | Literal["all"]
"""A policy's `labels.trust`."""


class Judge:
    """Reads only the keys that judging needs, so it also opens a newer release's policies."""

    def __init__(self, document: Document) -> None:
        try:
            self.vocabulary = vocabulary_of(document)
            self._models = _sections_by_model(document)
            trust = (document.get("labels") or {}).get("trust") or ()
            self.trust: Trust = "all" if trust == "all" else tuple(trust)
        except (AttributeError, KeyError, TypeError) as error:
            raise PolicyError(f"the policy has a form that cannot be judged: {error!r}") from None
        self._is_live = not document.get("shadow")
        self.models = list(self._models)
        self.tree = self.vocabulary.tree
        self.names = self.vocabulary.names

    def series(self, model: str) -> str:
        """The model's name in metrics, where no label value may come from a message."""
        return model if model in self._models else OTHER_MODEL

    def is_shadowed(self, model: str) -> bool:
        """Whether this model is a shadow one in a policy that is live."""
        return self._is_live and bool(self._models.get(model, {}).get("shadow"))

    def truth(self, label: str, later: "Judge | None" = None) -> Truth | None:
        """Place a label in this tree, or else beneath its nearest ancestor in the later one.

        The scorer takes stored counts out by this answer, so it must stay as it is.
        """
        if (own := self.vocabulary.truth(label)) is not None:
            return own
        if later is None or (found := later.truth(label)) is None:
            return None
        return found if found == OUT_OF_SCOPE else self._nearest(later, found.node)

    def chance_right(self, model: str, confidences: ArrayLike) -> Floats:
        """The chance that decisions of these confidences are correct."""
        line = self._models.get(model, {}).get("reliability")
        given = np.asarray(confidences, np.float64)
        return np.asarray(np.interp(given, line["confidence"], line["correct"])) if line else given

    def budget(self, model: str) -> Budget | None:
        """The model's own budget, else the top-level one."""
        budget = self._models.get(model, {}).get("budget") or self._models[DEFAULT_MODEL]["budget"]
        return Budget.model_validate(budget, extra="ignore") if budget else None

    def budget_groups(self, budget: Budget) -> list[BudgetGroup]:
        apart = budget.per_department
        return budget_groups(self.names, budget.max_error, budget.departments, per_department=apart)

    def verdict(self, place: int, label: str) -> Verdict | None:
        """None where the policy does not know the label's class."""
        truth = self.truth(label)
        return None if truth is None else judge(self.tree, place, truth)

    def _nearest(self, later: "Judge", node: int) -> Truth:
        """Hang another tree's node beneath its nearest ancestor that this tree has."""
        lineage = later.tree.lineage(node)
        for ancestor, steps in lineage.items():
            for text in (later.tree.key(ancestor), join_path(later.tree.path(ancestor))):
                if ancestor != ROOT and (known := self.names.find(text)) is not None:
                    return Truth(known, steps)
        return Truth(ROOT, lineage[ROOT])


def _sections_by_model(document: Document) -> dict[str, dict[str, Any]]:
    """Each declared model's keys. What `tune` wrote at the top level is the default model's."""
    models = {DEFAULT_MODEL: {}, **document.get("models", {})}
    top_level = {key: document.get(key) for key in ("budget", "reliability")}
    return models | {DEFAULT_MODEL: top_level | models[DEFAULT_MODEL]}
