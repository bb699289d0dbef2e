"""A sample of messages as columns: the values that each pointer finds in them."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from taxoroute.messages import Headers, Records
from taxoroute.messages.encodings import parse_value
from taxoroute.messages.fields import Pointer, member
from taxoroute.messages.layout import is_request
from taxoroute.messages.rejects import BadMessageError

TICKET_WORDS = {"ticket", "case", "issue", "incident", "conversation"}
ID_WORDS = {"id", "uuid", "guid", "number", "no", "nr", "ref", "reference", "key"}
MOST_MESSAGES = 1000
_FEWEST_MESSAGES, _MOST_BYTES = 60, 1 << 20
_DEEPEST, _LONGEST_TUPLE, _MOST_COLUMNS = 8, 8, 20_000


class Parsed(NamedTuple):
    """A message, or one of its predictions."""

    row: int
    document: Any
    key: bytes | None
    headers: Headers | None


class Column(NamedTuple):
    pointer: str
    values: list[Any]
    """One for each message, which may be MISSING."""
    among_several: bool = False
    """Whether the pointer picks one of a list's several elements."""

    def of_type(self, *types: type) -> list[Any]:
        """The values of these types, if they are at least half of all."""
        found = [value for value in self.values if type(value) in types]
        return found if 2 * len(found) >= len(self.values) else []


def head(records: Records) -> Records:
    """As many records as can be tried in every way without a wait."""
    count = size = 0
    for value in records.values[:MOST_MESSAGES]:
        if size > _MOST_BYTES and count >= _FEWEST_MESSAGES:
            break
        count, size = count + 1, size + len(value or b"")
    return Records(
        records.values[:count], records.keys[:count], records.headers[:count], records.decoder
    )


def parsed(records: Records) -> list[Parsed]:
    """Without what cannot be decoded, and without a logger's requests."""
    found = []
    texts = records.decoder.json_values(records.values, records.headers)
    for row, (text, key, headers) in enumerate(
        zip(texts, records.keys, records.headers, strict=True)
    ):
        if not is_request(headers):
            with suppress(BadMessageError):
                found.append(Parsed(row, parse_value(text, headers)[0], key, headers))
    return found


def elements(messages: list[Parsed], each: str | None) -> list[Parsed]:
    """The predictions that `input.each` would find."""
    if each is None:
        return messages
    lists = map(Pointer(each).get, (message.document for message in messages))
    return [
        message._replace(document=element)
        for message, found in zip(messages, lists, strict=True)
        if isinstance(found, list)
        for element in found
    ]


def columns_of(documents: list[Any]) -> list[Column]:
    """Those that at least half of the documents have, the shallowest first."""
    columns = [Column("", documents)]
    for column in columns:
        if column.pointer.count("/") < _DEEPEST and len(columns) < _MOST_COLUMNS:
            columns += _members(column)
    return columns


def escaped(step: str) -> str:
    return step.replace("~", "~0").replace("/", "~1")


def unescaped(step: str) -> str:
    return step.replace("~1", "/").replace("~0", "~")


def numbered(name: str) -> tuple[str, int | None]:
    """`score_2` is `score_` and 2."""
    found = re.search(r"[0-9]{1,6}$", name)
    return (name[: found.start()], int(found[0])) if found else (name, None)


def words(name: str) -> set[str]:
    """`ticket_id`, `ticketId` and `TICKETID` have the same two."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced = re.sub(rf"\b({'|'.join(TICKET_WORDS)})(?=id\b)", r"\1 ", spaced)
    return set(re.findall("[a-z]+", spaced))


def _members(column: Column) -> Iterator[Column]:
    uses = Counter(chain.from_iterable(column.of_type(dict)))
    steps = [name for name, count in uses.items() if 2 * count >= len(column.values)]
    among_several = column.among_several
    if lists := column.of_type(list):
        [(length, count)] = Counter(map(len, lists)).most_common(1)
        # Past the first, only where a position means the same in every message, as a tensor's does.
        is_tuple = length <= _LONGEST_TUPLE and count >= 0.8 * len(lists)
        usual = next(each for each in lists if len(each) == length)[: None if is_tuple else 1]
        steps += [str(at) for at, each in enumerate(usual) if isinstance(each, dict | list)]
        among_several |= length > 1 or not is_tuple
    for step in steps:
        values = [member(value, step) for value in column.values]
        yield Column(f"{column.pointer}/{escaped(step)}", values, among_several)
