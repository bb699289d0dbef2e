"""A long JSON list of numbers, read by simdjson with no Python object for any of them.

The list is cut out of the message by a search for its brackets, and a mark is put in its place. The
typed decoder then reads the rest. If it finds that mark at the scores' pointer, the cut was right.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from taxoroute.messages.encodings import MAX_MESSAGE_BYTES, JsonValue
from taxoroute.messages.fields import as_index
from taxoroute.messages.packed import FENCE, mark
from taxoroute.messages.typed_scores import MarkedVector, ScoreTable

# The cut costs what 200 numbers save. pysimdjson is not built for Python 3.14.
LEAST_LENGTH = 256 if sys.version_info < (3, 14) else sys.maxsize
_MARK = mark(7_310_582_946)  # A message that happens to hold it takes the general path.


@dataclass(frozen=True)
class LongVector(MarkedVector):
    def finds(self, scores: list[Any], text: JsonValue) -> bool:
        """Whether the search leads to these scores in a sample."""
        if len(scores) < LEAST_LENGTH or not isinstance(text, bytes):
            return False
        try:
            return bool(orjson.loads(text[self._span(text)]) == scores)
        except ValueError:
            return False

    def texts(self, values: Sequence[Any]) -> Sequence[Any]:
        return list(map(self._outline, values))

    def table(self, taken: Sequence[Any], values: Sequence[Any]) -> ScoreTable | list[int]:
        from simdjson import Parser

        parse: Any = Parser().parse
        matrix, odd = np.empty((len(values), len(self.classes))), []
        for at, (found, text, row) in enumerate(zip(taken, values, matrix, strict=True)):
            try:
                numbers = np.frombuffer(parse(text[self._span(text)]).as_buffer(of_type="d"))
            except (ValueError, TypeError, RuntimeError):
                numbers = row[:0]
            if found == _MARK and len(numbers) == len(row):
                row[:] = numbers
            else:
                odd.append(at)
        return odd or self._of_matrix(matrix)

    @cached_property
    def _key(self) -> bytes:
        names = [step for step in self.at if as_index(step) is None]
        return orjson.dumps(names[-1]) if names else b""

    def _span(self, text: bytes) -> slice:
        """Of the first list after the scores' key that holds no other list."""
        end = text.index(b"]", text.index(self._key))
        return slice(text.rindex(b"[", 0, end), end + 1)

    def _outline(self, text: JsonValue) -> bytes | None:
        if not isinstance(text, bytes) or len(text) > MAX_MESSAGE_BYTES:
            return None
        try:
            span = self._span(text)
        except ValueError:
            return None
        outline = FENCE.join((text[: span.start], _MARK, text[span.stop :]))
        return outline if outline.count(_MARK) == 1 else None
