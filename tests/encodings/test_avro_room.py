"""A byte of Avro can stand for far more JSON, which must not fill the memory."""

import pytest

from taxoroute.messages.avro import AvroReader
from taxoroute.messages.rejects import BadMessageError

SIXTY_FIVE_THOUSAND = b"\x80\x80\x08"


@pytest.mark.parametrize(
    "items",
    [
        {"type": "enum", "name": "Long", "symbols": ["a" * 2000]},
        {"type": "bytes", "logicalType": "decimal", "scale": 300},
    ],
)
def test_symbols_and_decimals_count_towards_the_size_limit(items):
    with pytest.raises(BadMessageError, match="over the limit"):
        AvroReader({"type": "array", "items": items}).to_json(SIXTY_FIVE_THOUSAND + bytes(65_537))
