"""Whether the newest outputs were routed at all. A dead letter feeds no other figure."""

from collections.abc import Sequence
from typing import NamedTuple, Self

OUTPUTS_JUDGED = 100
_LEAST_DEAD_LETTERS = 20  # A few bad outputs on a quiet desk are no outage.


class OutputCounts(NamedTuple):
    """What became of the outputs of one transaction."""

    decided: int = 0
    """By live models. A shadow model's answer routes nothing."""
    dead_letters: int = 0


def newest_counts(oldest_first: Sequence[OutputCounts]) -> list[OutputCounts]:
    """As few of the last as have enough outputs to be judged."""
    kept, outputs = [], 0
    for each in filter(any, reversed(oldest_first)):
        kept.append(each)
        if (outputs := outputs + sum(each)) >= OUTPUTS_JUDGED:
            break
    return kept[::-1]


class RecentOutputs(NamedTuple):
    """The sum of the `newest_counts`."""

    decided: int = 0
    dead_letters: int = 0
    unknown: str | None = None
    """Why they may be out of date."""

    @classmethod
    def of(cls, counts: Sequence[OutputCounts]) -> Self:
        return cls(sum(each.decided for each in counts), sum(each.dead_letters for each in counts))

    @property
    def caveat(self) -> str | None:
        """What keeps a verdict from holding."""
        if self.unknown and not self.outage:
            return f"It is not known whether outputs are being routed: {self.unknown}."
        return self.outage

    @property
    def outage(self) -> str | None:
        """Says so if at least half of them were dead letters."""
        if self.dead_letters < max(self.decided, _LEAST_DEAD_LETTERS):
            return None
        if not self.decided:
            return f"Nothing is routed: the last {self.dead_letters:,} outputs were dead letters."
        outputs = self.decided + self.dead_letters
        return (
            f"Most outputs are not routed: {self.dead_letters:,} of the last {outputs:,} "
            "were dead letters."
        )
