"""The keys of a policy, and the form of each. The descriptions reach editors as a JSON Schema."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    model_validator,
)

from taxoroute.hierarchy import Kind, Rule
from taxoroute.hierarchy.paths import split_path
from taxoroute.hierarchy.thresholds import NEVER
from taxoroute.policy.forms import (
    LONG,
    MAX_NAME_LENGTH,
    NUMBER,
    SHORT,
    WORD,
    Classes,
    Name,
    Pointer,
    Section,
    by_form,
    checked_name,
)
from taxoroute.policy.layout_spec import InputSpec, LabelsSpec


def _path(text: str) -> str:
    if text.isprintable() and len(text) <= MAX_NAME_LENGTH:
        return text
    for name in filter(None, split_path(text)):
        if len(checked_name(name)) > MAX_NAME_LENGTH:
            raise ValueError(f"a name has over {MAX_NAME_LENGTH:,} characters. Shorten it")
    return text


def _has_default(thresholds: dict[str, Any]) -> dict[str, Any]:
    if "default" not in thresholds:
        raise ValueError("the map has no 'default'. Add one for all other nodes")
    return thresholds


def _whole(number: object) -> object:
    """JSON has one kind of number, and some producers write 2 as 2.0."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


Path = Annotated[str, AfterValidator(_path)]
Share = Annotated[float, Field(ge=0, le=1)]
Depth = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
Threshold = Annotated[
    Annotated[Share, NUMBER] | Annotated[Literal["never"], WORD],
    Discriminator(lambda value: WORD.tag if value == NEVER else NUMBER.tag),
]
ThresholdMap = Annotated[dict[str, Threshold], AfterValidator(_has_default)]
Thresholds = Annotated[Annotated[ThresholdMap, LONG] | Annotated[Threshold, SHORT], by_form(dict)]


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


class Budget(Section):
    max_error: Share
    """The highest share of routed decisions that may be wrong."""
    confidence: Share | None = None
    """The chance that the budget holds, where `tune` certified it."""
    error: Literal["node", "department"] = "node"
    """Whether any wrong node counts, or only a wrong department."""
    per_department: bool = False
    """Whether the budget holds in each department."""
    departments: dict[Name, Share] = Field(default_factory=dict)
    """Departments with a budget of their own. `max_error` is then for the others."""
    hold: bool = False
    """Have a tuner keep moving the thresholds, by the labels of the audit sample."""
    learn: bool = False
    """Have that tuner refit the calibration too, from the audit sample and triage answers."""
    min_coverage: Share | None = None
    """The tuner rather breaks the budget, and alerts, than routes a smaller share than this."""
    tuned: dict[str, Share] = Field(default_factory=dict)
    """The threshold that `tune` chose in each department, to tell it from the owner's own."""

    @model_validator(mode="after")
    def _learns_under_hold(self) -> Self:
        if self.learn and not self.hold:
            raise ValueError("`learn` needs the tuner. Add `hold: true`, or remove `learn`")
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

    @model_validator(mode="after")
    def _original_is_whole(self) -> Self:
        if self.emit == "original" and (self.forward is not None or self.input.each is not None):
            key = "forward" if self.forward is not None else "input.each"
            raise ValueError(
                f"`emit: original` routes each record whole, and `{key}` takes it apart. "
                "Remove one of them"
            )
        return self
