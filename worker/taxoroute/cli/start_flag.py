"""A flag that says where to begin reading a topic."""

from datetime import UTC, datetime
from typing import Literal

import typer

from taxoroute.settings import parse_duration

METAVAR = "earliest|latest|TIME"
TIME_HELP = "TIME is like 2025-03-01T09:00Z, or 2h for 2 hours ago."


def parse_start(text: str, flag: str = "--start") -> Literal["earliest", "latest"] | int:
    if text == "earliest":
        return "earliest"
    if text == "latest":
        return "latest"
    now = datetime.now(UTC)
    try:
        moment = now - parse_duration(text) if text[-1:].islower() else datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            f"{text!r} is not earliest, latest, a time like 2025-03-01T09:00Z or an age like 2h",
            param_hint=flag,
        ) from None
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if moment > now:
        raise typer.BadParameter(
            f"{text} is in the future (a time without a zone is UTC)", param_hint=flag
        )
    return max(0, round(moment.timestamp() * 1000))
