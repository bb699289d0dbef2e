"""The keys of the totals. Each total is one running sum, kept for each window.

Keys name no policy, so their number follows the taxonomy and not its history. Their tags and
field order are a stored format.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Literal, NamedTuple
from weakref import WeakValueDictionary

import msgspec

from taxoroute.evaluation import Outcome, Verdict, judge
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.evaluation.reliability import BINS
from taxoroute.figures.identities import Identity, find_class, identify
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.paths import NamePath
from taxoroute.messages import Rank
from taxoroute.messages.provenance import source_name
from taxoroute.metrics.series import TRIAGE
from taxoroute.policy import OTHER_MODEL
from taxoroute.policy.history import History

MILLION = 1_000_000
"""Chances are counted in millionths."""

FIGURES, NODES, CONFUSIONS, UNKNOWN_NAMES, SOURCES = b"f", b"n", b"x", b"u", b"s"
"""Key prefixes. A scrape reads only the first kind, of which there are few."""

LONGEST_NAME = 64
"""Of a label that names no class, this much is kept."""

ANY_SOURCE = "*"
"""Stands for the sources that `trust: all` raised, of which there may be any number."""

_POLICY_IDS_KEPT = 100_000  # About 20 MB. A policy a minute names 43,200 in 30 days.


class _Key(msgspec.Struct, array_like=True, frozen=True):
    kind: ClassVar[bytes] = FIGURES

    def encode(self) -> bytes:
        return self.kind + msgspec.msgpack.encode(self)


class DecidedKey(_Key, tag=1, frozen=True):
    model: str
    department: str
    depth: int
    is_leaf: bool


class ScoredKey(_Key, tag=2, frozen=True, omit_defaults=True):
    model: str
    department: str
    depth: int
    verdict: Verdict
    rank: Rank = Rank.TRUSTED
    source: str = ""


class ComplainedKey(_Key, tag=3, frozen=True):
    model: str
    department: str


class ExpectedWrongKey(_Key, tag=4, frozen=True):
    """Sums each routed decision's chance of being wrong."""

    model: str


class OverconfidenceKey(_Key, tag=5, frozen=True):
    """Sums the chance of being right less the truth, over one bin of scored, routed decisions."""

    model: str
    bin: int


class LabelsKey(_Key, tag=6, frozen=True):
    state: Literal["matched", "unknown", "waiting", "unmatched"]
    """A label stays `unmatched` for a while after its wait. So the difference has expired."""


class ShadowOnlyKey(_Key, tag=8, frozen=True):
    """Counts the ids that only shadow models have answered, by the first of those models."""

    model: str
    is_recent: bool
    """A second count of those that a live model may be about to answer. The rest are unrouted."""


class NodeKey(_Key, tag=7, frozen=True, omit_defaults=True):
    kind = NODES

    model: str
    path: tuple[str, ...]
    outcome: Outcome | None
    """None counts every decision."""
    rank: Rank = Rank.TRUSTED
    source: str = ""


class UnknownKey(_Key, tag=10, frozen=True):
    """Counts the routed decisions whose label names no class. So do the next two."""

    model: str
    department: str
    rank: Rank
    source: str = ""


class UnknownAtNodeKey(_Key, tag=11, frozen=True):
    kind = NODES

    model: str
    path: tuple[str, ...]
    rank: Rank
    source: str = ""


class UnknownNameKey(_Key, tag=12, frozen=True):
    """These sort by the name's length, so a scan meets free text last."""

    kind = UNKNOWN_NAMES

    name: str
    model: str


class FollowedKey(_Key, tag=15, frozen=True):
    """Counts the labelled decisions that have a mark of `follow_ups`. So does the next."""

    model: str
    department: str
    mark: str
    rank: Rank
    source: str


class FollowedAtNodeKey(_Key, tag=16, frozen=True):
    kind = NODES

    model: str
    path: tuple[str, ...]
    mark: str
    rank: Rank
    source: str


class RepeatedKey(_Key, tag=13, frozen=True):
    """Counts the outputs for an id that the model had already answered."""

    model: str
    is_elsewhere: bool
    """Whether it went to a department, or to triage, where the id had not been."""


class SourceKey(_Key, tag=14, frozen=True):
    """Counts one `SourceComparison`."""

    kind = SOURCES

    source: str
    is_misrouted: bool
    agrees: bool


class ConfusionKey(_Key, tag=9, frozen=True):
    """Counts the wrong decisions at one node that have one label. Each is an `Identity`."""

    kind = CONFUSIONS

    model: str
    decided: NamePath
    label: NamePath | str
    decided_id: str | None = None
    label_id: str | None = None


def confusions_at(model: str, decided: NamePath) -> bytes:
    """What the keys of one path's confusions start with: all but three empty fields' bytes."""
    return ConfusionKey(model, decided, ()).encode()[:-3]


TotalKey = (
    DecidedKey
    | ScoredKey
    | ComplainedKey
    | ExpectedWrongKey
    | OverconfidenceKey
    | LabelsKey
    | NodeKey
    | ShadowOnlyKey
    | ConfusionKey
    | UnknownKey
    | UnknownAtNodeKey
    | UnknownNameKey
    | FollowedKey
    | FollowedAtNodeKey
    | RepeatedKey
    | SourceKey
)

_decode = msgspec.msgpack.Decoder(TotalKey).decode


def decode_key(encoded: bytes) -> TotalKey:
    key: TotalKey = _decode(encoded[1:])
    return key


@dataclass(frozen=True, eq=False)
class PolicyFamily:
    """Policies with one vocabulary, list of models and trust. They judge a label alike."""

    member: str
    """The id of any of them."""
    models: frozenset[str]
    trusted: frozenset[str]
    """The sources that `labels.trust` names."""

    def series(self, model: str) -> str:
        return model if model in self.models else OTHER_MODEL

    def in_keys(self, raised: str) -> str:
        """`raised` is the source of a label of rank 2 that one of them read."""
        return raised if not raised or raised in self.trusted else ANY_SOURCE


class ModelKeys(NamedTuple):
    expected_wrong: bytes
    overconfidence: tuple[bytes, ...]
    """By bin."""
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
        family = PolicyFamily(policy, frozenset(judge.models), trusted)
        return self._families.setdefault((judge.vocabulary.key, family.models, trusted), family)

    def _model(self, series: str) -> ModelKeys:
        bins = tuple(OverconfidenceKey(series, each).encode() for each in range(BINS))
        shadow_only = (ShadowOnlyKey(series, is_recent).encode() for is_recent in (False, True))
        repeated = (RepeatedKey(series, is_elsewhere).encode() for is_elsewhere in (False, True))
        return ModelKeys(ExpectedWrongKey(series).encode(), bins, *shadow_only, *repeated)

    def _place(self, family: PolicyFamily, series: str, place: int) -> PlaceKeys:
        department, depth, path = self._locate(family, place)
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
        if verdict.outcome in WRONG:
            keys = keys._replace(confusion=self._confusion(family, series, place, label, labelling))
        return keys if is_plain else keys._replace(translated=verdict)

    def _unknown(
        self, family: PolicyFamily, series: str, place: int, label: str, rank: Rank, source: str
    ) -> tuple[bytes, ...]:
        """For a label that names no class. Triage is right for it all the same."""
        if place == ROOT:
            return ()
        department, _, path = self._locate(family, place)
        return (
            UnknownKey(series, department, rank, source).encode(),
            UnknownAtNodeKey(series, path, rank, source).encode(),
            UnknownNameKey(label[:LONGEST_NAME], series).encode(),
        )

    def _followed(
        self, family: PolicyFamily, series: str, place: int, mark: str, rank: Rank, source: str
    ) -> tuple[bytes, bytes]:
        department, _, path = self._locate(family, place)
        return (
            FollowedKey(series, department, mark, rank, source).encode(),
            FollowedAtNodeKey(series, path, mark, rank, source).encode(),
        )

    def _department(self, family: PolicyFamily, place: int) -> str:
        return self._locate(family, place)[0]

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
        department, depth, path = self._locate(family, place)
        tests_chance = place != ROOT and verdict.outcome != Outcome.UNDECIDED
        return VerdictKeys(
            ScoredKey(series, department, depth, verdict, rank, source).encode(),
            NodeKey(series, path, verdict.outcome, rank, source).encode(),
            self.model(series).overconfidence if tests_chance else (),
            MILLION if verdict.outcome == Outcome.CORRECT else 0,
            None,
        )

    def _locate(self, family: PolicyFamily, place: int) -> tuple[str, int, tuple[str, ...]]:
        tree = self.history.judge(family.member).tree
        return (
            tree.department_name(place) or TRIAGE,
            int(tree.depth[place]),
            tuple(tree.path(place)),
        )
