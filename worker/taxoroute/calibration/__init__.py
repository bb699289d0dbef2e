"""Calibrators: fitted on labelled outputs, stored as plain data, applied in batches.

    calibrator = Beta.fit(model.predict_proba(held_out), labels, model.classes_)
    probabilities = calibrator.apply(model.predict_proba(new))

Only fitting imports SciPy, so a worker never loads it.
"""

from taxoroute.calibration.beta import Beta
from taxoroute.calibration.calibrator import Calibrator
from taxoroute.calibration.cross_venn_abers import CrossVennAbers, CrossVennAbersEnsemble
from taxoroute.calibration.dirichlet import Dirichlet
from taxoroute.calibration.examples import Examples
from taxoroute.calibration.isotonic import Isotonic
from taxoroute.calibration.methods import METHODS, load_calibrator
from taxoroute.calibration.penalty_search import FOLDS as FOLDS
from taxoroute.calibration.platt import Platt
from taxoroute.calibration.temperature import Temperature
from taxoroute.calibration.venn_abers import VennAbers

__all__ = [
    "METHODS",
    "Beta",
    "Calibrator",
    "CrossVennAbers",
    "CrossVennAbersEnsemble",
    "Dirichlet",
    "Examples",
    "Isotonic",
    "Platt",
    "Temperature",
    "VennAbers",
    "load_calibrator",
]
