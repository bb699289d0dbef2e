"""Ids: what counts as one, and the hashes that are taken of it."""

import re
import reprlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from taxoroute.messages.fields import MAX_EXACT_FLOAT, Location, whole
from taxoroute.messages.framing import Headers
from taxoroute.messages.rejects import BadMessageError, Reason

MAX_ID_LENGTH = 1024

Id = str | int
"""As the message spelled it. 7, "7" and "7.0" are one id, so all else works on its `id_text`."""

_WITH_POINT_ZERO = re.compile(r"(0|-?[1-9][0-9]{0,15})\.0+")


def read_id(
    location: Location,
    document: Any,
    key: bytes | None,
    headers: Headers | None,
    section: str = "input",
) -> Id:
    """The id at `location`, else the record's key. `section` is the policy's, for the remedy."""
    found = location.get(document, key, headers)
    if found is None and location.pointer is not None:
        if not key:
            raise _no_id(f"{location.text} or in the key", section)
        found = location.keys.whole_key(key, headers)
    return checked_id(found, location, section)


def checked_id(found: Any, location: Location, section: str) -> Id:
    if type(found) is str and 0 < len(found) <= MAX_ID_LENGTH:
        return found
    if found in (None, "", b""):
        raise _no_id(location.text, section)
    if isinstance(found, dict):
        raise BadMessageError(
            Reason.INVALID_ID,
            f"the id is {reprlib.repr(found)}. Point `{section}.id` at one of its fields",
        )
    return identifier(whole(found), "id", Reason.INVALID_ID)


def identifier(value: Any, what: str, reason: Reason) -> Id:
    """Accept text, UTF-8 bytes or an integer."""
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            value = value.decode()
    if type(value) is int or (type(value) is str and len(value) <= MAX_ID_LENGTH):
        return value
    rounded = type(value) is float and abs(value) >= MAX_EXACT_FLOAT
    raise BadMessageError(
        reason,
        f"the {what} is {reprlib.repr(value)}{', which may have lost digits' if rounded else ''}. "
        f"Send UTF-8 text of up to {MAX_ID_LENGTH:,} characters, or a 64-bit integer",
    )


def id_text(id_: Id) -> str:
    """The one spelling under which an id is joined. pandas writes 7 as 7.0 in a column with gaps.

    Any other text stays as it is: 007, 1.10, 1.0.0, and a number so long that it may be rounded.
    """
    text = str(id_)
    if "." in text and (number := _WITH_POINT_ZERO.fullmatch(text)):
        return number[1] if abs(int(number[1])) < MAX_EXACT_FLOAT else text
    return text


def id_texts(ids: list[Id]) -> list[str]:
    """As `id_text`, with one search of the whole batch in place of a call for each id."""
    texts: list[Any] = ids
    try:
        joined = "".join(texts)
    except TypeError:
        joined = "".join(texts := list(map(str, ids)))
    return list(map(id_text, texts)) if ".0" in joined else texts


def _no_id(place: str, section: str) -> BadMessageError:
    return BadMessageError(
        Reason.NO_ID,
        f"there is no id at {place}. Send one, or say where it is with `{section}.id`",
    )


def id_hashes(ids: Sequence[str]) -> NDArray[np.uint32]:
    """The CRC-32 of each id. It picks the ledger partition, so it can never change."""
    return np.fromiter(map(crc32, map(str.encode, ids)), np.uint32, len(ids))


def audited(ids: Sequence[str], rate: float) -> NDArray[np.bool_]:
    """Pick a share of ids, the same on every worker. A higher rate keeps those already picked."""
    return audited_by_hash(id_hashes(ids), rate)


def audited_by_hash(hashes: NDArray[np.uint32], rate: float) -> NDArray[np.bool_]:
    # A CRC is linear, so serial ids need mixing before they make a fair sample.
    for _ in range(2):
        hashes = (hashes ^ (hashes >> 16)) * np.uint32(0x9E3779B1)
    return hashes < rate * 2**32
