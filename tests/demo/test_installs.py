"""Only taxoroute itself is installed afresh: its dependencies are this environment's."""

import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.demo.running import running_demo, status_page
from tests.support.console import Visitor

CHECKOUT = Path(__file__).resolve().parents[2]


def python(*arguments, **options):
    command = [sys.executable, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def wheel(folder):
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=CHECKOUT)
    built, source = next(folder.glob("*.whl")), CHECKOUT / "worker"
    files = (each for each in source.rglob("*") if each.is_file() and each.suffix != ".pyc")
    names = {str(each.relative_to(source)) for each in files}
    assert names - set(zipfile.ZipFile(built).namelist()) == set()
    return built


def git_url(_):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this copy of the source is not a git repository")
    return f"git+{CHECKOUT.as_uri()}"


def test_an_install_from_a_wheel_or_git_runs_the_demo_outside_the_checkout(tmp_path_factory):
    with ThreadPoolExecutor() as pool:  # A demo spends most of its time waiting.
        runs = [
            pool.submit(install_and_run, source, tmp_path_factory.mktemp(source.__name__))
            for source in (wheel, git_url)
        ]
    for run in runs:
        assert "600 outputs became" in run.result()


def install_and_run(source, tmp_path):
    site = tmp_path / "site"
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache")
    target = ("--python", sys.executable, "--target", site)
    python("-m", "uv", "pip", "install", *offline, *target, source(tmp_path))
    found = "import importlib.util as u; print(u.find_spec('taxoroute').origin)"
    assert python("-c", found, env={"PYTHONPATH": site}, cwd=tmp_path).startswith(str(site))

    program, elsewhere = [site / "bin" / "taxoroute"], tmp_path / "elsewhere"
    with running_demo(program, "--seconds", "1", folder=elsewhere, PYTHONPATH=site) as demo:
        assert "<title>demo · taxoroute</title>" in status_page(demo)
        visitor = Visitor(re.search(r"http://[\d.:]+", demo.stdout.readline())[0])
        page = visitor.get("/sign-in")
        assets = re.findall(r'(?:href|src)="(/static/[^"]+)', page.text)
        assert {each.status_code for each in (page, *map(visitor.get, assets))} == {200}
        assert assets
        printed = demo.stdout.read()
        assert demo.wait(60) == 0
    return printed
