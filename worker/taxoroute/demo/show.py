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
from taxoroute.demo.summary import DemoStage, Snapshot, summary
from taxoroute.demo.views import DemoFrame, View, link_line, open_view
from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import Ratio
from taxoroute.kafka.embedded import embedded_cluster
from taxoroute.policy import DEFAULT_MODEL
from taxoroute.policy.version import Version
from taxoroute.settings import Settings
from taxoroute.tuning.holding.controller import LEAST_LABELS

_RATE = 400
_CALM_RATE = 4  # While people work. At this rate the embedded broker keeps over an hour's tickets.
_SEED = 1
_PATIENCE_SECONDS = 90
_TURN_SECONDS = 0.05
_TUNER_INTERVAL = timedelta(seconds=0.4)
_QUIET_REVIEWS = 7  # The tuner reviews at most four times an interval, so these outlast one.
_RECENT_LABELS = 300
_STAGE_ENDS = {"cautious": 0.2, "bolder": 0.45, "drift": 0.65}  # As shares of the time.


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
    """Play the four stages, or until `stop` is set, and print the summary."""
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
        worker, desk = stack.enter_context(Worker(cluster, start="earliest")), ReviewDesk()
        if options.console_port is not None:
            desk = stack.enter_context(review_desk(cluster, simulator, options.console_port))
        end = math.inf if options.keep_running else options.seconds
        with open_view(screen, worker.url, desk, cluster.settings, end) as view:
            show = _Show(worker, simulator, desk, view, stop)
            show.play(options.seconds, end)
        sent, notes = (
            (simulator.outputs_sent, simulator.labels_sent),
            [m.note for m in show.moves()],
        )
        screen.print(summary(show.stages, show.counts, *sent, notes))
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
        self._errors = deque([Ratio(0, 0)])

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
        if AUDIT_RATE * sum(each.counts.labels for each in self.stages[1:]) > 1.5 * LEAST_LABELS:
            self._let_tuner_finish()
        self._stage("after", seconds if self._desk.link else end)
        if self._desk.link and end > seconds:
            self._simulator.rate = _CALM_RATE
            self._stage("later", end)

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
            self._draw()
        moves = len(self.moves())
        simulator.flush()
        self._wait_for(self._has_counted_all, "route and score all that was sent")
        self._draw()
        counts = self.counts.since(self._at_last_stage)
        self.stages.append(DemoStage(name, counts, moves, self._is_overruled()))
        self._at_last_stage = self.counts

    def _has_counted_all(self) -> bool:
        counts, labels = self.counts, self._simulator.labels_sent
        if not counts.accounts_for(self._simulator.outputs_sent, labels):
            return False
        if counts.labels_read == labels and not self._is_overruled():
            return counts.labels == labels
        # People add labels, withdraw them and remove classes. The scorer's offsets tell, if slowly.
        cluster = self._worker.config.cluster
        ledger = cluster.topic(cluster.settings.ledger_topic)
        reached = cluster.committed(cluster.settings.scorer_group, ledger)
        return all(reached.get(n, 0) >= end for n, end in cluster.offsets(ledger, "latest").items())

    def _is_overruled(self) -> bool:
        versions = self._worker.config.history.versions
        return any(each.author != AUTHOR and not each.by_tuner for each in versions)

    def _let_tuner_finish(self) -> None:
        """Hold the tickets back until it has seen the labels and wants no further move."""
        reviews: dict[int, set[float]] = {}

        def is_quiet() -> bool:
            review = self._worker.status()["stages"]["tuner"]["models"].get(DEFAULT_MODEL)
            seen = reviews.setdefault(len(self.moves()), set())
            if review and review["label_age_seconds"] is not None:
                seen.add(review["label_age_seconds"])  # It differs from each review to the next.
            return len(seen) >= _QUIET_REVIEWS or self._stop.is_set() or self._is_overruled()

        self._wait_for(is_quiet, "review its thresholds")

    def _wait_for(self, condition: Callable[[], bool], action: str) -> None:
        """Patience is counted in turns, not by the clock, which runs on while we are suspended."""
        for _ in range(round(_PATIENCE_SECONDS / _TURN_SECONDS)):
            if condition():
                return
            self._draw()
            time.sleep(_TURN_SECONDS)
        now, sent = self.counts, self._simulator.outputs_sent
        progress = f"of {sent:,} outputs it has routed {now.decisions + now.dead_letters:,}"
        tuner = self._worker.status()["stages"]["tuner"]["reason"]
        reasons = "; ".join(self._worker.unready()) or tuner or progress
        raise TaxorouteError(f"the demo's worker did not {action} in time: {reasons}")

    def _draw(self) -> None:
        self._worker.check()
        self._desk.tend()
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
                self._recent_error(),
            )
        )

    def _recent_error(self) -> Ratio:
        """Among the labels that came last."""
        errors, now = self._errors, self.counts.figures["routed_error"]
        if now.denominator > errors[-1].denominator:
            errors.append(now)
        while len(errors) > 1 and now.denominator - errors[1].denominator >= _RECENT_LABELS:
            errors.popleft()
        return Ratio(now.numerator - errors[0].numerator, now.denominator - errors[0].denominator)

    def _ruling(self) -> Version | None:
        return self._worker.config.history.ruling


def _note_of(version: Version) -> str:
    if version.author == AUTHOR:
        return version.note
    return f"by {'the tuner' if version.by_tuner else version.author}. {version.note}"
