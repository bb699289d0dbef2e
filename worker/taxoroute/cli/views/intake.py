"""What a command says of the rows that it read, and its refusal when it used too few."""

import sys
from collections.abc import Iterable

import typer

from taxoroute.errors import TaxorouteError
from taxoroute.prose import inert
from taxoroute.traffic.intake import Dropped, Intake

_REASONS = {
    Dropped.REJECTED: "rejected",
    Dropped.SKIPPED: "skipped, as the policy says",
    Dropped.REPLACED: "replaced by a newer one with the same id",
    Dropped.COMPLAINT: "marked as a complaint",
    Dropped.TRIAGE: "given by whoever settled the ticket in triage",
    Dropped.WITHDRAWAL: "withdrawn",
    Dropped.UNMATCHED: "with an id that no output has",
    Dropped.UNLABELLED: "without a label",
    Dropped.UNKNOWN: "labelled with a class that the taxonomy lacks",
    Dropped.WORSE_RANK: "passed over for the label's rank",
    Dropped.SAME_TICKET: "of a ticket that is in the sample already",
    Dropped.OTHER_MODEL: "from another model",
    Dropped.SHADOW: "decided in shadow, which --shadows prints",
    Dropped.UNSAMPLED: "left out at random, as there are more than are needed",
}


def note_intake(outputs: Intake | None = None, labels: Intake | None = None) -> None:
    sys.stdout.flush()
    for intake, consequence in (
        (outputs, "those scores add to no node"),
        (labels, "against a budget, those labels count as mistakes"),
    ):
        if intake:
            _note(intake, _account(intake, is_of_labels=intake is labels))
            if intake.unknown_names:
                _note(intake, f"the taxonomy lacks {intake.commonest_unknown()}; {consequence}")


def refuse_omissions(omissions: Iterable[str], *, allow_partial: bool, bad_rows: int = 0) -> None:
    """A file's `bad_rows` have been printed, and fail the command whatever the flag says."""
    found = list(omissions)
    if found and not (allow_partial or bad_rows):
        raise TaxorouteError(
            inert(". Also, ".join(found)) + ". If this is as you expect, add --allow-partial"
        )
    for omission in found:
        warn(f"{omission}.")
    if bad_rows:
        raise typer.Exit(1)


def note(*sentences: str) -> None:
    sys.stdout.flush()
    for sentence in sentences:
        print(f"note: {inert(sentence)}.", file=sys.stderr)


def warn(text: str) -> None:
    print(f"warning: {inert(text)}", file=sys.stderr)


def _account(intake: Intake, *, is_of_labels: bool) -> str:
    dropped = +intake.dropped
    # A budget counts these labels, so they are not dropped.
    unknown = dropped.pop(Dropped.UNKNOWN, 0) if is_of_labels else 0
    apart = f"{unknown:,} of an unknown class, " if unknown else ""
    reasons = "; ".join(f"{n:,} {_REASONS[why]}" for why, n in dropped.most_common())
    totals = f"{intake.read:,} read, {intake.used:,} used, {apart}{dropped.total():,} dropped"
    return f"{totals} ({reasons})" if reasons else totals


def _note(intake: Intake, text: str) -> None:
    note(f"{intake.source}: {text}")
