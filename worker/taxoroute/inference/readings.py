"""Trying a candidate on a sample with the router's own reader, and noting how well it fits."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from taxoroute.errors import PolicyError
from taxoroute.hierarchy import Kind, NameIndex
from taxoroute.hierarchy.arrays import Floats
from taxoroute.hierarchy.names import fold
from taxoroute.hierarchy.scores import Scale
from taxoroute.inference.candidates import Knows, ScoreForm, ScoresCandidate
from taxoroute.inference.columns import Parsed
from taxoroute.inference.kinds import KIND_NAMES, behaviour_of
from taxoroute.messages.fields import as_index, is_number
from taxoroute.messages.layout import Layout
from taxoroute.messages.rejects import BadMessageError
from taxoroute.messages.score_forms import POSITION_PREFIX
from taxoroute.policy import DEFAULT_MODEL, Document, Policy
from taxoroute.prose import quoted

_ENOUGH_TO_REPEAT = 10
MOST_CLASSES = 100_000
_LONGEST_CLASS = 1000
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_SCORE_PREFIX = re.compile(r"(?i)__label__|label_(?=\d*$)|(p|prob[a-z]*|score|conf[a-z]*)[_.: ]+")
_SCORE_FIELD = re.compile("(?i)score|conf|prob|^p$")
_CLASS_FIELD = re.compile("(?i)label|class|pred|categor|intent|topic|tag|name")


class KnownClasses(NamedTuple):
    """What the user has said of the classes."""

    order: Sequence[str] | None = None
    """The name of each position."""
    knows: Knows | None = None
    """Whether a name is a class."""


class Best(NamedTuple):
    name: str
    probability: float


@dataclass(frozen=True, eq=False)
class Reading:
    """One way in which most of the sample's scores can be read."""

    form: ScoreForm
    keys: dict[str, Any]
    """Of the policy's `input`."""
    classes: list[str]
    best: dict[int, Best]
    """By position in the sample, for each prediction that is read."""
    share: float
    width: float
    is_whole: bool
    lacks_names: bool
    """The classes are bare positions."""
    is_known: bool
    """Most of the probability is on classes that the user has named."""
    doubt: str | None
    """Why these numbers may well be no scores."""
    has_fixed_classes: bool
    is_ranked: bool
    """The highest score comes first."""
    aliases: dict[str, str] = field(default_factory=dict)
    model_kinds: dict[str, Kind] = field(default_factory=dict)
    """Of the models whose kind is not that of `keys`."""

    def __str__(self) -> str:
        keys = self.keys
        place = keys["scores"] or "the top"
        if "each" in keys:
            place += f" of each element of {keys['each'] or 'the message'}"
        form = self.form.value
        if "class_field" in keys:
            form += f" ({keys['class_field']!r} and {keys['score_field']!r})"
        if isinstance(keys.get("classes"), str):
            form += f" named by {keys['classes']}"
        count = f"{len(self.classes):,} {'classes' if self.classes[1:] else 'class'}"
        classes = f"{count} without names" if self.lacks_names else f"{count}: "
        classes += "" if self.lacks_names else quoted(self.classes, 4)
        return f"{KIND_NAMES[keys['kind']]} at {place}, as {form}, for {classes}"


class _Listed(NamedTuple):
    classes: list[str]
    values: Floats


def known_classes(order: Sequence[str] | None, names: NameIndex | None) -> KnownClasses:
    listed = set(order or ())
    if names is None:
        return KnownClasses(order, listed.__contains__ if listed else None)
    return KnownClasses(order, lambda name: name in listed or names.knows(name))


def may_be_class(name: str) -> bool:
    return bool(name.strip()) and len(name) < _LONGEST_CLASS and not _CONTROL.search(name)


def flat_policy(classes: Sequence[str], **sections: Any) -> Policy:
    """Every class is a department. It serves to read scores before there is a tree."""
    root = max(classes, key=len) + " (root)"
    taxonomy = {"root": root, "edges": {root: list(classes)}}
    return Policy({"taxonomy": taxonomy, "thresholds": 1, **sections})


def readings_of(
    candidate: ScoresCandidate,
    sample: list[Parsed],
    known: KnownClasses,
    models: Sequence[str],
    kind: Kind | None = None,
) -> Iterator[Reading]:
    """One for each kind that fits, or for the `kind` that is given. `models` are the messages'."""
    keys, classes, aliases, lacks_names = _named(candidate, known)
    listed = _read(keys, classes, aliases, sample) if classes else {}
    if 2 * len(listed) < len(sample) or not listed:
        return
    if candidate.is_flat:
        listed = {at: _only(row, set(classes)) for at, row in listed.items()}
        listed = {at: row for at, row in listed.items() if row.classes}
    if not lacks_names and not aliases and not isinstance(keys.get("classes"), list):
        classes = _usual(classes, list(listed.values()))
    by_model = defaultdict(list)
    for at, row in listed.items():
        by_model[models[at]].append(row)
    behaviours = {
        model: behaviour_of([row.values for row in rows], same_classes=_have_same_classes(rows))
        for model, rows in sorted(by_model.items(), key=lambda item: -len(item[1]))
    }
    for usual in list(behaviours.values())[:1]:
        for own in [kind] if kind else usual.kinds:
            others = {
                model: each.kinds[0]
                for model, each in behaviours.items()
                if not kind and len(each.kinds) == 1 and own not in each.kinds
            }
            best = _best(listed, {at: others.get(models[at], own) for at in listed})
            if not best or 2 * len(best) < len(sample):
                continue
            rows = [listed[at] for at in best]
            is_known = not lacks_names and _are_known(best.values(), known, aliases)
            yield Reading(
                candidate.form,
                keys | {"kind": own} | _list_of_flat_classes(candidate, keys, classes, own),
                classes,
                best,
                share=len(best) / len(sample),
                width=float(np.mean([len(row.classes) for row in rows])),
                is_whole=usual.is_whole,
                lacks_names=lacks_names,
                is_known=is_known,
                doubt=_doubt(candidate, rows, best, is_known=is_known, is_whole=usual.is_whole),
                has_fixed_classes=_have_same_classes(rows),
                is_ranked=all(row.values.argmax() == 0 for row in rows),
                aliases=aliases,
                model_kinds=others,
            )


def _named(
    candidate: ScoresCandidate, known: KnownClasses
) -> tuple[dict[str, Any], list[str], dict[str, str], bool]:
    """The keys with those that name the classes, the classes, aliases, and whether names lack."""
    keys, names = dict(candidate.keys), candidate.spellings
    is_bare = candidate.form is ScoreForm.VECTOR and "classes" not in keys
    if prefix := _prefix(names, known.knows):
        keys["strip_prefix"] = prefix
        names = [name.removeprefix(prefix) for name in names]
    names = list(filter(may_be_class, names))
    if not names or len(names) > MOST_CLASSES:
        return keys, [], {}, False
    indices = [index for index in map(as_index, names) if index is not None]
    are_codes = known.knows is not None and all(map(known.knows, names))
    if len(indices) < len(names) or (are_codes and not is_bare):
        return keys, names, {}, False
    order = list(known.order or ())
    if len(order) == len(names) if is_bare else max(indices) < len(order):
        if "classes" in keys:  # The message lists positions, and `classes` is taken.
            return keys, order, {str(at): name for at, name in enumerate(order)}, False
        return keys | {"classes": order}, order, {}, False
    are_positions = is_bare or prefix == POSITION_PREFIX or 0 in indices
    return keys | ({"classes": names} if is_bare else {}), names, {}, are_positions


def _prefix(names: list[str], knows: Knows | None) -> str:
    """What all of the classes start with, and is no part of their names."""
    if not names or (knows and any(map(knows, names[:100]))):
        return ""
    first, last = min(names), max(names)
    shared = first[: next((at for at, char in enumerate(first) if char != last[at]), None)]
    for mark in re.finditer(r"[\W_]+", shared[:40]) if knows else ():
        if knows and any(knows(name[mark.end() :]) for name in names[:100]):
            return shared[: mark.end()]
    return found[0] if (found := _SCORE_PREFIX.match(shared)) else ""


def _read(
    keys: Document, classes: list[str], aliases: dict[str, str], sample: list[Parsed]
) -> dict[int, _Listed]:
    """By position in the sample, whatever is read as classes and finite numbers."""
    try:
        layout = Layout(flat_policy(classes, input=keys, aliases=aliases))
    except PolicyError:
        return {}
    listed = {}
    for at, message in enumerate(sample):
        with suppress(BadMessageError, OverflowError):
            names, values = layout.read_scores(message.document, DEFAULT_MODEL)
            if all(map(is_number, values)):
                numbers = np.array(list(values), np.float64)
                if np.isfinite(numbers).all():
                    listed[at] = _Listed(list(names), numbers)
        if 2 * (at + 1 - len(listed)) > len(sample):
            break
    return listed


def _usual(classes: list[str], rows: list[_Listed]) -> list[str]:
    """Without a rarer spelling of a class, or a stray one where outputs list every class."""
    uses = Counter(chain.from_iterable(row.classes for row in rows))
    most = {fold(name): count for name, count in reversed(uses.most_common())}
    fewest = 2 if len(rows) >= _ENOUGH_TO_REPEAT and _have_same_classes(rows) else 0
    usual = [name for name in classes if uses[name] >= max(fewest, most.get(fold(name), 0) / 2)]
    return usual or classes


def _only(row: _Listed, classes: set[str]) -> _Listed:
    kept = [at for at, name in enumerate(row.classes) if name in classes]
    return _Listed([row.classes[at] for at in kept], row.values[kept])


def _list_of_flat_classes(
    candidate: ScoresCandidate, keys: Document, classes: list[str], kind: Kind
) -> Document:
    """Under these kinds the reader must be told which of the numbers are scores."""
    needed = candidate.is_flat and kind in ("logits", "independent") and "classes" not in keys
    return {"classes": classes} if needed else {}


def _have_same_classes(rows: list[_Listed]) -> bool:
    [(_, count)] = Counter(frozenset(row.classes) for row in rows).most_common(1)
    return count >= 0.8 * len(rows)


def _best(listed: dict[int, _Listed], kinds: dict[int, Kind]) -> dict[int, Best]:
    best = {}
    for at, row in listed.items():
        [values], [valid] = Scale(kinds[at]).to_probabilities(row.values[None])
        if valid:
            best[at] = Best(row.classes[int(values.argmax())], float(values.max()))
    return best


def _are_known(best: Iterable[Best], known: KnownClasses, aliases: dict[str, str]) -> bool:
    names = [aliases.get(each.name, each.name) for each in best]
    return known.knows is not None and 2 * sum(map(known.knows, names)) >= len(names)


def _doubt(
    candidate: ScoresCandidate,
    rows: list[_Listed],
    best: dict[int, Best],
    *,
    is_known: bool,
    is_whole: bool,
) -> str | None:
    keys, values = candidate.keys, np.concatenate([row.values for row in rows])
    is_many = len({row.values.tobytes() for row in rows}) >= _ENOUGH_TO_REPEAT
    is_named = is_known and not (candidate.form is ScoreForm.VECTOR and "classes" not in keys)
    may_be_whole = (is_whole or is_named) and not np.isin(values, (0, 1)).all()
    if (values == values.round()).all() and not (may_be_whole and len(values) > len(rows)):
        return "all are whole numbers"
    if candidate.form is ScoreForm.MAP and not (candidate.spellings[1:] or is_known):
        return "there is only one of them"
    if candidate.form is ScoreForm.BEST and not (
        _SCORE_FIELD.search(keys["score_field"])
        and (is_known or _CLASS_FIELD.search(keys["class_field"]))
    ):
        return "any word beside any fraction would read so"
    if is_many and not is_named and len(candidate.spellings) > 0.8 * len(values):
        return "the classes hardly ever repeat"
    if is_many and not (is_named or is_whole) and len({each.name for each in best.values()}) == 1:
        return "the same one is always the highest"
    return None
