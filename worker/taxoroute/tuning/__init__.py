"""From "at most 2% wrong" and labelled outputs to a policy that holds it: see `tuned_policy`."""

from taxoroute.tuning.certification import UnplacedLabelsError
from taxoroute.tuning.goal import Goal
from taxoroute.tuning.sample import Sample
from taxoroute.tuning.shortfall import NotCertifiedError
from taxoroute.tuning.tuned_policy import Tuning, tune

__all__ = ["Goal", "NotCertifiedError", "Sample", "Tuning", "UnplacedLabelsError", "tune"]
