"""Finding a sample's layout: try every candidate, keep what the evidence supports, or ask."""

import json
import re
import reprlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import Kind
from taxoroute.inference.candidates import ScoreForm, batches, candidates
from taxoroute.inference.columns import (
    ID_WORDS,
    Parsed,
    columns_of,
    elements,
    escaped,
    head,
    parsed,
    words,
)
from taxoroute.inference.identity import (
    Texts,
    find_id,
    named_model,
    refuse_unnamed_model,
    scalar_fields,
)
from taxoroute.inference.kinds import KIND_NAMES
from taxoroute.inference.questions import CHOICES, NONE, Choices, Rival, RivalReadingsError
from taxoroute.inference.readings import KnownClasses, Reading, flat_policy, readings_of
from taxoroute.messages import Decoder, Records, read_outputs
from taxoroute.messages.fields import header
from taxoroute.messages.layout import ID_AND_SCORES, is_request
from taxoroute.messages.remedies import scores_in_text
from taxoroute.policy import DEFAULT_MODEL, Document
from taxoroute.policy.layout_spec import InputSpec
from taxoroute.problems import Option, Problem
from taxoroute.prose import counted, listed, percent

_FEWEST_READ = 0.8
_QUOTED_FRACTION = re.compile(r'"-?0\.\d+"')
_READING_KEYS = ("each", "scores", "classes", "class_field", "score_field", "kind")


@dataclass(frozen=True)
class FoundLayout:
    reading: Reading
    input: Document
    """The policy's `input`, without the keys that are at their defaults."""
    id: str
    models: list[str]
    """The commonest first. Empty unless `input.model` is set."""
    answer_twice: bool
    """Whether several models answer the same tickets."""
    passed_over: list[Reading]
    """Other numbers that could be read as scores, with less evidence."""


class _Predictions:
    """The messages, or the elements of one of their lists."""

    def __init__(self, messages: list[Parsed], each: str | None, decoder: Decoder) -> None:
        self.each, self.sample = each, elements(messages, each)
        self.columns = columns_of([message.document for message in self.sample])
        self.fields = scalar_fields(self.sample, decoder)

    def readings(self, known: KnownClasses, choices: Choices) -> Iterator[Reading]:
        try:
            texts = self.fields.get(named_model(self.fields, choices) or "")
        except TaxorouteError:  # It is asked again, if these turn out to be the predictions.
            texts = None
        models = [text or DEFAULT_MODEL for text in texts or [None] * len(self.sample)]
        kind = cast(Kind | None, choices.get("kind"))
        for candidate in candidates(self.columns, known.knows):
            for reading in readings_of(candidate, self.sample, known, models, kind):
                if self.each is not None:
                    reading.keys["each"] = self.each
                yield reading

    def own_ids(self) -> list[Texts]:
        """The fields by which each element may be a ticket of its own."""
        return [
            texts
            for place, texts in self.fields.items()
            if place.startswith("/") and words(place) & ID_WORDS
            if len(set(texts)) >= 0.9 * len(texts)
        ]


def find_layout(records: Records, known: KnownClasses, choices: Choices) -> FoundLayout:
    """Raises `RivalReadingsError` where several fit, and a `TaxorouteError` where none does."""
    _check_choices(choices)
    records = head(records)
    if not (messages := parsed(records)):
        raise _nothing_parsed(records)
    whole = _Predictions(messages, None, records.decoder)
    lists = [_Predictions(messages, each, records.decoder) for each in batches(whole.columns)]
    by_each = {each.each: each for each in (whole, *lists)}
    readings = [found for each in by_each.values() for found in each.readings(known, choices)]
    if not readings:
        raise _no_scores(whole, choices)
    reading, passed_over = _choose(readings, by_each, known, choices)

    predictions = by_each[reading.keys.get("each")]
    fields = _beside_scores(predictions.fields, reading)
    keys, model = dict(reading.keys), named_model(fields, choices)
    if _is_logged(records) and "preset" not in keys:
        keys["preset"] = "kserve-logger"
        choices = {"id": "header:ce_id", **choices} if "header:ce_id" in fields else choices
    id_ = find_id(_as_ids(fields, predictions, reading), model, choices)
    if "model" not in choices:
        refuse_unnamed_model(_as_ids(fields, predictions, reading), id_, model)
    names = Counter(filter(None, fields[model])) if model else Counter[str]()
    answers = set(zip(fields[id_], fields[model] if model else fields[id_], strict=True))
    return FoundLayout(
        reading,
        _without_defaults(_by_element(keys | {"id": id_, "model": model})),
        id_,
        [name for name, _ in names.most_common()],
        answer_twice=len(answers) > len(set(fields[id_])),
        passed_over=passed_over,
    )


def _check_choices(choices: Choices) -> None:
    if unknown := [key for key in choices if key not in CHOICES]:
        raise TaxorouteError(f"{unknown[0]!r} cannot be chosen. Use one of {', '.join(CHOICES)}")
    if choices.get("kind", "logits") not in KIND_NAMES:
        kinds = ", ".join(KIND_NAMES)
        raise TaxorouteError(f"{choices['kind']!r} is no kind of scores. Use one of {kinds}")


def _choose(
    readings: list[Reading],
    by_each: dict[str | None, _Predictions],
    known: KnownClasses,
    choices: Choices,
) -> tuple[Reading, list[Reading]]:
    """The one reading that the evidence leaves, and the other sound ones that it beat."""
    chosen = [each for each in readings if _is_chosen(each, choices)]
    if not chosen:
        sound = _strongest(readings, by_each)
        raise RivalReadingsError("what was chosen reads no scores in this sample", _rivals(sound))
    left = _strongest(chosen, by_each)
    if left[1:]:
        raise RivalReadingsError("the scores can be read in more than one way", _rivals(left))
    [reading] = left
    if reading.lacks_names:
        raise _no_names(reading, known)
    doubt = reading.doubt
    if reading.share < _FEWEST_READ and len(by_each[None].sample) > 4:
        doubt = f"they are in only {percent(reading.share)} of the messages"
    is_flat = reading.form is ScoreForm.MAP and not reading.keys["scores"]
    if is_flat and not (reading.is_whole or reading.is_known or "strip_prefix" in reading.keys):
        doubt = "they add up to no whole, so only a list of the classes can tell them from others"
    if known.knows and not reading.is_known:
        doubt = "their classes are not the ones that were given"
    if doubt and "scores" not in choices:
        raise RivalReadingsError(f"these numbers may be no scores: {doubt}", _rivals(left))
    others = {
        each.keys["scores"]: each
        for each in readings
        if not each.doubt and not each.lacks_names and not set(each.classes) & set(reading.classes)
        if each.keys["scores"] != reading.keys["scores"] and "each" not in each.keys
    }
    return reading, list(others.values())


def _strongest(readings: list[Reading], by_each: dict[str | None, _Predictions]) -> list[Reading]:
    left = [each for each in readings if not each.doubt] or readings
    left = [each for each in left if each.is_known] or left
    if any(each.is_whole and not each.lacks_names for each in left):  # as beside an embedding
        left = [each for each in left if each.is_whole or not each.lacks_names]
    left = [
        one for one in left if not any(_loses_on_batches(one, other, by_each) for other in left)
    ] or left
    left.sort(key=_merit, reverse=True)
    kept: list[Reading] = []
    for reading in left:
        if not any(_repeats(reading, better) for better in kept):
            kept.append(reading)
    return kept


def _merit(reading: Reading) -> tuple[Any, ...]:
    return (
        reading.is_whole,
        round(reading.width),
        not reading.lacks_names,
        isinstance(reading.keys.get("classes"), str),
        not all(name.isdigit() for name in reading.classes),
        reading.keys["kind"] == "probabilities",
        round(reading.share, 1),
        -len(reading.keys["scores"]),
    )


def _repeats(reading: Reading, better: Reading) -> bool:
    """Whether it says nothing but what the better one does, as logits beside their softmax do."""
    keys, other = reading.keys, better.keys
    if keys.get("each") != other.get("each"):
        return False
    pairs = [(own, better.best[at]) for at, own in reading.best.items() if at in better.best]
    if len(pairs) < 0.9 * len(reading.best):
        return False
    is_same_list = keys["scores"] == other["scores"] and better.form is ScoreForm.VECTOR
    own_names = [isinstance(each.get("classes"), str) for each in (keys, other)]
    if is_same_list and own_names == [False, True] and (better.is_ranked or reading.lacks_names):
        return True  # Scores that are sorted can be in no fixed order.
    names = {(own.name, theirs.name) for own, theirs in pairs}
    are_numbered = reading.lacks_names or better.lacks_names
    are_numbered |= any(all(map(str.isdigit, each.classes)) for each in (reading, better))
    if are_numbered:  # Numbers may stand for the names, one for one.
        is_alike = len(names) == len(dict(names)) == len({theirs for _, theirs in names})
    else:
        is_alike = sum(own.name == theirs.name for own, theirs in pairs) >= 0.98 * len(pairs)
    is_equal = sum(abs(a.probability - b.probability) < 0.011 for a, b in pairs) >= 0.9 * len(pairs)
    is_rawer = better.is_whole and not reading.is_whole and keys["scores"] != other["scores"]
    return is_alike and (is_equal or (is_rawer and reading.width == better.width))


def _loses_on_batches(
    one: Reading, other: Reading, by_each: dict[str | None, _Predictions]
) -> bool:
    """A list may hold one ticket's classes, or the predictions of several tickets."""
    batch, single = (one, other) if "each" in one.keys else (other, one)
    each = batch.keys.get("each")
    if each is None or "each" in single.keys:
        return False
    own_ids = by_each[each].own_ids()
    if single.keys["scores"].startswith(f"{each}/"):  # It reads one element, and loses the rest.
        if own_ids or single.share < batch.share - 0.02:
            return one is single
        return one is batch and single.is_whole and not batch.is_whole  # such as two tensors
    if single.keys["scores"] != each:
        return False
    outnumber = any(len(set(ids)) > len(single.classes) for ids in own_ids)
    is_batch = batch.form is not ScoreForm.BEST or (outnumber and not single.is_whole)
    may_be_batch = bool(own_ids) and single.keys["kind"] == "independent"
    return one is single if is_batch else one is batch and not may_be_batch


def _choice(reading: Reading, key: str) -> str:
    value = reading.keys.get(key)
    return value if isinstance(value, str) else NONE


def _is_chosen(reading: Reading, choices: Choices) -> bool:
    return all(_choice(reading, key) == choices[key] for key in _READING_KEYS if key in choices)


def _rivals(readings: list[Reading]) -> list[Rival]:
    """Each with as few choices as tell it from the others."""
    rivals = []
    for reading in readings:
        chosen = {"scores": reading.keys["scores"]}
        if "each" in reading.keys:
            chosen = {"each": reading.keys["each"], **chosen}
        if reading.form is ScoreForm.BEST:  # Other pairs of fields lie at the same place.
            chosen |= {key: reading.keys[key] for key in ("class_field", "score_field")}
        for key in _READING_KEYS:
            alike = [each for each in readings if _is_chosen(each, chosen)]
            if any(_choice(each, key) != _choice(reading, key) for each in alike):
                chosen[key] = _choice(reading, key)
        rivals.append(Rival(str(reading), chosen))
    return rivals


def _beside_scores(fields: dict[str, Texts], reading: Reading) -> dict[str, Texts]:
    """Without the fields that the scores are made of."""
    keys, at = reading.keys, reading.keys["scores"]
    if reading.form is ScoreForm.BEST:
        own = [keys["class_field"], keys["score_field"]]
    elif reading.form is ScoreForm.MAP and not at:
        own = [keys.get("strip_prefix", "") + name for name in reading.classes]
    else:
        return {place: texts for place, texts in fields.items() if not place.startswith(f"{at}/")}
    taken = {f"{at}/{escaped(name)}" for name in own}
    return {place: texts for place, texts in fields.items() if place not in taken}


def _as_ids(
    fields: dict[str, Texts], predictions: _Predictions, reading: Reading
) -> dict[str, Texts]:
    """An element without an id gets its record's, with its place in the list."""
    if "each" not in reading.keys or predictions.own_ids():
        return fields
    rows = [each.row for each in predictions.sample]
    firsts = {row: at for at, row in reversed(list(enumerate(rows)))}
    return {
        place: texts
        if place.startswith("/")
        else [text and f"{text}:{at - firsts[rows[at]]}" for at, text in enumerate(texts)]
        for place, texts in fields.items()
    }


def _by_element(keys: Document) -> Document:
    """A list of one prediction with its own id may hold several tomorrow."""
    each, found, _ = keys["id"].partition("/0/")
    pointers = {
        key: keys[key]
        for key in ("id", "scores", "classes", "model")
        if isinstance(keys.get(key), str) and keys[key][:1] in ("", "/")
    }
    if not found or "each" in keys or "id" not in pointers:
        return keys
    if not all(f"{pointer}/".startswith(f"{each}/0/") for pointer in pointers.values()):
        return keys
    return keys | {"each": each} | {k: v.removeprefix(f"{each}/0") for k, v in pointers.items()}


def _is_logged(records: Records) -> bool:
    kinds = (header(headers, "ce_type") or b"" for headers in records.headers)
    return any(kind.startswith(b"org.kubeflow.serving.inference.") for kind in kinds)


def _without_defaults(keys: Document) -> Document:
    defaults = InputSpec().model_dump()
    defaults["id"], defaults["scores"] = ID_AND_SCORES[keys.get("preset")]
    if keys.get("preset") and "each" in keys:
        del defaults["scores"]
    order = [key for key in InputSpec.model_fields if keys.get(key) is not None]
    return {key: keys[key] for key in order if keys[key] != defaults.get(key)}


def _nothing_parsed(records: Records) -> TaxorouteError:
    if not records.values:
        return TaxorouteError("there are no outputs to learn from. Have the model send some first")
    if all(map(is_request, records.headers)):
        return TaxorouteError(
            "the sample holds only KServe's requests. Have its logger send the responses too"
        )
    [first, *_] = read_outputs(flat_policy(["class"]), records).rejects
    total = counted(len(records.values), "message")
    return TaxorouteError(f"none of {total} can be decoded. In the first, {first.detail}")


def _no_scores(whole: _Predictions, choices: Choices) -> TaxorouteError:
    firsts = {each.pointer: texts[0] for each in whole.columns if (texts := each.of_type(str))}
    if remedies := {at: remedy for at, text in firsts.items() if (remedy := scores_in_text(text))}:
        seen = (f"{at or 'the message'} is {reprlib.repr(firsts[at])}" for at in remedies)
        return TaxorouteError(
            f"found no scores, but {listed(seen, 3)}. {next(iter(remedies.values()))}"
        )
    if quoted := _QUOTED_FRACTION.search(json.dumps(whole.sample[0].document)):
        return TaxorouteError(
            f"found no scores, but texts such as {quoted[0]}. Send numbers, without quotes"
        )
    kind = KIND_NAMES[cast(Kind, choices["kind"])] if "kind" in choices else "scores"
    return TaxorouteError(
        f"found no {kind} that most of the messages have. The first is "
        f"{reprlib.repr(whole.sample[0].document)}. Have the model send a number for each class, "
        'as in {"id": "t-1", "probabilities": {"Refund": 0.9, "Late": 0.1}}'
    )


def _no_names(reading: Reading, known: KnownClasses) -> TaxorouteError:
    cause = f"found {reading}"
    if known.order:
        cause += f", but the list of classes has {len(known.order):,}"
    return TaxorouteError(
        Problem(
            cause,
            ". Give their names in the model's order, one a line, with ",
            Option("classes", ("FILE",)),
        )
    )
