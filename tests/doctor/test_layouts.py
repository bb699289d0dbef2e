"""Doctor accounts for every record, in every layout, and its remedies work when followed."""

import json
import math
import re

from tests.doctor.patient import POLICY, install, output, section


def change(op, before=None, after=None):
    return {"before": before, "after": after, "op": op, "source": {"table": "tickets"}}


def follow(system, report, policy):
    """Publish the policy with the first key that the report says to set."""
    part, key, value = re.search(r"[Ss]et `(\w+)\.(\w+): ([^`]+)`", report).groups()
    system.produce("config", [policy | {part: policy.get(part, {}) | {key: value}}])


def test_a_change_stream_is_recognised_and_its_tombstones_are_counted(system):
    install(system)
    system.produce("model-outputs", [output(1), output(2)])
    rows = [{"id": number, "label": "Network"} for number in (1, 2)]
    events = [change("r", after=rows[0]), change("c", after=rows[1]), change("d", rows[1]), None]
    system.produce("labels", events)

    follow(system, section(system, "Recent labels"), POLICY)

    report = section(system, "Recent labels")
    assert "ok: 4 records read: 3 used, 0 rejected, 1 skipped" in report
    [concern] = re.findall("(?:problem|warning):.*", report)
    assert concern.startswith("warning")
    assert '`labels: {trust: ["change-stream"]}`' in concern


def test_a_topic_that_is_mostly_skipped_is_a_problem(system):
    install(system, POLICY | {"input": {"skip_empty": True}, "labels": {"skip_empty": True}})
    system.produce("model-outputs", [output(1), *[None] * 9])
    system.produce("labels", [None] * 3)
    assert re.search("problem: 10 .* 1 used.* 9 skip.* tombs", section(system, "Recent outputs"))
    assert re.search("problem: 3 .* 0 used.* 3 skip.* tombs", section(system, "Recent labels"))


def test_a_whole_json_key_taken_for_an_id_is_named_with_the_pointer_that_works(system):
    policy = POLICY | {"labels": {"id": "key"}}
    install(system, policy)
    system.produce("model-outputs", [output(7)])
    system.produce("labels", [{"label": "Network"}], key=json.dumps({"ticket": 7}))

    follow(system, section(system, "Recent labels"), policy)

    assert "ok: 1 of 1 id match" in section(system, "Recent labels")


def test_classes_that_all_go_to_triage_are_blamed_and_not_the_thresholds(system):
    policy = POLICY | {"input": {"kind": "logprobs", "no_known_class": "triage"}}
    install(system, policy)
    system.produce("model-outputs", [output(n, Netz=math.log(0.95)) for n in range(5)])
    report = section(system, "Recent outputs")
    assert re.search("nearly all goes to triage.* -> add the unknown classes", report)
    assert re.search("problem: classes .* 'Netz'.* 95.0%", report)

    system.produce("config", [policy | {"aliases": {"Netz": "Network"}}])
    assert "ok: 5 outputs decided, 100.0%" in section(system, "Recent outputs")


def test_labels_that_mostly_meet_nothing_or_name_unknown_classes_are_problems(system):
    install(system)
    system.produce("model-outputs", [output(0)])
    system.produce("labels", [{"id": n, "label": "Fax" if n else "Network"} for n in range(5)])
    report = section(system, "Recent labels")
    assert "problem: 4 of 5 name an unknown class" in report
    assert "problem: 1 of 5 ids match" in report


def test_settings_that_are_not_used_as_given_are_warned_of(system):
    report = section(system, "Connection", brokers="a:1", kafka_socket_timeout_ms=60_000)
    assert "warning: TAXOROUTE_BROKERS is not a setting" in report
    assert "warning: socket.timeout.ms=60000 is more" in report
