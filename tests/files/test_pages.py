"""The examples in the manual, run as they stand there."""

import json
import re
from pathlib import Path

import pytest

from taxoroute.policy import load_document, load_policy
from taxoroute.policy.yaml_text import read_yaml

PROJECT = Path(__file__).parents[2]
SERVERS = [
    "Hugging Face",
    "KServe",
    "Seldon",
    "Triton",
    "TF Serving",
    "SageMaker",
    "Vertex AI",
    "MLflow",
    "Spark",
]


def section(page, title):
    text = (PROJECT / "docs" / page).read_text(encoding="utf-8")
    return text.split(f"\n## {title}\n")[1].split("\n## ")[0]


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize("server", SERVERS)
def test_each_recipe_routes_its_record(route, write, server):
    text = section("model-servers.md", server)
    example = load_document(PROJECT / "config" / "policy.yaml")
    recipes = list(zip(blocks(text, "json"), blocks(text, "yaml"), strict=True))
    assert recipes
    for record, layout in recipes:
        sample = write("sample.jsonl", [json.loads(record)])
        result = route(sample, "--records", **example | read_yaml(layout))
        assert result.decisions == [("t-1", "Hardware", 0.63)]


def test_the_example_table_of_outputs_routes(route, write):
    [table] = blocks(section("files.md", "Outputs and labels"), "csv")
    assert route(write("outputs.csv", table)).decisions == [("007", "Hardware", 0.63)]


def test_the_owners_sheet_means_what_the_guide_says(cli, route, write):
    lines = section("console-policy.md", "The sheet").splitlines()
    sheet = write("sheet.csv", "\n".join(line for line in lines if line.startswith("| ")))
    cli("policy", "import", sheet, "-o", "made.yaml")
    policy = load_policy("made.yaml").document
    outputs = [{"id": sure, "probabilities": {"Database": sure / 100}} for sure in (85, 70, 50)]
    routed = route(write("outputs.jsonl", outputs), **policy).routed
    assert [one["node"] for one in routed] == ["Database", "Software", "Help desk"]
    assert policy["routes"] == {"Database": "dba.tickets"}


@pytest.mark.parametrize("title", ["route", "evaluate"])
def test_the_examples_print_what_the_page_shows(cli, write, title):
    write("policy.yaml", (PROJECT / "config" / "policy.yaml").read_text())
    [example] = blocks(section("files.md", title), "console")
    *files, (command, shown) = (step.split("\n", 1) for step in example.split("$ ")[1:])
    for cat, content in files:
        write(cat.removeprefix("cat "), content)
    result = cli(*command.split()[1:])
    printed = " ".join((result.stderr + result.stdout).split())
    for piece in re.split("[…\n]", shown):
        assert " ".join(piece.split()) in printed
