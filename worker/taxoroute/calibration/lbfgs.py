"""Limited-memory BFGS (Nocedal 1980), in single precision and with a diagonal preconditioner.

SciPy's takes no preconditioner, and holds the interpreter's lock while it works.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from taxoroute.calibration.examples import Singles

_MEMORY = 10
_MOST_STEPS = 150
_MOST_HALVINGS = 12
_STEPS_TO_SETTLE = 3


def minimise(
    loss: Callable[[Singles], tuple[float, Singles]],
    start: Singles,
    curvature: Singles,
    tolerance: float,
) -> Singles:
    """Go downhill until the last few steps together gain less than `tolerance`.

    `loss` also gives its gradient, and `curvature` is roughly the diagonal of its Hessian.
    """
    point, (value, gradient) = start, loss(start)
    history: deque[tuple[Singles, Singles, float]] = deque(maxlen=_MEMORY)
    values = [value]
    for _ in range(_MOST_STEPS):
        step = _direction(gradient, history, curvature)
        for _ in range(_MOST_HALVINGS):
            value, next_gradient = loss(point + step)
            if value <= values[-1] + 1e-4 * float(gradient @ step):
                break
            step *= 0.3
        else:
            break
        change = next_gradient - gradient
        if (bend := float(step @ change)) > 0:
            history.append((step, change, bend))
        point, gradient = point + step, next_gradient
        values.append(value)
        if len(values) > _STEPS_TO_SETTLE and values[-1 - _STEPS_TO_SETTLE] - value < tolerance:
            break
    return point


def _direction(
    gradient: Singles, history: deque[tuple[Singles, Singles, float]], curvature: Singles
) -> Singles:
    direction, shares = np.negative(gradient), []
    for step, change, bend in reversed(history):
        shares.append(float(step @ direction) / bend)
        direction -= shares[-1] * change
    direction /= curvature
    if history:
        _, change, bend = history[-1]
        direction *= bend / float(change @ (change / curvature))
    for (step, change, bend), share in zip(history, reversed(shares), strict=True):
        direction += (share - float(change @ direction) / bend) * step
    return direction
