"""How often each source of labels agrees with the audit, so that a team can tell whom to trust."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from taxoroute.ledger.join import HeldLabel, JoinState
from taxoroute.messages import Rank

_SOURCES_SHOWN = 10


class SourceComparison(NamedTuple):
    """Of a live model's decision that has a blind label and one from this source."""

    source: str
    is_misrouted: bool
    """By the blind label."""
    agrees: bool


def second_opinions(state: JoinState) -> tuple[HeldLabel, ...]:
    """If the id has a blind label, the newest of each other source."""
    label = state.label
    if not (state.other_labels and label and label.rank is Rank.BLIND and label.name is not None):
        return ()
    newest = {
        each.source: each
        for each in sorted(state.other_labels, key=lambda each: each.recency)
        if each.rank in (Rank.TRUSTED, Rank.SAW_ROUTE)
    }
    return tuple(each for each in newest.values() if each.name is not None)


def source_rows(counts: Iterable[tuple[SourceComparison, int]]) -> list[dict[str, int | str]]:
    """For the sources that were compared most."""
    by_source: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for (source, is_misrouted, agrees), count in counts:
        if count:
            by_source[source].update(
                compared=count,
                agreed=count * agrees,
                misrouted=count * is_misrouted,
                agreed_on_misrouted=count * (is_misrouted and agrees),
            )
    ranked = sorted(by_source, key=lambda source: (-by_source[source]["compared"], source))
    return [{"source": source, **by_source[source]} for source in ranked[:_SOURCES_SHOWN]]
