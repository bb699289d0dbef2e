"""The keys of the totals. Each total is one running sum, kept for each window.

Keys name no policy, so their number follows the taxonomy and not its history. A `model` is any
of `series`. Their tags and field order are a stored format.
"""

from typing import ClassVar, Literal

import msgspec

from taxoroute.evaluation import Outcome, Verdict
from taxoroute.hierarchy.paths import NamePath
from taxoroute.messages import Rank

MILLION = 1_000_000
"""Chances are counted in millionths."""

FIGURES, NODES, CONFUSIONS, UNKNOWN_NAMES, SOURCES = b"f", b"n", b"x", b"u", b"s"
"""Key prefixes. A scrape reads only the first kind, of which there are few."""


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


class RoutedTwiceKey(_Key, tag=17, frozen=True):
    """Counts the ids that a change of share had two models route, by the second of them."""

    model: str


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
    | RoutedTwiceKey
    | SourceKey
)

_decode = msgspec.msgpack.Decoder(TotalKey).decode


def decode_key(encoded: bytes) -> TotalKey:
    key: TotalKey = _decode(encoded[1:])
    return key
