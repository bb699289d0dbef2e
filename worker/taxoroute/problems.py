"""What went wrong, as data: code branches on the kind, and each front end has its own words.

`str` gives a terminal's words, and `console/problems.py` a browser's. A message that suits both,
and on which no code branches, needs none of this.
"""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class ProblemKind(Enum):
    OTHER = auto()
    # Kafka
    MISSING_TOPIC = auto()
    TOPIC_NOT_CREATED = auto()
    FORBIDDEN_GROUP = auto()
    # The config topic
    NO_POLICY = auto()
    UNKNOWN_POLICY = auto()
    ONLY_TUNER_TO_UNDO = auto()
    UNCONFIRMED_POLICY = auto()
    # Where a policy routes
    UNUSABLE_DEPARTMENT_TOPIC = auto()
    RESERVED_TOPIC = auto()
    # A plan's warnings
    UNKNOWN_CLASSES = auto()
    REJECTED_OUTPUTS = auto()
    UNDECLARED_MODELS = auto()
    ROUTED_TWICE = auto()
    SHARED_KEYS = auto()
    NEEDS_TUNING = auto()
    UNHELD_BUDGET = auto()
    NO_AUDIT_SAMPLE = auto()
    TUNER_OVERRULED = auto()
    NEW_FLOOR = auto()
    # Files
    NOT_A_TAXONOMY = auto()


@dataclass(frozen=True)
class Command:
    """A command to run."""

    arguments: str
    program: str = "taxoroute"

    def __str__(self) -> str:
        return f"`{self.program} {self.arguments}`"


@dataclass(frozen=True)
class Option:
    """An option to give, once for each value."""

    name: str
    values: tuple[str, ...] = ()
    typed: str = ""
    """How a terminal takes it, where `--name value` would not do."""

    def __str__(self) -> str:
        flags = " ".join(f"--{self.name} {shlex.quote(value)}" for value in self.values)
        return self.typed or flags or f"--{self.name}"


@dataclass(frozen=True)
class Setting:
    """A setting to change, by its name in `Settings`."""

    name: str

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def variable(self) -> str:
        return f"TAXOROUTE_{self.name.upper()}"

    def __str__(self) -> str:
        return f"{self.flag} ({self.variable})"


@dataclass(frozen=True)
class PolicyKey:
    """A key to set in the policy."""

    text: str

    def __str__(self) -> str:
        return f"`{self.text}`"


Remedy = Command | Option | Setting | PolicyKey
Part = str | Remedy


class Problem:
    """`cause` suits any front end. `advice` runs on from it: remedies, and the words between.

    `section` is the part of a policy's file that is at fault. `facts` are for other wordings.
    `gist` is the start of `cause`, if the rest is of use only to an engineer.
    """

    def __init__(
        self,
        cause: str,
        *advice: Part,
        kind: ProblemKind = ProblemKind.OTHER,
        section: str = "",
        **facts: Any,
    ) -> None:
        self.cause, self.advice = cause, advice
        self.kind, self.section, self.facts = kind, section, facts
        self.gist = ""

    @property
    def remedies(self) -> list[Remedy]:
        return [part for part in self.advice if not isinstance(part, str)]

    def within(self, lead: str, *advice: Part, kind: ProblemKind | None = None) -> "Problem":
        """As the reason for a larger problem, with words before it and more advice after."""
        kind = kind or self.kind
        larger = Problem(
            lead + self.cause, *self.advice, *advice, kind=kind, section=self.section, **self.facts
        )
        larger.gist = self.gist and lead + self.gist
        return larger

    def __str__(self) -> str:
        words = "".join(map(str, (self.cause, *self.advice)))
        return f"{self.section}: {words}" if self.section else words

    def __repr__(self) -> str:
        return f"<{self.kind.name}: {self}>"


def either(remedies: Iterable[Remedy]) -> list[Part]:
    """Advice that offers one of several remedies."""
    return [part for remedy in remedies for part in (" or ", remedy)][1:]
