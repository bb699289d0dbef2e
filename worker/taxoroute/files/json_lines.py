"""JSON Lines: one message a line, bare or in an envelope with its key and headers."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BufferedReader

import msgspec

from taxoroute.errors import TaxorouteError
from taxoroute.files.cells import is_code_fence
from taxoroute.files.input_file import InputFile
from taxoroute.messages import PLAIN_LABEL_HEADER, Headers, Records

RECORD_MARK = "taxoroute.record"
"""A member by which an envelope says that it is one, so that it needs no --records."""

_BATCH_BYTES = 2_000_000
_LIST_OF_OBJECTS = re.compile(rb"\[\s*\{")
_NULL = msgspec.Raw(b"null")
_NOT_THAT_FORM = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_START_OF_A_MARK = b'"taxoroute.'


class _Envelope(msgspec.Struct):
    """Any key and headers fit, so that an odd one cannot make the line pass for a bare message."""

    value: msgspec.Raw
    key: msgspec.Raw = _NULL
    headers: msgspec.Raw = _NULL


class _KcatEnvelope(msgspec.Struct):
    """As `kcat -J` prints it: the message as a text, and names and values in one list."""

    offset: int
    payload: msgspec.Raw
    key: msgspec.Raw = _NULL
    headers: list[msgspec.Raw] | dict[str, msgspec.Raw] = []


class _Marks(msgspec.Struct):
    """What `taxoroute export` adds to a line that the policy's layout could not read without."""

    record: bool = msgspec.field(default=False, name=RECORD_MARK)
    layout: str = msgspec.field(default="", name=PLAIN_LABEL_HEADER[0])


class _Header(msgspec.Struct):
    key: str
    value: msgspec.Raw = _NULL


_decode_envelope = msgspec.json.Decoder(_Envelope).decode
_decode_kcat = msgspec.json.Decoder(_KcatEnvelope).decode
_decode_marks = msgspec.json.Decoder(_Marks).decode
_decode_headers = msgspec.json.Decoder(
    dict[str, msgspec.Raw] | list[_Header | tuple[str, msgspec.Raw]] | None
).decode


def read_json_lines(
    file: InputFile, stream: BufferedReader, first_step: str | None
) -> Iterator[dict[int, bytes]]:
    """Yield batches of lines by their numbers, without the blank ones.

    `first_step` is where in a message the policy looks, which tells what a line should be.
    """
    # Bytes that are not UTF-8 pass through, so that only their own line is rejected.
    texts = enumerate(map(str.strip, file.lines(stream, errors="surrogateescape", newline=None)), 1)
    filled = (
        (number, text.encode(errors="surrogateescape"))
        for number, text in texts
        if text and (text[0] == "{" or not is_code_fence(text))
    )
    for count, lines in enumerate(batched(filled)):
        if count == 0:
            lists = first_step is None or first_step.isdigit()
            _refuse_other_formats(file, list(lines.values()), lists=lists)
            if not file.enveloped and first_step not in ("value", "payload"):
                _note_envelope(file, *next(iter(lines.items())))
        yield lines


def as_messages(file: InputFile, lines: dict[int, bytes]) -> Records:
    if file.enveloped or _START_OF_A_MARK in b"".join(lines.values()):
        records = (_record(file, number, line) for number, line in lines.items())
        values, keys, headers = map(list, zip(*records, strict=True))
        return Records(values, keys, headers)
    return Records(list(lines.values()), [None] * len(lines), [None] * len(lines))


def batched(numbered: Iterable[tuple[int, bytes]]) -> Iterator[dict[int, bytes]]:
    lines, size = {}, 0
    for number, line in numbered:
        lines[number] = line
        if (size := size + len(line)) > _BATCH_BYTES:
            yield lines
            lines, size = {}, 0
    if lines:
        yield lines


def _refuse_other_formats(file: InputFile, lines: list[bytes], *, lists: bool) -> None:
    first = lines[0]
    is_row = b"{" not in first and any(mark in first for mark in b",;\t")
    if is_row and not any(line[:1] in b"{[" for line in lines):
        raise TaxorouteError(
            f"{file.name} holds no JSON. A table must be a file named .csv, .tsv or .xlsx."
        )
    # A first line that is only cut short stands among whole ones, and is rejected by itself.
    is_open = first in (b"[", b"{", b"[{")
    is_open |= first.endswith((b"[", b"{", b",")) and not any(x[:1] == b"{" for x in lines[1:])
    is_open |= first.startswith(b"[") and not first.endswith(b"]") and lines[-1].endswith(b"]")
    if is_open and len(lines) > 1 and first[:1] in b"{[":
        what = "JSON spread over many lines"
    elif len(lines) == 1 and _LIST_OF_OBJECTS.match(first) and not lists:
        what = "one JSON list"
    else:
        return
    messages = ".[]" if first.startswith(b"[") and not lists else "."
    raise TaxorouteError(
        f"{file.name} is {what}, but each message must be on a line of its own (JSON Lines). "
        f"Convert it with: jq -c '{messages}' FILE"
    )


def _note_envelope(file: InputFile, number: int, line: bytes) -> None:
    with suppress(*_NOT_THAT_FORM):
        fields = msgspec.json.decode(line, type=dict[str, msgspec.Raw]).keys()
        is_plain = "value" in fields and fields <= set(_Envelope.__struct_fields__)
        if is_plain or _decode_kcat(line):
            what = "a record" if is_plain else "kcat's envelope"
            file.note(f"line {number} looks like {what} around its message. If so, add --records.")


def _record(
    file: InputFile, number: int, line: bytes
) -> tuple[bytes | None, bytes | None, Headers | None]:
    marks = _Marks()
    if _START_OF_A_MARK in line:
        with suppress(*_NOT_THAT_FORM):
            marks = _decode_marks(line)
    if file.enveloped or marks.record:
        with suppress(*_NOT_THAT_FORM):
            envelope = _decode_envelope(line)
            headers = _headers(envelope.headers, file, number)
            return bytes(envelope.value), _bytes(envelope.key), headers
        with suppress(*_NOT_THAT_FORM):
            kcat = _decode_kcat(line)
            flat = kcat.headers
            pairs = flat if isinstance(flat, dict) else [*zip(flat[::2], flat[1::2], strict=False)]
            headers = _headers(msgspec.json.encode(pairs), file, number)
            return _bytes(kcat.payload), _bytes(kcat.key), headers
    # No envelope, so a bare message: labels often are, beside outputs that need one.
    is_plain = marks.layout.encode() == PLAIN_LABEL_HEADER[1]
    return line, None, [PLAIN_LABEL_HEADER] if is_plain else None


def _headers(text: msgspec.Raw | bytes, file: InputFile, line: int) -> Headers | None:
    try:
        given = _decode_headers(text) or []
    except msgspec.ValidationError:
        raise TaxorouteError(
            f"{file.name}, line {line}: the record's headers are not names with values. "
            'Write them as {"name": "value"}.'
        ) from None
    entries = given.items() if isinstance(given, dict) else given
    pairs = ((one.key, one.value) if isinstance(one, _Header) else one for one in entries)
    return [(name, _bytes(value)) for name, value in pairs] or None


def _bytes(text: msgspec.Raw) -> bytes | None:
    """As a producer would send it: a text or a number without quotes, and all else as JSON."""
    value = msgspec.json.decode(text)
    if type(value) in (str, int, float):
        return str(value).encode()
    return None if value is None else bytes(text)
