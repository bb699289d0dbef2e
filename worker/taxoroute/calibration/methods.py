"""The calibration methods by name, and reading one back from a policy."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from taxoroute.calibration.beta import Beta
from taxoroute.calibration.calibrator import Calibrator
from taxoroute.calibration.cross_venn_abers import CrossVennAbers
from taxoroute.calibration.dirichlet import Dirichlet
from taxoroute.calibration.isotonic import Isotonic
from taxoroute.calibration.platt import Platt
from taxoroute.calibration.temperature import Temperature
from taxoroute.calibration.venn_abers import VennAbers

# Simplest first.
METHODS: dict[str, type[Calibrator]] = {
    Temperature.method: Temperature,
    Platt.method: Platt,
    Beta.method: Beta,
    Isotonic.method: Isotonic,
    VennAbers.method: VennAbers,
    CrossVennAbers.method: CrossVennAbers,
    Dirichlet.method: Dirichlet,
}


def load_calibrator(data: Mapping[str, Any]) -> Calibrator:
    """Read what `Calibrator.to_data` wrote, or raise a ValueError with the place and the cause."""
    fields = dict(data)
    method = fields.pop("method", None)
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f"method: {method!r} is not one of {', '.join(METHODS)}")
    try:
        return METHODS[method].model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or method
        cause = fault["msg"].removeprefix("Value error, ")
        raise ValueError(f"{place}: {cause}; run `taxoroute tune` to fit it again") from None
