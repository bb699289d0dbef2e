"""Finding a sample's layout: try every candidate, keep what the evidence supports, or ask."""

import json
import re
import reprlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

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
    has_row_per_class,
    named_model,
    refuse_parallel_ids,
    refuse_unnamed_model,
    scalar_fields,
)
from taxoroute.inference.kinds import KIND_NAMES
from taxoroute.inference.naming import KnownClasses
from taxoroute.inference.objections import (
    classes_in_cells,
    refuse_odd_fields,
    refuse_other_names,
    refuse_sorted,
)
from taxoroute.inference.questions import (
    CHOICES,
    Choices,
)
from taxoroute.inference.readings import Reading, flat_policy, readings_of
from taxoroute.inference.rivalry import choose, confirm, passed_over
from taxoroute.messages import Decoder, Records, read_outputs
from taxoroute.messages.fields import header
from taxoroute.messages.layout import ID_AND_SCORES, is_request
from taxoroute.messages.remedies import scores_in_text
from taxoroute.policy import DEFAULT_MODEL, Document
from taxoroute.policy.layout_spec import InputSpec
from taxoroute.prose import counted, listed

_QUOTED_FRACTION = re.compile(r'"-?0\.\d+"')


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
        said = {text for own in self.fields.values() for text in own if text}
        for candidate in candidates(self.columns, known.knows):
            for reading in readings_of(candidate, self.sample, known, models, said, kind):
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


def find_layout(
    records: Records, known: KnownClasses, choices: Choices, *, is_table: bool = False
) -> FoundLayout:
    """Raises `RivalReadingsError` where several fit, and a `TaxorouteError` where none does."""
    _check_choices(choices)
    records = head(records)
    if not (messages := parsed(records)):
        raise _nothing_parsed(records)
    whole = _Predictions(messages, None, records.decoder)
    lists = [_Predictions(messages, each, records.decoder) for each in batches(whole.columns)]
    by_each = {each.each: each for each in (whole, *lists)}
    readings = [found for each in by_each.values() for found in each.readings(known, choices)]
    if is_table:
        readings = _of_columns(readings, whole)
    if not readings:
        raise _no_scores(whole, choices)
    reading = choose(readings, {each.each: each.own_ids() for each in lists}, choices)
    predictions = by_each[reading.keys.get("each")]
    if "id" not in choices and not (predictions.each is not None and predictions.own_ids()):
        outermost = reading.keys.get("each", reading.keys["scores"].partition("/0")[0])
        refuse_parallel_ids(whole.columns, outermost, is_batch=predictions.each is not None)
    refuse_sorted(reading)
    refuse_other_names(reading, known)
    refuse_odd_fields(reading, predictions.columns, is_table=is_table)
    confirm(reading, known, choices, len(messages))
    if "model" not in choices and _is_long(reading, predictions):
        raise classes_in_cells(reading, is_table=False, is_long=True)

    fields = _beside_scores(predictions.fields, reading)
    keys, model = dict(reading.keys), named_model(fields, choices)
    if _is_logged(records) and "preset" not in keys:
        keys["preset"] = "kserve-logger"
        choices = {"id": "header:ce_id", **choices} if "header:ce_id" in fields else choices
    ids = _as_ids(fields, predictions, reading)
    # A message without scores, such as an error, says nothing of the ids.
    id_ = find_id(
        {at: [own[row] for row in reading.best] for at, own in ids.items()}, model, choices
    )
    if "model" not in choices:
        refuse_unnamed_model(ids, id_, model)
    names = Counter(filter(None, fields[model])) if model else Counter[str]()
    answers = set(zip(fields[id_], fields[model] if model else fields[id_], strict=True))
    return FoundLayout(
        reading,
        _without_defaults(_by_element(keys | {"id": id_, "model": model})),
        id_,
        [name for name, _ in names.most_common()],
        answer_twice=len(answers) > len(set(fields[id_])),
        passed_over=passed_over(reading, readings),
    )


def _check_choices(choices: Choices) -> None:
    if unknown := [key for key in choices if key not in CHOICES]:
        raise TaxorouteError(f"{unknown[0]!r} cannot be chosen. Use one of {', '.join(CHOICES)}")
    if choices.get("kind", "logits") not in KIND_NAMES:
        kinds = ", ".join(KIND_NAMES)
        raise TaxorouteError(f"{choices['kind']!r} is no kind of scores. Use one of {kinds}")


def _of_columns(readings: list[Reading], table: _Predictions) -> list[Reading]:
    """A table is read only by a column for each class."""
    flat = [each for each in readings if each.is_flat]
    best = [each for each in readings if each.form is ScoreForm.BEST]
    if best:
        first = max(best, key=lambda each: (not each.doubt, each.is_known))
        headings = tuple(first.classes[:100])
        if not any(
            first.doubt
            or each.is_whole
            or each.is_known
            or any(f.endswith(headings) for f in each.fields)
            for each in flat
            if not each.is_sorted
        ):
            raise classes_in_cells(first, is_table=True, is_long=_is_long(first, table))
    return flat


def _is_long(reading: Reading, predictions: _Predictions) -> bool:
    classes = {at: best.name for at, best in reading.best.items()}
    return reading.form is ScoreForm.BEST and has_row_per_class(predictions.fields, classes)


def _beside_scores(fields: dict[str, Texts], reading: Reading) -> dict[str, Texts]:
    """Without the fields that the scores are made of."""
    keys, at = reading.keys, reading.keys["scores"]
    if reading.form is ScoreForm.BEST:
        own = [keys["class_field"], keys["score_field"]]
    elif reading.is_flat:
        own = list(reading.fields)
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
