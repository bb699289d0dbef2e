"""The part of a policy that judges labels."""

from collections.abc import Sequence
from typing import Any, Literal
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike, NDArray

from taxoroute.errors import PolicyError
from taxoroute.evaluation import OUT_OF_SCOPE, Truth, Verdict, judge
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Bools, Floats
from taxoroute.hierarchy.paths import join_path
from taxoroute.policy.budgets import BudgetGroup, budget_groups
from taxoroute.policy.document import Document
from taxoroute.policy.forms import Budget
from taxoroute.policy.model import DEFAULT_MODEL, OTHER_MODEL
from taxoroute.policy.override_spec import override_series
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
            overrides = document.get("overrides") or ()
            self.overrides: list[str] = [each["name"] for each in overrides]
            """Their names, in order. The ledger gives one by its position here, from 1."""
            self._override_budgets = {
                override_series(each["name"]): _with_hold(each.get("budget"), document)
                for each in overrides
            }
            shares = ((name, own.get("share")) for name, own in self._models.items())
            self.canary: tuple[str, float] | None = next(
                ((name, share) for name, share in shares if share is not None), None
            )
            """The model that has a `share`, and that share."""
        except (AttributeError, KeyError, TypeError) as error:
            raise PolicyError(f"the policy has a form that cannot be judged: {error!r}") from None
        self._is_live = not document.get("shadow")
        self.models = list(self._models)
        self.tree = self.vocabulary.tree
        self.names = self.vocabulary.names

    def series(self, model: str) -> str:
        """The model's name in metrics, where no label value may come from a message."""
        return model if model in self._models else OTHER_MODEL

    def is_shadowed(self, model: str, id_: str | None = None) -> bool:
        """Whether a policy that is live keeps this model's answer in the shadow.

        Without an id, whether it is a shadow model, which a `share` does not make it.
        """
        if id_ is None or self.canary is None:
            return self._is_live and self._is_shadow_model(model)
        return self._is_live and bool(self.shadowed_if_live(model, [id_])[0])

    def shadowed(self, model: str, ids: Sequence[str] | NDArray[np.uint32]) -> Bools:
        """As `is_shadowed`, for each id."""
        return self.shadowed_if_live(model, ids) & self._is_live

    def shadowed_if_live(self, model: str, ids: Sequence[str] | NDArray[np.uint32]) -> Bools:
        """Also for a shadow run: the answers that it would not route. Takes ids or their CRCs."""
        if self.canary is None or self._is_shadow_model(model):
            return np.full(len(ids), self._is_shadow_model(model))
        if not isinstance(ids, np.ndarray):
            ids = np.fromiter(map(crc32, map(str.encode, ids)), np.uint32, len(ids))
        name, share = self.canary
        in_share = _in_share(ids, share)
        return ~in_share if model == name else in_share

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
        """The model's own budget, else the top-level one. An override's series has only its own."""
        budget = self._models.get(model, {}).get("budget") or self._models[DEFAULT_MODEL]["budget"]
        budget = self._override_budgets.get(model, budget)
        return Budget.model_validate(budget, extra="ignore") if budget else None

    def budget_groups(self, budget: Budget) -> list[BudgetGroup]:
        apart = budget.per_department
        return budget_groups(self.names, budget.max_error, budget.departments, per_department=apart)

    def verdict(self, place: int, label: str) -> Verdict | None:
        """None where the policy does not know the label's class."""
        truth = self.truth(label)
        return None if truth is None else judge(self.tree, place, truth)

    def _is_shadow_model(self, model: str) -> bool:
        return bool(self._models.get(model, {}).get("shadow"))

    def _nearest(self, later: "Judge", node: int) -> Truth:
        """Hang another tree's node beneath its nearest ancestor that this tree has."""
        lineage = later.tree.lineage(node)
        for ancestor, steps in lineage.items():
            for text in (later.tree.key(ancestor), join_path(later.tree.path(ancestor))):
                if ancestor != ROOT and (known := self.names.find(text)) is not None:
                    return Truth(known, steps)
        return Truth(ROOT, lineage[ROOT])


def _in_share(hashes: NDArray[np.uint32], share: float) -> Bools:
    """Old decisions are judged by this, so it can never change.

    The audit sample and the ledger's partitions start from the same CRCs. SplitMix64's steps make
    this choice independent of theirs.
    """
    mixed = hashes.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> 27)) * np.uint64(0x94D049BB133111EB)
    return (mixed >> 32) < share * 2**32


def _with_hold(budget: dict[str, Any] | None, document: Document) -> dict[str, Any] | None:
    """An override's budget is held as the top-level one is, unless it says otherwise."""
    return budget and {"hold": bool((document.get("budget") or {}).get("hold"))} | budget


def _sections_by_model(document: Document) -> dict[str, dict[str, Any]]:
    """Each declared model's keys. What `tune` wrote at the top level is the default model's."""
    models = {DEFAULT_MODEL: {}, **document.get("models", {})}
    top_level = {key: document.get(key) for key in ("budget", "reliability")}
    return models | {DEFAULT_MODEL: top_level | models[DEFAULT_MODEL]}
