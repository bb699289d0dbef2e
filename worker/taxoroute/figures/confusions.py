"""The commonest confusions among some nodes, over several partitions, in bounded time."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from taxoroute.evaluation.examples import MOST_EXAMPLES
from taxoroute.figures.keys import ConfusionKey, confusions_at, decode_key
from taxoroute.hierarchy.paths import NamePath

# A scrape may wait for this search, and a large taxonomy can have a million pairs.
_MOST_TOTALS_READ = 20_000
_TOTALS_PER_SEEK = 8


class Example(NamedTuple):
    at: int
    """The ledger time at which it had both its decision and its label."""
    id: str


class Confusion(NamedTuple):
    """Its nodes are given as in `ConfusionKey`."""

    decided: NamePath
    label: NamePath | str
    decisions: int
    examples: Sequence[str] = ()
    """The newest ids, where they were looked up."""
    decided_id: str | None = None
    label_id: str | None = None


class Confusions(NamedTuple):
    commonest: list[Confusion]
    nodes_unread: int
    """Nodes with fewer errors than those read, which may yet have one of the commonest."""
    partitions: int
    """How many were read."""


class ConfusionSource(Protocol):
    """A partition. One that is not ready gives None."""

    @property
    def is_ready(self) -> bool: ...
    def counts(self, prefix: bytes, window: str) -> dict[bytes, int] | None: ...
    def examples(self, confusion: bytes, window: str, most: int) -> list[Example] | None: ...


def find_confusions(
    partitions: Iterable[ConfusionSource],
    model: str,
    window: str,
    wrong: Mapping[NamePath, int],
    most: int,
) -> Confusions:
    """`wrong` has the nodes to look at, each with its number of wrong decisions in the window.

    No confusion is commoner than that, so the search starts at the worst node and can stop early.
    """
    ready = [each for each in partitions if each.is_ready]
    best: list[tuple[int, bytes]] = []  # Each count is negated, so that the commonest sort first.
    allowance, unread = _MOST_TOTALS_READ, 0
    for path in sorted(wrong, key=lambda each: (-wrong[each], each)):
        if len(best) == most and wrong[path] <= -best[-1][0]:
            break
        if allowance <= 0:
            unread += 1
            continue
        counts: Counter[bytes] = Counter()
        for partition in ready:
            if (found := partition.counts(confusions_at(model, path), window)) is None:
                rest = [each for each in ready if each is not partition]
                return find_confusions(rest, model, window, wrong, most)
            counts.update(found)
            allowance -= _TOTALS_PER_SEEK + len(found)
        best = heapq.nsmallest(most, [*best, *((-n, key) for key, n in counts.items() if n)])
    commonest = [_with_examples(ready, key, -count, window) for count, key in best]
    return Confusions(commonest, unread, len(ready))


def _with_examples(
    partitions: Sequence[ConfusionSource], encoded: bytes, count: int, window: str
) -> Confusion:
    key = decode_key(encoded)
    assert isinstance(key, ConfusionKey)
    found = [
        example
        for partition in partitions
        for example in partition.examples(encoded, window, min(count, MOST_EXAMPLES)) or ()
    ]
    # Undeclared models share a series, so one id may be there twice.
    ids = dict.fromkeys(each.id for each in sorted(found, key=lambda each: (-each.at, each.id)))
    return Confusion(
        key.decided, key.label, count, list(ids)[:MOST_EXAMPLES], key.decided_id, key.label_id
    )
