"""Where the ledger falls short of the period that a command asks about."""

from collections.abc import Iterator

from taxoroute.figures.windows import Lookback
from taxoroute.ledger.reader import Extent
from taxoroute.prose import counted, moment
from taxoroute.settings import Settings, spelling


def shortfall(window: Lookback, start: int, extent: Extent) -> str | None:
    """Why not all that was decided after this time can be counted."""
    expired = window.clock - window.lifetimes.horizon
    if extent.begins is not None and extent.begins > max(start, expired):
        if extent.cut:
            return f"Kafka has deleted ledger records from before {moment(extent.begins)}"
        return f"the ledger begins at {moment(extent.begins)}"
    if expired > start:
        return f"decisions from before {moment(expired)} are past {spelling('label_horizon')}"
    return None


def ledger_cautions(window: Lookback, extent: Extent) -> Iterator[str]:
    if cause := shortfall(window, window.start, extent):
        yield f"only part of the period is covered: {cause}"
    if extent.damaged:
        yield (
            f"passed over {counted(extent.damaged, 'damaged ledger record')}, as the scorer "
            "does. Only taxoroute's router may write to the ledger"
        )


def why_empty(window: Lookback, settings: Settings, extent: Extent) -> str:
    if extent.begins is None:
        return (
            f"{settings.ledger_topic} is empty. Check --app-id, and ask `taxoroute doctor` "
            "whether a router is at work"
        )
    return (
        f"{settings.ledger_topic} has no decision since {moment(window.start)}. Give a longer "
        "--since, or ask `taxoroute doctor` whether a router is at work"
    )
