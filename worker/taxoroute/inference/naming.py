"""Which class each of a candidate's spellings stands for."""

import re
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from taxoroute.hierarchy import NameIndex
from taxoroute.hierarchy.names import fold
from taxoroute.inference.candidates import Knows, ScoreForm, ScoresCandidate
from taxoroute.inference.columns import numbered
from taxoroute.messages.fields import as_index
from taxoroute.messages.score_forms import POSITION_PREFIX

MOST_CLASSES = 100_000
_LONGEST_CLASS = 1000
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_SCORE_WORD = r"(p|pred|prob[a-z]*|score|conf[a-z]*|logits?)"
_SCORE_PREFIX = re.compile(rf"(?i)__label__|label_(?=\d*$)|\.?{_SCORE_WORD}[_.: ]+")
_AROUND_A_CLASS = re.compile(
    rf"(?i){_SCORE_WORD} ?[(\[](?P<inside>.+)[)\]]|(?P<before>.+?)[_. ]+{_SCORE_WORD}"
)


class KnownClasses(NamedTuple):
    """What the user has said of the classes."""

    order: Sequence[str] | None = None
    """The name of each position."""
    knows: Knows | None = None
    """Whether a name is a class."""


class Naming(NamedTuple):
    keys: dict[str, Any]
    """The candidate's, with those that name the classes."""
    classes: list[str]
    aliases: dict[str, str]
    lacks_names: bool = False
    positions: Sequence[int] = ()
    """Those of the user's list that the outputs give as numbers."""
    is_by_position: bool = False
    """Names such as V1 to V6 were laid along the user's list, which the user must confirm."""


def known_classes(order: Sequence[str] | None, names: NameIndex | None) -> KnownClasses:
    listed = set(map(fold, order or ()))

    def knows(name: str) -> bool:
        return fold(name) in listed or (names is not None and names.knows(name))

    return KnownClasses(order, knows if listed or names else None)


def may_be_class(name: str) -> bool:
    return bool(name.strip()) and len(name) < _LONGEST_CLASS and not _CONTROL.search(name)


def naming_of(candidate: ScoresCandidate, known: KnownClasses, texts: Container[str]) -> Naming:
    """`texts` are the values of the sample's other fields, of which one may be the best class."""
    keys, names = dict(candidate.keys), candidate.spellings
    is_bare = candidate.form is ScoreForm.VECTOR and "classes" not in keys
    if prefix := _prefix(names, known.knows, texts):
        keys["strip_prefix"] = prefix
        names = [name.removeprefix(prefix) for name in names]
    names = list(filter(may_be_class, names))
    if not names or len(names) > MOST_CLASSES:
        return Naming(keys, [], {})
    order = list(known.order or ())
    indices = [index for index in map(as_index, names) if index is not None]
    are_indices = len(indices) == len(names)
    if not is_bare and known.knows and (all if are_indices else any)(map(known.knows, names)):
        return Naming(keys, names, {})
    if are_indices and (len(order) == len(names) if is_bare else max(indices) < len(order)):
        if "classes" in keys:  # The message lists positions, and `classes` is taken.
            aliases = {str(at): name for at, name in enumerate(order)}
            return Naming(keys, order, aliases, positions=indices)
        return Naming(keys | {"classes": order}, order, {}, positions=indices)
    if "classes" not in keys and (series := _series(names, len(order))):
        return Naming(keys, order, dict(zip(series, order, strict=True)), is_by_position=True)
    if are_indices:
        are_positions = is_bare or prefix == POSITION_PREFIX or 0 in indices
        return Naming(keys | ({"classes": names} if is_bare else {}), names, {}, are_positions)
    aliases = _unwrapped(names) if candidate.is_flat else {}
    return Naming(keys, list(aliases.values()) or names, aliases)


def _prefix(names: list[str], knows: Knows | None, texts: Container[str]) -> str:
    """What all of the classes start with, and is no part of their names."""
    if not names or (knows and any(map(knows, names[:100]))):
        return ""
    first, last = min(names), max(names)
    shared = first[: next((at for at, char in enumerate(first) if char != last[at]), None)]
    is_class = knows or (lambda name: name in texts and not name.isdigit())
    for mark in re.finditer(r"[\W_]+", shared[:40]):
        found = sum(is_class(name[mark.end() :]) for name in names[:100])
        if found >= (1 if knows else max(2, len(names[:100]) / 2)):
            return shared[: mark.end()]
    return match[0] if (match := _SCORE_PREFIX.match(shared)) else ""


def _series(names: list[str], count: int) -> list[str]:
    """The `count` names that differ only in a number, which runs from 0 or 1, in its order."""
    by_stem: dict[str, dict[int, str]] = {}
    for name in names:
        stem, number = numbered(name)
        if number is not None:
            by_stem.setdefault(stem, {})[number] = name
    runs = list(range(count)), list(range(1, count + 1))
    found = [own for own in by_stem.values() if sorted(own) in runs]
    return [name for _, name in sorted(found[0].items())] if len(found) == 1 else []


def _unwrapped(names: list[str]) -> dict[str, str]:
    """The class of each, if all are written as `Web_score` or `P(Web)` are."""
    matches = filter(None, map(_AROUND_A_CLASS.fullmatch, names))
    found = {match[0]: match["inside"] or match["before"] for match in matches}
    return found if len(set(found.values())) == len(names) > 1 else {}
