"""The commands that the pages for people on call tell them to run."""

import re
import shlex
from pathlib import Path

import pytest

from taxoroute.cli.main import command

PROJECT = Path(__file__).parents[2]
ALERTS = re.findall(r"- alert: (\w+)", (PROJECT / "deploy/prometheus/rules.yaml").read_text())
ONLY_LOOK = {"doctor", "mistakes", "explain", "evaluate", "history", "show", "list"}


def parse(line):
    """The command's name. Arguments that it would refuse raise Typer's error."""
    found, (_, *words) = command(), shlex.split(line)
    while hasattr(found, "commands"):
        found = found.commands[words.pop(0)]
    found.make_context(found.name, words)
    return found.name


@pytest.mark.parametrize("alert", ALERTS)
def test_each_alert_has_a_command_that_finds_its_cause_and_changes_nothing(alert):
    entry = (PROJECT / "docs/runbook.md").read_text().split(f"\n## {alert}\n")[1].split("\n## ")[0]
    [line] = re.findall(r"^\*\*Find the cause:\*\* `(taxoroute [^`]+)`", entry, re.M)
    assert parse(line) in ONLY_LOOK


@pytest.mark.parametrize("page", ["runbook.md", "retraining.md"])
def test_the_journeys_use_only_commands_and_flags_that_exist(page):
    text = (PROJECT / "docs" / page).read_text()
    lines = re.findall(r"(?:^\$ |`)(taxoroute \w+ [^`\n]+)", text, re.M)
    assert "evaluate" in list(map(parse, lines))
