"""Every place and form in which a sample may hold its scores. None of them is trusted yet."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np

from taxoroute.hierarchy.arrays import Floats
from taxoroute.inference.columns import Column, numbered
from taxoroute.messages.fields import is_number, whole

Knows = Callable[[str], bool]

_TRITON_TEXT = re.compile(r"[-+.\de]+:(\d+)(?::(.*))?")
_MOST_PAIRS = 60


class ScoreForm(Enum):
    MAP = "a map from class to score"
    VECTOR = "a list of numbers"
    ENTRIES = "a list of classes with their scores"
    BEST = "the best class alone"


class ScoresCandidate(NamedTuple):
    form: ScoreForm
    keys: dict[str, Any]
    """Of the policy's `input`."""
    spellings: list[str]
    """The classes as the messages write them. A bare vector's are its positions."""
    is_flat: bool = False
    """Whether other numbers stand beside the scores."""


def candidates(columns: list[Column], knows: Knows | None) -> Iterator[ScoresCandidate]:
    lists = [column for column in columns if column.of_type(list)]
    for column in columns:
        if objects := column.of_type(dict):
            yield from _maps(column.pointer, objects, knows)
            if not column.among_several:
                yield from _pairs_of_fields(ScoreForm.BEST, column.pointer, objects)
        elif entries := list(chain.from_iterable(column.of_type(list))):
            yield from _lists(column, entries, lists)


def batches(columns: list[Column]) -> Iterator[str]:
    """The lists that may hold several predictions."""
    for column in columns:
        lists = [] if column.among_several else column.of_type(list)
        if any(len(each) > 1 and isinstance(each[0], dict | list) for each in lists):
            yield column.pointer


def _maps(
    pointer: str, objects: list[dict[str, Any]], knows: Knows | None
) -> Iterator[ScoresCandidate]:
    uses = Counter(name for each in objects for name, value in each.items() if is_number(value))
    names = list(uses)
    fewest = 1 if knows else 2  # A lone number is a score only under the name of a class.
    if len(names) < fewest:
        return
    # Where there is nothing but scores, the reader takes every field for a class.
    is_plain = sum(uses.values()) >= 0.95 * sum(map(len, objects))
    if pointer and is_plain:
        yield ScoresCandidate(ScoreForm.MAP, {"scores": pointer}, names)
    elif not pointer and len(scores := _scores_among(names, objects, knows)) >= fewest:
        yield ScoresCandidate(ScoreForm.MAP, {"scores": ""}, scores, is_flat=True)


def _scores_among(
    names: list[str], objects: list[dict[str, Any]], knows: Knows | None
) -> list[str]:
    """Beside flat scores, a number may be an id, a time or a feature."""
    cells = [[each.get(name) for name in names] for each in objects]
    table = np.array([[cell if is_number(cell) else 0 for cell in row] for row in cells], float)
    table = np.nan_to_num(table, posinf=0, neginf=0)
    known = np.array([bool(knows and knows(name)) for name in names])
    fractional = (table != table.round()).any(axis=0)
    choices = [known] if known.any() else []
    for total in (1, 100):
        fits = ((table >= 0) & (table <= total)).mean(axis=0) >= 0.9
        choices += [fits & fractional, fits]
        if len(table) > fits.sum() > 0:
            # The weights that make each row sum to the total are 1 for a score, and 0 for the rest.
            rows = table[:, fits][(table[:, fits] <= total).all(axis=1)]
            weights = np.zeros(len(names))
            weights[fits] = np.linalg.lstsq(rows, np.full(len(rows), total))[0]
            choices.append((weights > 0.5) & (weights < 1.5))
    summing = (chosen for chosen in choices if _sum_to_a_whole(table[:, chosen]))
    chosen = next(summing, known if known.any() else fractional)
    return [name for name, is_score in zip(names, chosen, strict=True) if is_score]


def _sum_to_a_whole(table: Floats) -> bool:
    sums = table.sum(axis=1)
    return any(np.isclose(sums, total, rtol=0.02).mean() >= 0.8 for total in (1, 100))


def _lists(column: Column, entries: list[Any], lists: list[Column]) -> Iterator[ScoresCandidate]:
    keys = {"scores": column.pointer}
    [(usual, _)] = Counter(float if is_number(e) else type(e) for e in entries).most_common(1)
    alike: list[Any] = [each for each in entries if type(each) is usual]
    if usual is float:
        yield from _vectors(column, lists)
    elif usual is dict:
        yield from _pairs_of_fields(ScoreForm.ENTRIES, column.pointer, alike)
    elif usual is list:
        pairs = (each for each in alike if len(each) == 2 and is_number(each[1]))
        if names := _spellings(name for name, _ in pairs if type(name) in (str, int)):
            yield ScoresCandidate(ScoreForm.ENTRIES, keys, names)
    elif usual is str:
        matches = filter(None, map(_TRITON_TEXT.fullmatch, alike))
        if names := _spellings(match[2] or match[1] for match in matches):
            yield ScoresCandidate(ScoreForm.ENTRIES, {"preset": "triton", **keys}, names)


def _vectors(column: Column, lists: list[Column]) -> Iterator[ScoresCandidate]:
    keys, vectors = {"scores": column.pointer}, column.of_type(list)
    for other in lists:
        beside = [
            names
            for names, scores in zip(other.values, column.values, strict=True)
            if isinstance(names, list) and isinstance(scores, list) and len(names) == len(scores)
        ]
        is_aligned = other is not column and len(beside) >= 0.8 * len(vectors)
        if is_aligned and (names := _spellings(chain.from_iterable(beside))):
            yield ScoresCandidate(ScoreForm.VECTOR, {**keys, "classes": other.pointer}, names)
    [(width, _)] = Counter(map(len, vectors)).most_common(1)
    if width > 1:
        yield ScoresCandidate(ScoreForm.VECTOR, keys, list(map(str, range(width))))


def _pairs_of_fields(
    form: ScoreForm, pointer: str, objects: list[dict[str, Any]]
) -> Iterator[ScoresCandidate]:
    uses = Counter(chain.from_iterable(objects))
    fields = {
        name: Column(name, [each.get(name) for each in objects])
        for name, count in uses.items()
        if 2 * count >= len(objects)
    }
    scores = [name for name, column in fields.items() if column.of_type(float, int)]
    classes = [name for name, column in fields.items() if column.of_type(str, int)]
    if form is ScoreForm.BEST:
        scores = [name for name in scores if float in map(type, fields[name].values)]
    if len(scores) * len(classes) > _MOST_PAIRS:
        scores = [name for name in scores if re.search("(?i)score|conf|prob", name)][:5]
    for name, score in product(classes[:_MOST_PAIRS], scores):
        ranks = {numbered(name)[1], numbered(score)[1]} - {None}
        # Of `label_1`, `score_1`, `label_2` and `score_2`, only the first two are the best class.
        if name and name != score and len(ranks) < 2 and not _follows_another(name, fields):
            keys = {"scores": pointer, "class_field": name, "score_field": score}
            yield ScoresCandidate(form, keys, _spellings(fields[name].values))


def _follows_another(name: str, fields: dict[str, Column]) -> bool:
    stem, rank = numbered(name)
    return rank is not None and f"{stem}{rank - 1}" in fields


def _spellings(values: Iterable[Any]) -> list[str]:
    """Nothing, unless most of the values could name a class."""
    given = list(map(whole, values))
    names = [str(each) for each in given if type(each) in (str, int)]
    return list(dict.fromkeys(names)) if 2 * len(names) > len(given) else []
