"""What a ticket had where an override's conditions look. The values are ticket content."""

from typing import Any, NamedTuple

from taxoroute.policy.overrides import Override
from taxoroute.policy.sentences import demand_words, field_words, value_words
from taxoroute.prose import percent, stated_percent
from taxoroute.publishing.recent_fields import OutputFields, type_in_words

_LONGEST_TEXT = 200


class MetCondition(NamedTuple):
    field: str
    """As in `when`, where `probability` is one too."""
    node: str | None
    """Only for `probability`."""
    condition: Any
    """As the policy has it."""
    value: Any

    @property
    def words(self) -> str:
        if self.node is not None:
            return (
                f"the probability of “{self.node}” is {percent(self.value)}, "
                f"against at least {stated_percent(self.condition)}"
            )
        found = f"{field_words(self.field)} is {_value_words(self.value)}"
        demand = demand_words(self.condition)
        return (
            found if found.endswith(demand) else f"{found}, and the override asks that it {demand}"
        )


def met_conditions(override: Override, fields: OutputFields, position: int) -> list[MetCondition]:
    """For the output at this position."""
    met = [
        MetCondition(field, None, written, fields.column(field)[position])
        for field, written in override.spec.when.fields.items()
    ]
    for node, least in override.probability.items():
        found = round(float(fields.probabilities(node)[position]), 6)
        met.append(MetCondition("probability", override.names.tree.name(node), least, found))
    return met


def _value_words(value: Any) -> str:
    if value is None:
        return "missing"
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return value_words(f"{value[:_LONGEST_TEXT]}…")
    return type_in_words(value) if isinstance(value, list | dict) else value_words(value)
