"""A policy that has passed every check, ready to decide."""

from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

import orjson

from taxoroute.calibration import load_calibrator
from taxoroute.hierarchy.scores import Scale
from taxoroute.hierarchy.thresholds import thresholds_by_place
from taxoroute.policy.document import Document, parse_document, policy_id
from taxoroute.policy.files import load_document, save_document
from taxoroute.policy.judge import Judge
from taxoroute.policy.model import DEFAULT_MODEL, OTHER_MODEL, Model
from taxoroute.policy.overrides import Override, OverrideTable, compile_override, routes_by_node
from taxoroute.policy.refusals import check_form, refusing
from taxoroute.policy.spec import ModelSpec, PolicySpec
from taxoroute.policy.tree_map import too_many_leaves


class Policy:
    """Raises `PolicyError`, with the place and the cause, for a document that is not valid.

    What depends on the settings, such as a route into the ledger, is left to `destinations`.
    """

    def __init__(self, document: Document) -> None:
        self.spec = check_form(document)
        self.document = document
        self.id = policy_id(document)
        self.shadow = self.spec.shadow
        self.judge = Judge(document)
        self.tree = self.judge.tree
        self.names = self.judge.names
        with refusing("thresholds"):
            self.thresholds = thresholds_by_place(self.spec.thresholds, self.names)
        with refusing("routes"):
            self.routes = routes_by_node(self.spec.routes, self.names)
        check_budgets(self.spec, self.judge)
        declared = {DEFAULT_MODEL: ModelSpec(), **self.spec.models}
        self.models = {name: self._compile(name, own) for name, own in declared.items()}
        self._undeclared = self._compile(OTHER_MODEL, ModelSpec())
        self.overrides = [
            compile_override(spec, position, self.judge)
            for position, spec in enumerate(self.spec.overrides, 1)
        ]
        self.held_overrides = [each for each in self.overrides if each.held]
        """Those whose thresholds a tuner moves."""
        self._limited: dict[tuple[Model, Override], Model] = {}

    @classmethod
    def parse(cls, value: bytes | None) -> Self:
        return cls(parse_document(value))

    def published(self) -> bytes:
        return orjson.dumps(self.document)

    def with_one_threshold(self, threshold: float) -> "Policy":
        """The same policy with one threshold for every node, model and override."""
        document = self.document | {"thresholds": threshold}
        if self.spec.models:
            document["models"] = {
                name: {key: value for key, value in own.items() if key != "thresholds"}
                for name, own in self.document["models"].items()
            }
        if self.overrides:
            document["overrides"] = [
                each | {"thresholds": threshold} if each.get("thresholds") is not None else each
                for each in self.document["overrides"]
            ]
        return Policy(document)

    def model(self, name: str) -> Model:
        return self.models.get(name, self._undeclared)

    def limited(self, model: Model, override: Override | None) -> Model:
        """The model under an override's limits. What that does not give stays the model's."""
        if override is None or not override.sets_limits:
            return model
        if (model, override) not in self._limited:
            spec = override.spec
            keeps_depth = model.is_stopped or spec.max_depth is None
            self._limited[model, override] = replace(
                model,
                series=override.series,
                held=model.held if spec.budget is None else override.held,
                learns=False,
                thresholds=model.thresholds if override.thresholds is None else override.thresholds,
                max_depth=model.max_depth if keeps_depth else spec.max_depth,
            )
        return self._limited[model, override]

    def override_at(self, position: int) -> Override | None:
        """By its position from 1, as decisions give it. 0 is none."""
        return self.overrides[position - 1] if position else None

    @cached_property
    def override_table(self) -> OverrideTable:
        return OverrideTable(self.overrides, self.tree)

    @property
    def held_models(self) -> list[str]:
        """The series whose thresholds a tuner moves."""
        named = self.spec.input.model is not None
        series = [*self.models, OTHER_MODEL] if named else [DEFAULT_MODEL]
        return [name for name in series if self.model(name).held]

    @property
    def held_series(self) -> list[str]:
        """The same, with the overrides'."""
        return [*self.held_models, *(each.series for each in self.held_overrides)]

    def _compile(self, name: str, own: ModelSpec) -> Model:
        layout = self.spec.input
        section = f"models.{name}." if name in self.spec.models else ""
        thresholds = self.thresholds
        if own.thresholds is not None:
            with refusing(f"{section}thresholds"):
                thresholds = thresholds_by_place(own.thresholds, self.names)
        # A calibration fits one model's errors, so no other model inherits it.
        fitted = own.calibration
        if fitted is None and name == DEFAULT_MODEL:
            fitted = self.spec.calibration
        with refusing(f"{section}calibration"):
            calibrator = None if fitted is None else load_calibrator(fitted)
        scale = Scale(own.kind or layout.kind, every_node=layout.combiner is not None)
        with refusing(f"{section if own.kind else 'input.'}kind"):
            if scale.kind == "logits" and scale.every_node:
                raise ValueError(
                    "a combiner needs each node's probability, not logits. Convert them"
                )
        budget = self.judge.budget(name)
        return Model(
            series=name,
            shadow=self.shadow or own.shadow,
            held=bool(budget and budget.hold),
            learns=bool(budget and budget.learn) and name != OTHER_MODEL,
            classes=layout.classes if own.classes is None else own.classes,
            scale=scale,
            thresholds=thresholds,
            max_depth=self.spec.max_depth if own.max_depth is None else own.max_depth,
            calibrator=calibrator,
            names=self.names,
            spec=self.spec,
        )


def check_budgets(spec: PolicySpec, judge: Judge) -> None:
    """Refuse a budget for a department that the tree lacks, and `learn` on too large a tree."""
    sections = {"": spec, **{f"models.{name}.": own for name, own in spec.models.items()}}
    for section, own in sections.items():
        if own.budget and own.budget.departments:
            with refusing(f"{section}budget.departments"):
                judge.budget_groups(own.budget)
        if own.budget and own.budget.learn:
            with refusing(f"{section}budget.learn"):
                if excess := too_many_leaves(judge.tree):
                    raise ValueError(f"{excess}. Remove `learn`: `hold` alone keeps the budget")


def load_policy(path: str | PathLike[str]) -> Policy:
    with refusing(str(path)):
        return Policy(load_document(Path(path)))


def save_policy(document: Document, path: str | PathLike[str]) -> None:
    """Write JSON if the file's name ends so, else YAML."""
    with refusing(str(path)):
        save_document(document, Path(path))
