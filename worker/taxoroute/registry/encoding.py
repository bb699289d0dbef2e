"""Records in Schema Registry framing, as JSON. Each schema is looked up once a topic."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat
from typing import NamedTuple

import orjson

from taxoroute.messages.framing import (
    Headers,
    Part,
    SchemaId,
    TopicHeaders,
    refuse_foreign,
    schema_named,
    split_frame,
    split_frames,
)
from taxoroute.messages.packed import Packed
from taxoroute.messages.rejects import BadMessageError, Reason
from taxoroute.registry.client import Reference, RegistryClient, RegistryError, Schema
from taxoroute.registry.misses import LookUpAdvice, Misses
from taxoroute.settings.registry import RegistrySettings, variable

_MOST_SCHEMAS = 2000
_MOST_REFERENCES = 500
_TURN_SECONDS = 5
_THEN_REPLAY = "then run `taxoroute dead-letters replay`"


class _Reader(NamedTuple):
    encoding: str
    invalid: Reason
    to_json: Callable[[bytes], bytes | Packed]
    may_be_encrypted: bool = False


_Place = tuple[bytes, str | None, Part]
"""The prefix that names a schema, and the topic and the part of the record that has it."""


class RegistryEncoding:
    """An `Encoding`, for one thread. It raises `RegistryError` while the registry cannot tell."""

    def __init__(self, settings: RegistrySettings) -> None:
        self.client = RegistryClient(settings)
        self._readers: dict[_Place, tuple[SchemaId, _Reader | str]] = {}  # Or why there is none.
        self._references: dict[tuple[Reference, bool], Schema] = {}
        self._misses: dict[str | None, Misses] = defaultdict(Misses)  # By subject.
        self._lacks = "lacks or forbids" if settings.forbidden_is_unknown else "lacks"
        self._before_look_up: Callable[[], None] = lambda: None

    def to_json(self, data: bytes, part: Part, headers: Headers | None) -> bytes | Packed | None:
        if (frame := split_frame(data, part, headers)) is None:
            return None
        prefix, payload = frame
        place = prefix, headers.topic if isinstance(headers, TopicHeaders) else None, part
        if (known := self._readers.get(place)) is None:
            schema = schema_named(prefix, part, headers)
            refuse_foreign(data if schema == 0 else b"", part, headers)
            known = schema, self._look_up(schema, place)
        schema, reader = known
        if isinstance(reader, str):
            raise BadMessageError(
                Reason.UNSUPPORTED_FORMAT,
                f"the {part} names schema {schema}, which cannot be used: {reader}. "
                "Write the record with a valid Avro, Protobuf or JSON schema",
            )
        try:
            return reader.to_json(payload)
        except BadMessageError:
            raise
        except Exception as error:  # Reading is pure: the record would fail again after a restart.
            if reader.may_be_encrypted:
                raise BadMessageError(
                    Reason.UNSUPPORTED_FORMAT,
                    f"the {part} is encrypted, by the ENCRYPT_PAYLOAD rule of schema {schema}. "
                    "Encrypt single fields instead, and leave the id and the scores or label plain",
                ) from None
            raise BadMessageError(
                reader.invalid,
                f"the {part} is not {reader.encoding} of schema {schema}: {error}. Check that its "
                f"sender uses the registry in {variable('url')}, and sends records whole",
            ) from None

    def leading_values(
        self, values: list[bytes], every_header: list[Headers | None]
    ) -> Sequence[bytes | Packed]:
        """Up to the first fault, if all of them name one schema, which has been looked up."""
        prefix, payloads = split_frames(values, every_header)
        topics = set(map(getattr, every_header, repeat("topic"), repeat(None)))
        _, reader = self._readers.get((prefix, topics.pop(), "value"), (None, None))
        texts: list[bytes | Packed] = []
        if isinstance(reader, _Reader) and not topics:
            with suppress(Exception):  # `to_json` meets it again, and explains it.
                texts.extend(map(reader.to_json, payloads))
        return texts

    @contextmanager
    def before_look_ups(self, action: Callable[[], None]) -> Iterator[None]:
        """Within this block, call `action` before any wait, and stop looking up after a while.

        What was found is kept, so a caller that tries again gets further each time.
        """
        deadline = time.monotonic() + _TURN_SECONDS

        def before() -> None:
            action()
            if time.monotonic() > deadline:
                raise RegistryError("the records name many schemas, which are being looked up")

        idle, self._before_look_up = self._before_look_up, before
        try:
            yield
        finally:
            self._before_look_up = idle

    def _look_up(self, schema_id: SchemaId, place: _Place) -> _Reader | str:
        _, topic, part = place
        subject = topic and f"{topic}-{part}"
        misses, known = self._misses[subject], (each for each, _ in self._readers.values())
        possible = not isinstance(schema_id, int) or schema_id < 2**31
        advice = misses.advise(schema_id, known) if possible else LookUpAdvice.MISSING
        if advice is LookUpAdvice.ASK:
            self._before_look_up()
            misses.await_turn()
            found = self._fetch(schema_id, subject, as_text=False)
            if isinstance(found, str):  # Karapace's descriptors are invalid if they have a map.
                found = self._fetch(schema_id, subject, as_text=True)
            if found is not None:
                if len(self._readers) >= _MOST_SCHEMAS:
                    del self._readers[next(iter(self._readers))]
                self._readers[place] = schema_id, found
                return found
            misses.note(schema_id)
        cause = f"and the registry {self._lacks} it, or a schema that it refers to"
        if advice is LookUpAdvice.PRESUMED_MISSING:
            cause = "which was not looked up, as so many records name ids that the registry lacks"
        raise BadMessageError(
            Reason.UNKNOWN_SCHEMA,
            f"the {part} names schema {schema_id}, {cause}. Check that its sender uses the "
            f"registry in {variable('url')}; {_THEN_REPLAY}",
        )

    def _fetch(
        self, schema_id: SchemaId, subject: str | None, *, as_text: bool
    ) -> _Reader | str | None:
        if (schema := self.client.schema(schema_id, subject, as_text=as_text)) is None:
            return None
        if schema.kind == "JSON":
            return _Reader("JSON", Reason.INVALID_JSON, _checked_json, schema.encrypts_payloads)
        try:
            references: dict[Reference, Schema | None] = {}
            self._gather(schema, references, as_text)
            found = [(each.name, one) for each, one in references.items() if one is not None]
            if len(found) < len(references):
                return None
            return _compile(schema, found)._replace(may_be_encrypted=schema.encrypts_payloads)
        except (ValueError, RecursionError) as error:
            return str(error)[:500]

    def _gather(self, schema: Schema, found: dict[Reference, Schema | None], as_text: bool) -> None:
        """Add all that `schema` refers to, each after those that it refers to in turn."""
        for reference in schema.qualified_references():
            if reference in found:
                continue
            if len(found) >= _MOST_REFERENCES:
                raise ValueError(f"it refers to over {_MOST_REFERENCES} schemas")
            found[reference] = None
            if (inner := self._referenced(reference, as_text)) is not None:
                self._gather(inner, found, as_text)
                del found[reference]
                found[reference] = inner

    def _referenced(self, reference: Reference, as_text: bool) -> Schema | None:
        if (reference, as_text) not in self._references:
            self._before_look_up()
            if (schema := self.client.referenced(reference, as_text=as_text)) is None:
                return None
            if len(self._references) >= _MOST_SCHEMAS:
                self._references.clear()
            self._references[reference, as_text] = schema
        return self._references[reference, as_text]


def _compile(schema: Schema, references: list[tuple[str, Schema]]) -> _Reader:
    """Each library is imported only once a record needs it."""
    if schema.kind in (None, "AVRO"):
        from taxoroute.messages import json_forms
        from taxoroute.messages.avro import AvroReader

        own, used = orjson.loads(schema.text), [orjson.loads(each.text) for _, each in references]
        if (own.get("type") if isinstance(own, dict) else own) == "bytes":
            return _Reader("Avro", Reason.INVALID_AVRO, json_forms.to_json)  # Sent with no length.
        avro = AvroReader(own, used)
        return _Reader("Avro", Reason.INVALID_AVRO, avro.to_json)
    if schema.kind == "PROTOBUF":
        from taxoroute.messages.protobuf import ProtobufReader
        from taxoroute.registry.descriptors import descriptors

        files = descriptors(schema.text, [(name, each.text) for name, each in references])
        return _Reader("Protobuf", Reason.INVALID_PROTOBUF, ProtobufReader(files).to_json)
    raise ValueError(f"its type is {schema.kind!r}")


def _checked_json(payload: bytes) -> bytes:
    """An object is left to the layout, which parses it anyway."""
    if not payload.startswith(b'{"'):
        orjson.loads(payload)
    return payload
