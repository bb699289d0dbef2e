"""A file that names a model's positions. A line too many or too few would shift every class."""

import csv
import re
from typing import Any

from taxoroute.errors import TaxorouteError
from taxoroute.files import InputFile
from taxoroute.files.cells import heading, is_code_fence, tidy
from taxoroute.policy.yaml_text import read_yaml

_DOCUMENT = re.compile(r"""\{|\[\s*(["']|$)""")
_HEADING = re.compile(r"(class(es)?|labels?|categor(y|ies)|intents?|topics?)(names?)?|names?")
_BULLET = re.compile(r"[-*•]\s+")
_NUMBERED = re.compile(r"(\d{1,6})(\s*[:=]\s*|[.)]\s+|\s+(?:-\s+)?)(.+)")

Lines = dict[int, str]
"""By their numbers in the file."""


def read_classes(file: InputFile) -> list[str]:
    """One class a line, with or without its number, or JSON such as Hugging Face's `id2label`."""
    with file.open() as stream:
        try:
            lines = dict(enumerate(map(str.strip, file.lines(stream)), 1))
        except UnicodeDecodeError:
            raise TaxorouteError(f"{file.name} is not UTF-8 text. Save it as that") from None
    lines = {at: text for at, text in lines.items() if not is_code_fence(text)}
    while lines and not lines[last := next(reversed(lines))]:
        del lines[last]
    is_document = _DOCUMENT.match(next(filter(None, lines.values()), ""))
    names = _of_document(file, lines) if is_document else _of_lines(file, lines)
    if len(names) < 2:
        raise TaxorouteError(f"{file.name} needs at least two classes, each on a line of its own")
    unit, firsts = "entry" if is_document else "line", dict[str, int]()
    for at, given in names.items():
        if not (name := tidy(given)) or not name.isprintable() or "\t" in given:
            cause = f"{given!r} holds a tab or a control character" if name else "it is blank"
        elif firsts.setdefault(name, at) != at:
            cause = f"{name!r} is on {unit} {firsts[name]} too"
        else:
            continue
        raise TaxorouteError(
            f"{file.name}, {unit} {at}: {cause}. Give each position its own class, and nothing else"
        )
    return list(firsts)


def _of_document(file: InputFile, lines: Lines) -> Lines:
    try:
        found: Any = read_yaml(" ".join(lines.values()))  # It also reads what Python prints.
    except (TaxorouteError, ValueError):
        found = None
    if isinstance(found, dict):
        found = found.get("id2label", found)
    if isinstance(found, list) and all(type(each) in (str, int) for each in found):
        return dict(enumerate(map(str, found), 1))
    if isinstance(found, dict) and all(type(each) in (str, int) for each in found.values()):
        rows = {at: list(map(str, pair)) for at, pair in enumerate(found.items(), 1)}
        if names := _by_number(rows):
            return names
    raise TaxorouteError(
        f"{file.name} starts as JSON does, but is no list of names, and no map between names and "
        "the positions 0, 1, 2 and so on. Give one of those, or one class a line"
    )


def _of_lines(file: InputFile, lines: Lines) -> Lines:
    filled = {at: text for at, text in lines.items() if text}
    for separator in "\t,;|":
        rows = {at: _cells(text, separator) for at, text in filled.items()}
        if names := _by_number(rows) or _by_number(dict(list(rows.items())[1:])):
            return names
        if rows and all(len(cells) > 1 for cells in rows.values()):
            raise TaxorouteError(
                f"{file.name} has several columns. Keep only the names, or those and their "
                f"positions, from 0 with no gap. If {separator!r} is part of each name, put the "
                "names in quotes"
            )
    matches = {at: found for at, text in filled.items() if (found := _NUMBERED.fullmatch(text))}
    # `1 star` and `2 stars` are names.
    is_numbered = any(found[1] == "0" or found[2].strip() for found in matches.values())
    rows = {at: [found[1], _unquoted(found[3])] for at, found in matches.items()}
    if is_numbered and set(list(filled)[1:]) <= rows.keys() and (names := _by_number(rows)):
        return names
    if all(map(_BULLET.match, filled.values())):
        lines = {at: text[1:].lstrip() for at, text in lines.items()}
    lines = {at: _unquoted(text) for at, text in lines.items()}
    for at, first in list(lines.items())[:1]:
        if _HEADING.fullmatch(heading(first)) or first.endswith(":") or first.startswith("# "):
            raise TaxorouteError(
                f"{file.name}, line {at}: {first!r} may be a heading, which would shift every "
                f"class. Remove it. If it is a class, number the lines, as in `0,{first}`"
            )
    return lines


def _by_number(rows: dict[int, list[str]]) -> Lines:
    """Nothing, unless each row is a name and a number, and the numbers count from 0 or 1."""
    for column in (0, 1) if all(len(cells) == 2 for cells in rows.values()) else ():
        by_number = {cells[column]: at for at, cells in rows.items()}
        for start in (0, 1):
            numbers = list(map(str, range(start, start + len(rows))))
            if by_number.keys() == set(numbers):
                return {at: rows[at][1 - column] for at in map(by_number.__getitem__, numbers)}
    return {}


def _cells(text: str, separator: str) -> list[str]:
    try:
        [cells] = csv.reader([text.rstrip(separator)], delimiter=separator, skipinitialspace=True)
    except csv.Error:
        return [text]
    return list(map(str.strip, cells))


def _unquoted(text: str) -> str:
    text = text.rstrip(",;")
    is_quoted = len(text) > 1 and text[0] == text[-1] in "\"'"
    return text[1:-1].replace('""', '"') if is_quoted else text
