"""What `init` understood, and what to run next."""

import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from taxoroute.cli.views.text import columns, indented
from taxoroute.inference.first_policy import AUDIT_RATE, DecidedTicket, FirstPolicy
from taxoroute.problems import Option
from taxoroute.prose import counted, listed, stated_percent

_MOST_DEPARTMENTS = 25


def understanding(found: FirstPolicy, source: str, place: Callable[[int], str]) -> Iterator[str]:
    """`place` says where a record is in the source."""
    yield f"From {source}:"
    yield from indented(columns(found.understood.items()))
    for reject, count in found.rejects:
        where = f"{counted(count, 'message')} would be set aside as {reject.reason}"
        yield f"  {where}. {place(reject.row)}: {reject.detail}"
    yield ""
    departments = counted(len(found.departments), "department")
    if found.is_tree_proposed:
        yield f"{departments}, proposed from the scores. A person should review them:"
    else:
        yield f"{departments}:"
    shown = list(found.departments.items())[:_MOST_DEPARTMENTS]
    yield from indented(columns((name, listed(classes, 4)) for name, classes in shown))
    if len(shown) < len(found.departments):
        yield f"  and {len(found.departments) - len(shown):,} more"
    yield ""
    yield from _ticket(found.ticket)
    if found.cautions:
        yield ""
        yield from found.cautions


def next_steps(policy: Path, sample: Path | None, flags: list[Option]) -> Iterator[str]:
    """`flags` are those by which the sample was read."""
    path = shlex.quote(str(policy))
    yield ""
    yield (
        f"Wrote {policy}. It routes nothing yet, and copies {stated_percent(AUDIT_RATE)} of the "
        "outputs to the audit topic for people to label. Next:"
    )
    steps = [
        (f"taxoroute policy publish {path}", "# make its topics, and put it in force"),
        ("taxoroute run --start 7d", "# decide in the shadow"),
    ]
    if sample is not None:
        file = " ".join([shlex.quote(str(sample)), *map(str, flags)])
        steps.insert(
            0, (f"taxoroute route {file} --policy {path} --shadows", "# see every decision")
        )
    yield from indented(columns(steps))
    yield "Once labels have come, `taxoroute tune` chooses the thresholds: see docs/tutorial.md."


def _ticket(ticket: DecidedTicket) -> Iterator[str]:
    scores = ", ".join(f"{name} {probability:.2f}" for name, probability in ticket.best)
    yield f"Ticket {ticket.id} has {scores}."
    if ticket.path:
        yield f"  It would go to {' > '.join(ticket.path)}, at {ticket.confidence:.2f}."
    else:
        yield "  It would go to triage, since no department is likely enough."
