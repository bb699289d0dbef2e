"""`taxoroute dead-letters list` and `replay`"""

from collections import Counter, defaultdict, deque
from typing import TYPE_CHECKING, Annotated

import typer

from taxoroute.cli.groups import dead_letters_app
from taxoroute.cli.settings_flags import with_settings
from taxoroute.errors import TaxorouteError
from taxoroute.prose import counted
from taxoroute.settings import Settings, spelling

if TYPE_CHECKING:
    from taxoroute.router.replay import Omission

Reasons = Annotated[
    list[str] | None, typer.Option("--reason", help="Only this reason. May be repeated.")
]


@dead_letters_app.command("list")
@with_settings
def list_letters(
    settings: Settings,
    reasons: Reasons = None,
    samples: Annotated[int, typer.Option(min=0, help="The latest few to show of each.")] = 3,
) -> None:
    """Count the dead letters by reason, with samples."""
    from taxoroute.cli.views.text import say
    from taxoroute.kafka.cluster import Cluster
    from taxoroute.router.dead_letters import Rejection
    from taxoroute.router.replay import Omission, read_letters

    wanted = _known(reasons)
    counts, replayed, forgotten = Counter[str](), Counter[str](), Counter[str]()
    omitted, topics = Counter[Omission](), defaultdict[str, Counter[str]](Counter)
    latest: dict[str, deque[Rejection]] = defaultdict(lambda: deque(maxlen=samples))
    for batch in read_letters(Cluster(settings), wanted, omitted):
        for _, cause, done in batch:
            counts[cause.reason] += 1
            topics[cause.reason][cause.topic] += 1
            replayed[cause.reason] += bool(done)
            forgotten[cause.reason] += done is None
            latest[cause.reason].append(cause)
    _account(settings, counts.total(), "listed", omitted)
    if not counts:
        typer.echo(
            f"no dead letters{' with that reason' if omitted[Omission.OTHER_REASON] else ''}"
        )
    for reason, count in counts.most_common():
        unknown = f", {forgotten[reason]} too old to tell" if forgotten[reason] else ""
        say([f"{reason}: {count} ({replayed[reason]} replayed{unknown})"])
        if len(topics[reason]) > 1:
            shares = (f"{count} from {topic}" for topic, count in topics[reason].most_common())
            say([f"  {', '.join(shares)}"])
        say(f"  {cause.source}: {cause.detail}" for cause in latest[reason])


@dead_letters_app.command()
@with_settings
def replay(
    settings: Settings,
    reasons: Reasons = None,
    include_old: Annotated[
        bool | None,
        typer.Option(
            "--include-old/--skip-old",
            help="Send, or pass over, those so old that their replay may have been forgotten.",
        ),
    ] = None,
    override: Annotated[
        bool,
        typer.Option(
            "--override-newer-moves",
            help="Send an order even if its ticket has been moved since, also one that an earlier "
            "replay left out.",
        ),
    ] = False,
) -> None:
    """Send dead letters back to their source topics, each once. Mend the cause first."""
    from taxoroute.cli.views.text import say
    from taxoroute.kafka.cluster import Cluster
    from taxoroute.prose import inert
    from taxoroute.router import replay
    from taxoroute.router.newer_moves import OVERRIDE

    wanted = _known(reasons)
    replayed = replay.replay(Cluster(settings), wanted, include_old=include_old, override=override)
    say(f"{reason}: {count} replayed" for reason, count in replayed.counts.most_common())
    for cause in replayed.gone:
        line = f"{cause.source}: not replayed: it was truncated, and its source is gone"
        typer.echo(inert(line), err=True)
    for ticket, cause in replayed.superseded:
        line = f"{cause.source}: not replayed: the ticket {ticket!r} has a newer move"
        typer.echo(inert(line), err=True)
    if replayed.superseded:
        typer.echo(
            f"to send all that were left out, run this again with {OVERRIDE}. To move one "
            "ticket, run `taxoroute reassign ID NODE`",
            err=True,
        )
    for topic in sorted(replayed.topics - set(settings.router_topics)):
        warning = f"warning: some went back to {topic}, which is no input under these settings"
        typer.echo(inert(warning), err=True)
    _account(settings, replayed.counts.total(), "replayed", replayed.omitted)
    if replayed.gone:
        raise typer.Exit(1)
    if not replayed.counts:
        typer.echo("nothing to replay")


def _account(settings: Settings, used: int, verb: str, omitted: "Counter[Omission]") -> None:
    """Say what became of every record, and fail if the topic seems to be the wrong one."""
    from taxoroute.router.replay import Omission

    topic, read = settings.dead_letters_topic, used + omitted.total()
    # Ties keep the enum's order, since the order in which partitions are read varies.
    commonest = sorted(filter(omitted.get, Omission), key=lambda why: -omitted[why])
    fates = [f"{used:,} {verb}", *(f"{omitted[why]:,} {why}" for why in commonest)]
    typer.echo(f"read {counted(read, 'record')} of {topic}: {', '.join(fates)}", err=True)
    if 2 * omitted[Omission.FOREIGN] > read:
        raise TaxorouteError(
            f"most records of {topic} are not dead letters: check "
            f"{spelling('dead_letters_topic')}, and that only the router writes there"
        )


def _known(reasons: list[str] | None) -> list[str]:
    from taxoroute.messages import Reason

    for reason in set(reasons or ()) - set(Reason):
        raise typer.BadParameter(
            f"{reason!r} is none of {', '.join(Reason)}", param_hint="--reason"
        )
    return reasons or []
