"""The demo as it runs: a live picture on a terminal, and plain lines anywhere else."""

import math
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from rich.console import Console, Group
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from taxoroute.demo.help_desk import DRIFT, MAX_ERROR
from taxoroute.demo.review_desk import ReviewDesk
from taxoroute.demo.summary import BANNER, Snapshot, shown, triage_of
from taxoroute.evaluation import Ratio
from taxoroute.figures.budgets import BudgetCheck, BudgetState
from taxoroute.figures.counts import DecisionCounts
from taxoroute.hierarchy import ROOT
from taxoroute.metrics.series import TRIAGE
from taxoroute.policy import Policy, destinations
from taxoroute.prose import inert, percent
from taxoroute.settings import Settings

_LINE_EVERY_SECONDS = 2
_WIDTH = 76  # Leaves room for an echoed ^C, which would otherwise push the picture down a line.
_QUEUE_STEP = 1600
_NOTE_LINES = 3
_BUDGET_STYLES = {BudgetState.HOLDS: "green", BudgetState.BROKEN: "red"}


class DemoFrame(NamedTuple):
    clock: float
    policy: Policy
    note: str
    """The policy's, with its author unless that is the simulator."""
    drifting: bool
    snapshot: Snapshot
    recent_error: Ratio
    recent_coverage: Ratio


class View(Protocol):
    def show(self, frame: DemoFrame) -> None: ...


@contextmanager
def open_view(
    console: Console, url: str, desk: ReviewDesk, settings: Settings, end: float
) -> Iterator[View]:
    if console.is_interactive:
        with Live(console=console, auto_refresh=False) as live:
            yield _Picture(live, [link_line("Status page", url), *desk_lines(desk)], settings, end)
    else:
        console.out(f"{BANNER}\nStatus page: {url}")
        for line in filter(None, (desk.link and f"Console: {desk.link}", desk.remark)):
            console.out(line)
        yield _Lines(console)


def link_line(title: str, url: str) -> Text:
    return Text.assemble((f"{title} ", "dim"), (url, f"underline link {url}"))


def desk_lines(desk: ReviewDesk) -> Iterator[Text]:
    if desk.link:
        yield link_line("Console", desk.link)
    if desk.remark:
        yield Text(desk.remark, "dim")


class _Lines:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._policy: str | None = None
        self._drifting = False
        self._next_line = float(_LINE_EVERY_SECONDS)

    def show(self, frame: DemoFrame) -> None:
        clock, policy, snapshot = frame.clock, frame.policy, frame.snapshot
        if policy.id != self._policy:
            self._policy = policy.id
            self._console.out(f"{clock:4.0f} s  policy {policy.id}: {inert(frame.note)}")
        if frame.drifting and not self._drifting:
            self._drifting = True
            self._console.out(f"{clock:4.0f} s  drift: {DRIFT}")
        if clock >= self._next_line:
            self._next_line += _LINE_EVERY_SECONDS
            accuracy, coverage, error = (
                shown(snapshot.figures[name]) for name in ("accuracy", "coverage", "routed_error")
            )
            self._console.out(
                f"{clock:4.0f} s  {snapshot.decisions:,} decisions, {snapshot.labels:,} labels: "
                f"accuracy {accuracy}, coverage {coverage}, routed error {error}"
                f" (lately {shown(frame.recent_error)}),"
                f" triage lately {shown(triage_of(frame.recent_coverage))}"
            )


class _Picture:
    """Fits a terminal of 80 by 24."""

    def __init__(self, live: Live, links: list[Text], settings: Settings, end: float) -> None:
        self._live = live
        self._links = links
        self._settings = settings
        self._end = end

    def show(self, frame: DemoFrame) -> None:
        ending = "s, until Ctrl-C" if math.isinf(self._end) else f"of {self._end:g} s"
        progress = f"{frame.clock:.0f} {ending}" if frame.clock else "starting the worker"
        title = Text.assemble(("taxoroute demo", "bold"), " · ", ("simulated help desk", "yellow"))
        picture = Group(
            Text.assemble(title, (f" · {progress}", "dim")),
            *self._links,
            self._queues(frame),
            _figures(frame),
            _depths(frame),
            Text.assemble(("Drift ", "dim"), (DRIFT, "red") if frame.drifting else "none yet"),
            _policy(frame),
        )
        self._live.update(picture, refresh=True)

    def _queues(self, frame: DemoFrame) -> Panel:
        tree, snapshot = frame.policy.tree, frame.snapshot
        topics = destinations(frame.policy, self._settings.topic_plan)
        queues = [
            *(
                (topics[p], snapshot.by_department[tree.name(p)], "blue")
                for p in tree.children(ROOT)
            ),
            (topics[ROOT], snapshot.by_department[TRIAGE], "yellow"),
            (self._settings.dead_letters_topic, snapshot.dead_letters, "red"),
        ]
        # The scale moves in steps, so that the bars are seen to fill.
        full = _QUEUE_STEP * (1 + max(count for _, count, _ in queues) // _QUEUE_STEP)
        rows = ((name, count / full, colour, f"{count:,}") for name, count, colour in queues)
        moved = f" ({snapshot.moved:,} were moved afterwards)" if snapshot.moved else ""
        return _panel(f"Where the router sent them{moved}", rows)


def _policy(frame: DemoFrame) -> Text:
    whole = f"Policy {frame.policy.id} {inert(frame.note)}"
    lines = textwrap.wrap(whole, _WIDTH, max_lines=_NOTE_LINES, placeholder=" …")
    text = Text("\n".join(lines))
    for words, style in (("Policy", "dim"), (frame.policy.id, "cyan"), ("by the tuner", "bold")):
        text.highlight_words([words], style)
    return text


def _depths(frame: DemoFrame) -> Text:
    counts = DecisionCounts({int(depth): n for depth, n in frame.snapshot.by_depth.items()})
    shares = counts.depth_shares(frame.policy.tree.height)
    parts = (f"{name} {percent(share)}" for name, _, share in shares)
    return Text.assemble(("Depth ", "dim"), " · ".join(parts))


def _figures(frame: DemoFrame) -> Panel:
    figures, scored, budget = (
        frame.snapshot.figures,
        frame.snapshot.scored,
        frame.policy.spec.budget,
    )
    state = scored.verdict(frame.policy).state if scored else BudgetState.UNSURE
    # The recent error is one figure for all departments, so it cannot speak for any other budget.
    if budget and (budget.error != "node" or budget.departments or budget.per_department):
        budget = None
    lately = BudgetCheck(frame.recent_error, budget.max_error if budget else None)
    limit = f" (≤ {lately.allowed})" if budget else ""
    rows = [
        ("accuracy", figures["accuracy"], 1, "blue"),
        ("coverage", figures["coverage"], 1, "blue"),
        ("  triage lately", triage_of(frame.recent_coverage), 0.5, "yellow"),
        (
            "routed error",
            figures["routed_error"],
            3 * MAX_ERROR,
            _BUDGET_STYLES.get(state, "white"),
        ),
        (
            f"  lately{limit}",
            lately.error,
            3 * MAX_ERROR,
            _BUDGET_STYLES.get(lately.state, "white"),
        ),
    ]
    return _panel(
        f"Running figures, from {frame.snapshot.labels:,} late labels",
        (
            (name, (r.value or 0) / full, colour, shown(r, "waiting"))
            for name, r, full, colour in rows
        ),
    )


def _panel(title: str, rows: Iterable[tuple[str, float, str, str]]) -> Panel:
    """Each row is a name, the share of its bar that is filled, a colour and a value."""
    table = Table.grid(padding=(0, 1), expand=True)
    table.add_column(width=20, no_wrap=True)
    table.add_column(ratio=1)
    table.add_column(width=9, justify="right", style="bold")
    for name, share, colour, value in rows:
        bar = ProgressBar(total=1, completed=share, complete_style=colour, finished_style=colour)
        table.add_row(Text(name), bar, Text(value))
    return Panel(
        table, title=Text(title, "not dim"), title_align="left", border_style="dim", width=_WIDTH
    )
