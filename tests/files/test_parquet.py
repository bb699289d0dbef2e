"""A Parquet file gives what the same data gives as JSON Lines or CSV."""

import base64
import gzip
import json
import math
import random
import subprocess
import sys
import tracemalloc
from datetime import date
from decimal import Decimal
from pathlib import Path
from unittest import mock
from uuid import UUID

import orjson
import pyarrow as pa
import pytest
from pyarrow import parquet
from pyarrow.parquet import encryption

from taxoroute.errors import TaxorouteError
from taxoroute.files import InputFile, arrow_values, read_records
from taxoroute.policy import Policy

CLASSES = ["Network", "Printer", "Web"]
VECTORS = [[0.7, 0.2, 0.1], [0.4, 0.4, 0.2], [0.0, 0.1, 0.9]]
MAPS = [dict(zip(CLASSES, each, strict=True)) for each in VECTORS]
IDS = ["a", "b", "c"]
MESSAGES = [{"id": id_, "probabilities": each} for id_, each in zip(IDS, MAPS, strict=True)]
SINGLE = pa.float32()


def save(name, columns, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    table = pa.Table.from_pylist(columns) if isinstance(columns, list) else pa.table(columns)
    parquet.write_table(table, name, row_group_size=2, **options)
    return name


def class_columns(kind=SINGLE):
    return {name: pa.array([each[name] for each in MAPS]).cast(kind) for name in CLASSES}


@pytest.fixture
def expected(route, write):
    """The threshold is the first score, which a widened single would miss."""
    decisions = route(write("same.jsonl", MESSAGES), thresholds=0.7).decisions
    assert [node for _, node, _ in decisions] == ["Network", "Hardware", "Web"]
    return decisions


@pytest.mark.parametrize(
    ("columns", "layout"),
    [
        (class_columns(), {}),
        (class_columns(pa.decimal128(5, 3)), {}),
        ({"probabilities": pa.array(MAPS, pa.map_(pa.string(), SINGLE))}, {}),
        ({"probabilities": pa.array(MAPS, pa.struct(dict.fromkeys(CLASSES, SINGLE)))}, {}),
        ({"probabilities": [{k: v for k, v in each.items() if v} for each in MAPS]}, {}),
        ({"probabilities": pa.array(VECTORS, pa.list_(SINGLE))}, {"classes": CLASSES}),
        ({"probabilities": pa.array(VECTORS, pa.list_(SINGLE, 3))}, {"classes": CLASSES}),
        ({"probabilities": pa.array(VECTORS, pa.large_list(SINGLE))}, {"classes": CLASSES}),
        ({"probabilities": [[{"label": k, "score": v} for k, v in m.items()] for m in MAPS]}, {}),
        (
            {"probability": [{"type": 1, "size": None, "values": each} for each in VECTORS]},
            {"scores": "/probability/values", "classes": CLASSES},
        ),
    ],
)
def test_each_form_of_scores_is_decided_as_its_json(route, expected, columns, layout):
    file = save("outputs.parquet", {"id": IDS} | columns)
    assert route(file, thresholds=0.7, input=layout).decisions == expected


@pytest.mark.parametrize("name", ["part-00000", "outputs.csv", "outputs.jsonl", "packed.gz"])
def test_it_is_known_by_its_first_bytes(route, write, expected, name):
    data = Path(save("outputs.parquet", MESSAGES)).read_bytes()
    file = write(name, gzip.compress(data) if name.endswith(".gz") else data)
    assert route(file, thresholds=0.7).decisions == expected


def test_a_table_whose_first_heading_begins_alike_is_still_a_table(route, write):
    assert route(write("a.csv", "PARENT,id,Web\nx,7,1\n")).decisions == [("7", "Web", 1)]


@pytest.mark.parametrize(
    ("ids", "text"),
    [
        (pa.array([2**63 - 1]), str(2**63 - 1)),
        (pa.array([7.0]), "7"),
        (pa.array([Decimal("9007199254740993.00")]), "9007199254740993"),
        (pa.array([Decimal(10**30 + 1)]), str(10**30 + 1)),
        (pa.array([UUID(int=7).bytes], pa.uuid()), str(UUID(int=7))),
        (pa.array([b"t-1"]), "t-1"),
        (pa.array(["007"]).dictionary_encode(), "007"),
    ],
)
def test_a_typed_id_meets_its_label(evaluate, write, ids, text):
    labels = write("labels.csv", f"id,label\n{text},Web\n")
    for scores in ({"Web": [0.9]}, {"probabilities": [{"Web": 0.9}]}):
        assert evaluate(save("outputs.parquet", {"id": ids} | scores), labels).report["scored"] == 1


def test_other_fields_are_forwarded_and_read_by_overrides(route):
    fields = {
        "at": pa.array([1_769_851_800_123_456_789], pa.timestamp("ns", "Europe/Paris")),
        "local": pa.array([0], pa.timestamp("ms")),
        "day": [date(2026, 1, 31)],
        "customer": [{"tier": "gold", "owes": Decimal("10.50"), "tags": ["a", None], "no": None}],
        "weights": [[float("nan"), float("-inf")]],
        "raw": [b"\xff"],
    }
    file = save("outputs.parquet", {"id": ["a"], "probabilities": [{"Web": 1.0}]} | fields)
    override = {"name": "owing", "when": {"/customer/owes": {"at_least": 10.5}}, "to": "Admin"}
    [routed] = route(file, overrides=[override]).routed
    assert routed["node"] == "Admin"
    assert {name: routed["message"][name] for name in fields} == {
        "at": "2026-01-31T09:30:00.123456789Z",
        "local": "1970-01-01T00:00:00.000",
        "day": "2026-01-31",
        "customer": {"tier": "gold", "owes": 10.5, "tags": ["a", None], "no": None},
        "weights": [None, -sys.float_info.max],
        "raw": "/w==",
    }


def test_pointers_reach_into_structs_beside_a_column_for_each_class(route):
    nested = {"meta": [{"id": id_} for id_ in IDS], "customer": [None, {"owes": 11}, {"owes": 1}]}
    file = save("outputs.parquet", class_columns() | nested)
    override = {"name": "owing", "when": {"/customer/owes": {"at_least": 10}}, "to": "Admin"}
    decisions = route(file, input={"id": "/meta/id"}, overrides=[override]).decisions
    assert [each[:2] for each in decisions] == [("a", "Network"), ("b", "Admin"), ("c", "Web")]


@pytest.mark.parametrize("name", ["log", "log/part.csv"])
def test_init_writes_a_policy_that_reads_it(cli, name):
    save("log/part.csv", {"id": IDS} | class_columns())
    cli("init", name, "-o", "policy.yaml")
    lines = cli("route", name, "--policy", "policy.yaml", "--shadows").stdout.splitlines()
    assert [json.loads(line)["id"] for line in lines] == IDS


def test_a_row_without_scores_is_named_and_the_others_go_on(route):
    result = route(save("a.parquet", [*MESSAGES, {"id": "d"}, MESSAGES[0]]), status=1)
    assert len(result.decisions) == 4
    assert "a.parquet, line 4: no_scores" in result.errors


@pytest.mark.parametrize(
    ("heading", "classes", "flags"),
    [
        ("label", ["Network", "Web", "Web", None], []),
        ("label", [["Hardware", "Network"], ["Web"], ["Software", "Web"], None], []),
        ("solved as", ["Network", "Web", "Web", None], ["--label-column", "solved as"]),
    ],
)
def test_labels_count_as_in_json_and_null_withdraws_one(evaluate, heading, classes, flags):
    ids = [*IDS, "c"]
    same = [{"id": id_, "label": name} for id_, name in zip(ids, classes, strict=True)]
    report = evaluate(MESSAGES, same, "--allow-partial").report
    file = save("labels.parquet", {"id": ids, heading: classes})
    assert evaluate(MESSAGES, file, "--allow-partial", *flags).report == report
    assert report["scored"] == 2


def test_a_folder_of_parts_is_one_file_with_the_columns_that_its_folders_name(route, write):
    save("log/model=v%2F1/part-00000.snappy.parquet", {"id": ["a"], "Web": [0.9]})
    save("log/model=v2/part-00000.snappy.parquet", {"id": pa.array([], pa.string())})
    save("log/model=v2/part-00001.snappy.parquet", {"OS": [0.8], "id": ["b"], "Web": [0.1]})
    write("log/_SUCCESS", "")
    write("log/model=v2/.part-00001.snappy.parquet.crc", b"crc\0")
    routed = route("log", input={"model": "/model"}).routed
    found = [(each["id"], each["model"], each["node"]) for each in routed]
    assert found == [("a", "v/1", "Web"), ("b", "v2", "OS")]


@pytest.mark.parametrize(
    ("stray", "cause"),
    [
        ("_delta_log/0.json", "is a Delta table"),
        ("_temporary/0", "is unfinished"),
        ("z/more.csv", "more.csv is no Parquet file"),
    ],
)
def test_a_folder_that_would_be_read_in_part_is_refused(route, write, stray, cause):
    Path("log", stray).parent.mkdir(parents=True)
    write(f"log/{stray}", "id,Web\n")
    save("log/part-0.parquet", MESSAGES)
    result = route("log", status=1)
    assert (cause in result.errors, result.routed) == (True, [])


def test_damage_is_refused_or_changes_nothing_in_the_rows(write, help_desk):
    whole = Path(save("whole", MESSAGES, write_page_checksum=True)).read_bytes()
    policy, chance = Policy(help_desk), random.Random(1)

    def read(data):
        batches = read_records(InputFile(Path(write("a", data))), "outputs", policy)
        return [json.loads(value) for batch in batches for value in batch.records.values]

    for end in (5, len(whole) // 2, len(whole) - 1):
        with pytest.raises(TaxorouteError, match="a: the Parquet file is damaged or cut short"):
            read(whole[:end])
    one_row = Path(save("one", MESSAGES[:1])).read_bytes()
    rows = b"\x16\x02\x19\x1c"  # In the footer: the count, then the list of row groups.
    with pytest.raises(TaxorouteError, match="does not hold the 2 rows"):
        read(one_row.replace(rows, b"\x16\x04\x19\x1c"))
    pages_end = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    outcomes = set()
    for at in chance.sample(range(4, pages_end), 100):
        try:
            outcomes.add(read(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]) == MESSAGES)
        except TaxorouteError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


class PlainKeys(encryption.KmsClient):
    def wrap_key(self, key, _):
        return base64.b64encode(key)


@pytest.mark.parametrize("plain_footer", [False, True])
def test_an_encrypted_file_is_refused_as_such(route, plain_footer):
    keys = {"footer_key": "f", "column_keys": {"c": ["id"]}, "plaintext_footer": plain_footer}
    properties = encryption.CryptoFactory(lambda _: PlainKeys()).file_encryption_properties(
        encryption.KmsConnectionConfig(), encryption.EncryptionConfiguration(**keys)
    )
    file = save("a.parquet", MESSAGES, encryption_properties=properties)
    assert "a.parquet is an encrypted Parquet file" in route(file, status=1).errors


def test_without_pyarrow_the_error_names_the_extra_and_other_files_are_read(
    route, write, monkeypatch
):
    file = save("a.parquet", MESSAGES)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install 'taxoroute[parquet]'" in route(file, status=1).errors
    assert len(route(write("a.jsonl", MESSAGES)).decisions) == 3


def test_a_pipe_is_read_and_pyarrow_is_loaded_only_then(write, help_desk):
    program = (
        "import sys, taxoroute.files, taxoroute.inquiry.export, taxoroute.cli.main as cli; "
        "assert 'pyarrow' not in sys.modules; cli.main()"
    )
    command = [sys.executable, "-c", program, "route", "-", "--policy", write("p.json", help_desk)]
    piped = Path(save("a.parquet", MESSAGES)).read_bytes()
    lines = subprocess.check_output(command, input=piped).splitlines()
    assert [json.loads(line)["id"] for line in lines] == IDS


@pytest.mark.parametrize("width", [SINGLE, pa.float64()])
@pytest.mark.parametrize("form", ["struct", "map", "list"])
def test_scores_that_are_written_as_one_matrix_give_what_they_do_one_by_one(form, width):
    draw, names = random.Random(0), ["100%b", 'a "quote"', "Écran", ""]
    kind = {
        "struct": pa.struct(dict.fromkeys(names, width)),
        "map": pa.map_(pa.string(), width),
        "list": pa.list_(width),
    }[form]

    def value():
        numbers = [0.7, 0.0, 1e-9, 3e38, math.inf, -math.inf, math.nan, draw.random()]
        keys = draw.choice([names] * 12 + [names[::-1], names[1:], names[:1] * 4, []])
        pairs = [(key, None if draw.random() < 0.01 else draw.choice(numbers)) for key in keys]
        return {"struct": dict(pairs), "map": pairs, "list": [each for _, each in pairs]}[form]

    def read(batch):
        return json.loads(orjson.dumps(arrow_values.rows_of(batch)), object_pairs_hook=list)

    as_one = []
    for _ in range(200):
        values = [None if draw.random() < 0.03 else value() for _ in range(4)]
        batch = pa.record_batch({"p": pa.array(values, kind)}).slice(draw.randrange(3))
        with mock.patch.object(arrow_values, "_alike_floats", return_value=None):
            expected = read(batch)
        assert read(batch) == expected
        as_one.append(isinstance(arrow_values.rows_of(batch)[0]["p"], orjson.Fragment))
    assert 40 < sum(as_one) < 190


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("view", [pa.list_view, pa.large_list_view])
def test_a_list_view_is_read_as_a_list(view, rows):
    values = [[0.7, 0.25], None, [0.5]][:rows]
    batch = pa.record_batch({"p": pa.array(values, view(SINGLE))})
    assert json.loads(orjson.dumps(arrow_values.rows_of(batch))) == [{"p": e} for e in values]


def test_a_short_list_of_floats_takes_little_memory():
    batch = pa.record_batch({"p": pa.array([[[0.5, 0.25]] * 100] * 20)})
    tracemalloc.start()
    rows = arrow_values.rows_of(batch)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held / len(rows) < 100 * 300


def test_a_maps_keys_need_not_be_text():
    maps = [[(0.0, 0.5)], [(-0.0, 0.25)]]
    batch = pa.record_batch({"p": pa.array(maps, pa.map_(pa.float64(), SINGLE))})
    assert arrow_values.rows_of(batch) == [{"p": {"0.0": 0.5}}, {"p": {"-0.0": 0.25}}]
