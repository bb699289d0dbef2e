"""Which labels to go by, and what to say of those whose makers saw the route."""

import json
from collections import Counter
from collections.abc import Mapping

from taxoroute.messages import Rank
from taxoroute.prose import quoted

RANKS = (Rank.BLIND, Rank.TRUSTED, Rank.SAW_ROUTE)
"""Those that judge a decision, the best first. To go by one is to use the better ones too."""

_MOST_SOURCES, _MOST_NAMED = 100, 5


def best_rank(counts: Mapping[Rank, int], enough: int) -> Rank:
    """The best that has `enough` labels, with those of the better ranks. Else the worst."""
    total = 0
    for rank in RANKS:
        if (total := total + counts.get(rank, 0)) >= enough:
            return rank
    return RANKS[-1]


class UntrustedSources:
    """Counts the sources of the labels whose makers saw the route."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def add(self, rank: Rank, source: str) -> None:
        has_room = source in self._counts or len(self._counts) < _MOST_SOURCES
        if rank is Rank.SAW_ROUTE and has_room:
            self._counts[source] += 1

    @property
    def fault(self) -> str:
        return (
            f"labels with the source {quoted(self._commonest, _MOST_NAMED)} count as made by "
            "someone who saw the route, and who may have let a wrong one stand"
        )

    @property
    def remedy(self) -> str:
        names = json.dumps(self._commonest[:_MOST_NAMED], ensure_ascii=False)
        return (
            "have an audit sample labelled blind, with `source: audit`. Or, if those labels are a "
            f"fair sample, add `labels: {{trust: {names}}}` to the policy"
        )

    @property
    def _commonest(self) -> list[str]:
        return [name for name, _ in self._counts.most_common()]
