"""Whether the newest outputs were routed at all. A dead letter feeds no other figure."""

from collections.abc import Iterable, Sequence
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
    decided: int = 0
    """By live models. A shadow model's answer routes nothing."""
    dead_letters: int = 0

    @classmethod
    def of(cls, newest_first: Iterable[tuple[float, int, int]], slack: float = 0) -> Self:
        """From times, each with its decisions and dead letters, of which the newest are enough.

        Those within `slack` of the last one that is needed may be of the same batch, and count too.
        """
        decided = dead_letters = 0
        until = None
        for at, more_decided, more_dead in newest_first:
            if until is not None and at < until:
                break
            decided, dead_letters = decided + more_decided, dead_letters + more_dead
            if until is None and decided + dead_letters >= OUTPUTS_JUDGED:
                until = at - slack
        return cls(decided, dead_letters)

    @classmethod
    def summed(cls, counts: Sequence[OutputCounts]) -> Self:
        return cls(sum(each.decided for each in counts), sum(each.dead_letters for each in counts))

    @property
    def outage(self) -> str | None:
        """Says so if at least half of them were dead letters."""
        if self.dead_letters < max(self.decided, _LEAST_DEAD_LETTERS):
            return None
        if not self.decided:
            return f"Nothing is routed: the last {self.dead_letters:,} outputs were dead letters."
        return (
            f"Most outputs are not routed: {self.dead_letters:,} of the last {sum(self):,} "
            "were dead letters."
        )
