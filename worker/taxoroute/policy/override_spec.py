"""The `overrides` section of a policy: which tickets get another node, limit or topic."""

from collections import Counter
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    model_validator,
)

from taxoroute.policy.forms import Budget, Depth, Name, Section, Share, Thresholds, checked_name
from taxoroute.policy.layout_spec import checked_location
from taxoroute.policy.override_conditions import condition_of

MAX_OVERRIDES = 500
MAX_VALUES = 20_000
"""In the conditions and routes of all overrides together."""
MAX_FIELDS = 250
"""The distinct fields that all overrides read."""
MAX_OVERRIDE_NAME_LENGTH = 100

PROBABILITY = "probability"
_SERIES_PREFIX = "(override) "

_VALUE = {"type": ["string", "number", "boolean"]}
_VALUES = {"anyOf": [_VALUE, {"type": "array", "items": _VALUE, "minItems": 1}]}
_OPERATORS = {
    "type": "object",
    "properties": {
        "at_least": {"type": "number"},
        "below": {"type": "number"},
        "prefix": {"type": "string", "minLength": 1},
        "not": _VALUES,
        "exists": {"type": "boolean"},
    },
    "additionalProperties": False,
    "minProperties": 1,
}


def override_series(name: str) -> str:
    """What an override's figures are kept under, beside the models'."""
    return _SERIES_PREFIX + name


def override_of(series: str) -> str | None:
    """The name in an override's series. None for a model's."""
    return series.removeprefix(_SERIES_PREFIX) if series.startswith(_SERIES_PREFIX) else None


def _condition(written: Any) -> Any:
    condition_of(written)
    return written


WrittenCondition = Annotated[
    Any, AfterValidator(_condition), WithJsonSchema({"anyOf": [*_VALUES["anyOf"], _OPERATORS]})
]


class When(Section):
    """Besides `probability`, a key is a JSON Pointer, `key`, `key:/pointer` or `header:NAME`."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, WrittenCondition] = Field(init=False)

    probability: dict[Name, Share] = Field(default_factory=dict)
    """The least probability that each of these nodes must have."""

    @property
    def fields(self) -> dict[str, Any]:
        """Each field's condition, as it is written."""
        return self.__pydantic_extra__

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.probability and PROBABILITY in self.model_fields_set:
            raise ValueError("`probability` names no node. Write it as {Security: 0.2}")
        if not self.fields and not self.probability:
            raise ValueError("it is empty. Add a condition, such as {/lang: de}")
        for field in self.fields:
            try:
                checked_location(checked_name(field))
            except ValueError:
                raise ValueError(
                    f"{field!r} is no field. Write a JSON Pointer such as /customer/tier, "
                    "`key`, `header:NAME` or `probability`"
                ) from None
        return self


class OverrideSpec(Section):
    name: Annotated[str, Field(max_length=MAX_OVERRIDE_NAME_LENGTH), AfterValidator(checked_name)]
    """Routed messages and figures show it."""
    when: When
    """The conditions, all of which a ticket must meet."""
    to: Name | None = Field(default_factory=lambda: None)  # A schema's default would mean triage.
    """The node that its tickets go to, whatever the model says. null is triage."""
    thresholds: Thresholds | None = None
    """In place of the model's."""
    max_depth: Depth | None = None
    """In place of the model's."""
    budget: Budget | None = None
    """Its tickets are judged by this budget, and no longer by the model's."""
    routes: dict[str, str] | None = None
    """A topic for its tickets at or beneath a node."""
    topic: str | None = None
    """The topic for all of its tickets, those in triage too."""

    @property
    def sets_node(self) -> bool:
        return "to" in self.model_fields_set

    @property
    def sets_limits(self) -> bool:
        return (self.thresholds, self.max_depth, self.budget) != (None, None, None)

    @property
    def sets_topic(self) -> bool:
        return bool(self.routes) or self.topic is not None

    @model_validator(mode="after")
    def _has_an_effect(self) -> Self:
        if not (self.sets_node or self.sets_limits or self.sets_topic):
            raise ValueError(
                "it has no effect. Add `to`, `thresholds`, `max_depth`, `budget`, `routes` or "
                "`topic`"
            )
        if self.routes and self.topic is not None:
            raise ValueError(
                "`topic` is for all of its tickets, and `routes` for some. Remove one of them, "
                "or put `topic` in a second override after this one"
            )
        if self.sets_node and self.budget is not None:
            raise ValueError(
                "`to` decides without thresholds, so none can keep a `budget`. Remove one of them"
            )
        return self

    @model_validator(mode="before")
    @classmethod
    def _does_not_learn(cls, written: Any) -> Any:
        match written:
            case {"budget": {"learn": True}}:
                raise ValueError(
                    "an override shares the model's calibration. Move `learn` to the model's budget"
                )
        return written


def _within_limits(written: Any) -> Any:
    """Counted before anything is checked, so that a huge list is refused at once."""
    if not isinstance(written, list):
        return written
    if len(written) > MAX_OVERRIDES:
        raise ValueError(
            f"there are {len(written):,}, over the limit of {MAX_OVERRIDES}. "
            "Merge those with the same effect, by a list of values"
        )
    values, fields = 0, set[str]()
    for override in filter(lambda each: isinstance(each, dict), written):
        when = override.get("when")
        values += _count(when) + _count(override.get("routes") or {})
        fields.update(when.keys() - {PROBABILITY} if isinstance(when, dict) else ())
        if values > MAX_VALUES or len(fields) > MAX_FIELDS:
            excess = f"{MAX_VALUES:,} values" if values > MAX_VALUES else f"{MAX_FIELDS} fields"
            raise ValueError(
                f"with {str(override.get('name'))[:MAX_OVERRIDE_NAME_LENGTH]!r}, they pass the "
                f"limit of {excess} in all. Have the producer send one field that sums them up"
            )
    return written


def _count(written: Any, depth: int = 2) -> int:
    if isinstance(written, dict) and depth and len(written) <= MAX_VALUES:
        return sum(_count(each, depth - 1) for each in written.values())
    return len(written) if isinstance(written, list | dict) else 1


def _distinct(overrides: list[OverrideSpec]) -> list[OverrideSpec]:
    for name, uses in Counter(each.name for each in overrides).most_common(1):
        if uses > 1:
            raise ValueError(f"the name {name!r} is used twice. Give each override its own")
    return overrides


OverrideSpecs = Annotated[
    list[OverrideSpec],
    Field(max_length=MAX_OVERRIDES),
    BeforeValidator(_within_limits),
    AfterValidator(_distinct),
]
