"""Which field is the ticket's id, and which names the model. The id is what does not repeat."""

import re
import reprlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from taxoroute.errors import TaxorouteError
from taxoroute.inference.columns import ID_WORDS, TICKET_WORDS, Column, Parsed, columns_of, words
from taxoroute.inference.questions import NONE, Choices, Rival, RivalReadingsError
from taxoroute.messages import Decoder
from taxoroute.messages.fields import Location, whole
from taxoroute.messages.ids import MAX_ID_LENGTH, id_text
from taxoroute.messages.rejects import BadMessageError
from taxoroute.problems import Option, Problem

_PLUMBING = {"trace", "traceparent", "span", "correlation", "offset", "seq", "index", "unnamed"}
_MODEL_WORDS = {"model", "name", "version", "id", "deployed", "ce", "header", "key", "meta"}
_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?|1\d{9}(\d{3}){0,3}")
_INDEX = "/"
"""A table's first column, where it has no heading."""
_MOST_MODELS = 10
_ENOUGH_TO_REPEAT, _ENOUGH_FOR_COUNTS = 8, 50
_NEARLY_ALL = 0.9

Texts = list[str | None]


def scalar_fields(sample: list[Parsed], decoder: Decoder) -> dict[str, Texts]:
    """By location, the texts and integers that most of the sample has, with keys and headers."""
    found = {
        column.pointer: column.values
        for column in columns_of([each.document for each in sample])
        if column.pointer and not column.among_several
    }
    whole_key, parts = Location("key", decoder), Location("key:", decoder)
    found["key"] = [_at(whole_key, each) for each in sample]
    for column in columns_of([_at(parts, each) for each in sample])[1:]:
        found[f"key:{column.pointer}"] = column.values
        found.pop("key", None)
    for name in dict.fromkeys(name for each in sample for name, _ in each.headers or ()):
        found[f"header:{name}"] = [dict(each.headers or ()).get(name) for each in sample]
    texts = {place: list(map(_text, values)) for place, values in found.items()}
    return {place: own for place, own in texts.items() if 2 * own.count(None) <= len(own)}


def named_model(fields: dict[str, Texts], choices: Choices) -> str | None:
    """The field that says it names a model, if it tells of several."""
    if (chosen := choices.get("model")) is not None:
        return None if chosen == NONE else _required(chosen, "model", fields)
    places = [
        place
        for place, texts in fields.items()
        if 1 < len(set(texts) - {None}) <= _MOST_MODELS
        and (own := words(place.rpartition("/")[2])) <= _MODEL_WORDS | {"inferenceservicename"}
        and (words(place) & {"model", "inferenceservicename"})
        and own
    ]
    # Two fields that split the sample alike name the same models.
    splits = {tuple(map(fields[each].index, fields[each])): each for each in reversed(places)}
    if len(splits) > 1:
        rivals = [_model_rival(place, fields[place]) for place in places]
        raise RivalReadingsError("several fields may name the model", rivals)
    return next(iter(splits.values()), None)


def find_id(fields: dict[str, Texts], model: str | None, choices: Choices) -> str:
    if (chosen := choices.get("id")) is not None:
        return _required(chosen, "id", fields)
    usual = {
        place: texts
        for place, texts in fields.items()
        if place not in (model, _INDEX) and _mostly([each is not None for each in texts], 0.8)
    }
    models = fields[model] if model else None
    fitting = [place for place, texts in usual.items() if _may_be_id(place, texts, models)]
    named = [place for place in fitting if _is_named_id(place)]
    fitting = [p for p in fitting if p in named or not named or _is_beyond_chance(usual[p])]
    if any(map(_is_plainly_id, named)):
        fitting = [place for place in fitting if not words(place) & _PLUMBING]
    distinct = list(_without_copies(fitting, usual))
    if len(distinct) == 1:
        return distinct[0]
    if distinct:
        rivals = [_id_rival(place, usual[place]) for place in distinct]
        raise RivalReadingsError(
            "more than one field could be the ticket's id, which its label must repeat", rivals
        )
    if repeating := [place for place in usual if _is_named_id(place)]:
        rivals = [_id_rival(place, usual[place]) for place in repeating]
        raise RivalReadingsError("every field that could be the ticket's id repeats", rivals)
    if _INDEX in fields and _distinct_share(fields[_INDEX]) >= _NEARLY_ALL:
        raise TaxorouteError(
            "only the first column could hold the ids, and it has no heading, like the index that "
            "pandas and R write. If it holds the tickets' ids, give it the heading id. If it only "
            "counts the rows, add a column id"
        )
    raise TaxorouteError(
        Problem(
            "the outputs have no id: no field, key or header differs from each message to the "
            "next. Have the model send the ticket's id",
            ". If it is in the records' keys, which a file of values lacks, use ",
            Option("from-kafka"),
        )
    )


def refuse_unnamed_model(fields: dict[str, Texts], id_: str, model: str | None) -> None:
    """Where ids repeat, and a field of a few values tells the repeats apart, it may be a model."""
    ids = fields[id_]
    if model is not None or len(ids) < _ENOUGH_TO_REPEAT or _distinct_share(ids) > 0.75:
        return
    rivals = [
        _model_rival(place, texts)
        for place, texts in fields.items()
        if len(set(texts)) <= _MOST_MODELS and _distinct_share(ids, texts) > 0.99
    ]
    if rivals:
        rivals.append(Rival("one model, which answers a ticket several times", {"model": NONE}))
        raise RivalReadingsError(f"the ids at {id_} repeat, as if several models answered", rivals)


def refuse_parallel_ids(columns: list[Column], each: str, *, is_batch: bool) -> None:
    """A batch may have its ids in one list, and its predictions in the list at `each`.

    Unless that is known to be a batch, it may be one ticket's classes, beside their own ids.
    """
    predictions = next((own.values for own in columns if own.pointer == each), None)
    has_id = any(_is_plainly_id(own.pointer) and own.of_type(str, int) for own in columns)
    if predictions is None or (has_id and not is_batch):
        return
    for column in columns:
        beside = [
            ids
            for ids, own in zip(column.values, predictions, strict=True)
            if isinstance(ids, list) and isinstance(own, list) and len(ids) == len(own)
        ]
        texts = [_text(value) for ids in beside for value in ids]
        place = column.pointer.removesuffix("s")
        are_unique = len(texts) >= _ENOUGH_TO_REPEAT and _distinct_share(texts) >= _NEARLY_ALL
        if is_batch:
            is_id = _is_named_id(place) or (are_unique and _may_be_id(place, texts, None))
        else:
            is_id = are_unique and _is_plainly_id(place)
        if is_id and all(texts) and 2 * len(beside) > len(predictions):
            raise TaxorouteError(
                f"the ids are in the list {column.pointer}, beside the predictions in {each}, and "
                "a policy cannot pair two lists. Have the model put each id inside its "
                'prediction, as in [{"id": "t-1", "scores": …}], or send a message for each ticket'
            )


def has_row_per_class(fields: dict[str, Texts], classes: Mapping[int, str]) -> bool:
    """Whether an id comes again and again, each time with another of the rows' `classes`."""
    if len(classes) < _ENOUGH_TO_REPEAT or any(map(_is_unique_id, fields, fields.values())):
        return False
    ids = ([texts[row] for row in classes] for at, texts in fields.items() if _is_named_id(at))
    return any(
        0 < _distinct_share(own) <= 0.5 and _distinct_share(own, list(classes.values())) > 0.99
        for own in ids
    )


def _is_unique_id(place: str, texts: Texts) -> bool:
    return _is_plainly_id(place) and _distinct_share(texts) >= _NEARLY_ALL


def _at(location: Location, message: Parsed) -> Any:
    with suppress(BadMessageError):
        return location.get(message.document, message.key, message.headers)
    return None


def _text(value: Any) -> str | None:
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            value = value.decode()
    value = whole(value)
    text = id_text(value) if type(value) in (str, int) else ""
    return text if 0 < len(text) <= MAX_ID_LENGTH else None


def _required(place: str, key: str, fields: Collection[str]) -> str:
    if place not in fields:
        usual = ", ".join(list(fields)[:12]) or "none"
        raise TaxorouteError(
            Problem(
                f"most outputs have no text or integer at {place!r}",
                ", which ",
                Option("input", (f"{key}={place}",)),
                f" names. The places that have one: {usual}",
            )
        )
    return place


def _may_be_id(place: str, texts: Texts, models: Texts | None) -> bool:
    given = [text for text in texts if text is not None]
    share = _distinct_share(texts, models)
    if _is_plainly_id(place):  # A ticket may be answered again, as after a follow-up.
        return share >= 0.3
    if "model" in words(place):
        return False
    if not _is_named_id(place) and (
        not _mostly([text.split() == [text] for text in given], _NEARLY_ALL)
        or _mostly([bool(_TIME.fullmatch(text)) for text in given], _NEARLY_ALL)
    ):
        return False
    return share >= _NEARLY_ALL


def _is_beyond_chance(texts: Texts) -> bool:
    """In a small sample, a count or a word may well not repeat."""
    is_count = all(text is None or (text.isdigit() and len(text) < 6) for text in texts)
    if is_count:
        return len(texts) >= _ENOUGH_FOR_COUNTS and _distinct_share(texts) > 0.99
    return len(texts) >= _ENOUGH_TO_REPEAT


def _own_words(place: str) -> set[str]:
    return words(place.removeprefix("header:").rpartition("/")[2])


def _is_named_id(place: str) -> bool:
    own = _own_words(place)
    return bool(own & ID_WORDS or (own and own <= TICKET_WORDS))


def _is_plainly_id(place: str) -> bool:
    return place == "/id" or bool(_own_words(place) & ID_WORDS and words(place) & TICKET_WORDS)


def _without_copies(places: list[str], fields: dict[str, Texts]) -> Iterator[str]:
    """A key often repeats a field of its message."""
    for at, place in enumerate(places):
        pairs = (zip(fields[place], fields[other], strict=True) for other in places[:at])
        if not any(_mostly([a == b for a, b in each if a and b], 0.99) for each in pairs):
            yield place


def _distinct_share(texts: Texts, beside: Texts | None = None) -> float:
    pairs = [pair for pair in zip(texts, beside or texts, strict=True) if pair[0] is not None]
    return len(set(pairs)) / max(len(pairs), 1)


def _mostly(marks: list[bool], share: float) -> bool:
    return sum(marks) >= share * len(marks) or (len(marks) > 2 and marks.count(False) == 1)


def _id_rival(place: str, texts: Texts) -> Rival:
    given = [text for text in texts if text is not None]
    values = f"{len(set(given)):,} distinct in {len(given):,}, such as {reprlib.repr(given[0])}"
    return Rival(f"{place}: {values}", {"id": place})


def _model_rival(place: str, texts: Texts) -> Rival:
    names = (reprlib.repr(name) for name, _ in Counter(filter(None, texts)).most_common(4))
    return Rival(f"the model is at {place}: {', '.join(names)}", {"model": place})
