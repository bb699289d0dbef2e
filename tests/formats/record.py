"""Freeze all that the code at hand stores on a broker: `python -m tests.formats.record VERSION`.

The tests beside this file hold the values that a release's samples must be read to.
"""

import json
import re
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.config_topic import ConfigTopic, read_history
from taxoroute.policy import Policy
from taxoroute.publishing import publication
from taxoroute.publishing.plan import plan
from taxoroute.settings import Settings
from tests.console.drafting import Form, node_form
from tests.formats.samples import APP_ID, as_line, large_output
from tests.router.samples import route
from tests.support.broker import Broker
from tests.support.console import Console
from tests.support.messages import output
from tests.support.offsets import committed, wait_until_routed
from tests.support.system import System

PLAIN = {
    "taxonomy": {
        "root": "IT",
        "dag": True,
        "edges": {
            "IT": ["Hardware", "Software"],
            "Hardware": ["Network", "Printer", "Driver"],
            "Software": ["Web", "Driver"],
        },
    },
    "thresholds": {"default": 0.6, "Driver": "never"},
    "aliases": {"WWW": "Web"},
    "out_of_scope": ["other"],
    "audit_rate": 1,
    "input": {"model": "/model"},
}
ORIGINAL = PLAIN | {"emit": "original"}
LOSER = PLAIN | {
    "input": {"kind": "logprobs", "no_known_class": "triage", "skip_empty": True},
    "labels": {"preset": "debezium", "skip_empty": True},
}
HELD = PLAIN | {
    "budget": {
        "max_error": 0.05,
        "hold": True,
        "min_coverage": 0.1,
        "departments": {"Software": 0.02},
    },
    "models": {
        "v2": {
            "kind": "logprobs",
            "max_depth": 1,
            "thresholds": {"default": 0.5, "Software": "never"},
            "budget": {
                "max_error": 0.1,
                "hold": True,
                "min_coverage": 0.2,
                "departments": {"Hardware": 0.08},
            },
        },
        "v3": {"shadow": True, "thresholds": "never"},
    },
}
TOPICS = ["model-outputs", "labels", "reassignments", "ledger", "console", "dead-letters"]
TOPICS += ["triage", "audit", "dept.hardware", "dept.software"]
# RocksDB's own files name the machine, and the console's key does not belong in a repository.
LEFT_OUT = re.compile(r"LOG.*|LOCK|OPTIONS-.*|secret")


def main(release):
    folder = Path(__file__).parent / release
    if folder.exists():
        sys.exit(f"{release} is already frozen, and its samples are never written again.")
    with (
        tempfile.TemporaryDirectory() as scratch,
        Broker(Path(scratch) / "kafka") as broker,
        System(broker.bootstrap, scratch) as system,
    ):
        system.app_id = system.settings["app_id"] = APP_ID
        record(system, folder)


def record(system, folder):
    cluster, state = Cluster(Settings(**system.settings)), system.folder / "state"
    publish(system, PLAIN, "go live", "--partitions", 1)
    worker = system.start_worker(state_dir=state, tuner_interval="0.5s")
    send_rejects(system)
    race(cluster)
    await_policy(system, worker, ORIGINAL)
    route(system, [output("original", "Printer")], key="key", headers={"trace": "1"})
    system.cli("reassign", "original", "Web", "--by", "second", "--note", "a browser's fault")
    wait_until_routed(system)
    publish(system, HELD, "hold the budget")
    await_policy(system, worker, HELD)
    send_traffic(system)
    console = Console(system, state_dir=state)
    review(system, console.visitor("first"))
    draft(console)
    wait_until_routed(system)
    system.wait_for(lambda: worker.metrics().sum("complaints", window="all") == 5)
    system.wait_for(lambda: worker.metrics().sum("tuner_labels") >= 3)
    system.wait_for(lambda: committed_to_the_end(system, cluster))
    # A clean stop would write table files, in which RocksDB names the machine.
    worker.kill()
    console.stop()

    folder.mkdir()
    freeze_state(state, folder / "state.tar.gz")
    for name in TOPICS:
        freeze_topic(system, name, folder)
    freeze_cluster(system, cluster, folder / "cluster.json")
    # The tuner needs more labels than a small ledger can hold, so only its version is kept.
    provoke_the_tuner(system, cluster)
    freeze_topic(system, "config", folder)


def publish(system, document, note, *flags):
    file = system.policy_file(document)
    system.cli("policy", "publish", file, "--author", "first", "--note", note, *flags)


def await_policy(system, worker, document):
    system.wait_for(lambda: worker.status()["stages"]["config"]["policy"] == Policy(document).id)


def send_rejects(system):
    route(system, [b"not JSON"], key="key", headers={"trace": "1"})
    route(system, [output("tablet", "Tablet")])
    producer = system.producer(**{"compression.type": "gzip"})
    producer.produce(system.topic("model-outputs"), large_output(), b"key", headers={"trace": "1"})
    assert producer.flush(30) == 0
    wait_until_routed(system)
    system.produce("labels", [{"id": "tablet", "label": {"a": 1}}])
    wait_until_routed(system)
    system.produce("reassignments", [{"id": "lost", "path": ["IT"], "message": {}, "to": "Moon"}])
    wait_until_routed(system)
    # It fails again, which leaves a replay's offsets and a letter that has been here before.
    system.cli("dead-letters", "replay", "--reason", "invalid_json")
    wait_until_routed(system)


def race(cluster):
    winner, loser = (
        plan(ConfigTopic(cluster.settings, cluster), Policy(each)) for each in (ORIGINAL, LOSER)
    )
    write = publication.publish_policy

    def let_the_winner_in(*arguments, **options):
        publication.publish_policy = write
        publication.apply(winner, author="second", note="route originals")
        return write(*arguments, **options)

    with patch.object(publication, "publish_policy", let_the_winner_in):
        publication.apply(loser, author="third", note="read a change stream")


def send_traffic(system):
    unsure = ("moved", "returned", "closed", "open")
    route(system, [output("right"), output("wrong", "Printer"), output("reopened", "Web")])
    route(system, [{"id": id_, "probabilities": {"Printer": 0.5, "Web": 0.25}} for id_ in unsure])
    route(system, [output("x-1", model="x"), output("y-1", "Web", model="y")])
    route(system, [{"id": "capped", "model": "v2", "probabilities": {"Network": -0.125}}])
    route(system, [output("unrouted", model="v3")])
    labels = {"right": "Network", "capped": "Printer", "early": "WWW"}
    system.produce("labels", [{"id": id_, "label": name} for id_, name in labels.items()])
    wait_until_routed(system)


def review(system, visitor):
    system.wait_for(lambda: visitor.open_tickets().get("triage") == 4)
    for queue, action, id_, fields in [
        ("triage", "settle", "moved", {"node": "Web"}),
        ("triage", "settle", "returned", {"node": "Printer"}),
        ("triage", "undo", "returned", {}),
        ("triage", "settle", "closed", {"out_of_scope": "1"}),
        ("audit", "settle", "wrong", {"node": "Web"}),
        ("audit", "move", "wrong", {}),
        ("audit", "settle", "reopened", {"node": "Network"}),
        ("audit", "undo", "reopened", {}),
    ]:
        visitor.act(queue, action, id_, **fields).raise_for_status()
        wait_until_routed(system)


def draft(console):
    """The forms of edit that `v1/draft.json` lacks, and a draft that was discarded."""
    visitor = console.visitor("first")
    for node, fields in [
        ("Driver", {"do": "unlink", "source": "Hardware"}),
        ("Printer", {"do": "move", "parent": "Software"}),
        ("Web", {"do": "names", "drop": "WWW", "names": ""}),
        ("Network", {"do": "threshold", "value": "75", "model": "v2"}),
        ("Driver", {"do": "threshold", "choice": "usual"}),
    ]:
        node_form(visitor, node, "rename").send(**fields).raise_for_status()
    limits = Form(visitor, visitor.get("/policy/limits"), "/policy/limits")
    limits.fields |= {name[4:]: was for name, was in limits.fields.items() if name[:4] == "was."}
    v2 = limits.fields["model"].index("v2")
    changes = {name: "" for name in limits.fields if name.startswith(f"{v2}.of.")}
    changes |= {f"{v2}.min_coverage": "30", "out_of_scope": ""}
    limits.send(**changes).raise_for_status()

    visitor = console.visitor("second")
    node_form(visitor, "IT", "add").send(names="People").raise_for_status()
    Form(visitor, visitor.get("/policy/draft"), "/policy/draft/discard").send().raise_for_status()


def committed_to_the_end(system, cluster):
    ledger = cluster.topic(system.topic("ledger"))
    scored = cluster.committed(cluster.settings.scorer_group, ledger).get(0, 0)
    return scored > system.read("ledger")[-1].offset()


def provoke_the_tuner(system, cluster):
    system.start_worker(tuner_interval="0.5s")
    scores = [{"Web": 0.65}, {"Network": 0.99}] * 200
    route(system, [{"id": n, "probabilities": each} for n, each in enumerate(scores)])
    system.produce("labels", [{"id": n, "label": "Network"} for n in range(len(scores))])
    system.wait_for(lambda: read_history(cluster).versions[-1].by_tuner)


def freeze_topic(system, name, folder):
    lines = (as_line(each) + "\n" for each in system.read(name))
    (folder / f"{name}.jsonl").write_text("".join(lines))


def freeze_state(state, file):
    def anonymous(member):
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return None if LEFT_OUT.fullmatch(Path(member.name).name) else member

    assert not list(state.rglob("*.sst")), "a table file would name this machine"
    with tarfile.open(file, "w:gz") as archive:
        archive.add(state, "state", filter=anonymous)


def freeze_cluster(system, cluster, file):
    replay = f"{APP_ID}.replay.invalid_json"
    letters = cluster.topic(system.topic("dead-letters"))
    groups = {
        f"{APP_ID}.router": {topic: offset for (topic, _), offset in committed(system).items()},
        replay: {letters.name: cluster.committed(replay, letters)[0]},
    }
    ids = {name: cluster.topic(system.topic(name)).id for name in ("config", "ledger")}
    file.write_text(json.dumps({"topic_ids": ids, "groups": groups}, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
