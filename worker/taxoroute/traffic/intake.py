"""An account of what became of a source's records: each one was used, or dropped for a reason."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from operator import attrgetter, countOf
from typing import Any

from taxoroute.messages import Decided, Label, Outputs, Rank, Records, Reject
from taxoroute.prose import counted, quoted

# What the rules pass over on purpose is no sign of a fault in a file of a few trial rows.
_FEW = 10
_MOST_NAMES = 10_000


class Dropped(StrEnum):
    REJECTED = "rejected"
    SKIPPED = "skipped"
    """The layout passes over it, as it does over a logger's request events."""
    REPLACED = "replaced"
    """A newer record has the same id."""
    COMPLAINT = "complaint"
    TRIAGE = "triage"
    """The answer of whoever settled a ticket in triage."""
    WITHDRAWAL = "withdrawal"
    UNMATCHED = "unmatched"
    """A label that meets no output in time."""
    UNLABELLED = "unlabelled"
    """An output that is of no use without a label, and has none."""
    UNKNOWN = "unknown"
    """The taxonomy lacks the label's class."""
    WORSE_RANK = "worse_rank"
    """The label is of a worse rank than those that are gone by."""
    SAME_TICKET = "same_ticket"
    """Another output stands for its id, in a sample that takes one of each."""
    OTHER_MODEL = "other_model"
    SHADOW = "shadow"
    UNSAMPLED = "unsampled"
    """Left out at random, because there were more than are needed."""


_WITHOUT_A_USABLE_LABEL = (Dropped.UNKNOWN, Dropped.UNLABELLED, Dropped.WORSE_RANK)


@dataclass
class Intake:
    source: str
    used: int = 0
    dropped: Counter[Dropped] = field(default_factory=Counter)
    unmatched_id: str | None = None
    """One that the other side of the join lacks."""
    unknown_names: Counter[str] = field(default_factory=Counter)
    """The classes that the taxonomy lacks."""
    unplaced_mass: float = 0
    """The sum of the outputs' probabilities for such classes."""

    @property
    def read(self) -> int:
        return self.used + self.dropped.total()

    def note_unmatched(self, ids: Iterable[str]) -> None:
        """Keep the least, so that the example does not depend on the order of reading."""
        self.unmatched_id = min(filter(None, [self.unmatched_id, *ids]), default=None)

    def count_unused(self, outputs: Outputs | Decided) -> None:
        """Count what reading a batch left out."""
        self.dropped[Dropped.REJECTED] += len(outputs.rejects)
        self.dropped[Dropped.SKIPPED] += outputs.skipped
        for (_, name), count in outputs.unknown_classes.items():
            if name in self.unknown_names or len(self.unknown_names) < _MOST_NAMES:
                self.unknown_names[name] += count

    def count_unused_labels(
        self, records: Records, labels: list[Label], rejects: list[Reject]
    ) -> None:
        read = len(set(map(attrgetter("row"), labels))) + len(rejects)
        self.dropped[Dropped.REJECTED] += len(rejects)
        self.dropped[Dropped.SKIPPED] += len(records.values) - read
        self.dropped[Dropped.COMPLAINT] += sum(map(attrgetter("complaint"), labels))
        self.dropped[Dropped.TRIAGE] += countOf(map(attrgetter("rank"), labels), Rank.TRIAGE)

    def commonest_unknown(self) -> str:
        return quoted(name for name, _ in self.unknown_names.most_common())

    def to_data(self) -> dict[str, Any]:
        dropped = {reason.value: count for reason, count in (+self.dropped).most_common()}
        return {"read": self.read, "used": self.used, "dropped": dropped}


def omissions(outputs: Intake, labels: Intake, *, same_period: bool) -> list[str]:
    """Why figures from this join would stand for little of its input, each with a remedy."""
    if not outputs.read:
        period = "" if same_period else ", and that --since reaches back to them"
        return [f"there are no outputs in {outputs.source}. Check its name{period}"]
    return [*output_omissions(outputs), *label_omissions(outputs, labels, same_period=same_period)]


def output_omissions(outputs: Intake) -> Iterator[str]:
    """The ways in which a result would ignore most of these outputs, each with its remedy."""
    dropped, source = outputs.dropped, outputs.source
    of_all = f"of the {counted(outputs.read, 'output')} in {source}"
    readable = outputs.read - dropped[Dropped.REJECTED] - dropped[Dropped.SKIPPED]
    if dropped[Dropped.REJECTED] > readable:
        yield (
            f"{dropped[Dropped.REJECTED]:,} {of_all} cannot be read. "
            "Mend them, or make the policy's `input` describe them"
        )
    if not readable and dropped[Dropped.SKIPPED] >= _FEW:
        yield f"the policy's `input` skips every one {of_all}. Check its `preset` and `skip_empty`"
    if dropped[Dropped.REPLACED] >= max(_FEW, readable // 2 + 1):
        yield (
            f"{dropped[Dropped.REPLACED]:,} {of_all} were replaced by a newer one with the same "
            "id. Check that the id names a ticket, and not a customer or a queue"
        )
    if readable >= _FEW and 2 * outputs.unplaced_mass > readable:
        yield (
            f"most of the probability {of_all} is for classes that the taxonomy lacks: "
            f"{outputs.commonest_unknown()}. Add them to it or to `aliases`"
        )


def label_omissions(outputs: Intake, labels: Intake, *, same_period: bool) -> Iterator[str]:
    """The same for the labels that were joined with these outputs.

    Only a sample of outputs has labels, and one file of labels may serve many of outputs. So a join
    is at fault when it misses most of its smaller side. Where the sides do not cover the
    `same_period`, as two topics do not, it is at fault only when it misses everything.
    """
    dropped, source = labels.dropped, labels.source
    unknown, unmatched = dropped[Dropped.UNKNOWN], dropped[Dropped.UNMATCHED]
    # An empty label, as in a column that is left blank, may have withdrawn nothing.
    withdrawn = min(dropped[Dropped.WITHDRAWAL], dropped[Dropped.REPLACED])
    matched = labels.used + unknown + withdrawn + dropped[Dropped.WORSE_RANK]
    ids = outputs.used + sum(outputs.dropped[why] for why in _WITHOUT_A_USABLE_LABEL)
    if 2 * dropped[Dropped.REJECTED] > labels.read:
        yield (
            f"{dropped[Dropped.REJECTED]:,} of the {counted(labels.read, 'label')} in {source} "
            "cannot be read. Mend them, or make the policy's `labels` describe them"
        )
    elif (labels.read or same_period) and not (matched or unmatched):
        yield (
            f"{source} has no label to score by. Empty labels and complaints do not count: "
            "label a fair sample"
        )
    enough = min(matched + unmatched, ids) / 2 if same_period else 1
    if unmatched and ids and matched < enough:
        yield (
            f"{f'only {matched:,}' if matched else 'none'} of the "
            f"{counted(matched + unmatched, 'label')} met an output. {source} has ids such as "
            f"{labels.unmatched_id!r}, and {outputs.source} such as {outputs.unmatched_id!r}. If "
            "they are written differently, set `input.id` or `labels.id`, as in `id: key:/id` for "
            "a field of a JSON key, or choose another id column"
        )
    if unknown > labels.used:
        yield (
            f"the taxonomy lacks the class of {unknown:,} of the {unknown + labels.used:,} labels "
            f"that met an output: {labels.commonest_unknown()}. Add them to it, to `aliases` or to "
            "`out_of_scope`"
        )
