"""What a check reports."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from taxoroute.problems import Problem


class Level(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    WARNING = "warning"
    """The worker runs, but something is at risk or worth a look."""
    PROBLEM = "problem"
    """The worker cannot route, score or keep what it should."""


class Finding(NamedTuple):
    level: Level
    text: str
    remedy: str = ""


Findings = Iterator[Finding]


class Check(NamedTuple):
    title: str
    findings: Findings
    """Lazy: each check asks Kafka only when its finding is wanted, so it can be shown at once."""


def from_problem(level: Level, problem: Problem) -> Finding:
    _punctuation, *advice = problem.advice
    return Finding(level, problem.cause, "".join(map(str, advice)))


def by_topic(names: Sequence[str], check: Callable[[str], Findings]) -> Findings:
    """Each topic's findings. Where there are several topics, each finding names its own."""
    for name in names:
        for finding in check(name):
            named = not names[1:] or finding.text.startswith(f"{name} ")
            yield finding if named else finding._replace(text=f"{name}: {finding.text}")


def or_else(findings: Iterable[Finding], all_clear: str) -> Findings:
    """The findings, or one that says there are none."""
    yield from list(findings) or [Finding(Level.OK, all_clear)]
