"""Which totals a decision or a label counts under, worked out once for each that is alike."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from taxoroute.evaluation import Outcome, Verdict, judge
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.evaluation.reliability import BINS
from taxoroute.figures.identities import Identity, find_class, identify
from taxoroute.figures.keys import (
    MILLION,
    ComplainedKey,
    ConfusionKey,
    DecidedKey,
    ExpectedWrongKey,
    FollowedAtNodeKey,
    FollowedKey,
    NodeKey,
    OverconfidenceKey,
    RepeatedKey,
    RoutedTwiceKey,
    ScoredKey,
    ShadowOnlyKey,
    UnknownAtNodeKey,
    UnknownKey,
    UnknownNameKey,
)
from taxoroute.figures.series import ANY_DEPARTMENT, OverrideSeries, is_model, is_of_override
from taxoroute.hierarchy import ROOT
from taxoroute.ledger.join import Decision, OverridePositions
from taxoroute.messages import Rank
from taxoroute.messages.provenance import source_name
from taxoroute.metrics.series import TRIAGE
from taxoroute.policy import OTHER_MODEL
from taxoroute.policy.history import History

LONGEST_NAME = 64
"""Of a label that names no class, this much is kept."""

ANY_SOURCE = "*"
"""Stands for the sources that `trust: all` raised, of which there may be any number."""

_POLICY_IDS_KEPT = 100_000  # About 20 MB. A policy a minute names 43,200 in 30 days.


@dataclass(frozen=True, eq=False)
class PolicyFamily:
    """Policies with the same vocabulary, trust, models and overrides. They count a label alike."""

    member: str
    """The id of any of them."""
    models: frozenset[str]
    trusted: frozenset[str]
    """The sources that `labels.trust` names."""
    overrides: OverrideSeries

    def series(self, model: str) -> str:
        return model if model in self.models else OTHER_MODEL

    def in_keys(self, raised: str) -> str:
        """`raised` is the source of a label of rank 2 that one of them read."""
        return raised if not raised or raised in self.trusted else ANY_SOURCE


class ModelKeys(NamedTuple):
    expected_wrong: bytes
    overconfidence: tuple[bytes, ...]
    """By bin."""
    routed_twice: bytes
    shadow_only: bytes
    recently_shadow_only: bytes
    repeated: bytes
    repeated_elsewhere: bytes


class PlaceKeys(NamedTuple):
    decided: bytes
    at_node: bytes
    complained: bytes


class VerdictKeys(NamedTuple):
    scored: bytes
    at_node: bytes
    overconfidence: tuple[bytes, ...]
    """By bin. Empty unless the decision was routed, and then found correct or wrong."""
    true_chance: int
    """What its chance of being right turned out to be: all or nothing."""
    translated: Verdict | None
    """The verdict, if it is not the plain one."""
    confusion: bytes | None = None
    """For a wrong decision."""


class KeyCache:
    """The same few questions come millions of times, under thousands of policies.

    So they are asked of a policy's `family`, and of a model's name in metrics, its `series`.
    """

    def __init__(self, history: History, answers_kept: int = 16_384) -> None:
        self.history = history
        self._families: WeakValueDictionary[object, PolicyFamily] = WeakValueDictionary()
        self.family = lru_cache(_POLICY_IDS_KEPT)(self._family)
        self.is_live = lru_cache(_POLICY_IDS_KEPT)(self._is_live)
        self._counting = lru_cache(answers_kept)(self._find_series)
        self.model = lru_cache(answers_kept)(self._model)
        self.place = lru_cache(answers_kept)(self._place)
        self.verdict = lru_cache(answers_kept)(self._verdict)
        self.plain_verdict = lru_cache(answers_kept)(self._plain_verdict)
        self.stored_verdict = lru_cache(answers_kept)(self._keys_of)
        self.unknown = lru_cache(answers_kept)(self._unknown)
        self.followed = lru_cache(answers_kept)(self._followed)
        self.department = lru_cache(answers_kept)(self._department)
        self._decided = lru_cache(answers_kept)(self._identify_decided)
        self.labelled = lru_cache(answers_kept)(self._identify_label)

    def _family(self, policy: str) -> PolicyFamily:
        judge = self.history.judge(policy)
        trusted = frozenset(() if judge.trust == "all" else map(source_name, judge.trust))
        likeness = frozenset(judge.models), trusted, OverrideSeries.of(judge)
        family = PolicyFamily(policy, *likeness)
        return self._families.setdefault((judge.vocabulary.key, *likeness), family)

    def _is_live(self, policy: str) -> bool:
        return not self.history.document(policy).get("shadow")

    def series(self, family: PolicyFamily, decision: Decision) -> tuple[str, ...]:
        """All that it counts in."""
        series = family.series(decision.model)
        if winners := decision.overrides:
            return self._counting(family, series, winners, decision.is_shadow)
        return (series,)

    def _find_series(
        self, family: PolicyFamily, series: str, winners: OverridePositions, is_shadow: bool
    ) -> tuple[str, ...]:
        return family.overrides.counting(series, winners, is_shadow)

    def _model(self, series: str) -> ModelKeys:
        bins = tuple(OverconfidenceKey(series, each).encode() for each in range(BINS))
        shadow_only = (ShadowOnlyKey(series, is_recent).encode() for is_recent in (False, True))
        repeated = (RepeatedKey(series, is_elsewhere).encode() for is_elsewhere in (False, True))
        twice = RoutedTwiceKey(series).encode()
        return ModelKeys(ExpectedWrongKey(series).encode(), bins, twice, *shadow_only, *repeated)

    def _place(self, family: PolicyFamily, series: str, place: int) -> PlaceKeys:
        department, depth, path = self._locate(family, series, place)
        is_leaf = bool(self.history.judge(family.member).tree.is_leaf[place])
        return PlaceKeys(
            DecidedKey(series, department, depth, is_leaf).encode(),
            NodeKey(series, path, None).encode(),
            ComplainedKey(series, department).encode(),
        )

    def _verdict(
        self,
        family: PolicyFamily,
        series: str,
        place: int,
        label: str,
        labelling: PolicyFamily,
        rank: Rank,
        raised: str = "",
    ) -> VerdictKeys | None:
        """None for a label that names no class."""
        verdict = self.history.verdict(family.member, place, label, labelling.member)
        if verdict is None:
            return None
        keys = self.stored_verdict(family, series, place, verdict, rank, labelling.in_keys(raised))
        is_plain = keys == self._plain_verdict(
            family, series, place, label, labelling, rank, raised
        )
        if verdict.outcome in WRONG and is_model(series):
            keys = keys._replace(confusion=self._confusion(family, series, place, label, labelling))
        return keys if is_plain else keys._replace(translated=verdict)

    def _unknown(
        self, family: PolicyFamily, series: str, place: int, label: str, rank: Rank, source: str
    ) -> tuple[bytes, ...]:
        """For a label that names no class. Triage is right for it all the same."""
        if place == ROOT:
            return ()
        department, _, path = self._locate(family, series, place)
        return (
            UnknownKey(series, department, rank, source).encode(),
            UnknownAtNodeKey(series, path, rank, source).encode(),
            *([UnknownNameKey(label[:LONGEST_NAME], series).encode()] if is_model(series) else []),
        )

    def _followed(
        self, family: PolicyFamily, series: str, place: int, mark: str, rank: Rank, source: str
    ) -> tuple[bytes, bytes]:
        department, _, path = self._locate(family, series, place)
        return (
            FollowedKey(series, department, mark, rank, source).encode(),
            FollowedAtNodeKey(series, path, mark, rank, source).encode(),
        )

    def _department(self, family: PolicyFamily, place: int) -> str:
        return self.history.judge(family.member).tree.department_name(place) or TRIAGE

    def _confusion(
        self, family: PolicyFamily, series: str, place: int, label: str, labelling: PolicyFamily
    ) -> bytes:
        decided, true = self._decided(family, place), self.labelled(family, label, labelling)
        return ConfusionKey(series, tuple(decided.path), true.path, decided.id, true.id).encode()

    def _identify_decided(self, family: PolicyFamily, place: int) -> Identity:
        return identify(self.history.judge(family.member).tree, place)

    def _identify_label(
        self, family: PolicyFamily, label: str, labelling: PolicyFamily
    ) -> Identity:
        judges = (self.history.judge(each.member) for each in (family, labelling))
        found = find_class(label, (each.vocabulary for each in judges))
        return Identity(found) if isinstance(found, str) else identify(found[0].tree, found[1])

    def _plain_verdict(
        self,
        family: PolicyFamily,
        series: str,
        place: int,
        label: str,
        labelling: PolicyFamily,
        rank: Rank,
        raised: str = "",
    ) -> VerdictKeys | None:
        """By name and ancestry alone. A state that stores no verdict was counted under this one.

        So it is part of the stored format, and must never change.
        """
        deciding = self.history.judge(family.member)
        truth = deciding.truth(label, self.history.judge(labelling.member))
        if truth is None:
            return None
        verdict = judge(deciding.tree, place, truth)
        return self.stored_verdict(family, series, place, verdict, rank, labelling.in_keys(raised))

    def _keys_of(
        self,
        family: PolicyFamily,
        series: str,
        place: int,
        verdict: Verdict,
        rank: Rank,
        source: str,
    ) -> VerdictKeys:
        department, depth, path = self._locate(family, series, place)
        tests_chance = place != ROOT and verdict.outcome != Outcome.UNDECIDED
        return VerdictKeys(
            ScoredKey(series, department, depth, verdict, rank, source).encode(),
            NodeKey(series, path, verdict.outcome, rank, source).encode(),
            self.model(series).overconfidence if tests_chance else (),
            MILLION if verdict.outcome == Outcome.CORRECT else 0,
            None,
        )

    def _locate(
        self, family: PolicyFamily, series: str, place: int
    ) -> tuple[str, int, tuple[str, ...]]:
        """A place's department, depth and path, as far as this series tells them apart."""
        tree, department = self.history.judge(family.member).tree, self.department(family, place)
        depth, path = int(tree.depth[place]), tuple(tree.path(place))
        if place == ROOT or not is_of_override(series):
            return department, depth, path
        department = department if series in family.overrides.by_department else ANY_DEPARTMENT
        return department, depth, (path[0], department)
