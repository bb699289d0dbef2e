"""A ticket's message as titled fields that a person can read."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import orjson

from taxoroute.messages.fields import MISSING, Pointer, is_number
from taxoroute.messages.layout import ID_AND_SCORES
from taxoroute.policy import Policy

_MOST_FIELDS, _MOST_CHARACTERS, _MOST_DEPTH = 40, 20_000, 4
_DEEPEST_SEARCH, _WIDEST_SEARCH = 20, 200
_PROSE = 60
_FEWEST_TEXTS = 3
_TEXT = re.compile(
    "subject|title|summary|body|text|description|message|content|comment|question|query|utterance"
    "|betreff|titel|beschreibung|nachricht|objet|sujet|titre|texte|asunto|assunto|t[ií]tulo|texto"
    "|descripci[oó]n|descrição|mensaje|mensagem|oggetto|testo|onderwerp|temat|тема|текст|описание"
    "|件名|本文|タイトル|主题|主題|标题|標題|正文|内容|제목|본문|내용|الموضوع|נושא|विषय"
)
_AROUND_TEXT = re.compile(
    r"\d+|(ticket|issue|case|request|input|instance|field|message|comment)s?|e?mail|customer|user"
    "|payload|data|after|short|line|plain|raw|html|original"
)


class ContentField(NamedTuple):
    title: str
    text: str

    @property
    def is_prose(self) -> bool:
        return len(self.text) > _PROSE or "\n" in self.text


class Content(NamedTuple):
    fields: list[ContentField]
    shortened: bool
    withheld: tuple[str, ...] = ()
    """The titles of the fields that a blind reader is not shown."""

    @property
    def gist(self) -> str:
        """The field that says best what the ticket is about."""
        named = (text for title, text in self.fields if _is_named_as_text(title.split(" › ")))
        spaced = (text for _, text in self.fields if " " in text or not text.isascii())
        return next(named, "") or next(spaced, "")


def chosen_fields(message: Any, pointers: Mapping[str, str]) -> Content:
    """The operator's choice, in that order. One that this ticket lacks is left out."""
    values = ((title, Pointer(pointer).get(message)) for title, pointer in pointers.items())
    return _content((title, value) for title, value in values if value is not MISSING)


def all_fields(
    message: Any, policy: Policy, *, blind: bool, others: Callable[[], Sequence[Any]] = list
) -> Content:
    """All but the scores and what the page shows anyway.

    `blind` also withholds whatever names a class, since that may be the model's answer, unless
    the field is the ticket's own text. Its name may say so, or what it holds in `others`.
    """
    layout = policy.spec.input
    id_at, scores_at = ID_AND_SCORES[layout.preset]
    scores_at = scores_at if layout.scores is None else layout.scores
    places = (layout.id or id_at, layout.model, layout.classes, scores_at)
    known = [Pointer(at).steps for at in places if isinstance(at, str) and at.startswith("/")]

    def names_a_class(value: Any, depth: int = 0) -> bool:
        """What is too deep or too long to look through might."""
        if isinstance(value, list | dict):
            inner = [*value, *getattr(value, "values", list)()]
            if depth > _DEEPEST_SEARCH or len(inner) > _WIDEST_SEARCH:
                return True
            return any(names_a_class(each, depth + 1) for each in inner)
        return isinstance(value, str) and len(value) < 1024 and policy.names.knows(value)

    @cache
    def free_text() -> set[tuple[str, ...]]:
        """Fields in which most messages have a text of their own. A model repeats its classes."""
        texts, messages = defaultdict(set), others()
        for steps, value in (leaf for each in messages for leaf in _leaves(each, [])):
            if isinstance(value, str) and not names_a_class(value):
                texts[tuple(steps)].add(value)
        fewest = max(_FEWEST_TEXTS, len(messages) // 2 + 1)
        return {steps for steps, own in texts.items() if len(own) >= fewest}

    def fields() -> Iterator[tuple[str, Any]]:
        for steps, value in _leaves(message, []):
            title = " › ".join(steps) or "message"
            if any(steps[: len(each)] == each for each in known):
                continue
            is_figure = is_number(value) or (blind and isinstance(value, bool))
            if is_figure and names_a_class(steps[-1:]):
                continue
            may_tell = blind and names_a_class(value)
            if not may_tell or (isinstance(value, str) and is_text(steps)):
                yield title, value
            elif len(withheld) < _MOST_FIELDS and not names_a_class(steps):
                withheld.append(title[:200])

    def is_text(steps: list[str]) -> bool:
        return _is_named_as_text(steps) or tuple(steps) in free_text()

    withheld: list[str] = []
    return _content(fields())._replace(withheld=tuple(withheld))


def _is_named_as_text(steps: list[str]) -> bool:
    """As `ticket › shortDescription` is, and `prediction › text` is not."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", " ".join(steps)).lower()
    words = re.findall(r"[^\s_.-]+", spaced)
    is_plain = all(_TEXT.fullmatch(each) or _AROUND_TEXT.fullmatch(each) for each in words)
    return is_plain and any(map(_TEXT.fullmatch, words))


def _leaves(value: Any, steps: list[str]) -> Iterator[tuple[list[str], Any]]:
    nested = isinstance(value, list) and any(isinstance(each, dict | list) for each in value)
    if len(steps) < _MOST_DEPTH and (nested or isinstance(value, dict)):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, [*steps, str(step)])
    elif value not in (None, "", []):
        yield steps, value


def _content(values: Iterator[tuple[str, Any]]) -> Content:
    whole = [ContentField(title, _text(value)) for title, value in islice(values, _MOST_FIELDS + 1)]
    shown = [
        ContentField(title[:200], text[:_MOST_CHARACTERS]) for title, text in whole[:_MOST_FIELDS]
    ]
    return Content(shown, shortened=shown != whole)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return ", ".join(value)
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:  # It reads deeper than it writes.
        return "(too deeply nested to show)"
