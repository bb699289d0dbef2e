"""The guide to overrides, followed from top to bottom on a real broker."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import orjson

from tests.support.offsets import wait_until_routed

PROJECT = Path(__file__).parents[2]


def comparable(text, command):
    """Terminals wrap in different places, and which tickets a preview samples depends on timing."""
    return " ".join((re.sub(r"\b\d+\b", "N", text) if "--dry-run" in command else text).split())


class Reader:
    """Does what the page says, in a folder that stands for the repository."""

    def __init__(self, system):
        self.system, self.worker = system, None
        self.repository = system.folder
        shutil.copytree(PROJECT / "config", self.repository / "config")
        (self.repository / "build").mkdir()

    def follow(self, language, block):
        if language == "yaml":
            with (self.repository / "build/bank/policy.yaml").open("a") as policy:
                policy.write(block)
        elif language == "sh":
            for line in block.splitlines():
                self.run(line)
        else:
            for line, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
                printed = comparable(self.run(line), line)
                for passage in shown.split("…"):
                    assert comparable(passage, line) in printed, line

    def run(self, line):
        system = self.system
        match shlex.split(line):
            case ["cd", folder]:
                system.folder /= folder
            case ["taxoroute", "run", *flags, "&"]:
                self.worker = system.start_worker(*flags, start=None)
            case ["taxoroute", *arguments]:
                result = system.cli(*arguments)
                printed = result.stdout + result.stderr
                self._pause(arguments, printed)
                return printed
            case [program, *arguments]:
                program = sys.executable if program == "python" else program
                subprocess.run([program, *arguments], cwd=system.folder, check=True)
        return ""

    def _pause(self, arguments, printed):
        """The worker catches up while a person types the next command."""
        if arguments[0] == "send":
            wait_until_routed(self.system)
        elif self.worker and (published := re.search(r"Published policy (\w+)", printed)):
            self.system.wait_for(
                lambda: self.worker.metrics().sum("policy_info", policy=published[1])
            )


def test_the_guide_prints_what_it_shows_and_routes_each_ticket_as_its_table_says(system):
    page = (PROJECT / "docs/overrides.md").read_text(encoding="utf-8")
    # The broker is shared, so every topic gets this installation's prefix.
    page = re.sub(r"\btaxoroute\.|(?=desk\.german)", f"{system.app_id}.", page)
    reader = Reader(system)
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        reader.follow(language, block)

    rows = re.findall(r"^\| (t-\d+) \|.*\| `(.+?)` \|(.*)\|$", page, re.M)
    promised = [(id_, topic, re.findall(r"`(.+?)`", names)) for id_, topic, names in rows]
    records = system.scan(*system.destinations(), f"{system.app_id}.desk.german")
    messages = ((record.topic(), orjson.loads(record.value())) for record in records)
    found = [
        (message["id"], topic, message.get("overrides", []))
        for topic, message in messages
        if message["id"].startswith("t-")
    ]
    assert len(promised) == 6
    assert sorted(found) == promised
