"""What the tuner records beside a calibration that it fitted."""

from pydantic import Field

from taxoroute.calibration.calibrator import PlainData


class Learned(PlainData):
    """It changes no decision. Times are the ledger's."""

    labels: int = Field(ge=0)
    """How many it was fitted on."""
    until: int
    """When the newest of them came. It has seen no later one."""
    since: int = 0
    """Outputs from before this drift were forgotten."""
    since_by_node: dict[str, int] = Field(default_factory=dict)
    """The same, for changes that touched only these nodes."""
    triage: float = Field(ge=0, le=1)
    """The share of the audit sample that it sent to triage, out of fold."""
    triage_alone: float = Field(ge=0, le=1)
    """The share that the model's own scores sent there, under thresholds for the same budget."""
