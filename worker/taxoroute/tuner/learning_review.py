"""How one model's learning stands, as data and in plain words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from taxoroute.calibration.learned import Learned
from taxoroute.policy import Document
from taxoroute.prose import counted, percent, quoted
from taxoroute.tuner.refit import Predictions
from taxoroute.tuning.holding.controller import Advice

_MOST_NAMED = 3


class NewCalibration(NamedTuple):
    """One that is ready to be published."""

    data: Document
    learned: Learned
    advice: dict[str, list[Advice]]
    """For the model's budget and each override's: the new thresholds, with their evidence."""
    news: str
    """What it learned and forgot."""
    held_out: Predictions


class LearningReview(NamedTuple):
    learned: Learned | None
    """Of the calibration in force."""
    labels: int
    answers: int
    """What there is to learn from, and how much of that is from triage."""
    trust: float
    """How far answers count as evidence."""
    labels_saved: int
    disputed: list[str]
    set_aside: int
    """The classes whose answers the audit does not bear out, and the number of those answers."""
    refusal: str | None
    """Why the last fit did not go out, though it was better."""
    fault: str | None

    def sentences(self) -> Iterator[str]:
        if self.learned:
            yield (
                f"The calibration was learned from {counted(self.learned.labels, 'label')}. It "
                f"leaves about {percent(self.learned.triage)} in triage, where thresholds alone "
                f"would leave {percent(self.learned.triage_alone)}."
            )
        elif not self.refusal:
            labels = counted(self.labels, "label")
            yield f"It has {labels} to learn from, and has not yet found a better calibration."
        if self.refusal:
            yield f"It has found a better calibration, but under that one {self.refusal}."
        if self.set_aside:
            yield (
                f"It sets aside {counted(self.set_aside, 'triage answer')} that the audit sample "
                f"does not bear out, which name {quoted(self.disputed, _MOST_NAMED)}."
            )
        if self.labels_saved:
            saved = counted(self.labels_saved, "audit label")
            yield f"As evidence, the triage answers are worth about {saved}."
        if self.fault:
            yield f"The last fit failed with {self.fault}: see the log."

    def to_data(self) -> dict[str, Any]:
        learned = self.learned and self.learned.model_dump(
            include={"labels", "triage", "triage_alone"}
        )
        return self._asdict() | {"learned": learned}
