"""Naming a proposed department by the words that set its classes apart."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import count

import numpy as np
from scipy.sparse import csr_array

from taxoroute.policy.destinations import department_slug

_WORD = re.compile(r"[^\W\d_]{3,30}")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_SAY_NOTHING = re.compile(
    "and|the|for|not|are|your?|what|when|where|why|how|who|can|did|does|with|from"
)
_LATIN_LETTERS = str.maketrans(
    {
        "ß": "ss",
        "æ": "ae",
        "œ": "oe",
        "ø": "o",
        "ł": "l",
        "đ": "d",
        "\N{LATIN SMALL LETTER DOTLESS I}": "i",
    }
    | {"Æ": "Ae", "Œ": "Oe", "Ø": "O", "Ł": "L", "Đ": "D"}
)
_WORDS_IN_A_NAME = 2


def word_matrix(classes: Sequence[str]) -> tuple[csr_array, list[str]]:
    """A row for each class, with a 1 for each of its words. The words are in order of first use."""
    columns: dict[str, int] = {}
    acronyms: dict[str, str] = {}
    cells, has_lower_case = [], not all(map(str.isupper, classes))
    for row, name in enumerate(classes):
        own = _WORD.findall(_CAMEL_HUMP.sub(" ", _without_accents(name)))
        acronyms |= {word.lower(): word for word in own if word.isupper() and has_lower_case}
        cells += [
            (row, columns.setdefault(word, len(columns)))
            for word in dict.fromkeys(map(str.lower, own))
            if not _SAY_NOTHING.fullmatch(word)
        ]
    ones = np.ones(len(cells)), np.array(cells, np.intp).reshape(-1, 2).T
    return csr_array(ones, (len(classes), len(columns))), [acronyms.get(w, w) for w in columns]


def department_names(departments: list[list[str]], root: str) -> list[str]:
    """The root's and then each department's. None is like another, or like a class."""
    classes = [name for own in departments for name in own]
    matrix, words = word_matrix(classes)
    everywhere, taken = matrix.sum(axis=0), set(map(department_slug, classes))

    def unused(name: str) -> str:
        numbered = (name if number == 1 else f"{name} {number}" for number in count(1))
        found = next(each for each in numbered if department_slug(each) not in taken)
        taken.add(department_slug(found))
        return found

    names, first = [unused(root)], 0
    for own in departments:
        here = matrix[first : (first := first + len(own))].sum(axis=0)
        # Common here, and seldom elsewhere. A word that every class has tells none apart.
        merit = here**2 / everywhere * (everywhere < len(classes))
        best = [
            words[at] for at in np.argsort(-merit, kind="stable")[:_WORDS_IN_A_NAME] if merit[at]
        ]
        name = " and ".join(best) or "Department"
        if own[1:]:
            names.append(unused(name[0].upper() + name[1:]))
        else:
            plain = _without_accents(own[0])
            names.append(unused(plain) if plain.isascii() and not own[0].isascii() else own[0])
    return names


def _without_accents(name: str) -> str:
    """A department's topic leaves out each letter that is not ASCII. Other scripts stay whole."""
    letters = unicodedata.normalize("NFKD", name).translate(_LATIN_LETTERS)
    plain = re.sub("(?<=[A-Za-z])[\u0300-\u036f]+", "", letters)
    return unicodedata.normalize("NFC", plain)
