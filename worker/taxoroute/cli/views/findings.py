"""`doctor`'s findings on a terminal."""

from collections import Counter
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from taxoroute.inquiry.doctor import Check, Level
from taxoroute.inquiry.doctor.topics import CONFIGS_COMMAND
from taxoroute.prose import counted

_STYLES = {Level.OK: "green", Level.SKIPPED: "dim", Level.WARNING: "yellow", Level.PROBLEM: "red"}


def print_findings(checks: Iterable[Check], console: Console) -> Counter[Level]:
    """Print each finding as soon as it is made, and count them by level."""
    levels: Counter[Level] = Counter()
    for title, findings in checks:
        console.print(Text(title, "bold"))
        for level, text, remedy in findings:
            levels[level] += 1
            _print_line(console, Text(f"  {level:<9}", _STYLES[level]), text)
            if remedy:
                _print_line(console, Text(f"{'fix:':>15} ", "bold"), remedy)
    problems, warnings = levels[Level.PROBLEM], levels[Level.WARNING]
    console.print(Text(f"\n{counted(problems, 'problem')}, {counted(warnings, 'warning')}", "bold"))
    return levels


def _print_line(console: Console, margin: Text, text: str) -> None:
    """Wrapped on a terminal; in a file it stays one line, for grep."""
    # Names come from messages and policies, and must not be able to steer the terminal.
    shown = Text("".join(each if each.isprintable() else repr(each)[1:-1] for each in text))
    wraps = console.is_terminal and not text.startswith(CONFIGS_COMMAND)  # It is to be pasted.
    lines = shown.wrap(console, console.width - len(margin)) if wraps else [shown]
    console.print(Text.assemble(margin, Text("\n" + " " * len(margin)).join(lines)), soft_wrap=True)
