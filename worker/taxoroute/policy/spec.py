"""The keys of a policy, and the form of each. The descriptions reach editors as a JSON Schema."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from taxoroute.hierarchy import Kind, Rule
from taxoroute.hierarchy.paths import split_path
from taxoroute.policy.forms import (
    LONG,
    MAX_NAME_LENGTH,
    SHORT,
    Budget,
    Classes,
    Depth,
    Name,
    Pointer,
    Section,
    Share,
    Thresholds,
    by_form,
    checked_name,
)
from taxoroute.policy.layout_spec import InputSpec, LabelsSpec
from taxoroute.policy.override_spec import OverrideSpecs, override_series


def _path(text: str) -> str:
    if text.isprintable() and len(text) <= MAX_NAME_LENGTH:
        return text
    for name in filter(None, split_path(text)):
        if len(checked_name(name)) > MAX_NAME_LENGTH:
            raise ValueError(f"a name has over {MAX_NAME_LENGTH:,} characters. Shorten it")
    return text


Path = Annotated[str, AfterValidator(_path)]


class PathWithId(Section):
    path: Path
    id: Name


PathEntry = Annotated[Annotated[PathWithId, LONG] | Annotated[Path, SHORT], by_form(dict)]


class TaxonomySpec(Section):
    root: Name
    """The top node. A decision that stays here goes to triage."""
    edges: dict[Name, list[Name]] | None = None
    """Each parent's children."""
    paths: list[PathEntry] | None = None
    """In place of `edges`: paths such as "Hardware > Network", each with an id or without."""
    names: dict[Name, Name] | None = None
    """The name of each id, where `edges` is written in ids."""
    dag: bool = False
    """Whether a node may have several parents."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.edges is None) == (self.paths is None):
            raise ValueError("give either `edges` or `paths`")
        if not self.paths and not any((self.edges or {}).values()):
            raise ValueError("there is only a root. Add at least one department")
        if self.names and self.paths:
            raise ValueError("`names` goes with `edges`. In `paths`, write {path: …, id: …}")
        return self


class Reliability(Section):
    """A line through points, from a decision's confidence to its chance of being right."""

    confidence: Annotated[list[Share], Field(min_length=1)]
    correct: list[Share]

    @model_validator(mode="after")
    def _is_a_line(self) -> Self:
        if len(self.confidence) != len(self.correct) or self.confidence != sorted(self.confidence):
            raise ValueError("`confidence` must rise and be as long as `correct`. Run `tune` again")
        return self


class Tuned(Section):
    """What `tune` writes for one model."""

    calibration: dict[str, Any] | None = None
    """A fitted calibrator, written by `tune`."""
    budget: Budget | None = None
    """The error that the owner can bear."""
    reliability: Reliability | None = None
    """The map behind the expected error, written by `tune`."""


class ModelSpec(Tuned):
    classes: Classes | None = None
    """In place of `input.classes`."""
    kind: Kind | None = None
    """In place of `input.kind`."""
    thresholds: Thresholds | None = None
    """In place of the top-level thresholds."""
    max_depth: Depth | None = None
    """In place of the top-level one. At 0, all of this model's outputs go to triage."""
    shadow: bool = False
    """Score this model, but never route its outputs."""
    share: Share | None = None
    """Route this share of the ids by this model, where others answer every id too."""

    @model_validator(mode="after")
    def _shadow_has_no_share(self) -> Self:
        if self.shadow and self.share is not None:
            raise ValueError("`shadow` routes nothing, and `share` a part. Remove one of them")
        return self


class PolicySpec(Tuned):
    """A taxoroute policy."""

    taxonomy: TaxonomySpec
    thresholds: Thresholds
    """The probability that a node needs, or `never`: one, or a map by node with a `default`."""
    rule: Rule = "descend"
    """How the node is chosen."""
    max_depth: Depth | None = None
    """Never decide below this depth. Departments are at depth 1."""
    routes: dict[str, str] = Field(default_factory=dict)
    """A node's topic, inherited by its subtree."""
    forward: list[Pointer] | None = None
    """Copy only these fields of the input into routed messages."""
    emit: Literal["envelope", "original"] = "envelope"
    """`original` routes the input record as it is, with the decision in a header."""
    aliases: dict[Name, str] = Field(default_factory=dict)
    """Other names for nodes, in outputs and labels."""
    out_of_scope: list[Name] = Field(default_factory=list)
    """Labels that mean "none of these"."""
    audit_rate: Share = 0
    """The share of routed messages to mark for a fair sample of labels."""
    shadow: bool = False
    """Decide and score, but write only the ledger and the audit topic."""
    input: InputSpec = InputSpec()
    """The layout of outputs."""
    labels: LabelsSpec = LabelsSpec()
    """The layout of labels."""
    models: dict[Name, ModelSpec] = Field(default_factory=dict)
    """What differs for each model on the topic."""
    overrides: OverrideSpecs = Field(default_factory=list)
    """Another node, other limits or another topic for some tickets. The first that matches wins."""

    @model_validator(mode="after")
    def _series_are_distinct(self) -> Self:
        for override in self.overrides:
            if (series := override_series(override.name)) in self.models:
                raise ValueError(f"the model {series!r} has an override's name. Rename one of them")
        return self

    @model_validator(mode="after")
    def _one_canary(self) -> Self:
        shares = [
            f"models.{name}.share" for name, own in self.models.items() if own.share is not None
        ]
        if shares[1:]:
            raise ValueError(
                f"`{shares[0]}` and `{shares[1]}` are both set. "
                "Give only the new model a share: the others route the rest"
            )
        if shares and self.input.model is None:
            raise ValueError(
                f"`{shares[0]}` needs `input.model`, which tells the models' answers apart. Set it"
            )
        return self

    @model_validator(mode="after")
    def _original_is_whole(self) -> Self:
        if self.emit == "original" and (self.forward is not None or self.input.each is not None):
            key = "forward" if self.forward is not None else "input.each"
            raise ValueError(
                f"`emit: original` routes each record whole, and `{key}` takes it apart. "
                "Remove one of them"
            )
        return self
