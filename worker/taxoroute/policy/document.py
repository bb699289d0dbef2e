"""A policy as plain data: read from text, and named by its hash."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
import orjson
import rfc8785

from taxoroute.errors import PolicyError

Document = dict[str, Any]

MAX_POLICY_BYTES = 16_000_000

_WITHOUT_NUMBERS = dict[str, str | bool | list[str | dict[str, str]] | dict[str, str | list[str]]]
_ASTRAL = re.compile(rb"[\xf0-\xf4]")  # UTF-16 sorts these characters otherwise than UTF-8.


def policy_id(document: Document) -> str:
    return id_of(canonical_json(document))


def id_of(canonical: bytes) -> str:
    return hashlib.sha256(canonical).hexdigest()[:12]


def canonical_json(value: Any) -> bytes:
    """The value in the form of RFC 8785."""
    try:
        return _canonical(value)
    except (ValueError, RecursionError) as error:
        raise PolicyError(
            f"the policy is not plain JSON data: {error}. Remove that value"
        ) from None


def canonical_object(members: dict[str, bytes]) -> bytes:
    """An object in the form of RFC 8785, from values that are in that form already."""
    keys = sorted(members, key=lambda key: key.encode("utf-16be"))
    return b"{%b}" % b",".join(b"%b:%b" % (canonical_json(key), members[key]) for key in keys)


def _canonical(value: Any) -> bytes:
    """The large sections go to orjson, which is far quicker, where it writes as the RFC does."""
    if isinstance(value, dict) and set(map(type, value)) == {str}:
        if "taxonomy" in value:
            return canonical_object({key: _canonical(each) for key, each in value.items()})
        if _is_threshold_map(value):
            whole = {key: int(share) for key, share in value.items() if share in (0, 1)}
            return orjson.dumps(value | whole, option=orjson.OPT_SORT_KEYS)
        with suppress(TypeError, ValueError):
            msgspec.convert(value, _WITHOUT_NUMBERS)
            if not _ASTRAL.search(text := orjson.dumps(value, option=orjson.OPT_SORT_KEYS)):
                return text
    return rfc8785.dumps(value)


def _is_threshold_map(value: Document) -> bool:
    if not set(map(type, value.values())) <= {int, float}:
        return False
    keys = "".join(value)
    in_order = keys.isascii() or max(keys) < "\ud800"
    return in_order and all(1e-4 <= share <= 1 or share == 0 for share in set(value.values()))


def without_repeats(pairs: list[tuple[str, Any]]) -> Document:
    """Build a map. A repeated key would silently lose one of its values, so it is refused."""
    found = dict(pairs)
    if len(found) < len(pairs):
        key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
        raise PolicyError(f"the key {key!r} stands twice in one map. Merge the two")
    return found


def read_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=without_repeats)


def parse_document(value: bytes | None, read: Callable[[str], Any] = read_json) -> Document:
    """Read a policy, by default as the config topic holds it."""
    value = value or b""
    if len(value) > MAX_POLICY_BYTES:
        raise PolicyError(f"the policy is over the limit of {MAX_POLICY_BYTES:,} bytes. Shorten it")
    try:
        text = value.decode("utf-8-sig")
        if not text.strip():
            raise PolicyError("the policy is empty. It needs `taxonomy` and `thresholds`")
        document = read(text)
    except UnicodeDecodeError as error:
        line = value.count(b"\n", 0, error.start) + 1
        raise PolicyError(f"line {line}: the text is not UTF-8. Save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise PolicyError(
            f"line {error.lineno}, column {error.colno}: not valid JSON ({error.msg}). Mend it; "
            "YAML belongs in a .yaml file, which `taxoroute policy publish` turns into JSON"
        ) from None
    except RecursionError:
        raise PolicyError("the policy is nested too deeply. A taxonomy is a flat map") from None
    except ValueError as error:
        raise PolicyError(str(error)) from None
    if not isinstance(document, dict):
        raise PolicyError("the policy must be a map, with `taxonomy` and `thresholds`")
    return document
