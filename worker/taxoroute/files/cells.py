"""What the text of a cell means."""

import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

import msgspec

from taxoroute.hierarchy.names import NameIndex
from taxoroute.hierarchy.paths import SEPARATOR

# Scores and thresholds never reach a thousand, so a comma can only be a decimal mark.
_NUMBER = re.compile(r"([+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d{1,3})?)\s*(%?)")
_LONG_EXPONENT = re.compile(r"[eE][+-]?\d{4}")
_FORMULA_START = re.compile(r"'*[=+\-@]")
_OTHER_SEPARATORS = ("::", "-->", "->", "=>", ">>", "»", "›", "→", "|", "\\", " / ", "/", " - ")
_BLANK = {"", "-", "–", "—", "n/a", "#n/a", "na", "nan", "null", "none", "<na>", "\\n", "(null)"}
_WHO_OR_WHEN = re.compile(
    r"(?i)(^|[\W_])(owner|assignee|agent|author|annotator|reviewer|manager|lead|contact|by"
    r"|time|timestamp|ts|date|day|at|created|updated|modified|latency|duration|ms|seconds)($|[\W_])"
)
_NUMBERED_LEVEL = re.compile(r"(?:level|lvl|l|tier|cat|category|categorylevel)(\d{1,3})(?:name)?")
_NAMED_LEVEL = re.compile(r"((?:sub)*)(?:category|class)|((?:sub)+)category(\d)")
_LEVEL_RANKS = {"root": 0, "domain": 1, "department": 1, "intent": 99, "leaf": 99}
_decode_numbers = msgspec.json.Decoder(list[float]).decode


def is_blank(cell: str) -> bool:
    return cell.casefold() in _BLANK


def number(cell: str, *, percent: bool = False) -> float | None:
    """`0.45`, `0,45` and `45%` are one number: 0.45, or 45 in a column of `percent`."""
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()
    if (match := _NUMBER.fullmatch(text)) is None:
        return None
    digits = match[1].replace(",", ".")
    found = float(Decimal(digits) / 100) if match[2] and not percent else float(digits)
    return found if math.isfinite(found) else None  # A code, such as 12e456.


def plain_numbers(cells: Sequence[str]) -> list[float] | None:
    """A fast path: the `number` of each, if all are written as in JSON."""
    try:
        numbers = _decode_numbers(text := f"[{','.join(cells)}]")
    except ValueError:
        return None
    return numbers if len(numbers) == len(cells) and not _LONG_EXPONENT.search(text) else None


def tidy(name: str) -> str:
    """A name without what nobody sees in a cell: loose accents, no-break spaces, line breaks."""
    return re.sub(r"[^\S ]+", " ", unicodedata.normalize("NFC", name)).strip()


def heading(cell: str) -> str:
    """A column's heading without case, spaces and punctuation: `Parent ID` is `parentid`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", cell).casefold())


def is_who_or_when(cell: str) -> bool:
    """Whether a heading speaks of who handled a row, or when, and not of what the row says."""
    return _WHO_OR_WHEN.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", cell)) is not None


def is_code_fence(text: str) -> bool:
    """The line around a table that was copied from Markdown."""
    return text.startswith("```") and re.fullmatch(r"```\w*", text) is not None


def usual_path(cell: str, names: NameIndex) -> str:
    """`Hardware::Network` as `Hardware > Network`, if only that is a node."""
    if names.find(cell) is not None:
        return cell
    paths = (cell.replace(mark, SEPARATOR) for mark in _OTHER_SEPARATORS if mark in cell)
    return next((path for path in paths if names.find(path) is not None), cell)


def level_ranks(header: list[str]) -> dict[int, int]:
    """The columns that each hold one level of a tree, from the top down, with their ranks."""
    headings = dict(enumerate(map(heading, header)))
    named = {at: _LEVEL_RANKS[text] for at, text in headings.items() if text in _LEVEL_RANKS}
    numbered = {}
    for at, text in headings.items():
        if match := _NUMBERED_LEVEL.fullmatch(text):
            numbered[at] = 100 + int(match[1])
        elif match := _NAMED_LEVEL.fullmatch(text):
            named[at] = 2 + (match[1] or match[2] or "").count("sub") + int(match[3] or 0)
    if named and "subcategory" in headings.values():  # the third level of several help desks
        named |= {at: 98 for at, text in headings.items() if text in ("item", "itemcategory")}
    if numbered and min(numbered.values()) <= 101:  # else `Department` is the missing level 1
        named = {at: rank for at, rank in named.items() if headings[at] == "root"}
    return dict(sorted((named | numbered).items(), key=lambda column: column[1]))


def without_point_zero(cell: str) -> str:
    """pandas writes a column of whole numbers as `7.0` as soon as one cell is empty."""
    return cell.removesuffix(".0") if re.fullmatch(r"\d+\.0", cell) else cell


def is_rounded_id(cell: str) -> bool:
    """Whether a spreadsheet took a long id for a number, and kept only its first digits."""
    return re.fullmatch(r"\d[.,]\d+[eE]\+\d+", cell) is not None


def is_formula_error(cell: str) -> bool:
    return cell in ("#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!")


def guard_formula(text: str) -> str:
    """Keep a spreadsheet from running a CSV cell such as `=A1`."""
    return f"'{text}" if _FORMULA_START.match(text) else text


def unguard_formula(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA_START.match(cell) else cell
