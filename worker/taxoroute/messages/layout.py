"""Reading outputs in any layout that a policy's `input` describes, one message at a time."""

import reprlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from taxoroute.hierarchy import Scores
from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.hierarchy.scores import stack
from taxoroute.messages import remedies
from taxoroute.messages.encodings import JSON_ONLY, Decoder, JsonValue, parse_value
from taxoroute.messages.fields import (
    Forwarding,
    Location,
    Pointer,
    header,
    member,
    members,
)
from taxoroute.messages.framing import Headers
from taxoroute.messages.ids import Id, id_text, identifier, read_id
from taxoroute.messages.matching import Matcher
from taxoroute.messages.records import Records
from taxoroute.messages.rejects import BadMessageError, Reason, Reject
from taxoroute.messages.score_forms import Listed, ScoreReader
from taxoroute.policy import DEFAULT_MODEL, Model, Policy

ID_AND_SCORES = {
    None: ("/id", "/probabilities"),
    "kserve-logger": ("header:ce_id", "/predictions/0"),
    "triton": ("/id", "/outputs/0/data"),
}
_KSERVE_REQUEST = b"org.kubeflow.serving.inference.request"
LISTS_OF_PREDICTIONS = ("predictions", "results")


@dataclass
class Predictions:
    """Columns with an entry for each prediction. A record may hold several."""

    rows: Sequence[int] = ()
    ids: list[Id] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    bodies: list[bytes] = field(default_factory=list)
    classes: Sequence[Collection[str]] = ()
    values: Sequence[Collection[object]] | Floats = ()
    matrices: list[tuple[Ints, Scores]] = field(default_factory=list)
    """The same scores by width, each with its positions in these columns."""
    pointed: Sequence[Sequence[Any]] = ()
    """A column for each pointer that overrides read. None stands for a missing field."""

    def stacks(self, policy: Policy) -> Iterator[tuple[str, Ints, Scores]]:
        """The scores by series and width: a model's name, positions in these columns, a matrix."""
        for positions, scores in self.matrices:
            whole = len(positions) == len(self.models)
            models = self.models if whole else [self.models[at] for at in positions.tolist()]
            for rows in _positions_by_series(models, policy):
                own = scores if len(rows) == len(models) else scores.take(rows)
                yield models[rows[0]], positions[rows], own


def all_alike(names: Sequence[str]) -> bool:
    return bool(names) and names.count(names[0]) == len(names)


def _positions_by_series(models: list[str], policy: Policy) -> list[Ints]:
    """Undeclared models are all decided alike, so they stay together however many there are."""
    if all_alike(models):
        return [np.arange(len(models))]
    declared = {name: number for number, name in enumerate(policy.models)}
    numbers = np.fromiter(map(declared.get, models, repeat(len(declared))), np.intp, len(models))
    return [np.flatnonzero(numbers == number) for number in np.bincount(numbers).nonzero()[0]]


class _Prediction(NamedTuple):
    id: Id
    model: str
    body: bytes
    classes: Collection[str]
    scores: Collection[object]
    pointed: list[Any]


class Layout:
    def __init__(self, policy: Policy, decoder: Decoder = JSON_ONLY) -> None:
        self._policy = policy
        self._spec = spec = policy.spec.input
        id_source, scores = ID_AND_SCORES[spec.preset]
        if spec.preset == "kserve-logger" and spec.each is not None:
            scores = ""
        self.id = Location(id_source if spec.id is None else spec.id, decoder)
        self.scores = Pointer(scores if spec.scores is None else spec.scores)
        self.model = None if spec.model is None else Location(spec.model, decoder)
        self.each = None if spec.each is None else Pointer(spec.each)
        self.forwarding = Forwarding(policy.spec.forward)
        self.matcher = Matcher(policy, decoder)
        self._readers: dict[Model, ScoreReader] = {}
        self._stand_ins: dict[Model, Model] = {}

    def requests_among(self, records: Records) -> list[int]:
        """The rows in which KServe's logger tells of a request, and so of no output."""
        if self._spec.preset != "kserve-logger":
            return []
        kinds = map(header, records.headers, repeat("ce_type"))
        return [row for row, kind in enumerate(kinds) if kind == _KSERVE_REQUEST]

    def read(
        self, records: Records, values: Sequence[JsonValue], rows: Iterable[int]
    ) -> tuple[Predictions, list[Reject], int]:
        """Give the predictions in these rows, the rejects, and how many rows were no outputs."""
        found: list[tuple[Any, ...]] = []
        rejects, skipped, requests = [], 0, set(self.requests_among(records))
        for row in rows:
            if row in requests:
                skipped += 1
                continue
            try:
                predictions = self._read_record(
                    values[row], records.keys[row], records.headers[row]
                )
                found += [(row, *prediction) for prediction in predictions]
            except BadMessageError as error:
                if error.reason == Reason.EMPTY and self._spec.skip_empty:
                    skipped += 1
                else:
                    rejects.append(error.at(row))
            except RecursionError:
                detail = "the message is nested too deeply to copy from. Nest it less deeply"
                rejects.append(Reject(row, Reason.INVALID_JSON, detail))
        if not found:
            return Predictions(), rejects, skipped
        columns: list[Any] = list(map(list, zip(*found, strict=True)))
        read = Predictions(*columns[:-1])
        read.matrices = stack(read.classes, list(read.values), self._policy.names)
        read.pointed = list(zip(*columns[-1], strict=True))
        return read, rejects, skipped

    def model_name(self, document: Any, key: bytes | None, headers: Headers | None) -> str:
        named = None if self.model is None else self.model.get(document, key, headers)
        if named in (None, "", b""):
            return DEFAULT_MODEL
        return str(identifier(named, "model", Reason.INVALID_MODEL))

    def _read_record(
        self, value: JsonValue, key: bytes | None, headers: Headers | None
    ) -> list[_Prediction]:
        document, text = parse_value(value, headers)
        if self.each is None:
            return [self._read_prediction(document, text, key, headers)]
        elements = self.each.get(document)
        if not isinstance(elements, list) or not elements:
            raise BadMessageError(
                Reason.NO_SCORES,
                f"there is no list of predictions at {self.each}. Send one, or mend `input.each`",
            )
        predictions = []
        for index, element_text in enumerate(members(self.each.cut(text) or b"[]")):
            element = elements[index]
            try:
                found = self._read_prediction(element, bytes(element_text), key, headers)
            except BadMessageError as error:
                raise BadMessageError(error.reason, f"element {index}: {error}") from None
            if len(elements) > 1 and self.id.get(element, None, None) is None:
                found = found._replace(
                    id=f"{id_text(found.id)}:{index}"
                )  # the record's id is all of theirs
            predictions.append(found)
        return predictions

    def _read_prediction(
        self, document: Any, text: bytes, key: bytes | None, headers: Headers | None
    ) -> _Prediction:
        model = self.model_name(document, key, headers)
        own = self._policy.model(model)
        self._refuse_several(document)
        id_ = read_id(self.id, document, key, headers)
        listed = self._reader(own).read(document)
        pointed = [pointer.value(document) for pointer in self.matcher.pointers]
        return _Prediction(id_, model, self.forwarding.body(text), *listed, pointed)

    def read_scores(self, document: Any, model: str) -> Listed:
        """Of one prediction, whatever its id is."""
        self._refuse_several(document)
        return self._reader(self._policy.model(model)).read(document)

    def score_reader(self, name: str) -> ScoreReader:
        """One for all models whose scores are read alike. Its errors may name another of them."""
        own = self._policy.model(name)
        if own not in self._stand_ins:
            like = (each for each in self._stand_ins.values() if _reading(each) == _reading(own))
            self._stand_ins[own] = next(like, own)
        return self._reader(self._stand_ins[own])

    def _reader(self, model: Model) -> ScoreReader:
        if model not in self._readers:
            others = (self.id.pointer, self.model.pointer if self.model else None)
            self._readers[model] = ScoreReader(model, self.scores, others)
        return self._readers[model]

    def _refuse_several(self, document: Any) -> None:
        """Routing only the first prediction of a message would lose the others unseen."""
        if len(self.scores.steps) < 2 and isinstance(document, dict) and "shape" not in document:
            return
        parent = None
        for step in self.scores.steps:
            if (
                isinstance(document, list)
                and len(document) > 1
                and _are_predictions(parent, document)
            ):
                cause = f"{self.scores} reads one of {len(document)} predictions"
                raise BadMessageError(
                    Reason.SEVERAL_PREDICTIONS, remedies.several_predictions(cause)
                )
            shape = member(document, "shape") if step == "data" else None
            if is_batch_shape(shape):
                raise BadMessageError(
                    Reason.SEVERAL_PREDICTIONS,
                    f"the tensor at {self.scores} has the shape {reprlib.repr(shape)}, a batch. "
                    "Send one row a message, or a list of rows for `input.each`",
                )
            parent, document = step, member(document, step)


layout_of = lru_cache(maxsize=4)(Layout)


def is_request(headers: Headers | None) -> bool:
    return header(headers, "ce_type") == _KSERVE_REQUEST


def is_batch_shape(shape: Any) -> bool:
    return isinstance(shape, list) and len(shape) > 1 and shape[0] != 1


def _reading(model: Model) -> object:
    return model.classes, model.scale


def _are_predictions(name: str | None, elements: list[Any]) -> bool:
    """Known by their list's name, or by being rows that are alike, unlike [classes, scores]."""
    if name in LISTS_OF_PREDICTIONS:
        return True
    rows = name is None or all(isinstance(each, list) for each in elements)
    forms = {(type(each), isinstance(member(each, "0"), str)) for each in elements}
    return rows and len(forms) == 1
