"""Outputs and labels as lines that the file commands read under a policy, with no flag."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson

from taxoroute.evaluation import OUT_OF_SCOPE
from taxoroute.files import InputFile
from taxoroute.files.json_lines import RECORD_MARK, as_messages
from taxoroute.messages import PLAIN_LABEL_HEADER, Decoder, Headers, read_outputs
from taxoroute.messages.encodings import JsonValue
from taxoroute.messages.framing import SCHEMA_HEADERS, without_prefix
from taxoroute.messages.ids import Id
from taxoroute.messages.layout import Layout
from taxoroute.messages.rejects import BadMessageError
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.policy.layout_spec import LabelsSpec

_NAMES_KEPT = 10_000


def on_one_line(value: JsonValue) -> bytes:
    """A message's own text, if it has one. JSON can hold line breaks only between its tokens."""
    text = without_prefix(value) if isinstance(value, bytes) else b""
    return text.replace(b"\r", b" ").replace(b"\n", b" ").strip()


class Lines:
    def __init__(self, policy: Policy, decoder: Decoder) -> None:
        self._policy, self._decoder = policy, decoder
        layout, spec = Layout(policy), policy.spec
        read = layout.id, layout.model, *layout.matcher.locations
        self.needs_envelopes = any(each and not each.pointer for each in read)
        # The ledger's labels are names, which must not be taken for positions or lose a prefix.
        is_plain = spec.labels == LabelsSpec() and not spec.input.strip_prefix
        is_plain &= not isinstance(policy.model(DEFAULT_MODEL).classes, list)
        name, value = PLAIN_LABEL_HEADER
        self._label_mark = {} if is_plain else {name: value.decode()}
        self._after_id = lru_cache(_NAMES_KEPT)(self._encode_after_id)

    def enveloped(self, bare: bytes, key: bytes | None, headers: Headers | None) -> bytes:
        texts = {
            name: _text(value)
            for name, value in headers or ()
            if name not in SCHEMA_HEADERS.values()  # All is JSON now.
        }
        envelope = {"key": self._key(key, headers), "headers": texts}
        return orjson.dumps({RECORD_MARK: True, **envelope, "value": orjson.Fragment(bare)})

    def read(self, lines: list[bytes]) -> dict[tuple[int, str, str], Id]:
        """The outputs that the file commands will find, by line, id and model: each id as given."""
        records = as_messages(InputFile(Path()), dict(enumerate(lines)))
        outputs = read_outputs(self._policy, records, with_bodies=False)
        keys = zip(outputs.rows.tolist(), outputs.ids, outputs.models, strict=True)
        return dict(zip(keys, outputs.given_ids, strict=True))

    def label(self, id_: Id, name: str, source: str) -> bytes:
        return b'{"id":%b,%b\n' % (orjson.dumps(id_), self._after_id(name, source))

    def _encode_after_id(self, name: str, source: str) -> bytes:
        fields = {"label": name, "leaf": self._leaf(name), **({"source": source} if source else {})}
        return orjson.dumps(fields | self._label_mark)[1:]

    def _leaf(self, label: str) -> str | None:
        """A label may be an alias or a path, and a training set needs one name for each class."""
        truth, tree = self._policy.judge.truth(label), self._policy.tree
        if truth is None or truth == OUT_OF_SCOPE or not tree.is_leaf[truth.node]:
            return None
        return tree.key(truth.node)

    def _key(self, key: bytes | None, headers: Headers | None) -> Any:
        if key is None:
            return None
        with suppress(BadMessageError):
            if not isinstance(decoded := self._decoder.whole_key(key, headers), bytes):
                return decoded
        unframed = without_prefix(key)
        return _text(unframed if unframed.startswith((b"{", b"[")) else key)


def _text(value: bytes | None) -> str | None:
    """What is not UTF-8 can be neither an id nor a model's name."""
    with suppress(UnicodeDecodeError):
        return None if value is None else value.decode()
    return None
