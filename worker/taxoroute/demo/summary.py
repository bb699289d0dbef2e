"""The worker's own counts at one moment, and the summary that the demo ends with."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from taxoroute.demo.help_desk import DRIFT, MAX_ERROR
from taxoroute.evaluation import Ratio
from taxoroute.figures.budgets import BudgetCheck, BudgetState
from taxoroute.figures.scorer_status import ScorerWindow
from taxoroute.messages import Reason
from taxoroute.policy import DEFAULT_MODEL
from taxoroute.prose import counted, percent, stated_percent

FIGURES = ("accuracy", "coverage", "routed_error", "leaf_rate")
BANNER = "taxoroute demo: the real worker and an embedded broker. The help desk is simulated."
_MOST_MOVES_SHOWN = 3
# As when a node is removed just after someone chose it.
_NOT_OF_OUTPUTS = (Reason.INVALID_REASSIGNMENT, Reason.UNKNOWN_NODE, Reason.SHADOW_POLICY)
_MEANINGS = (
    "Accuracy is what was right or left to triage. Coverage was sent to a department, and the "
    "routed error is the share of that which was wrong. The leaf rate went all the way to a leaf."
)
_CLEAR_FALL = 0.8
"""Of the triage before. Less of a fall than to this could be chance."""


@dataclass(frozen=True)
class Snapshot:
    """Taken from the worker's status: the demo computes no figure itself."""

    by_department: Counter[str]
    by_depth: Counter[str]
    dead_letters: int
    """Those that were outputs."""
    labels: int
    """Those that have met their decision."""
    figures: dict[str, Ratio]
    labels_read: int = 0
    """By the router, with people's complaints and withdrawals."""
    moved: int = 0
    is_whole: bool = True
    """A scorer that has rejoined its group leaves out each partition until it has caught up."""
    scored: ScorerWindow | None = None
    """None in the difference of two."""

    @classmethod
    def of(cls, status: Mapping[str, Any]) -> Self:
        router, scorer = status["stages"]["router"], status["stages"]["scorer"]
        scored = ScorerWindow(scorer, "all")
        return cls(
            Counter(router["by_department"]),
            Counter(router["by_depth"]),
            sum(n for reason, n in router["dead_letters"].items() if reason not in _NOT_OF_OUTPUTS),
            scored.labels["matched"],
            {name: scored.ratio(DEFAULT_MODEL, name) for name in FIGURES},
            router["labels_read"],
            router["reassignments"],
            scored.is_whole,
            scored,
        )

    @property
    def decisions(self) -> int:
        return self.by_depth.total()

    def accounts_for(self, outputs: int, labels: int) -> bool:
        """Whether the router has finished with this many, and the scorer with their decisions."""
        routed = self.decisions + self.dead_letters == outputs and self.labels_read >= labels
        return routed and self.figures["coverage"].denominator == self.decisions

    def since(self, earlier: Self) -> Self:
        return type(self)(
            self.by_department - earlier.by_department,
            self.by_depth - earlier.by_depth,
            self.dead_letters - earlier.dead_letters,
            self.labels - earlier.labels,
            {
                name: Ratio(now.numerator - then.numerator, now.denominator - then.denominator)
                for name, now in self.figures.items()
                for then in [earlier.figures[name]]
            },
        )


def shown(ratio: Ratio, absent: str = "not yet known") -> str:
    return percent(ratio.value, absent)


def triage_of(coverage: Ratio) -> Ratio:
    return Ratio(coverage.denominator - coverage.numerator, coverage.denominator)


class Sent(NamedTuple):
    """By the simulator."""

    outputs: int
    labels: int
    answers: int


class DemoStage(NamedTuple):
    name: str
    counts: Snapshot
    """Of its own tickets, with all their labels."""
    moves: int
    """How many policies the tuner had published when its last ticket was sent."""
    overruled: bool = False
    """Whether a person had published a policy by its end."""
    is_learned: bool = False
    """Whether a calibration was in force when its last ticket was sent."""

    @property
    def triage(self) -> Ratio:
        return triage_of(self.counts.figures["coverage"])

    @property
    def error(self) -> Ratio:
        return self.counts.figures["routed_error"]

    @property
    def state(self) -> BudgetState:
        """Under the demo's own policy, which has one budget."""
        return BudgetCheck(self.error, MAX_ERROR).state


def outcome(stages: Sequence[DemoStage]) -> str:
    """What became of the drift, as far as the figures show."""
    named = {each.name: each for each in stages}
    drift, after = named.get("drift"), named.get("after")
    if drift is None:
        return "The demo ended before the drift."
    if (after or drift).overruled:
        return "Someone published a policy in the console, so the stages did not run as planned."
    began, budget = f"In the drift, {DRIFT}.", f"the {stated_percent(MAX_ERROR)} budget"
    if drift.state == BudgetState.HOLDS:
        return f"{began} The error stayed within {budget}, at {shown(drift.error)}."
    if drift.state != BudgetState.BROKEN:
        return f"{began} Too few were labelled to judge the error: let the demo run longer."
    rose = f"{began} The error rose to {shown(drift.error)}, over {budget}."
    if after is None or after.state == BudgetState.UNSURE:
        return f"{rose} The demo ended before labels could show more."
    if after.state == BudgetState.BROKEN:
        return f"{rose} After that it was still over, at {shown(after.error)}."
    if not after.moves:
        return f"{rose} After that it was {shown(after.error)}, with the same thresholds."
    return f"{rose} It came back to {shown(after.error)} with no command, while the drift went on."


def lesson(stages: Sequence[DemoStage]) -> str | None:
    """What became of triage under `learn`, as far as the figures show."""
    named = {each.name: each for each in stages}
    before, learned = named.get("after"), named.get("learned")
    if not (before and learned) or learned.overruled:
        return None
    began = "Then `learn` let the tuner learn from simulated answers in triage and the audit."
    if not learned.is_learned:
        return f"{began} It published no calibration in that time: let the demo run longer."
    then, now = before.triage.value or 0, learned.triage.value
    change = f"from {percent(then)} to {percent(now)}"
    if now is None or now > _CLEAR_FALL * then or learned.state == BudgetState.UNSURE:
        return f"{began} Triage went {change}, which does not show a gain."
    if learned.state == BudgetState.BROKEN:
        return f"{began} Triage fell {change}, but the error was over, at {shown(learned.error)}."
    return f"{began} Triage fell {change} by itself, with the error at {shown(learned.error)}."


def _moves(notes: Sequence[str]) -> Text:
    if not notes:
        return Text("The tuner moved no threshold.")
    lines = [f"The tuner: {note}" for note in notes[:_MOST_MOVES_SHOWN]]
    if more := notes[_MOST_MOVES_SHOWN:]:
        lines.append(f"It made {len(notes)} moves in all. The last: {more[-1]}")
    return Text("\n".join(lines))


def _peoples_work(last: Snapshot, sent: Sent) -> Iterator[Text]:
    if last.moved:
        yield Text(
            f"Simulated colleagues and the console made {counted(last.moved, 'move')}. "
            "The figures are those of the router's decisions, which a move does not change."
        )
    if extra := last.labels_read - sent.labels - sent.answers:
        yield Text(
            f"The console gave or withdrew a label {counted(extra, 'time')}. "
            "Each counts in the stage in which it came."
        )


def summary(stages: Sequence[DemoStage], last: Snapshot, sent: Sent, notes: Sequence[str]) -> Group:
    """`last` has the counts of the whole run, and `notes` are those of the tuner's policies."""
    columns = {each.name: each.counts for each in stages}
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column("stage")
    for title in columns:
        table.add_column(title, justify="right")
    table.add_row("decisions", *(f"{each.decisions:,}" for each in columns.values()))
    for name in FIGURES:
        values = (shown(each.figures[name], "-") for each in columns.values())
        table.add_row(name.replace("_", " "), *values)
    table.add_row("triage", *(shown(each.triage, "-") for each in stages))
    return Group(
        Text("\nSummary (simulated data)", "bold"),
        Text(
            f"{sent.outputs:,} outputs became {last.decisions:,} decisions and "
            f"{last.dead_letters:,} dead letters; {last.labels:,} were labelled.\n"
        ),
        table,
        Text(_MEANINGS, "dim"),
        *(Text(f"\n{told}") for told in (outcome(stages), lesson(stages)) if told),
        Text(),
        _moves(notes),
        *_peoples_work(last, sent),
        Text("\nNext, on your own model's outputs and with no broker: taxoroute evaluate --help"),
    )
