"""A condition's values as people type them: `gold, platinum`, the number `1`, the text `"1"`."""

import json
import re
from typing import Any

from taxoroute.errors import TaxorouteError
from taxoroute.policy.override_conditions import MAX_NUMBER

_NO_TEXT = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_ITEM = re.compile(r'\s*(?:("(?:[^"\\]|\\.)*")|[“„]([^“”]*)[“”]|([^,"“”„]*?))\s*(?:,|\Z)')
_GROUPED_DIGITS = re.compile(r"-?[0-9]{1,3}(,[0-9]{3})+(\.[0-9]+)?")


def spelt(value: Any) -> str:
    """One value or a list, so that `typed_values` gives them back."""
    if isinstance(value, list):
        return ", ".join(map(spelt, value))
    if not isinstance(value, str):
        return json.dumps(value)
    is_plain = re.fullmatch(r'[^\s,"“”„]([^,"“”„]*[^\s,"“”„])?', value) and value.isprintable()
    if is_plain and not _NO_TEXT.fullmatch(value):
        return value
    return json.dumps(value, ensure_ascii=not value.isprintable())


def typed_values(text: str, *, all_text: bool = False) -> list[Any]:
    """With `all_text`, digits need no quotes to be a text."""
    text, found, at = text.strip(), list[Any](), 0
    if _GROUPED_DIGITS.fullmatch(text):
        raise TaxorouteError(
            f"{text} may be one number or several. Leave the commas out, or put a space after each."
        )
    while at < len(text):
        if not (item := _ITEM.match(text, at)):
            raise TaxorouteError(f"The quotes in {text[:50]} do not enclose a whole value.")
        quoted, curly, bare = item.groups()
        if curly is not None:
            found.append(curly)
        elif quoted or (_NO_TEXT.fullmatch(bare) and not all_text):
            found.append(_parsed(quoted or bare))
        elif bare:
            found.append(bare)
        at = item.end()
    return found


def _parsed(text: str) -> Any:
    try:
        value = json.loads(text)
        str(value).encode()
    except ValueError:
        raise TaxorouteError(f"{text[:50]} cannot be read. Write a \\ as \\\\.") from None
    if not isinstance(value, str) and abs(value) > MAX_NUMBER:
        raise TaxorouteError(f"{text[:50]} is too long for a number. For a text, put it in quotes.")
    return value
