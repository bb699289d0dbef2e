"""What only an engineer can use stays behind "Details": variables, lists and clients' errors."""

import re
from typing import NamedTuple

from markupsafe import Markup

DETAILS_FOLLOW = "\N{INVISIBLE SEPARATOR}"
"""Ends the plain words of a text. It survives being made a part of a longer one."""

_TECHNICAL = re.compile(rf"""{DETAILS_FOLLOW}|\bTAXOROUTE_|(?<!\S)--[a-z]|`|[\[{{]['"]""")
_USERS_TEXT = re.compile("“[^”]*”")
_CLAUSES = re.compile(r".*(?=[.:;,] | \()", re.DOTALL)
_NOTHING_PLAIN = "This is for whoever runs taxoroute"


class Explanation(NamedTuple):
    plain: str
    details: str
    """The whole text, or nothing if it is all plain."""


def explanation(text: str) -> Explanation:
    found = _TECHNICAL.search(_USERS_TEXT.sub(lambda quoted: "x" * len(quoted[0]), text))
    if found is None:
        return Explanation(text, "")
    plain = text[: found.start()]
    if found[0] != DETAILS_FOLLOW:
        plain = clauses[0] if (clauses := _CLAUSES.match(plain)) else ""
    return Explanation(f"{plain or _NOTHING_PLAIN}.", text.replace(DETAILS_FOLLOW, ""))


def explained(text: str) -> Markup:
    """A filter for templates. A browser ends a paragraph at `details`, so use it in a `div`."""
    plain, details = explanation(text)
    fold = Markup(' <details class="technical"><summary>Details</summary>{}</details>')
    return Markup("<span>{}</span>").format(plain) + (fold.format(details) if details else "")
