"""Outputs and labels as lines that the file commands read under a policy, with no flag."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from taxoroute.evaluation import OUT_OF_SCOPE
from taxoroute.files import InputFile
from taxoroute.files.json_lines import RECORD_MARK, as_messages
from taxoroute.messages import PLAIN_LABEL_HEADER, Decoder, Headers, read_outputs
from taxoroute.messages.encodings import JsonValue, parse_value
from taxoroute.messages.framing import SCHEMA_HEADERS, without_prefix
from taxoroute.messages.ids import Id
from taxoroute.messages.layout import Layout
from taxoroute.messages.rejects import BadMessageError
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.policy.layout_spec import LabelsSpec

Reading = dict[tuple[str, str], Id]
"""The outputs that a line holds, by id and model, each with its id as the line spells it."""

# JSON can hold these only between its tokens.
_ON_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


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

    def bare(self, value: JsonValue, headers: Headers | None) -> bytes:
        """The message's own text. Raises `BadMessageError` if it has none."""
        return parse_value(value, headers)[1].translate(_ON_ONE_LINE).strip()

    def enveloped(self, bare: bytes, key: bytes | None, headers: Headers | None) -> bytes:
        texts = {
            name: _text(value)
            for name, value in headers or ()
            if name not in SCHEMA_HEADERS.values()  # All is JSON now.
        }
        envelope = {"key": self._key(key, headers), "headers": texts}
        return orjson.dumps({RECORD_MARK: True, **envelope, "value": orjson.Fragment(bare)})

    def read(self, lines: list[bytes]) -> list[Reading]:
        """What the file commands will make of each line."""
        records = as_messages(InputFile(Path()), dict(enumerate(lines)))
        outputs = read_outputs(self._policy, records)
        readings: list[Reading] = [{} for _ in lines]
        columns = outputs.rows.tolist(), outputs.ids, outputs.models, outputs.given_ids
        for row, id_, model, given in zip(*columns, strict=True):
            readings[row][id_, model] = given
        return readings

    def label(self, id_: Id, name: str, source: str) -> bytes:
        label = {"id": id_, "label": name, "leaf": self._leaf(name)}
        return orjson.dumps({**label, **({"source": source} if source else {}), **self._label_mark})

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
