"""The weights of a Dirichlet calibration, and the text that holds them in a policy."""

import base64
import binascii
import zlib
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from taxoroute.calibration.examples import Ints, Singles

NO_INPUT = -1
_LARGEST = 1e6  # Far above what a fit gives, and too small to overflow in a product.
_DAMAGED = "the weights are damaged, or do not go with these classes"


class LinearMap(NamedTuple):
    """From inputs to the logits of outputs: `slope * input[own] + bias + inputs @ factors`."""

    own: Ints
    """By output, the input that is its own score, or `NO_INPUT`."""
    slope: Singles
    bias: Singles
    factors: tuple[Singles, ...]
    """One matrix, or two whose product has a low rank."""

    def matrix(self) -> Singles:
        """All but the bias, as one matrix with a row for each input."""
        first, *rest = self.factors
        matrix = first @ rest[0] if rest else first.copy()
        scored = np.flatnonzero(self.own != NO_INPUT)
        matrix[self.own[scored], scored] += self.slope[scored]
        return matrix

    def to_text(self, centre: Singles) -> str:
        """Base64, at a byte a weight. The bias makes up for rounding where inputs are `centre`."""
        rounded = [_in_steps(factor) for factor in self.factors]
        kept = self._replace(factors=tuple(counts * steps for steps, counts in rounded))
        bias = self.bias + centre @ (self.matrix() - kept.matrix())
        parts = [self.own.astype("<i4"), self.slope.astype("<f4"), bias.astype("<f4")]
        parts += [part for steps, counts in rounded for part in (steps.astype("<f4"), counts)]
        data = b"".join(part.tobytes() for part in parts)
        return base64.b64encode(data + _checksum(data)).decode()

    @classmethod
    def from_text(cls, text: str, inputs: int, outputs: int, rank: int | None) -> Self:
        """Raises `ValueError` unless `to_text` wrote it for a map of this size."""
        shapes = [(inputs, outputs)] if rank is None else [(inputs, rank), (rank, outputs)]
        fields: list[Any] = [("own", "<i4", (outputs,)), ("line", "<f4", (2, outputs))]
        for at, shape in enumerate(shapes):
            fields += [(f"steps{at}", "<f4", shape[1:]), (f"counts{at}", "i1", shape)]
        try:
            data = base64.b64decode(text, validate=True)
        except (binascii.Error, ValueError):
            raise ValueError(_DAMAGED) from None
        layout = np.dtype(fields)
        if data[layout.itemsize :] != _checksum(data[: layout.itemsize]):
            raise ValueError(_DAMAGED)
        record = np.frombuffer(data, layout, count=1)[0]
        own, (slope, bias) = record["own"].astype(np.intp), record["line"].astype(np.float32)
        steps = [record[f"steps{at}"] for at in range(len(shapes))]
        bounded = (np.abs(np.concatenate([slope, bias, *steps])) < _LARGEST).all()
        if not (bounded and ((own >= NO_INPUT) & (own < inputs)).all()):
            raise ValueError(_DAMAGED)
        factors = (record[f"counts{at}"] * each for at, each in enumerate(steps))
        return cls(own, slope, bias, tuple(factors))


def _in_steps(matrix: Singles) -> tuple[Singles, NDArray[np.int8]]:
    """A step for each column, and each weight as a number of steps."""
    steps = np.maximum(np.abs(matrix).max(axis=0) / 127, np.float32(1e-12))
    return steps, np.rint(matrix / steps).astype(np.int8)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")
