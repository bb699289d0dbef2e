"""What the probes ask of each loop."""

import time
from threading import Event
from typing import Any, Protocol

# Longer than all the Kafka timeouts that one turn of a loop can meet: an outage is not a hang.
_HUNG_AFTER_SECONDS = 120
# A stage that is blocked inside Kafka's client cannot say itself that it is not ready.
_HELD_UP_AFTER_SECONDS = 15


class Health:
    """Written by a stage's thread and read by any other."""

    def __init__(self) -> None:
        self.reason: str | None = "starting"  # Why the stage finds itself not ready, if it does.
        self.last_beat = time.monotonic()

    def beat(self) -> None:
        """Call on every turn of the loop, ready or not."""
        self.last_beat = time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self.last_beat < _HUNG_AFTER_SECONDS

    @property
    def obstacle(self) -> str | None:
        """Why the stage is not ready; None when it is."""
        held_up = time.monotonic() - self.last_beat > _HELD_UP_AFTER_SECONDS
        return self.reason or ("its loop is held up: check the brokers" if held_up else None)

    @property
    def ready(self) -> bool:
        return self.obstacle is None


class Stage(Protocol):
    """A loop that the worker runs in a thread of its own."""

    name: str
    health: Health

    def run(self, stop: Event) -> None:
        """Work until `stop` is set, then clean up. An exception ends the whole worker."""

    def status(self) -> dict[str, Any]:
        """Plain data for `/status.json`. Called from other threads."""


class ConsumingStage(Stage, Protocol):
    def lag(self) -> dict[tuple[str, int], int]:
        """Offsets not yet read, by topic and partition. Called from other threads."""
