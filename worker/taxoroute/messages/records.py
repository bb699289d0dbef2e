"""A batch of input records."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from taxoroute.messages.encodings import JSON_ONLY, Decoder
from taxoroute.messages.framing import Headers

FIRST_SENT = "taxoroute.timestamp"
"""The header that a dead letter gets, and keeps when it is replayed."""


FIRST_REFUSED = "taxoroute.first-refused"
"""Of a replayed label or order: its first partition and offset, and when it was refused."""


def without_headers(headers: Headers | None, *names: str) -> Headers:
    return [header for header in headers or () if header[0] not in names]


class Origins(NamedTuple):
    """Where each record of a batch stood on its input topic."""

    timestamps: NDArray[np.int64]
    partitions: NDArray[np.int64]
    offsets: NDArray[np.int64]


@dataclass(frozen=True)
class Records:
    """Columns, not objects: a batch holds thousands of records."""

    values: list[bytes | None]
    keys: list[bytes | None]
    headers: list[Headers | None]
    decoder: Decoder = JSON_ONLY
    """It travels with the records, so that whatever reads them decodes alike."""

    def rows(self) -> Iterator[tuple[bytes | None, bytes | None, Headers | None]]:
        return zip(self.values, self.keys, self.headers, strict=True)

    def __add__(self, later: "Records") -> "Records":
        return Records(
            self.values + later.values,
            self.keys + later.keys,
            self.headers + later.headers,
            later.decoder,
        )
