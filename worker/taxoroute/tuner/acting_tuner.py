"""The tuner that was elected: it reads the ledger to its end, reviews, and publishes if need be."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import timedelta

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Topic
from taxoroute.kafka.follower import Batching, Follower
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.ledger.join import Lifetimes
from taxoroute.ledger.reader import unpack_all
from taxoroute.logs import log
from taxoroute.policy.version import TUNER
from taxoroute.publishing.plan import plan_thresholds
from taxoroute.publishing.publication import Ending, apply
from taxoroute.settings import spelling
from taxoroute.tuner.background import in_turn
from taxoroute.tuner.feedback import Feedback, Proposal
from taxoroute.tuner.reviews import ModelReview
from taxoroute.tuner.store import FAULTS, AuditStore, is_damage

_BATCHING = Batching(records=64, seconds=0.1, idle_seconds=0.1)
_LONGEST_ROUND_SECONDS = 5
# Thousands of budgets take long to review, and a router may share the process.
_REST_PER_REVIEW = 10
_CLOCK_SKEW = 600_000


@contextmanager
def open_acting_tuner(config: LiveConfig) -> Iterator["ActingTuner"]:
    settings = config.settings
    if config.history.ruling is None:
        raise TaxorouteError(
            f"{settings.config_topic} no longer holds the policy in force: publish it again"
        )
    ledger = config.cluster.topic(settings.ledger_topic)
    lifetimes = Lifetimes.of(settings.label_horizon, settings.label_wait)
    interval = max(settings.tuner_interval // timedelta(milliseconds=1), 1)
    path = settings.state_dir / f"{settings.app_id}.tuner.sqlite"
    try:
        with (
            closing(AuditStore.open(path, ledger.id, lifetimes, interval)) as store,
            closing(Follower(config.cluster, _BATCHING)) as follower,
            closing(ActingTuner(config, ledger, store, follower, interval)) as acting,
        ):
            yield acting
    except FAULTS as error:
        with suppress(OSError):
            if is_damage(error):
                path.unlink(missing_ok=True)
                raise TaxorouteError(
                    f"{path} was damaged, and is rebuilt from the ledger"
                ) from None
        raise TaxorouteError(
            f"cannot use {path}: {error}. "
            f"Make sure that it can be written and has room, or change {spelling('state_dir')}"
        ) from None


class ActingTuner:
    """Works in rounds. A round ends when all that the ledger held at its start has been read."""

    def __init__(
        self,
        config: LiveConfig,
        ledger: Topic,
        store: AuditStore,
        follower: Follower,
        interval: int,
    ) -> None:
        self.reviews: list[ModelReview] | None = None
        """None until the first round has ended."""
        self.obstacle: str | None = None
        self._config, self._ledger = config, ledger.name
        self._store, self._follower = store, follower
        self._feedback = Feedback(store, config.history, interval, in_turn)
        self._round_seconds = min(interval / 4000, _LONGEST_ROUND_SECONDS)
        needed = earliest_of_use(self._feedback, store.lifetimes, _now())
        self._saved = store.offsets()
        follower.resume(ledger, self._saved, since=needed)
        self._is_in_round, self._next_round = False, 0.0

    @property
    def lag(self) -> dict[tuple[str, int], int]:
        return self._follower.lag

    def close(self) -> None:
        self._feedback.close()

    def turn(self) -> None:
        if not self._is_in_round and time.monotonic() > self._next_round:
            self._begin_round()
        for each in unpack_all(self._follower.poll()):
            self._feedback.take(each.record, each.at)
        if self._is_in_round and self._follower.is_at_end:
            self._is_in_round = False
            self._end_round()

    def _begin_round(self) -> None:
        self._next_round = time.monotonic() + self._round_seconds
        try:
            self._follower.survey()
            self._is_in_round = True
        except BrokerError as fault:  # The clients reconnect by themselves.
            self.obstacle = str(fault)

    def _end_round(self) -> None:
        now, offsets = _now(), self._follower.offsets(self._ledger)
        if offsets != self._saved:
            self._store.save(offsets, expired_by=now)
            self._saved = offsets
        began = time.thread_time()
        self.reviews, self.obstacle = self._feedback.review(now), None
        rest = _REST_PER_REVIEW * (time.thread_time() - began)
        self._next_round = max(self._next_round, time.monotonic() + rest)
        if proposal := self._feedback.propose(self.reviews, now):
            try:
                self._publish(proposal)
            except TaxorouteError as fault:
                self.obstacle = str(fault)

    def _publish(self, proposal: Proposal) -> None:
        """It takes effect only if the version that was reviewed is still the one in force."""
        reviewed = self._feedback.reviewed
        if reviewed.newest is not reviewed.ruling:  # Workers of a later release may route by it.
            raise TaxorouteError(
                "the newest policy was refused, and the tuner will not publish over it. "
                "Publish a valid one, or run `taxoroute policy rollback`"
            )
        planned = plan_thresholds(self._config.read_ahead(), proposal.policy)
        if planned.ruling != reviewed.ruling:
            return
        if planned.refusals:
            raise TaxorouteError(f"its policy was refused: {planned.refusals[0].cause}")
        if apply(planned, author=TUNER, note=proposal.note).ending == Ending.PUBLISHED:
            self._feedback.published()
            log.info("the tuner published a policy", policy=proposal.policy.id, note=proposal.note)


def earliest_of_use(feedback: Feedback, lifetimes: Lifetimes, now: int) -> int:
    """The time from which the ledger must be read."""
    return max(feedback.held_since - _CLOCK_SKEW, now - sum(lifetimes), 1)


def _now() -> int:
    return time.time_ns() // 1_000_000
