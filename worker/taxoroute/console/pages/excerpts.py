"""The line that a list gives a ticket: its gist, and the words that were searched for."""

import re
from typing import NamedTuple

from taxoroute.console.review.words import UNSPACED, Search

_GIST, _REST, _BEFORE_A_HIT = 90, 160, 50


class Excerpt(NamedTuple):
    """Each is a list of parts, of which every second one was searched for."""

    gist: list[str]
    rest: list[str]


def marker(search: Search | None) -> re.Pattern[str] | None:
    """It misses a word that the ticket spells with accents, which is then found but not marked."""
    if not (search and search.phrases):
        return None
    letter = rf"[^\W_{UNSPACED}]"
    edge = rf"(?:(?<!{letter})|(?!{letter}))"
    phrases = "|".join(r"[\W_]{0,3}".join(map(re.escape, each)) for each in search.phrases)
    return re.compile(f"{edge}({phrases}){edge}", re.IGNORECASE)


def excerpt(texts: list[str], sought: re.Pattern[str] | None) -> Excerpt:
    gist, *others = texts or [""]
    if len(gist) > _GIST:
        gist, others = "", texts
    rest = " · ".join(others)
    hit = sought and sought.search(rest)
    if hit and hit.end() > _REST:
        rest = "…" + rest[max(hit.start() - _BEFORE_A_HIT, 0) :]
    rest = rest[:_REST] + "…" * (len(rest) > _REST)
    return Excerpt(*(sought.split(each) if sought else [each] for each in (gist, rest)))
