"""The tuner's loop: while the policy says `hold`, stand for election, and act if elected."""

import time
from collections.abc import Iterator
from contextlib import closing
from enum import StrEnum
from threading import Event
from typing import TYPE_CHECKING, Any

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.registry import Collector

from taxoroute.errors import TaxorouteError
from taxoroute.health import Health
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.election import Election
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.logs import BoundedLog, log
from taxoroute.metrics.tuning import tuner_families
from taxoroute.policy.version import TUNER

if TYPE_CHECKING:
    from taxoroute.tuner.acting_tuner import ActingTuner

_IDLE_SECONDS = 0.25
_RETRY_SECONDS = 2
_LEADERS_CHECK_SECONDS = 10


class State(StrEnum):
    IDLE = "idle"
    STANDBY = "standby"
    CATCHING_UP = "catching_up"
    ACTING = "acting"
    STALLED = "stalled"


class Tuner(Collector):
    """A stage. Whatever goes wrong in it, routing and scoring go on."""

    name = "tuner"

    def __init__(self, config: LiveConfig, registry: CollectorRegistry) -> None:
        self.health = Health()
        self._config, self._settings = config, config.cluster.settings
        self._acting: ActingTuner | None = None
        self._next_leaders_check = 0.0
        self._log = BoundedLog()
        self.health.reason = None
        registry.register(self)

    def run(self, stop: Event) -> None:
        while not stop.is_set():
            self.health.beat()
            if not self._holding():
                self.health.reason = None
                stop.wait(_IDLE_SECONDS)
                continue
            try:
                self._stand(stop)
            except TaxorouteError as fault:
                self._report(str(fault))
                stop.wait(_RETRY_SECONDS)
            except Exception as error:
                self._log.error("the tuner failed, and starts again", exc_info=error)
                self.health.reason = f"it failed with {type(error).__name__}: see the log"
                stop.wait(_RETRY_SECONDS)

    def _stand(self, stop: Event) -> None:
        settings = self._settings
        # One that could not publish must not keep another from acting.
        config, ledger = map(
            self._config.cluster.topic, (settings.config_topic, settings.ledger_topic)
        )
        if obstacle := config.obstacle("Write") or ledger.obstacle("Read"):
            raise BrokerError(obstacle)
        self._check_leaders()
        with closing(Election(settings, settings.tuner_group)) as election:
            while self._holding() and not stop.is_set():
                self.health.beat()
                if election.poll(_IDLE_SECONDS):
                    self._act(election, stop)
                self.health.reason = election.admission.obstacle

    def _act(self, election: Election, stop: Event) -> None:
        from taxoroute.tuner.acting_tuner import open_acting_tuner  # Most workers never need it.

        log.info("this tuner acts")
        try:
            with open_acting_tuner(self._config) as acting:
                self._acting = acting
                while election.poll() and self._holding() and not stop.is_set():
                    self.health.beat()
                    if time.monotonic() > self._next_leaders_check:
                        self._check_leaders()
                    acting.turn()
                    self._report(acting.obstacle)
        finally:
            self._acting = None

    def _check_leaders(self) -> None:
        """One that is cut off from a broker steps down, and does not stand."""
        self._config.cluster.reach_leaders(
            [self._settings.config_topic, self._settings.ledger_topic]
        )
        self._next_leaders_check = time.monotonic() + _LEADERS_CHECK_SECONDS

    def _holding(self) -> bool:
        policy = self._config.current
        return bool(policy and policy.held_series)

    def _report(self, obstacle: str | None) -> None:
        self.health.reason = obstacle
        if obstacle:
            self._log.warning("the tuner is stalled, and will resume by itself", cause=obstacle)

    def status(self) -> dict[str, Any]:
        acting = self._acting
        reviews = acting.reviews if acting else None
        moves = [
            each for each in self._config.history.versions if each.author == TUNER and not each.lost
        ]
        last = moves[-1] if moves else None
        return {
            "state": self._state(acting),
            "models": {each.series: each.to_data() for each in reviews or () if each.has_traffic},
            "policies_published": len(moves),
            "last_action": last
            and {"policy": last.policy_id, "at": last.timestamp / 1000, "note": last.note},
        }

    def _state(self, acting: "ActingTuner | None") -> State:
        if not self._holding():
            return State.IDLE
        if self.health.obstacle:
            return State.STALLED
        if acting is None:
            return State.STANDBY
        return State.CATCHING_UP if acting.reviews is None else State.ACTING

    def lag(self) -> dict[tuple[str, int], int]:
        acting = self._acting
        return acting.lag if acting else {}

    def collect(self) -> Iterator[Metric]:
        return tuner_families(self.status())
