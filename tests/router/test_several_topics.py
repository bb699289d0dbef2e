"""A router with several outputs topics and labels topics."""

import json
import re
import signal
from collections import Counter

from tests.doctor.patient import section
from tests.faults.saboteur import sabotaged
from tests.router.samples import (
    POLICY,
    headers,
    ids_on,
    ledger,
    ledger_ids,
    start_router,
    unready_because,
)
from tests.support.messages import output
from tests.support.offsets import ends, has_routed

QUICK_TAKEOVER = {"kafka_session_timeout_ms": 6000, "kafka_heartbeat_interval_ms": 500}


def names(system, *topics):
    return ",".join(map(system.topic, topics))


def wait_until_routed(system, *topics):
    input_ends = ends(system, *topics)
    system.wait_for(lambda: has_routed(system, input_ends), "the inputs routed", interval=0.25)


def router_status(worker):
    return worker.status()["stages"]["router"]


def test_every_router_gets_outputs_and_a_kill_in_mid_stream_loses_and_doubles_nothing(system):
    counts = {"in-chat": 1, "in-mail": 2, "truth-crm": 1, "truth-desk": 3}
    for name, partitions in counts.items():
        system.create_topic(name, partitions)
    system.settings |= QUICK_TAKEOVER | {
        "outputs_topic": names(system, "in-mail", "in-chat"),
        "labels_topic": names(system, "truth-crm", "truth-desk"),
    }
    system.install(POLICY, partitions=1)
    doomed = {"program": sabotaged("kill:flushed"), "instance_id": "doomed"}
    workers = [start_router(system, wait=False, **options) for options in (doomed, {}, {})]
    for worker in workers:
        worker.wait_until_ready()
    system.wait_for(lambda: [len(router_status(w)["partitions"]) for w in workers] == [1, 1, 1])
    assert router_status(workers[1])["outputs_partitions"] == 3

    producer, sent, labels = system.producer(), Counter(), Counter()

    def send_to_every_partition():
        for name, partitions in counts.items():
            topic = system.topic(name)
            for partition in [*range(partitions)] * 20:
                id_ = f"{topic} {partition} {(sent + labels)[topic, partition]}"
                value = output(id_) if name.startswith("in") else {"id": id_, "label": "Web"}
                (sent if name.startswith("in") else labels)[topic, partition] += 1
                producer.produce(topic, json.dumps(value), partition=partition)
        producer.flush()

    send_to_every_partition()
    wait_until_routed(system, *counts)
    workers[0].process.send_signal(signal.SIGUSR1)
    system.wait_for(lambda: send_to_every_partition() or not workers[0].running, "the kill")
    assert workers[0].process.returncode == -signal.SIGKILL
    send_to_every_partition()
    workers[0].start()
    wait_until_routed(system, *counts)

    def ids(counter):
        return sorted(f"{t} {p} {n}" for (t, p), count in counter.items() for n in range(count))

    routed = system.routed()
    assert sorted(each["id"] for each in routed) == ledger_ids(system) == ids(sent)
    assert all("{topic} {partition} {offset}".format_map(m["source"]) == m["id"] for m in routed)
    entries = [(r.topic, each) for r in ledger(system) for each in getattr(r, "labels", ())]
    assert sorted(each.id for _, each in entries) == ids(labels)
    assert all(each.id.startswith(f"{topic} ") for topic, each in entries)


def test_a_topic_that_is_added_missing_or_removed_is_never_passed_over_in_silence(system):
    system.install(POLICY, partitions=1)
    system.create_topic("chat", 2)
    system.produce("chat", [output("old"), output("older")])
    start_router(system, start=None)  # It runs throughout, as in a rolling restart.

    # Nobody has said where to begin `chat`, and `late` is missing: the others go on.
    several = {"outputs_topic": names(system, "model-outputs", "chat", "late")}
    waiting = start_router(system, start=None, wait=False, **several)
    system.wait_for(lambda: unready_because(waiting, "chat holds a backlog of 2"))
    assert unready_because(waiting, "late does not exist")
    assert waiting.log.count("routing without one of the outputs topics") == 2
    assert re.search(r"(?s)Input topics.*\.late<.*cannot be read", waiting.get("/")[1])
    assert "problem: chat holds a backlog of 2" in section(system, "Workers", **several)
    assert system.workers[0].stop() == 0
    system.produce("model-outputs", [output("first")])
    wait_until_routed(system, "model-outputs")

    # A peer that is told where to begin places the topic while the group has a member.
    told = start_router(system, start="latest", wait=False, **several)
    system.wait_for(lambda: '"offsets_never_routed": 2' in told.log)
    assert told.stop() == 0
    system.create_topic("late", 3)
    system.produce("late", [output("late"), "bad"], partition=2)
    system.produce("chat", [output("new"), "bad"], partition=1)
    waiting.wait_until_ready()
    wait_until_routed(system, "chat", "late")
    assert ids_on(system, "dept.hardware") == ["first", "late", "new"]
    read = {"model-outputs": 1, "chat": 2, "late": 2, "labels": 0}
    expected = {system.topic(name): count for name, count in read.items()}
    system.wait_for(lambda: router_status(waiting)["records_read"] == expected)
    assert waiting.stop() == 0

    listed = system.cli("dead-letters", "list", **several).stdout
    assert all(f"1 from {system.topic(name)}" in listed for name in ("chat", "late"))
    assert "warning" not in system.cli("dead-letters", "replay", **several).stderr
    returned = [r for r in system.read("chat", "late") if r.headers()]
    assert sorted((r.topic(), r.partition(), *headers(r)) for r in returned) == [
        (system.topic("chat"), 1, "taxoroute.timestamp"),
        (system.topic("late"), 2, "taxoroute.timestamp"),
    ]

    # Both topics are taken out, each with a replayed record and its commit marker unread.
    assert "warning: late is no longer an input, and has 2 offsets" in section(system, "Workers")
    alone = start_router(system, wait=False)
    system.wait_for(lambda: alone.log.count("no longer an input") == 2)
