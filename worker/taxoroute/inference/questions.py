"""What is asked where the evidence fits more than one answer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from taxoroute.errors import TaxorouteError
from taxoroute.problems import Option, Part, Problem

Choices = Mapping[str, str]
"""What the user has settled, by the keys of a policy's `input`."""

CHOICES = ("each", "scores", "classes", "class_field", "score_field", "kind", "id", "model")
NONE = "none"
"""The choice that leaves a key unset."""
BY_POSITION = "position"
"""The choice for `classes` that lays numbered names along the user's list."""

_MOST_SHOWN = 8


class Rival(NamedTuple):
    description: str
    choices: dict[str, str]
    """What chooses it, on top of the choices so far."""

    @property
    def option(self) -> Option:
        return Option("input", tuple(f"{key}={value}" for key, value in self.choices.items()))


class RivalReadingsError(TaxorouteError):
    """Each of `rivals` has been tried on the sample, and fits."""

    def __init__(self, question: str, rivals: Sequence[Rival]) -> None:
        self.question, self.rivals = question, list(rivals)
        advice: list[Part] = [". Choose one:" if rivals[1:] else ". To go on with it:"]
        for rival in rivals[:_MOST_SHOWN]:
            advice += [f"\n  {rival.description}\n    ", rival.option]
        super().__init__(Problem(question, *advice))
