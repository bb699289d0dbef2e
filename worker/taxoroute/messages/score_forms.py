"""The forms in which model servers write scores, each read as classes and their values."""

import reprlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from itertools import islice
from typing import Any

from taxoroute.hierarchy.scores import MAX_SUM
from taxoroute.messages import remedies
from taxoroute.messages.fields import Pointer, as_index, is_number, position_reader, whole
from taxoroute.messages.rejects import BadMessageError, Reason
from taxoroute.policy import Model
from taxoroute.policy.forms import MAX_NAME_LENGTH
from taxoroute.prose import quoted

Listed = tuple[Collection[str], Collection[object]]

POSITION_PREFIX = "LABEL_"
"""Hugging Face's name for a position, where a model has no names for its classes."""

LISTS_OF_NAMES = ("labels", "classes", "names", "class_names", "displayNames")
"""The fields beside a vector in which model servers name its classes."""
HOLDERS_OF_SCORES = ("labels", "scores", "probabilities", "predictions")
"""The fields in which a prediction has scores of its own."""

_OF_A_SPARK_VECTOR = {"type", "size", "indices", "values"}
_MOST_FIELDS_SEARCHED = 30  # A flood of large, bad messages must not slow the router.
_ROUNDING = 0.005
_LARGEST_LIKELY_LOGIT = 50


class ScoreReader:
    """Reads one model's scores. Their values are passed on unchecked."""

    def __init__(self, model: Model, at: Pointer, others: Iterable[Pointer | None]) -> None:
        """`others` point at fields that are no scores, such as the id."""
        self._model, self.at, self.spec = model, at, model.spec.input
        self.names, self.prefix = model.names, self.spec.strip_prefix
        given = model.classes
        self.order = list(self._stripped(given)) if isinstance(given, list) else None
        self.order_at = Pointer(given) if isinstance(given, str) else None
        depth = len(at.steps)
        self.no_scores = {
            other.steps[depth]
            for other in (*others, self.order_at)
            if other and len(other.steps) > depth and other.steps[:depth] == at.steps
        }
        self.is_flat = not depth or bool(self.no_scores)
        self.listed = frozenset(self.order or ())
        self.names_beside = _object_around(at) if self.order else None
        """The object in which a message may have its own list of the classes."""
        self.id_field = (self.spec.id or "/id").rpartition("/")[2]
        self.needed_width = len(self.order or ()) if model.scale.kind == "logits" else 0

    @cached_property
    def as_position(self) -> Callable[[str], int | None]:
        return position_reader(self.names.exact, self.order or ())

    def read(self, document: Any) -> Listed:
        scores = self.at.get(document)
        if not isinstance(scores, dict | list) or not scores:
            raise BadMessageError(Reason.NO_SCORES, remedies.no_scores(document, self.at))
        order = self.order if self.order_at is None else self._sent_order(document)
        if isinstance(scores, list):
            if self.names_beside is not None and is_number(scores[0]):
                self._refuse_other_order(self.names_beside.get(document), scores)
            classes, values = self._read_list(scores, order)
        elif "values" in scores and self._is_spark_vector(scores):
            raise _invalid(remedies.spark_vector(scores, self.at))
        elif self.is_one_object(scores, order):
            classes, values = self._read_list([scores], order)
        else:
            scores = self._without_other_fields(scores, order) if self.is_flat else scores
            classes, values = self._named(self._stripped(scores), order), scores.values()
        if self._model.scale.kind == "logits" and order is not None and len(values) != len(order):
            raise BadMessageError(
                Reason.WRONG_LENGTH,
                f"there are {len(values)} logits for {len(order)} classes. A softmax needs them "
                f"all: send the whole vector, or {remedies.mend_kind(self._model)}",
            )
        return classes, values

    def is_one_object(self, scores: dict[str, Any], order: list[str] | None) -> bool:
        """Whether it holds one class and its score, and is no map from classes to scores."""
        return self.spec.class_field in scores and not self.classes_among(scores, order)

    def is_other_order(self, names: Any) -> bool:
        """Whether it lists just the policy's classes, and not in the policy's order."""
        if not isinstance(names, list) or len(names) != len(self.listed):
            return False
        if not all(type(name) is str for name in names):
            return False
        names = list(self._stripped(names))
        return names != self.order and self.listed == set(names)

    def _refuse_other_order(self, parent: Any, scores: list[Any]) -> None:
        assert self.names_beside is not None
        for field in LISTS_OF_NAMES if isinstance(parent, dict) else ():
            names = parent.get(field)
            if names and self.is_other_order(names) and not self._is_ranking(names, scores):
                at = f"{self.names_beside.text}/{field}"
                raise _invalid(remedies.other_order(at, names, self._model))

    def _is_ranking(self, names: list[str], scores: list[Any]) -> bool:
        """Names that are sorted by the scores, as the policy reads those, agree with it."""
        if len(scores) != len(names) or not all(map(is_number, scores)):
            return True  # It is rejected for that.
        by_name = dict(zip(self.order or (), scores, strict=True))
        ranked = [by_name[name] for name in self._stripped(names)]
        return ranked == sorted(ranked, reverse=True)

    def _refuse_predictions(self, entries: list[dict[str, Any]]) -> None:
        """An id alone may be the class's. With scores of its own, an entry is a prediction."""
        first, name = entries[0], str(entries[0][self.spec.class_field])
        if first[self.id_field] == entries[1].get(self.id_field):
            return
        for field in HOLDERS_OF_SCORES:
            own = first.get(field)
            if isinstance(own, list):
                own = [each.get(self.spec.class_field) for each in own if isinstance(each, dict)]
            if isinstance(own, dict | list) and len(own) > 1 and name in own:
                cause = (
                    f"the {len(entries)} entries at {self.at} have ids and scores of their own, "
                    "so each is a prediction"
                )
                raise BadMessageError(
                    Reason.SEVERAL_PREDICTIONS, remedies.several_predictions(cause)
                )

    def _is_spark_vector(self, fields: dict[str, Any]) -> bool:
        is_vector = isinstance(fields["values"], list) and fields.keys() <= _OF_A_SPARK_VECTOR
        return is_vector and "type" in fields and not self.names.knows("type")

    def _read_list(self, scores: list[Any], order: list[str] | None) -> Listed:
        """Of numbers, of [class, score] pairs, of objects or of Triton's texts."""
        if self.spec.preset == "triton" and isinstance(scores[0], str):
            pairs = [self._triton_pair(text, order) for text in scores]
            order = order if all(text.count(":") > 1 for text in scores) else None
        elif isinstance(scores[0], dict):
            pairs = [self._object_pair(entry) for entry in scores]
            if len(scores) > 1 and scores[0].get(self.id_field) is not None:
                self._refuse_predictions(scores)
        elif isinstance(scores[0], list):
            pairs = [self._pair(entry) for entry in scores]
        else:
            return self._positional(scores, order), scores
        classes, values = zip(*pairs, strict=True)
        return self._named(self._checked(classes), order), values

    def _without_other_fields(self, flat: dict[str, Any], order: list[str] | None) -> Any:
        """Beside flat scores, a number may be a time or a count, or a class that the tree lacks."""
        fields = flat.copy()
        for name in self.no_scores:
            fields.pop(name, None)
        if fields and not self.prefix and fields.keys() <= self.names.exact.keys():
            return fields
        scores = self.classes_among(fields, order)
        if not scores and self._has_a_class_for_a_value(fields):
            raise _invalid(remedies.no_field_is_a_class())
        numbers = {k: v for k, v in fields.items() if k not in scores and is_number(v)}
        if order is None and self._is_plain_map(flat, scores, numbers):
            return flat
        scores |= self._possible_scores(numbers, scores.values(), listed=order is not None)
        if not scores:
            raise BadMessageError(Reason.NO_SCORES, remedies.no_scores(flat, self.at))
        return scores

    def _has_a_class_for_a_value(self, fields: dict[str, Any]) -> bool:
        """Then a number beside it is that class's score, and no class of its own."""
        values = list(islice(fields.values(), _MOST_FIELDS_SEARCHED))
        texts = [each for each in values if isinstance(each, str) and len(each) <= MAX_NAME_LENGTH]
        return float in map(type, values) and any(map(self.names.knows, self._stripped(texts)))

    def _is_plain_map(
        self, flat: dict[str, Any], scores: dict[str, Any], numbers: dict[str, float]
    ) -> bool:
        """Whether the message is nothing but numbers that look alike, as its id is elsewhere."""
        kind = self._model.scale.kind
        if kind not in ("logits", "independent") or len(scores) + len(numbers) < len(flat):
            return False
        if kind == "independent":
            return all(0 <= number <= 1 for number in numbers.values())
        # An integer is more likely a count.
        return all(type(n) is float and abs(n) <= _LARGEST_LIKELY_LOGIT for n in numbers.values())

    def _possible_scores(
        self, numbers: dict[str, float], known: Iterable[Any], *, listed: bool
    ) -> dict[str, float]:
        scale = self._model.scale
        if scale.kind != "logits":
            shares = {name: scale.probability(number) for name, number in numbers.items()}
            shares = {name: share for name, share in shares.items() if 0 < share <= MAX_SUM}
            taken = sum(map(scale.probability, filter(is_number, known)))
            room = 1 + _ROUNDING - taken
            fitting = {name: share for name, share in shares.items() if share <= room}
            # What fits in the probability that is left changes no node's, whatever it is.
            if scale.every_node or sum(shares.values()) <= room:
                return {name: numbers[name] for name in shares}
            if scale.kind != "independent":
                return {name: numbers[name] for name in fitting if sum(fitting.values()) <= room}
            numbers = shares
        if numbers and not listed:
            raise _invalid(
                f"beside the scores are numbers that name no class: {quoted(numbers)}. With "
                f"`kind: {scale.kind}` a score changes all the others, so list the model's "
                f"classes in {remedies.key(self._model, 'classes')}"
            )
        return {}

    def classes_among(self, fields: dict[str, Any], order: list[str] | None) -> dict[str, Any]:
        listed, names = set(order or ()), self.names
        return {
            field: value
            for name, (field, value) in zip(self._stripped(fields), fields.items(), strict=True)
            if name in listed or names.knows(name) or (order and self.as_position(name) is not None)
        }

    def _named(self, classes: Collection[str], order: list[str] | None) -> Collection[str]:
        """Numbers are positions in `order`, unless they are names that it lists."""
        if order is None or None in map(self.as_position, classes):
            return classes
        positions = list(map(int, classes))
        listed = set() if self.prefix == POSITION_PREFIX else set(order).intersection(classes)
        if max(positions) >= len(order):
            if listed or all(map(self.names.knows, classes)):
                return classes
            raise self._past_the_end(max(positions), order)
        by_position = [order[position] for position in positions]
        if len(listed) == len(classes):
            return classes
        if len(classes) < len(order) and any(order[int(name)] != name for name in listed):
            raise BadMessageError(
                Reason.AMBIGUOUS_CLASS,
                f"{quoted(classes)} may be names or positions, since `classes` lists "
                f"{quoted(sorted(listed))} and not the rest. Send names, or the whole vector. "
                "If the model only sends positions, write each of `classes` as its path",
            )
        return by_position

    def _positional(self, scores: list[Any], order: list[str] | None) -> list[str]:
        if isinstance(scores[0], str):
            raise _invalid(remedies.texts_for_scores(scores))
        if order is not None and len(scores) == len(order):
            return order
        key = remedies.key(self._model, "classes")
        if order is None:
            raise _invalid(
                f"the scores are a list without names. Set {key} to the message's own list of "
                f"them, or else to the model's order: {remedies.SEE_INIT}"
            )
        raise BadMessageError(
            Reason.WRONG_LENGTH,
            f"there are {len(scores)} scores for {len(order)} classes. "
            f"Make {key} match the model, and send one prediction in each list",
        )

    def _sent_order(self, document: Any) -> list[str]:
        assert self.order_at is not None
        if not isinstance(classes := self.order_at.get(document), list):
            raise _invalid(
                f"there is no list of classes at {self.order_at}. "
                f"Send one, or mend {remedies.key(self._model, 'classes')}"
            )
        return self._checked(classes)

    def _checked(self, classes: Collection[Any]) -> list[str]:
        """A list of classes that came in a message."""
        if not set(map(type, classes)) <= {str, int}:
            classes = list(map(whole, classes))
            for name in classes:
                if type(name) not in (str, int):
                    raise _invalid(f"a class is {reprlib.repr(name)}. Send its name or its index")
        names = list(self._stripped(list(map(str, classes))))
        if len(set(names)) < len(names):
            # Several tokens of a language model, such as parts of a character, can read the same.
            tokens = self._model.scale.kind == "logprobs"
            for name, uses in Counter(names).items():
                if uses > 1 and (not tokens or self.names.knows(name)):
                    twice = f"the class {reprlib.repr(name)} is listed twice"
                    raise _invalid(f"{twice}. Send each class once")
        return names

    def _stripped(self, classes: Collection[str]) -> Collection[str]:
        return [name.removeprefix(self.prefix) for name in classes] if self.prefix else classes

    def _pair(self, entry: Any) -> tuple[Any, Any]:
        if not isinstance(entry, list) or len(entry) != 2 or type(entry[0]) not in (str, int):
            raise _invalid(
                f"{reprlib.repr(entry)} is no [class, score] pair. If it is a prediction, "
                f"the policy needs `input.each`: {remedies.SEE_INIT}"
            )
        return entry[0], entry[1]

    def _object_pair(self, entry: Any) -> tuple[Any, Any]:
        try:
            return entry[self.spec.class_field], entry[self.spec.score_field]
        except (KeyError, TypeError):
            raise _invalid(remedies.no_pair(entry, self._model)) from None

    def _triton_pair(self, text: Any, order: list[str] | None) -> tuple[str, float]:
        """Read `score:index:class`. A model without a label file leaves out the class."""
        try:
            score, index, *name = text.split(":", 2)
            number, position = float(score), int(index)
        except (AttributeError, ValueError):
            raise _invalid(
                f"{reprlib.repr(text)} is not 'score:index:class'. Ask Triton for a classification"
            ) from None
        if name or order is None:
            return (name[0] if name else index), number
        if not 0 <= position < len(order):
            raise self._past_the_end(position, order)
        return order[position], number

    def _past_the_end(self, position: int, order: list[str]) -> BadMessageError:
        return BadMessageError(
            Reason.WRONG_LENGTH,
            f"the class index {position} is past the {len(order)} classes. "
            f"Make {remedies.key(self._model, 'classes')} match the model",
        )


def _object_around(at: Pointer) -> Pointer | None:
    parts = at.text.split("/")
    while as_index(parts[-1]) is not None:
        parts.pop()
    return Pointer("/".join(parts[:-1])) if parts[1:] else None


def _invalid(detail: str) -> BadMessageError:
    return BadMessageError(Reason.INVALID_SCORES, detail)
