"""An export's lines and folder, without a broker."""

import errno
import json
import runpy
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Message

from taxoroute.errors import TaxorouteError
from taxoroute.files import InputFile, read_records
from taxoroute.inquiry.export.folder import MANIFEST, POLICY, StagedFolder
from taxoroute.inquiry.export.sources import SourceRecord
from taxoroute.inquiry.export.wanted import Wanted
from taxoroute.inquiry.export.writer import Writer
from taxoroute.messages import Records, decide_outputs, read_labels
from taxoroute.messages.encodings import JSON_ONLY
from taxoroute.policy import Policy, load_document
from taxoroute.traffic.progress import unwatched
from tests.files.test_pages import blocks, section


def policy_with(**changes):
    return Policy(load_document(Path(__file__).parents[2] / "config" / "policy.yaml") | changes)


in_both_formats = pytest.mark.parametrize("form", ["jsonl", "parquet"])


def write(path, policy, sources, form="jsonl"):
    staged = StagedFolder(path, parquet=form == "parquet")
    with staged as folder, closing(Writer(policy, JSON_ONLY, folder)) as writer:
        writer.add(sources)
        writer.finish(unwatched)
        folder.stage(POLICY).write_text("{}")
        folder.stage(MANIFEST).write_text(json.dumps({"format": form, "decided_under": {}}))
        folder.commit()
    return +writer.counts


def source(policy, value, key=None, headers=None, *, timestamp=0, label=None, complaint=None):
    """A record, with the decisions that a router would have made of it."""
    decided = decide_outputs(policy, Records([value], [key], [headers]))
    wanted = [
        Wanted("outputs", 0, 0, timestamp, id_, model, policy.id, label, "", complaint)
        for id_, model in zip(decided.ids, decided.models, strict=True)
    ]
    return SourceRecord(Message(value=value, key=key, headers=headers), wanted)


def decisions(path, policy, form="jsonl"):
    batches = read_records(InputFile(path / f"outputs.{form}"), "outputs", policy)
    found = [decide_outputs(policy, batch.records) for batch in batches]
    assert not any(each.rejects for each in found)
    return [
        (id_, model, policy.tree.name(place))
        for each in found
        for id_, model, place in zip(each.ids, each.models, each.place, strict=True)
    ]


@in_both_formats
def test_each_wire_shape_is_read_back_with_no_flag(tmp_path, shared_data, form):
    shapes = map(json.loads, (shared_data / "wire-shapes.jsonl").read_text().splitlines())
    for shape in (each for each in shapes if each["expect"] != "skipped"):
        policy = policy_with(input=shape["input"])
        value = json.dumps(shape["value"], indent=1).replace("\n", "\r\n").encode()
        headers = [(name, text.encode()) for name, text in (shape["headers"] or {}).items()]
        key = shape["key"] and shape["key"].encode()
        assert write(tmp_path, policy, [source(policy, value, key, headers)], form) == {
            "outputs": 1
        }
        [(id_, _, node)] = decisions(tmp_path, policy, form)
        assert (id_, node) == (str(shape["expect"]["id"]), shape["expect"]["node"]), shape["name"]


def test_a_line_keeps_the_headers_that_overrides_read(tmp_path):
    policy = policy_with(overrides=[{"name": "vip", "when": {"header:vip": "yes"}, "to": "OS"}])
    value = b'{"id":7,"probabilities":{"Web":1}}'
    sources = [source(policy, value, None, [("vip", b"yes")], label="Web")]
    assert write(tmp_path, policy, sources) == {"outputs": 1, "labels": 1}
    assert decisions(tmp_path, policy) == [("7", "default", "OS")]


def test_a_line_is_the_message_itself_unless_that_lacks_the_id(tmp_path):
    policy, scores = policy_with(), b'"probabilities":{"Web":1.00}'
    sources = [
        source(policy, b'{"id":7,%b}' % scores, b"customer", timestamp=2, label="OS"),
        source(policy, b"{%b}" % scores, b"8", [("trace", b"\xff")], timestamp=1, complaint="OS"),
    ]
    assert write(tmp_path, policy, sources) == {"outputs": 2, "labels": 1, "complaints": 1}
    assert decisions(tmp_path, policy) == [("8", "default", "Web"), ("7", "default", "Web")]
    assert (tmp_path / "outputs.jsonl").read_bytes().endswith(b'\n{"id":7,%b}\n' % scores)
    assert (tmp_path / "labels.jsonl").read_text().splitlines() == [
        '{"id":7,"label":"OS","leaf":"OS"}',
        '{"id":"8","label":"OS","leaf":"OS","source":"complaint"}',
    ]


@pytest.mark.parametrize(
    "changes",
    [
        {"labels": {"preset": "debezium", "id": "/ticket", "label": "/category"}},
        {"labels": {"id": "key:/id", "source": "header:why"}},
        {"labels": {"classes": ["OS", "Web"]}},
        {"input": {"classes": ["OS", "Web"]}},
        {"input": {"strip_prefix": "1"}},
    ],
)
@in_both_formats
def test_labels_keep_their_meaning_under_any_layout(tmp_path, changes, form):
    policy, value = policy_with(**changes), b'{"id":"t","probabilities":{"Web":1}}'
    write(tmp_path, policy, [source(policy, value, label="1", complaint="Web")], form)
    [batch] = read_records(InputFile(tmp_path / f"labels.{form}"), "labels", policy)
    labels, rejects = read_labels(policy, batch.records)
    read = [(each.id, each.name, each.complaint) for each in labels]
    assert (read, rejects) == ([("t", "1", False), ("t", "Web", True)], [])


def test_parquet_has_typed_columns_and_gives_back_each_message(tmp_path):
    from pyarrow.parquet import read_schema

    policy = policy_with()
    messages = [
        {"id": 2**63 - 1, "probabilities": {"Web": 1}, "text": "é", "n": 1, "odd": 2**64 - 1},
        {"id": 7, "probabilities": {"OS": 0.7, "Web": 0.3}, "n": 0.5, "odd": {"a": [None]}},
    ]
    sources = [
        source(policy, json.dumps(each).encode(), timestamp=at) for at, each in enumerate(messages)
    ]
    sources.append(source(policy, b'{"probabilities":{"OS":1}}', b"keyed", timestamp=2))
    write(tmp_path, policy, sources, "parquet")
    types = {each.name: str(each.type) for each in read_schema(tmp_path / "outputs.parquet")}
    assert [types[name] for name in ("id", "text", "n")] == ["int64", "string", "double"]
    assert types["probabilities"].startswith("map<string, double")
    [batch] = read_records(InputFile(tmp_path / "outputs.parquet"), "outputs", policy)
    assert list(map(json.loads, batch.records.values)) == [*messages, {"probabilities": {"OS": 1}}]
    assert batch.records.keys == [None, None, b"keyed"]
    assert list(read_records(InputFile(tmp_path / "labels.parquet"), "labels", policy)) == []


def test_an_export_replaces_one_in_the_other_format_but_no_file_of_the_users(tmp_path):
    policy = policy_with()
    sources = [source(policy, b'{"id":"t","probabilities":{"Web":1}}', label="OS")]
    for form in ("jsonl", "parquet", "jsonl"):
        write(tmp_path, policy, sources, form)
        names = {each.name for each in tmp_path.iterdir()} - {MANIFEST, POLICY}
        assert names == {f"outputs.{form}", f"labels.{form}"}
    (tmp_path / "outputs.parquet").write_text("converted by hand")
    write(tmp_path, policy, sources)
    with pytest.raises(TaxorouteError, match=r"outputs\.parquet exists"):
        write(tmp_path, policy, sources, "parquet")
    assert (tmp_path / "outputs.parquet").read_text() == "converted by hand"


def test_what_cannot_be_exported_as_it_was_is_counted(tmp_path):
    old, new = policy_with(input={"scores": "/p"}), policy_with(input={"model": "/m"})
    kept, gone, binary = (
        source(new, b'{"id":"%b","m":"%b","probabilities":{"Web":1}}' % each, label="OS")
        for each in [(b"a", b"v1"), (b"a", b"v2"), (b"b", b"v1")]
    )
    sources = [
        SourceRecord(None, gone.decisions),
        kept,
        SourceRecord(Message(value=b"\0\0\0\0\1\x02b"), binary.decisions),
        source(old, b'{"id":"c","p":{"Web":1}}', timestamp=1),
    ]
    counts = write(tmp_path, new, sources)
    once = ("labels", "expired", "undecodable", "labels_without_outputs", "misread")
    assert counts == {"outputs": 2, **dict.fromkeys(once, 1)}
    assert json.loads((tmp_path / "labels-without-outputs.jsonl").read_text())["id"] == "b"
    write(tmp_path, new, [kept])
    assert not (tmp_path / "labels-without-outputs.jsonl").exists()


def test_a_failure_leaves_the_earlier_export_or_nothing(tmp_path):
    policy = policy_with()
    write(tmp_path / "old", policy, [source(policy, b'{"id":1,"probabilities":{"Web":1}}')])
    before = {each: each.read_bytes() for each in tmp_path.glob("*/*")}

    def fill_the_disk(path):
        with StagedFolder(path) as folder:
            folder.stage("outputs.jsonl").write_text("half")
            assert list(tmp_path.rglob("outputs.jsonl")) == [tmp_path / "old" / "outputs.jsonl"]
            raise OSError(errno.ENOSPC, "No space left on device")

    for name in ("old", "new"):
        with pytest.raises(TaxorouteError, match=r"cannot write the export in .*: No space left"):
            fill_the_disk(tmp_path / name)
    assert [each.name for each in tmp_path.iterdir()] == ["old"]
    assert {each: each.read_bytes() for each in tmp_path.glob("*/*")} == before


def test_files_that_no_export_wrote_are_never_replaced(tmp_path):
    (tmp_path / "labels.jsonl").write_text("months of work")
    for path, cause in ((tmp_path, "no export wrote it"), (tmp_path / "labels.jsonl", "is a file")):
        with pytest.raises(TaxorouteError, match=cause):
            write(path, policy_with(), [])
    assert [each.read_text() for each in tmp_path.iterdir()] == ["months of work"]


def test_the_manuals_training_set_prefers_a_label_to_a_move_however_it_is_spelled(
    tmp_path, monkeypatch
):
    policy, sources = policy_with(), []
    said = [("OS", "Web"), (None, "OS"), (None, "Hardware"), (None, None)]
    said += [("Hardware > Printer", None), ("db", None), ("other", "OS"), ("Fax", None)]
    for id_, (label, complaint) in enumerate(said):
        value = json.dumps({"id": id_, "text": f"text {id_}", "probabilities": {"Web": 1, "OS": 0}})
        sources.append(source(policy, value.encode(), label=label, complaint=complaint))
    write(tmp_path / "week", policy, sources)
    [recipe] = blocks(section("retraining.md", "Make a training set"), "python")
    monkeypatch.chdir(tmp_path)
    Path("recipe.py").write_text(recipe)
    leaves = {0: "OS", 1: "OS", 4: "Printer", 5: "Database"}
    expected = [(f"text {id_}", leaf) for id_, leaf in leaves.items()]
    assert runpy.run_path("recipe.py")["examples"] == expected
