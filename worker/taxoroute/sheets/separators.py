"""Split paths at the separator that a sheet uses, and not at the same mark inside a name."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from taxoroute.errors import TaxorouteError
from taxoroute.files.input_file import InputFile
from taxoroute.problems import Option, Problem, either
from taxoroute.prose import quoted
from taxoroute.sheets.outline import folded

NO_SEPARATOR = "none"

# Names seldom hold the first kind, and often the second. The third is never chosen unasked.
_CLEAR = (">", "::", "->", "-->", "=>", ">>", "»", "›", "→", "|", "\\")
_COMMON = (" / ", "/", " - ", " – ", " : ")
_EVERYDAY = (":", ".")
_MARKS = (*_CLEAR, *_COMMON, *_EVERYDAY)
_ANY_MARK = re.compile("|".join(map(re.escape, sorted(_MARKS, key=len, reverse=True))))
_ABBREVIATIONS = re.compile(r"(.*\W)?[A-Z\d]{1,4}\n[A-Z\d]{1,4}(\W.*)?")


class _Fit(NamedTuple):
    """How well a mark explains the paths."""

    related: int
    """The paths whose first name another path starts with too."""
    split: int
    is_clear: bool
    mark: str


def has_clear_mark(text: str) -> bool:
    return any(mark in text for mark in _CLEAR)


def has_mark(text: str) -> bool:
    return _ANY_MARK.search(text) is not None


def find_separator(file: InputFile, paths: Iterable[str]) -> str | None:
    """The flag's, else the one mark under which the paths make a tree. Doubt is refused."""
    if given := file.choices.separator:
        return None if given == NO_SEPARATOR else given
    texts = list(dict.fromkeys(filter(None, paths)))
    present = {mark for text in texts for mark in _ANY_MARK.findall(text)}
    fits = sorted((_fit(mark, texts) for mark in _MARKS if mark in present), key=_rank)
    plausible = [fit for fit in fits if _is_plausible(fit, len(texts))]
    if not plausible:
        return None
    # In `TCP/IP > Routing`, the slash may well relate more paths. It loses all the same.
    best = next(
        (fit for fit in plausible if fit.is_clear and 2 * fit.split >= len(texts)), plausible[0]
    )
    if not best.is_clear and not (_makes_a_tree(best, len(texts)) and best.mark in _COMMON):
        raise _doubt(file, texts, [*(fit.mark for fit in plausible), NO_SEPARATOR])
    rivals = [
        fit
        for fit in plausible
        if fit[:3] == best[:3] and fit.mark not in _EVERYDAY and best.mark != ">"
    ]
    if len(rivals) > 1:
        raise _doubt(file, texts, [fit.mark for fit in rivals])
    _refuse_mixture(file, texts, best.mark)
    return best.mark


def split_paths(file: InputFile, texts: list[str], separator: str | None) -> list[list[str]]:
    """Each text's names, from the top down."""
    if separator is None:
        return [[text] if text else [] for text in texts]
    is_given = bool(file.choices.separator)
    paths = [_split(text, separator, is_given=is_given) if text else [] for text in texts]
    for steps in paths:
        while steps and steps[-1] in file.choices.empty_words:
            steps.pop()
    if is_given or separator in _CLEAR:
        return paths
    listed = {tuple(path) for path in paths if path}
    below: dict[tuple[str, ...], set[str]] = {}
    for path in listed:
        for end in range(1, len(path)):
            below.setdefault(path[:end], set()).add(path[end])
    lists_parents = 2 * len(listed & below.keys()) >= len(below)
    kept: set[str] = set()

    def rejoin(path: list[str]) -> list[str]:
        """A step that no other row bears out is half a name, as in TCP/IP."""
        names = path[:1]
        for end, name in enumerate(path[1:], 1):
            above = tuple(path[:end])
            is_lone = above not in listed and len(below[above]) == 1
            is_short = separator == "/" and _ABBREVIATIONS.fullmatch(f"{above[-1]}\n{name}")
            if is_lone and (lists_parents or is_short):
                names[-1] += separator + name
                kept.add(names[-1])
            else:
                names.append(name)
        return names

    paths = list(map(rejoin, paths))
    if kept:
        advice = ". ", _option(separator), " splits those too."
        file.advise(f"took {quoted(sorted(kept))} for one name", *advice)
    return paths


def _split(text: str, mark: str, *, is_given: bool = False) -> list[str]:
    names, start = [], 0
    # Unasked, a mark does not count inside a longer one, as `>` is in `->`.
    for match in re.finditer(re.escape(mark) if is_given else _ANY_MARK, text):
        if match[0] == mark:
            names.append(text[start : match.start()].strip())
            start = match.end()
    names.append(text[start:].strip())
    if mark != ">":  # as in /Hardware/Network/
        return names[not names[0] : len(names) - (not names[-1])] or [text]
    return names


def _fit(mark: str, texts: list[str]) -> _Fit:
    paths = [_split(text, mark) for text in texts]
    tops = Counter(folded(path[0]) for path in paths)
    split_tops = {folded(path[0]) for path in paths if len(path) > 1}
    related = sum(tops[top] for top in split_tops if tops[top] > 1)
    return _Fit(related, sum(len(path) > 1 for path in paths), mark in _CLEAR, mark)


def _rank(fit: _Fit) -> tuple[int, bool, int]:
    return -fit.related, not fit.is_clear, -fit.split


def _is_plausible(fit: _Fit, paths: int) -> bool:
    """A mark that relates no paths, and stands in few of them, is part of a name."""
    if fit.mark in _EVERYDAY:
        return _makes_a_tree(fit, paths)
    return fit.mark in (">", "::") or fit.related > 0 or 2 * fit.split > paths


def _makes_a_tree(fit: _Fit, paths: int) -> bool:
    return 2 * min(fit.related, fit.split) >= paths


def _refuse_mixture(file: InputFile, texts: list[str], separator: str) -> None:
    """A path with another separator would become a department with an odd name."""
    paths = [_split(text, separator) for text in texts]
    parents = {folded(path[0]) for path in paths if len(path) > 1}
    for text in (path[0] for path in paths if len(path) == 1 and folded(path[0]) not in parents):
        for mark in set(_ANY_MARK.findall(text)) - {separator, *_EVERYDAY}:
            if folded(_split(text, mark)[0]) in parents or mark in ("::", ">"):
                cause = f"most paths are separated by {separator!r}, but {text!r} has {mark!r}"
                advice = (
                    ". Use one separator, or give ",
                    _option(separator),
                    " if that is one name.",
                )
                raise TaxorouteError(Problem(f"{file.name}: {cause}", *advice))


def _doubt(file: InputFile, texts: list[str], marks: list[str]) -> TaxorouteError:
    example = next(text for text in texts if marks[0] in text)
    cause = f"{file.name}: cannot tell what separates the names in {example!r}"
    return TaxorouteError(Problem(cause, ". Say which with ", *either(map(_option, marks)), "."))


def _option(mark: str) -> Option:
    """With `=`, since a mark may start with a dash."""
    typed = f"--separator={mark}" if mark == NO_SEPARATOR else f"--separator='{mark}'"
    return Option("separator", (mark,), typed)
