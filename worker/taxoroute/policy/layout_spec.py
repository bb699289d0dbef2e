"""The `input` and `labels` sections of a policy: where things are in a message."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from taxoroute.hierarchy import Combiner, Kind
from taxoroute.policy.forms import Classes, ClassList, Pointer, Section, checked_pointer


def checked_location(text: str) -> str:
    if not re.fullmatch("key|header:.+", text):
        checked_pointer(text.removeprefix("key:"))
    return text


Location = Annotated[str, AfterValidator(checked_location)]


def _trusted_source(text: str) -> str:
    word = text.strip().lower()
    if word in ("triage", "complaint"):
        raise ValueError(f"labels from {text!r} are never a fair sample. Take it out")
    if word == "all":
        raise ValueError("to trust every source, write `trust: all`, without a list")
    return text


TrustedSource = Annotated[str, AfterValidator(_trusted_source)]


def _unless_set(default: object) -> Any:
    """Left out of a dump at its default, so the schema keeps each section's default as released."""
    return Field(default, exclude_if=lambda value: value == default)


class InputSpec(Section):
    preset: Literal["kserve-logger", "triton"] | None = None
    """A layout that pointers alone cannot describe."""
    each: Pointer | None = None
    """A list of predictions in one message. The other pointers then start at an element."""
    id: Location | None = None
    """A pointer to the id, `key`, `key:/pointer` or `header:NAME`. By default /id, else the key."""
    scores: Pointer | None = None
    """Where the scores are. By default /probabilities."""
    classes: Classes | None = None
    """The order of bare numbers or index keys, or a pointer to that list."""
    class_field: str = "label"
    """The class's key, where scores are an object or a list of objects."""
    score_field: str = "score"
    """The score's key, where scores are an object or a list of objects."""
    strip_prefix: str = ""
    """Text to drop from the start of each class, such as __label__."""
    kind: Kind = "probabilities"
    """What the numbers are."""
    model: Location | None = None
    """Where the model's name is. Unset, every output is from the model "default"."""
    combiner: Combiner | None = None
    """For models that score every node: how the scores along a path are combined."""
    normalise_levels: bool = False
    """With a combiner: scale each level to sum to 1."""
    no_known_class: Literal["dead_letter", "triage"] = _unless_set("dead_letter")
    """Where an output goes if the taxonomy has none of its classes."""
    skip_empty: bool = _unless_set(False)
    """Skip and count tombstones, in place of making dead letters of them."""

    @model_validator(mode="after")
    def _levels_need_a_combiner(self) -> Self:
        if self.normalise_levels and self.combiner is None:
            raise ValueError("`normalise_levels` needs a `combiner`. Set one, or remove it")
        return self


class LabelsSpec(Section):
    preset: Literal["debezium"] | None = _unless_set(None)
    """Labels are rows in a change stream. Pointers start at the row, and a delete withdraws."""
    id: Location = "/id"
    """Where the id is: a pointer, `key`, `key:/pointer` or `header:NAME`."""
    label: Pointer = "/label"
    """Where the true class is."""
    source: Location = "/source"
    """Where a label says who made it: `audit`, `triage`, `complaint` or any other word."""
    trust: Literal["all"] | list[TrustedSource] = Field([], exclude_if=lambda value: not value)
    """The sources whose labels are a fair sample, though their makers saw the route."""
    classes: ClassList | None = None
    """The order for labels that are class indices. By default that of `input.classes`."""
    skip_empty: bool = _unless_set(False)
    """Skip and count tombstones, in place of making dead letters of them. A preset always does."""

    @property
    def skips_empty(self) -> bool:
        return self.skip_empty or self.preset is not None
