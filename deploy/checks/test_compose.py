"""The Compose file is valid, and its commands and variables drive the real program."""

import json
import re
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from deploy.checks.servers import DEPLOY, run
from tests.support.console import Console, Visitor, words
from tests.support.system import TAXOROUTE


@pytest.fixture(scope="module")
def services():
    config = run("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json")
    return json.loads(config)["services"]


def test_ports_are_bound_to_localhost_and_mounted_files_exist(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    assert all((DEPLOY / mount["source"]).exists() for mount in mounts if mount["type"] == "bind")


def passes_the_images_health_check(**ports):
    dockerfile = (DEPLOY.parent / "Dockerfile").read_text().replace("\\\n", "")
    _, *arguments = json.loads(re.search(r"^HEALTHCHECK .* CMD (.*)", dockerfile, re.MULTILINE)[1])
    variables = {f"TAXOROUTE_{name.upper()}_PORT": str(port) for name, port in ports.items()}
    done = subprocess.run([sys.executable, *arguments], env=variables, capture_output=True)
    return done.returncode == 0


def test_the_worker_scores_and_the_console_shows_what_the_simulator_sends(services, system):
    worker, console, simulator = (services[name] for name in ("worker", "console", "simulator"))
    # The test's own broker stands in for the one variable that they are given.
    assert worker["environment"] == console["environment"] == simulator["environment"]
    assert list(worker["environment"]) == ["TAXOROUTE_BOOTSTRAP_SERVERS"]
    assert (worker["command"][0], console["command"][0]) == ("run", "console")

    running = system.start_worker(*worker["command"][1:], start=None, wait=False)
    serving = Console(system, *console["command"][1:], console_token="", wait=False)
    with subprocess.Popen([*TAXOROUTE, *simulator["command"]], env=system.environment()) as feed:
        try:
            running.wait_until_ready()
            system.wait_for(lambda: running.metrics().sum("scored", window="all"))
            system.wait_for(lambda: system.read("triage"))
        finally:
            feed.terminate()
    assert feed.returncode == 0

    serving.wait_until_ready()
    [line] = (line for line in serving.log.splitlines() if "The console is at" in line)
    assert "grep 'The console is at'" in (DEPLOY / "compose.yaml").read_text()
    visitor = Visitor(serving.url)
    visitor.session.get(line.split()[-1], params={"name": "first"}, timeout=60)  # It asks for one.
    system.wait_for(lambda: "Simulated text" in words(visitor.get("/review/triage")))

    ports = {"http": urlsplit(running.url).port, "console": urlsplit(serving.url).port}
    for process in (running, serving):
        assert passes_the_images_health_check(**ports)
        process.kill()
    assert not passes_the_images_health_check(**ports)
