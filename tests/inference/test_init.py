"""`taxoroute init`, and the commands that it says to run next."""

import json
import re
import shlex
import uuid

import pytest
import yaml

from taxoroute.policy import load_policy
from tests.encodings.schemas import Serialisers, message_class, record
from tests.inference.simulated import CLASSES, EDGES, SHOP, decisions, messages, records, scores
from tests.support.command import run_command
from tests.support.registry import Registry

RIGHT = decisions(SHOP, records(messages()))
PROTO = (
    'syntax = "proto3"; message Scored { string ticket = 1; repeated float p = 2; int32 n = 3; }'
)


@pytest.fixture
def write(tmp_path):
    def write(name, lines):
        texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
        (tmp_path / name).write_text("".join(f"{text}\n" for text in texts))
        return name

    return write


@pytest.fixture
def run(tmp_path):
    return lambda *arguments, **options: run_command(*arguments, folder=tmp_path, **options)


@pytest.fixture
def tree(write, tmp_path):
    paths = [f"{department} > {name}" for department, own in EDGES.items() for name in own]
    write("tree.csv", ["path,threshold", "Shop,0.6", *(f"Shop > {path}," for path in paths)])
    return tmp_path / "tree.csv"


def next_commands(report):
    return [shlex.split(line) for line in re.findall(r"^  taxoroute (.*?) +#", report, re.M)]


def kcat(at, message):
    payload = json.dumps({"probabilities": message["probabilities"]})
    return {
        "topic": "scores",
        "partition": 0,
        "offset": at,
        "key": message["id"],
        "payload": payload,
    }


FILES = {
    "plain.jsonl": messages("objects"),
    "records.jsonl": [{"key": m.pop("id"), "value": m} for m in messages("two lists")],
    "kcat.jsonl": [kcat(at, each) for at, each in enumerate(messages())],
    "commas.csv": [
        ";".join(["id", *CLASSES]),
        *(f"t-{at};{';'.join(map(str, row)).replace('.', ',')}" for at, row in enumerate(scores())),
    ],
    "table.csv": [
        ",".join(["", "Ticket ID", "words", *(f"prob_{name}" for name in CLASSES), "urgency"]),
        *(f"{at},t-{at},{at % 7},{str(row)[1:-1]},0.{at}" for at, row in enumerate(scores())),
    ],
}


@pytest.mark.parametrize("name", FILES)
def test_the_first_command_that_it_names_routes_the_sample(name, write, run, tree):
    report = run("init", write(name, FILES[name]), "--taxonomy", tree).stdout
    routed = map(json.loads, run(*next_commands(report)[0]).stdout.splitlines())
    assert [(one["id"], one["node"]) for one in routed] == [each[:2] for each in RIGHT]


def test_it_writes_a_commented_shadow_policy_and_overwrites_none_unasked(write, run, tmp_path):
    names = ["no", "on", "what?", "1.10", "a: b", "null"]
    flags = ["--classes", write("classes.txt", names), "-o", "first.yaml"]
    sample = write("sample.jsonl", ["{cut", *messages("vector")])
    report = run("init", sample, *flags).stdout
    assert "1 message would be set aside as invalid_json. On line 1:" in report
    assert "A person should review them" in report
    assert re.search(r"Ticket t-\d+ has .*\n  It would go to ", report)
    text = (tmp_path / "first.yaml").read_text()
    assert yaml.safe_load(text) == load_policy(tmp_path / "first.yaml").document
    assert "# Decide and score, but route nothing" in text
    assert "a shadow run" in run("policy", "check", "first.yaml").stdout

    assert "--replace" in run("init", sample, *flags, "--departments", 3, status=1).stderr
    assert (tmp_path / "first.yaml").read_text() == text
    assert "3 departments" in run("init", sample, *flags, "--departments", 3, "--replace").stdout


def test_each_flag_that_a_question_offers_settles_it(write, run, tmp_path):
    sample = write("sample.jsonl", [m | {"case no": 70 + at} for at, m in enumerate(messages())])
    offered = re.findall(r"^    (--input .*)", run("init", sample, status=1).stderr, re.M)
    assert not (tmp_path / "policy.yaml").exists()
    reports = [run("init", sample, *shlex.split(each), "--replace").stdout for each in offered]
    assert [re.search("such as (.*)", each)[1] for each in reports] == ["'t-0'", "'70'"]


def test_labels_group_classes_that_the_scores_cannot(write, run, tmp_path):
    sure = [{"id": at, "label": CLASSES[at % 6], "score": 0.9} for at in range(60)]
    labels = write(
        "labels.csv", ["id,label", *(f"{at},{CLASSES[(at + 3) % 6]}" for at in range(60))]
    )
    run("init", write("sample.jsonl", sure), "--labels", labels, "--departments", 3)
    _, *departments = load_policy(tmp_path / "policy.yaml").spec.taxonomy.edges.values()
    assert departments == sorted(sorted(CLASSES[at::3]) for at in range(3))


@pytest.mark.parametrize(
    ("lines", "said"),
    [(["a", "", "b"], "line 2: it is blank"), (["a", "b", "a"], "line 3: 'a' is on line 1 too")],
)
def test_a_list_of_classes_that_would_shift_positions_is_refused(lines, said, write, run):
    sample = write("sample.jsonl", messages("vector"))
    assert said in run("init", sample, "--classes", write("c.txt", lines), status=1).stderr


def test_a_topic_in_json_avro_or_protobuf_gives_the_same_decisions(system, write, tree, tmp_path):
    system.cli("topics", "create", "--policy", system.policy_file(SHOP.document), "--partitions", 2)
    assert "holds no outputs" in system.cli("init", "--from-kafka", status=1).stderr
    flags = ["--classes", tmp_path / write("classes.txt", CLASSES), "--taxonomy", tree, "--replace"]
    schema = record("Scored", ticket="string", p={"type": "array", "items": "float"}, n="int")
    values = [{"ticket": f"t-{at}", "p": row, "n": at % 3} for at, row in enumerate(scores())]
    (tmp_path / "registry").mkdir()
    with Registry(tmp_path / "registry") as registry:
        serialisers = Serialisers(registry.url, uuid.uuid4().hex)
        for name, encode in {
            "model-outputs": lambda value: value,
            "labels": serialisers.avro(schema),
            "triage": serialisers.protobuf(message_class(PROTO, "Scored")),
        }.items():
            system.produce(name, [b"\xff", *map(encode, values)])
            settings = {"schema_registry_url": registry.url, "outputs_topic": system.topic(name)}
            if name != "model-outputs":
                settings[f"{name}_topic"] = "unused"
            report = system.cli("init", "--from-kafka", *flags, **settings).stdout
            assert re.search(r"outputs +40 in 41 messages", report)
            assert re.search(rf"invalid_utf8. At offset \d+ of {system.topic(name)}", report)
            policy = load_policy(system.folder / "policy.yaml")
            assert decisions(policy, records(values)) == RIGHT
    publish, run = next_commands(report)
    system.cli(*publish)
    system.start_worker(*run[1:], start=None)
