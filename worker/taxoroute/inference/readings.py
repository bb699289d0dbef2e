"""Trying a candidate on a sample with the router's own reader, and noting how well it fits."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from taxoroute.errors import PolicyError
from taxoroute.hierarchy import Kind
from taxoroute.hierarchy.arrays import Floats
from taxoroute.hierarchy.names import fold
from taxoroute.hierarchy.scores import Scale
from taxoroute.inference.candidates import ScoreForm, ScoresCandidate
from taxoroute.inference.columns import Parsed
from taxoroute.inference.kinds import KIND_NAMES, behaviour_of
from taxoroute.inference.naming import KnownClasses, Naming, naming_of
from taxoroute.messages.fields import is_number
from taxoroute.messages.layout import Layout
from taxoroute.messages.rejects import BadMessageError
from taxoroute.policy import DEFAULT_MODEL, Document, Policy
from taxoroute.prose import quoted

_ENOUGH_TO_REPEAT = 10
_BEYOND_CHANCE = math.log(1e6)
_SCORE_FIELD = re.compile("(?i)score|conf|prob|certain|likel|^p$")
_CLASS_FIELD = re.compile("(?i)label|class|pred|categor|intent|topic|tag|name|queue|team|depart")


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
    has_fixed_order: bool
    is_sorted: bool
    """The numbers fall or rise in every output, so that their places are ranks."""
    is_by_position: bool
    fields: frozenset[str]
    """The names that flat scores have in a message. Empty for all others."""
    aliases: dict[str, str] = field(default_factory=dict)
    model_kinds: dict[str, Kind] = field(default_factory=dict)
    """Of the models whose kind is not that of `keys`."""

    @property
    def is_flat(self) -> bool:
        return bool(self.fields)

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
        if self.is_by_position:
            first, *_, last = (f"{own!r} is {name!r}" for own, name in self.aliases.items())
            classes += f"{first}, and so on until {last}"
        elif not self.lacks_names:  # Only these names show what else has passed for a score.
            classes += quoted(self.classes, 30 if self.is_flat and not self.is_whole else 4)
        return f"{KIND_NAMES[keys['kind']]} at {place}, as {form}, for {classes}"


class _Listed(NamedTuple):
    classes: list[str]
    values: Floats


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
    texts: Container[str],
    kind: Kind | None = None,
) -> Iterator[Reading]:
    """One for each kind that fits, or for the `kind` that is given. `models` are the messages'."""
    naming = naming_of(candidate, known, texts)
    keys, classes, aliases, lacks_names = naming[:4]
    listed = _read(keys, classes, aliases, sample) if classes else {}
    if 2 * len(listed) < len(sample) or not listed:
        return
    if 1 < len(naming.positions) < len(classes) and _are_full(listed, len(naming.positions)):
        yield from readings_of(candidate, sample, known._replace(order=None), models, texts, kind)
        return
    if candidate.is_flat:
        spelled = set(aliases or classes)
        listed = {at: _only(row, spelled) for at, row in listed.items()}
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
            is_named = is_known and not (naming.positions or naming.is_by_position)
            doubt = _doubt(candidate, rows, best, is_known=is_known, is_whole=usual.is_whole)
            yield Reading(
                candidate.form,
                keys
                | {"kind": own}
                | _list_of_flat_classes(candidate, keys, [*aliases] or classes, own),
                classes,
                best,
                share=len(best) / len(sample),
                width=float(np.mean([len(row.classes) for row in rows])),
                is_whole=usual.is_whole,
                lacks_names=lacks_names,
                is_known=is_known,
                doubt=doubt or _doubt_of_positions(naming, rows),
                has_fixed_classes=_have_same_classes(rows),
                is_ranked=all(row.values.argmax() == 0 for row in rows),
                has_fixed_order=(is_fixed := all(row.classes == rows[0].classes for row in rows)),
                is_sorted=is_fixed and not is_named and _are_sorted(rows),
                is_by_position=naming.is_by_position,
                fields=frozenset(candidate.spellings if candidate.is_flat else ()),
                aliases=aliases,
                model_kinds=others,
            )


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


def _are_full(listed: dict[int, _Listed], count: int) -> bool:
    """Whether the outputs each list all of the `count` classes that any of them does."""
    full = sum(len(row.classes) == count for row in listed.values())
    return full >= max(3, 0.8 * len(listed))


def _are_sorted(rows: list[_Listed]) -> bool:
    distinct = len({row.values.tobytes() for row in rows})
    if distinct < 4 or distinct * math.lgamma(len(rows[0].values) + 1) < _BEYOND_CHANCE:
        return False
    return any(all((sign * np.diff(row.values) >= 0).all() for row in rows) for sign in (-1, 1))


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


def _doubt_of_positions(naming: Naming, rows: list[_Listed]) -> str | None:
    """Outputs that use every position but the first or the last may be off by one."""
    count, used = len(naming.classes), sorted(naming.positions)
    if not used or len(rows) < _ENOUGH_TO_REPEAT:
        return None
    if used == list(range(count - 1)):
        return f"none is for the last of the {count:,} classes, as if the list had a heading"
    if used == list(range(1, count)):
        return "none is for position 0, as if the model counted from 1"
    return None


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
