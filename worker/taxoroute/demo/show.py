"""The demo from start to end: the real worker, the embedded broker and the simulator."""

import math
import tempfile
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from threading import Event
from typing import NamedTuple

from rich.console import Console

from taxoroute.app import Worker
from taxoroute.demo.help_desk import AUDIT_RATE, CAUTIOUS, HELD, NOTES
from taxoroute.demo.review_desk import ReviewDesk, review_desk
from taxoroute.demo.simulator import AUTHOR, Simulator
from taxoroute.demo.summary import DemoStage, Sent, Snapshot, summary
from taxoroute.demo.views import DemoFrame, View, link_line, open_view
from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import Ratio
from taxoroute.kafka.embedded import embedded_cluster
from taxoroute.policy import DEFAULT_MODEL
from taxoroute.policy.version import Version
from taxoroute.settings import Settings
from taxoroute.tuner.cautions import Caution
from taxoroute.tuning.holding.controller import LEAST_LABELS

_RATE = 600
_CALM_RATE = 4  # While people work. At this rate the embedded broker keeps over an hour's tickets.
_SEED = 1
_PATIENCE_SECONDS = 90
_TURN_SECONDS = 0.05
_TUNER_INTERVAL = timedelta(seconds=0.4)
_QUIET_REVIEWS = 7  # The tuner reviews at most four times an interval, so these outlast one.
_FITTING_REVIEWS = 100  # It fits a calibration beside its reviews, and may find none worth having.
_RECENT_LABELS, _RECENT_DECISIONS = 300, 500
_STAGE_ENDS = {"cautious": 0.15, "bolder": 0.3, "drift": 0.45, "after": 0.7, "learning": 0.85}
"""As shares of the time."""


class Options(NamedTuple):
    seconds: float
    keep_running: bool
    host: str
    port: int
    console_port: int | None
    """None for no console."""
    attended: bool
    """Whether a person is there to end it, and so the console may outlast the summary."""


def run_demo(screen: Console, stop: Event, options: Options) -> None:
    """Play the stages, or until `stop` is set, and print the summary."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="taxoroute-demo-"))
        # Not `Settings.load`: no variable can lead the demo to a real broker, topic or folder.
        settings = Settings(
            app_id="demo",
            http_host=options.host,
            http_port=options.port,
            state_dir=Path(folder),
            tuner_interval=_TUNER_INTERVAL,
        )
        cluster = stack.enter_context(embedded_cluster(settings))
        simulator = Simulator(cluster, rate=_RATE, seed=_SEED, run="demo")
        simulator.install()
        worker = stack.enter_context(Worker(cluster, start="earliest"))
        desk = stack.enter_context(
            review_desk(cluster, simulator, worker.config, options.console_port)
        )
        end = math.inf if options.keep_running else options.seconds
        with open_view(screen, worker.url, desk, cluster.settings, end) as view:
            show = _Show(worker, simulator, desk, view, stop)
            show.play(options.seconds, end)
        sent = Sent(simulator.outputs_sent, simulator.labels_sent, simulator.answers_sent)
        screen.print(summary(show.stages, show.counts, sent, [each.note for each in show.moves()]))
        if desk.link and options.attended and not stop.is_set():
            screen.print("\nNow review some tickets. They go on arriving, slowly, until Ctrl-C.")
            screen.print(link_line("Console", desk.link), soft_wrap=True)
            show.linger()
        elif desk.link and not options.keep_running:
            screen.print("The console ends with the demo. To work in it, add --keep-running.")
        elif desk.remark and not desk.link:
            screen.out(desk.remark)


class _Show:
    def __init__(
        self, worker: Worker, simulator: Simulator, desk: ReviewDesk, view: View, stop: Event
    ) -> None:
        self._worker = worker
        self._simulator = simulator
        self._desk = desk
        self._view = view
        self._stop = stop
        self.stages: list[DemoStage] = []
        self.counts = self._at_last_stage = Snapshot.of(worker.status())
        self._errors, self._coverages = deque([Ratio(0, 0)]), deque([Ratio(0, 0)])

    def play(self, seconds: float, end: float) -> None:
        ends = {name: round(share * seconds, 1) for name, share in _STAGE_ENDS.items()}
        self._wait_for(lambda: not self._worker.unready(), "start")
        self._stage("cautious", ends["cautious"])
        if not self._stop.is_set() and self._simulator.change_policy():
            self._wait_for(
                lambda: bool(self._worker.config.history.document(HELD.id)), "take the new policy"
            )
        self._stage("bolder", ends["bolder"])
        self._simulator.drifting = not self._stop.is_set()
        self._stage("drift", ends["drift"])
        self._let_tuner_finish(self.stages[1:])
        self._stage("after", ends["after"])
        if not self._stop.is_set() and self._simulator.start_learning():
            self._wait_for(self._is_learning, "take the new policy")
        self._stage("learning", ends["learning"])
        self._let_tuner_finish(self.stages[4:], is_fitting=self._is_learning())
        self._stage("learned", seconds if self._desk.link else end)
        if self._desk.link and end > seconds:
            self._simulator.rate = _CALM_RATE
            self._stage("later", end)
        self._catch_up()  # It may have been stopped between two stages, with answers on their way.

    def linger(self) -> None:
        """Keep the help desk going for the console, with nothing drawn."""
        self._simulator.rate = _CALM_RATE
        for _ in self._simulator.play(math.inf, self._stop):
            self._worker.check()
            self._desk.tend()

    def moves(self) -> list[Version]:
        return [
            each for each in self._worker.config.history.versions if each.by_tuner and not each.lost
        ]

    def _stage(self, name: str, until: float) -> None:
        """It ends with every label in, so that the summary can tell the stages' figures apart."""
        if self.stages and self._stop.is_set():
            return
        simulator = self._simulator
        for _ in simulator.play(until, self._stop):
            self._desk.tend()
            self._draw()
        moves, is_learned = len(self.moves()), self._is_learned()
        self._catch_up()
        counts = self.counts.since(self._at_last_stage)
        self.stages.append(DemoStage(name, counts, moves, self._is_overruled(), is_learned))
        self._at_last_stage = self.counts

    def _catch_up(self) -> None:
        self._simulator.flush()
        self._wait_for(self._has_counted_all, "route and score all that was sent")
        self._draw()

    def _has_counted_all(self) -> bool:
        counts, simulator = self.counts, self._simulator
        labels = simulator.labels_sent + simulator.answers_sent
        if not counts.accounts_for(simulator.outputs_sent, labels):
            return False
        if counts.labels_read == labels and not self._is_overruled():
            return counts.labels == simulator.labels_sent
        # People add labels, withdraw them and remove classes. The scorer's offsets tell, if slowly.
        cluster = self._worker.config.cluster
        ledger = cluster.topic(cluster.settings.ledger_topic)
        reached = cluster.committed(cluster.settings.scorer_group, ledger)
        return all(reached.get(n, 0) >= end for n, end in cluster.offsets(ledger, "latest").items())

    def _is_overruled(self) -> bool:
        versions = self._worker.config.history.versions
        return any(each.author != AUTHOR and not each.by_tuner for each in versions)

    def _is_learning(self) -> bool:
        policy = self._worker.config.current
        return self._is_overruled() or bool(policy and policy.model(DEFAULT_MODEL).learns)

    def _is_learned(self) -> bool:
        policy = self._worker.config.current
        return bool(policy and policy.model(DEFAULT_MODEL).calibrator)

    def _let_tuner_finish(self, stages: list[DemoStage], *, is_fitting: bool = False) -> None:
        """Hold the tickets back until it has seen these stages' labels, and wants no more moves."""
        if AUDIT_RATE * sum(each.counts.labels for each in stages) <= 1.5 * LEAST_LABELS:
            return
        reviews: dict[int, set[float]] = {}

        def is_quiet() -> bool:
            review = self._worker.status()["stages"]["tuner"]["models"].get(DEFAULT_MODEL)
            seen = reviews.setdefault(len(self.moves()), set())
            if review and review["label_age_seconds"] is not None:
                seen.add(review["label_age_seconds"])  # It differs from each review to the next.
            is_awaited = is_fitting and not self._is_learned()
            if is_awaited and review and review["caution"] == Caution.STALE:
                self._simulator.send_one_ahead()  # It publishes no calibration on old labels.
            enough = _FITTING_REVIEWS if is_awaited else _QUIET_REVIEWS
            return len(seen) >= enough or self._stop.is_set() or self._is_overruled()

        self._wait_for(is_quiet, "review its thresholds")

    def _wait_for(self, condition: Callable[[], bool], action: str) -> None:
        """Patience is counted in turns, not by the clock, which runs on while we are suspended."""
        for _ in range(round(_PATIENCE_SECONDS / _TURN_SECONDS)):
            if condition():
                return
            self._desk.tend()
            self._draw()
            time.sleep(_TURN_SECONDS)
        now, sent = self.counts, self._simulator.outputs_sent
        progress = f"of {sent:,} outputs it has routed {now.decisions + now.dead_letters:,}"
        tuner = self._worker.status()["stages"]["tuner"]["reason"]
        reasons = "; ".join(self._worker.unready()) or tuner or progress
        raise TaxorouteError(f"the demo's worker did not {action} in time: {reasons}")

    def _draw(self) -> None:
        self._worker.check()
        if (now := Snapshot.of(self._worker.status())).is_whole:
            self.counts = now
        ruling, simulator = self._ruling(), self._simulator
        self._view.show(
            DemoFrame(
                simulator.clock,
                (ruling and ruling.policy) or CAUTIOUS,
                _note_of(ruling) if ruling else NOTES[CAUTIOUS.id],
                simulator.drifting,
                self.counts,
                _lately(self._errors, self.counts.figures["routed_error"], _RECENT_LABELS),
                _lately(self._coverages, self.counts.figures["coverage"], _RECENT_DECISIONS),
            )
        )

    def _ruling(self) -> Version | None:
        return self._worker.config.history.ruling


def _lately(earlier: deque[Ratio], now: Ratio, count: int) -> Ratio:
    """A running figure, among about the last `count`. It keeps `earlier` up to date."""
    if now.denominator > earlier[-1].denominator:
        earlier.append(now)
    while len(earlier) > 1 and now.denominator - earlier[1].denominator >= count:
        earlier.popleft()
    return Ratio(now.numerator - earlier[0].numerator, now.denominator - earlier[0].denominator)


def _note_of(version: Version) -> str:
    if version.author == AUTHOR:
        return version.note
    return f"by {'the tuner' if version.by_tuner else version.author}. {version.note}"
