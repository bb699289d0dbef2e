"""The dashboard's row for the console's queues."""

from deploy.grafana.queries import JOB, Panel

_NO_CONSOLE = "no console"


def _console(series: str, by: str = "") -> str:
    """Not a sum, since every console has the same queues."""
    return f"max by ({by}) (taxoroute_console_{series}{{{JOB}}})"


TRIAGE_ROW = [
    Panel(
        "Open tickets",
        "The messages that wait in triage, and the tickets that wait for an audit label.",
        "short",
        {"{{queue}}": _console("open", "queue")},
        empty=_NO_CONSOLE,
    ),
    Panel(
        "Oldest ticket in triage",
        "How long the oldest open message has waited.",
        "s",
        {"oldest": _console("oldest_open_seconds")},
        empty=_NO_CONSOLE,
    ),
    Panel(
        "Wait in triage",
        "Of the messages that are open, or were settled within a day. One that is open counts as "
        "waiting longer than it has so far.",
        "s",
        {"p{{percentile}}": _console("wait_seconds", "percentile")},
        empty=_NO_CONSOLE,
    ),
]
