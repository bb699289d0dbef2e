import subprocess
import sys
import tomllib
from pathlib import Path

from tests.support.command import run_command


def test_help_imports_neither_numpy_nor_kafka():
    command = [sys.executable, "-X", "importtime", "-m", "taxoroute", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "explain" in result.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "confluent_kafka", "taxoroute.version"}


def test_version_prints_that_of_the_project():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert run_command("--version").stdout == f"taxoroute {project['version']}\n"
