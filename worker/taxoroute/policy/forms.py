"""The forms of value that several sections of a policy share."""

import re
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from taxoroute.hierarchy.thresholds import NEVER

MAX_NAME_LENGTH = 1024
LEGAL_TOPIC = re.compile(r"(?!\.\.?$|__)[A-Za-z0-9._-]{1,249}")


def checked_name(name: str) -> str:
    if not name.strip():
        raise ValueError("a name is empty. Fill it in or remove it")
    if not name.isprintable() and (found := re.search(r"[\x00-\x1f\x7f-\x9f]", name)):
        raise ValueError(f"{name!r} holds the control character {found[0]!r}. Remove it")
    return name


def checked_pointer(text: str) -> str:
    if not re.fullmatch(r"(/([^~/]|~[01])*)*", text):
        raise ValueError(f"{text!r} is no JSON Pointer. Write it as /field or /field/0/inner")
    return text


def _distinct(classes: list[str]) -> list[str]:
    name, uses = Counter(classes).most_common(1)[0]
    if uses > 1:
        raise ValueError(f"{name!r} is listed twice. Give each position its own class")
    return classes


def _has_default(thresholds: dict[str, Any]) -> dict[str, Any]:
    if "default" not in thresholds:
        raise ValueError("the map has no 'default'. Add one for all other nodes")
    return thresholds


def _whole(number: object) -> object:
    """JSON has one kind of number, and some producers write 2 as 2.0."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


def by_form(form: type) -> Discriminator:
    """Choose a union's branch by the value's form, so that errors speak of that branch alone."""
    return Discriminator(lambda value: "[long]" if isinstance(value, form) else "[short]")


LONG, SHORT = Tag("[long]"), Tag("[short]")
WORD, NUMBER = Tag("[word]"), Tag("[number]")
UNION_TAGS = (LONG.tag, SHORT.tag, WORD.tag, NUMBER.tag)

Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH), AfterValidator(checked_name)]
Pointer = Annotated[str, AfterValidator(checked_pointer)]
ClassList = Annotated[list[Name], Field(min_length=1), AfterValidator(_distinct)]
Classes = Annotated[Annotated[ClassList, LONG] | Annotated[Pointer, SHORT], by_form(list)]
Share = Annotated[float, Field(ge=0, le=1)]
Depth = Annotated[int, Field(ge=0), BeforeValidator(_whole)]
Threshold = Annotated[
    Annotated[Share, NUMBER] | Annotated[Literal["never"], WORD],
    Discriminator(lambda value: WORD.tag if value == NEVER else NUMBER.tag),
]
ThresholdMap = Annotated[dict[str, Threshold], AfterValidator(_has_default)]
Thresholds = Annotated[Annotated[ThresholdMap, LONG] | Annotated[Threshold, SHORT], by_form(dict)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, use_attribute_docstrings=True
    )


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
