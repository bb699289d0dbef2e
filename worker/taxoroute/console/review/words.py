"""Text as the words that a search goes by. They hold only letters and digits, so no syntax."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple, Self

from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy.names import fold

MOST_WORDS, MOST_CHARACTERS = 50, 2000
UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af"
    r"\U00020000-\U0003ffff"
)
"""Scripts that set no space around a word. Each character is one, and is found by its place."""
_INDIC = r"\u0900-\u0963\u0966-\u0dff"  # Their vowel signs are no letters to `re`.
_WORD = re.compile(rf"[{UNSPACED}]|(?:[^\W_{UNSPACED}]|[{_INDIC}])+")
_ASCII_WORD = re.compile("[a-z0-9]+")
_ACCENTS = re.compile(r"[\u00ad\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u065f]")
_TELLING = "§"


def words_in(text: str) -> list[str]:
    """Without case and accents."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", fold(text)))
    return _WORD.findall(unicodedata.normalize("NFC", bare))


def searchable(plain: Iterable[str], telling: Iterable[str]) -> str:
    """What the index is given. Texts that may tell the model's answer get words of their own."""
    marked = (_TELLING + word for text in telling for word in words_in(text))
    return " ".join([*words_in(" ".join(plain)), *marked])


class Search(NamedTuple):
    phrases: list[tuple[str, ...]]
    """What was typed without a space, such as `wi-fi`, must stand together."""

    @classmethod
    def typed(cls, text: str) -> Self:
        parts = text[:MOST_CHARACTERS].split()
        phrases = list(dict.fromkeys(filter(None, (tuple(words_in(each)) for each in parts))))
        if len(text) > MOST_CHARACTERS or sum(map(len, phrases)) > MOST_WORDS:
            raise TaxorouteError(
                f"A search takes up to {MOST_WORDS} words and {MOST_CHARACTERS:,} characters. "
                "Keep the few words that matter."
            )
        return cls(phrases)

    @property
    def in_plain_text(self) -> str:
        """As an expression of FTS5."""
        return " AND ".join(map(_quoted, self.phrases))

    @property
    def with_telling_text(self) -> str:
        """Matches where a telling text holds some of the words, and the rest are anywhere."""
        pairs = [(_quoted(each), _quoted(each, _TELLING)) for each in self.phrases]
        groups = [[telling for _, telling in pairs], *pairs]
        return " AND ".join(f"({' OR '.join(each)})" for each in groups)


def _quoted(phrase: tuple[str, ...], mark: str = "") -> str:
    return '"' + " ".join(mark + word for word in phrase) + '"'
