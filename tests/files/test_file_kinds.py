"""Each kind of file is read as what it is, or refused for its true cause."""

import bz2
import io
import json
import random
import zipfile
from pathlib import Path

import fastavro
import numpy as np
import pytest
import yaml

from taxoroute.policy import load_policy
from taxoroute.policy.yaml_text import read_yaml, write_yaml

OUTPUTS = "id,Network,Web\n1,0.9,0.1\n2,0.2,0.8\n"
ROUTED = [("1", "Network", 0.9), ("2", "Web", 0.8)]


def avro(rows, **types):
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    stream = io.BytesIO()
    fastavro.writer(stream, {"type": "record", "name": "Row", "fields": fields}, rows)
    return stream.getvalue()


def test_typed_rows_with_a_column_for_each_class_are_a_table(route, evaluate, write):
    rows = [
        {"ticket_no": 1, "tags": ["vpn"], "Network": 0.9, "Web": None},
        {"ticket_no": 2, "tags": [], "Network": 1e-7, "Web": 0.8},
    ]
    tags = {"type": "array", "items": "string"}
    types = {"ticket_no": "long", "tags": tags, "Network": "double", "Web": ["null", "double"]}
    result = route(outputs := write("outputs.avro", avro(rows, **types)))
    assert result.decisions == ROUTED
    assert [one["source"]["line"] for one in result.routed] == [1, 2]
    assert result.routed[0]["message"]["tags"] == '["vpn"]'

    rows = [{"id": 7, "case": 1, "label": "Network"}, {"id": 8, "case": 2, "label": "OS"}]
    labels = write("labels.avro", avro(rows, id="long", case="long", label="string"))
    assert evaluate(outputs, labels, "--label-id-column", "case").report["accuracy"] == 0.5


def binary_files():
    array, archive = io.BytesIO(), io.BytesIO()
    np.save(array, np.eye(3))
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("outputs.csv", OUTPUTS)
    return {
        "a NumPy array": array.getvalue(),
        "a zip archive or a workbook": archive.getvalue(),
        "a binary file": bz2.compress(OUTPUTS.encode()),
    }


@pytest.mark.parametrize("name", ["outputs", "outputs.csv"])
@pytest.mark.parametrize("what", binary_files())
def test_a_binary_file_gets_one_error_that_says_so(route, cli, write, name, what):
    file = write(name, binary_files()[what])
    imported = cli("policy", "import", file, "-o", "made.yaml", status=1)
    for result in route(file, status=1), imported:
        [error] = result.errors.splitlines()
        assert error.startswith(f"{name} is {what}, not text.")


@pytest.mark.parametrize("separator", ",;|")
@pytest.mark.parametrize("header", ['"id","queue"', "id,queue"])
def test_quotes_are_not_blamed_for_an_unknown_heading(evaluate, write, header, separator):
    content = f'{header}\n"1","Network"\n"2","OS"\n'.replace(",", separator)
    files = write("outputs.csv", OUTPUTS), write("labels.csv", content)
    assert "--label-column. The table has 'id', 'queue'." in evaluate(*files, status=1).errors
    assert evaluate(*files, "--label-column", "queue").report["accuracy"] == 0.5


@pytest.mark.parametrize("headers", [["trace", None, "by", "v2"], {"by": "v2"}])
@pytest.mark.parametrize("pack", [json.dumps, dict])
def test_what_kcat_prints_is_read_with_the_flag_that_is_advised(route, write, headers, pack):
    message = {"probabilities": {"Web": 0.9}}
    line = {"topic": "t", "offset": 3, "headers": headers, "key": "k", "payload": pack(message)}
    file = write("dump.jsonl", [line])
    assert (
        "kcat's envelope around its message. If so, add --records" in route(file, status=1).errors
    )
    [routed] = route(file, "--records", input={"model": "header:by"}).routed
    assert (routed["id"], routed["model"], routed["message"]) == ("k", "v2", message)


@pytest.mark.parametrize("loader", [yaml.SafeLoader, yaml.CSafeLoader])
def test_any_name_is_written_so_that_pyyaml_reads_it_alike(loader):
    pick = random.Random(0)
    pieces = [*"?:-#,[]{}&*!|>'\"%@`=<~. a1\x85\u2028", "no", "<<"]
    names = ["".join(pick.choices(pieces, k=pick.randint(1, 4))) for _ in range(400)]
    document = {"classes": names, "names": dict(zip(names, names, strict=True))}
    text = write_yaml(document)
    assert yaml.load(text, loader) == read_yaml(text) == document


def test_a_policy_loads_in_pyyaml_when_it_is_made_and_updated(cli, write):
    paths = "Cards > lost_card?\nCards > fee\nLoans > rate\n"
    for sheet in paths, paths + "Loans > why_refused?\n":
        cli("policy", "import", write("tree.txt", sheet), "-o", "policy.yaml")
        assert (
            yaml.safe_load(Path("policy.yaml").read_text()) == load_policy("policy.yaml").document
        )
