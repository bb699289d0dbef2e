"""An output's scores as bytes, in the form in which the ledger keeps them for the tuner."""

from collections.abc import Sequence

import numpy as np

from taxoroute.hierarchy.arrays import Ints
from taxoroute.hierarchy.scores import Scores, stack_runs

# Half precision keeps any score that matters to within half a percent, once it is a logarithm.
PACKED_SCORE = np.dtype([("node", "<i4"), ("logarithm", "<f2")])


def pack_scores(scores: Scores) -> list[bytes]:
    """One for each output."""
    packed = np.empty(scores.values.shape, PACKED_SCORE)
    with np.errstate(divide="ignore"):
        packed["node"], packed["logarithm"] = scores.nodes, np.log(scores.values)
    return [row.tobytes() for row in packed]


def unpack_scores(outputs: Sequence[bytes]) -> list[tuple[Ints, Scores]]:
    """One matrix for each width, with its rows' positions."""
    widths = np.fromiter(map(len, outputs), np.intp, len(outputs)) // PACKED_SCORE.itemsize
    cells = np.frombuffer(b"".join(outputs), PACKED_SCORE)
    values = np.exp(cells["logarithm"], dtype=np.float64)
    return stack_runs(widths, cells["node"].astype(np.intp), values)


def best_nodes(output: bytes, count: int) -> list[int]:
    """Those with the highest scores above zero, best first."""
    cells = np.frombuffer(output, PACKED_SCORE)
    best = cells[np.argsort(cells["logarithm"])[: -count - 1 : -1]]
    return list(best["node"][np.isfinite(best["logarithm"])].tolist())


def renumbered(output: bytes, nodes: Ints) -> bytes:
    """For another tree. `nodes` is by the old node, and its last entry is for UNKNOWN."""
    cells = np.frombuffer(output, PACKED_SCORE).copy()
    cells["node"] = nodes[cells["node"]]
    return cells.tobytes()
