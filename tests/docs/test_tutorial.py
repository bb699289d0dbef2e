"""The tutorial, followed as it is written, on a real broker."""

import re
import runpy
import shlex
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pytest

from taxoroute.errors import TaxorouteError
from tests.support.offsets import ends, has_routed

PROJECT = Path(__file__).parents[2]
PAGE = (PROJECT / "docs" / "tutorial.md").read_text(encoding="utf-8")
MODEL = "docs/simulated_model.py"


def run_script(system, path):
    with chdir(system.folder), patch.dict("os.environ", system.environment(), clear=True):
        runpy.run_path(str(PROJECT / path))["main"]()


def edit(file, diff):
    """Take out each line that is marked `-`, and put each `+` in the place of the last."""
    lines, at = file.read_text().splitlines(), 0
    for line in diff.splitlines():
        if line.startswith("-"):
            del lines[at := lines.index(line[1:])]
        else:
            lines.insert(at, line.removeprefix("+"))
    file.write_text("\n".join(lines) + "\n")


def wait_for_the_backlog(system):
    inputs = ends(system, system.settings["outputs_topic"], "labels")
    system.wait_for(lambda: has_routed(system, inputs), "the inputs routed", interval=0.25)


def follow(system, line):
    match shlex.split(line):
        case ["export", assignment]:
            name, value = assignment.removeprefix("TAXOROUTE_").lower().split("=")
            own = {"bootstrap_servers": system.bootstrap, "outputs_topic": system.topic(value)}
            system.settings[name] = own[name]
        case ["python", script]:
            run_script(system, script)
        case ["taxoroute", "run", *arguments, ">", _, "2>&1", "&"]:
            system.start_worker(*arguments, start=None)
        case ["taxoroute", *arguments]:
            system.cli(*arguments)
        case _:
            pytest.fail(f"the test cannot run {line!r}")


def test_the_tutorial_leads_from_a_topic_to_a_held_budget(system):
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.M | re.S):
        if language == "diff":
            wait_for_the_backlog(system)
            assert system.routed() == []
            edit(system.folder / "live.yaml", block)
            continue
        for line in block.splitlines():
            follow(system, line)
            if line == "taxoroute policy publish live.yaml":  # A reader takes that long to type.
                system.wait_for(lambda: system.metrics().sum("hold"), "the live policy")

    wait_for_the_backlog(system)
    routed = system.routed()
    assert sorted(each["id"] for each in routed) == [f"simulated-{n}" for n in range(3001, 6001)]
    assert sum(each["topic"] != system.topic("triage") for each in routed) > 0.8 * len(routed)
    [worker] = system.workers
    system.wait_for(lambda: "budget holds" in worker.get("/")[1], "the verdict")


def test_the_simulated_model_keeps_off_a_topic_that_may_be_real(system):
    system.create_topic("model-outputs")
    with pytest.raises(TaxorouteError, match="may hold real tickets"):
        run_script(system, MODEL)
    assert system.read("model-outputs") == []
