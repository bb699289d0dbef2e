"""Write a table's row as the record that the policy expects, so that it can also be sent."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from taxoroute.messages import Headers
from taxoroute.messages.fields import Location, Pointer
from taxoroute.messages.layout import Layout
from taxoroute.policy import DEFAULT_MODEL, Policy


class Record(NamedTuple):
    value: bytes
    key: bytes | None
    headers: Headers | None


class _Draft:
    """Puts values where `Location.get` will find them."""

    def __init__(self, document: Any) -> None:
        self.document = document
        self._key: bytes | None = None
        self._headers: Headers = []

    def put(self, pointer: Pointer, value: Any) -> None:
        parent = holder = {"": self.document}
        *above, last = "", *pointer.steps
        for step in above:  # a pointer reads the key "0" of a map as it reads a list's first item
            if not isinstance(parent.get(step), dict):
                parent[step] = {}
            parent = parent[step]
        beside = isinstance(value, dict) and isinstance(parent.get(last), dict)
        parent[last] = parent[last] | value if beside else value
        self.document = holder[""]

    def put_text(self, source: Location, text: str) -> None:
        if text:
            self.put_value(source, text)

    def put_value(self, source: Location, value: Any) -> None:
        """For a whole key or a header, it must be text."""
        if source.pointer is not None:
            self.put(source.pointer, value)
        elif source.key_pointer is not None:
            key = _Draft(orjson.loads(self._key or b"{}"))
            key.put(source.key_pointer, value)
            self._key = orjson.dumps(key.document)
        elif source.text == "key":
            self._key = value.encode()
        else:
            self._headers.append((source.text.removeprefix("header:"), value.encode()))

    def record(self) -> Record:
        return Record(orjson.dumps(self.document), self._key, self._headers or None)


class RowMessages:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.layout = Layout(policy)
        # A column `id` that was not chosen must not stand in where the chosen one is empty.
        self._own_fields = {field.text for field in (self.layout.id, self.layout.model) if field}
        labels = policy.spec.labels
        self.label_id, self.label_source = Location(labels.id), Location(labels.source)
        self.label_class = Pointer(labels.label)

    def output(
        self,
        id_: str,
        model: str,
        scores: dict[str, Any],
        others: dict[str, str],
        pointed: Iterable[tuple[Location, Any]] = (),
    ) -> Record:
        """`pointed` has the fields that overrides read."""
        draft = _Draft({})
        draft.put_text(self.layout.id, id_)
        classes = self._policy.model(model or DEFAULT_MODEL).classes
        if isinstance(classes, str):
            draft.put(Pointer(classes), list(scores))
        draft.put(self.layout.scores, list(scores.values()) if isinstance(classes, str) else scores)
        if self.layout.model is not None:
            draft.put_text(self.layout.model, model)
        for field, value in pointed:
            draft.put_value(field, value)
        if self.layout.scores.steps:  # else the message is nothing but scores
            draft.document |= {
                name: text
                for name, text in others.items()
                if name not in draft.document and f"/{name}" not in self._own_fields
            }
        if (each := self._policy.spec.input.each) is not None:
            element, draft.document = draft.document, {}
            draft.put(Pointer(each), [element])
        return draft.record()

    def label(self, id_: str, name: str, source: str) -> Record:
        draft = _Draft({})
        draft.put_text(self.label_id, id_)
        draft.put(self.label_class, name or None)
        draft.put_text(self.label_source, source)
        return draft.record()
