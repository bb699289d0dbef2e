"""Counts the ids that two models both answered, by what each did with them and by their label."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from operator import attrgetter
from typing import Literal, NamedTuple

import msgspec

from taxoroute.evaluation import judge
from taxoroute.figures.contributions import Sign
from taxoroute.figures.counts import UNKNOWN
from taxoroute.figures.key_cache import KeyCache, PolicyFamily
from taxoroute.figures.running_totals import Pending
from taxoroute.figures.series import is_by_rule
from taxoroute.figures.states import StoredState
from taxoroute.hierarchy import ROOT
from taxoroute.ledger.join import Decision, HeldLabel
from taxoroute.messages import Rank

TRIAGED, ROUTED = "triaged", "routed"
Agreement = Literal["place", "department", "none"]

_KEPT = 16_384
_ORDER = attrgetter("order")


class PairCell(NamedTuple):
    """An id is in one cell without a `rank`, and once it is labelled, in one with a rank too."""

    first: str
    """`TRIAGED`, or else `ROUTED` in a cell without a rank, and the outcome in one with."""
    second: str
    agreement: Agreement
    rank: Rank | None = None
    source: str = ""


PairKey = tuple[str, str, PairCell]
"""The two models, in the order of their names."""

decode_pair_key = msgspec.msgpack.Decoder(PairKey).decode
_encode = msgspec.msgpack.Encoder().encode


class PairCounter:
    """It goes by each model's newest decision, so that an id counts once."""

    def __init__(self, keys: KeyCache, horizon: int) -> None:
        self._keys, self._horizon = keys, horizon
        self._agreement = lru_cache(_KEPT)(self._find_agreement)
        self._plain_outcome = lru_cache(_KEPT)(self._find_plain_outcome)

    def count(self, pending: Pending, state: StoredState, sign: Sign) -> None:
        """To take a state out again, pass it as it was stored."""
        family, label = self._keys.family, state.label
        for one, other in self._pairs(state):
            agreement = self._agreement(
                family(one.policy), one.place, family(other.policy), other.place
            )
            since, until = max(one.at, other.at), min(one.at, other.at) + self._horizon
            sent = (TRIAGED if each.place == ROOT else ROUTED for each in (one, other))
            pending.between(since, until)[
                _encode((one.model, other.model, [*sent, agreement]))
            ] += sign
            if label and label.name is not None:
                raised = label.source if label.rank is Rank.TRUSTED else ""
                outcomes = (self._outcome(each, label, state) for each in (one, other))
                cell = [*outcomes, agreement, label.rank, family(label.policy).in_keys(raised)]
                amounts = pending.between(max(since, label.at), until)
                amounts[_encode((one.model, other.model, cell))] += sign

    def _pairs(self, state: StoredState) -> Iterator[tuple[Decision, Decision]]:
        """Of declared models. What an override decided is not the model's answer."""
        newest = {each.model: each for each in sorted(state.decisions, key=_ORDER)}
        own = (
            each
            for model, each in sorted(newest.items())
            if model in self._keys.family(each.policy).models and not is_by_rule(each.overrides)
        )
        return combinations(own, 2)

    def _outcome(self, decision: Decision, label: HeldLabel, state: StoredState) -> str:
        """The one that the totals have it under."""
        if decision.place == ROOT:
            return TRIAGED
        if state.translated and decision.key in state.translated:
            return state.translated[decision.key].outcome.value
        families = map(self._keys.family, (decision.policy, label.policy))
        return self._plain_outcome(*families, decision.place, label.name)

    def _find_plain_outcome(
        self, family: PolicyFamily, labelling: PolicyFamily, place: int, label: str
    ) -> str:
        deciding, later = (self._keys.history.judge(each.member) for each in (family, labelling))
        truth = deciding.truth(label, later)
        return UNKNOWN if truth is None else judge(deciding.tree, place, truth).outcome.value

    def _find_agreement(
        self, family: PolicyFamily, place: int, other_family: PolicyFamily, other_place: int
    ) -> Agreement:
        one = self._keys.history.judge(family.member).tree.path(place)
        other = self._keys.history.judge(other_family.member).tree.path(other_place)
        if one[1:] == other[1:]:
            return "place"
        return "department" if one[1:2] == other[1:2] else "none"
