"""Publishing, the history and rollbacks, on the real broker."""

import json

from tests.changes.help_desk import RENAMED, VPN_IS_DOWN, document, policy
from tests.support.messages import output


def history(cli):
    return json.loads(cli("policy", "history", "--json"))


def test_a_dry_run_and_a_refusal_write_nothing(publish, system):
    assert "Dry run" in publish(document(), "--dry-run")
    assert not system.topics()

    publish(document())
    topics = system.topics()
    for flags in ((), ("--dry-run",)):
        refusal = publish(document(RENAMED), *flags, status=1)
        assert f"add {system.topic('dept.devices')} and abandon" in refusal
    assert "Hardware → Devices" in publish(document(RENAMED), "--dry-run", "--allow-topic-change")
    assert system.topics() == topics
    assert len(system.read("config")) == 1


def test_publishing_warns_of_recent_traffic_and_goes_ahead(publish, system):
    publish(document())
    system.produce(
        "model-outputs", [output("a", VPN_IS_DOWN), output("b", {"Fax": 0.3, "OS": 0.7})]
    )
    printed = publish(document(thresholds=0.65))
    assert "Of 2 recent outputs, 1 (50.0%) would change queue." in printed
    assert "warning: recent outputs have classes that the policy lacks: Fax." in printed
    assert f"Published policy {policy(thresholds=0.65).id}" in printed


def test_the_policy_in_force_is_not_published_twice_but_gets_its_missing_topics(publish, system):
    publish(document())
    system.delete_topic("triage")
    assert "already in force" in publish(document())
    assert system.topic("triage") in system.topics()
    assert len(system.read("config")) == 1


def test_if_none_publishes_a_first_policy_and_never_replaces_one(cli, publish, system):
    system.create_topic("config")
    system.produce("config", [b"not a policy"])
    publish(document(), "--if-none")
    topics = system.topics()
    assert "nothing was published" in publish(document(RENAMED), "--if-none")
    assert [each["policy"] for each in history(cli)] == [policy().id, None]
    assert system.topics() == topics


def test_history_lists_every_version_and_a_rollback_clears_a_refusal(cli, publish, system):
    assert "no valid policy" in cli("policy", "rollback", status=1)
    publish(document(), "--author", "ops", "--note", "first\n\x1b[2J")
    assert "none to go back to" in cli("policy", "rollback", status=1)
    system.produce("config", [b"not JSON", document(thresholds=7)])

    refused, garbage, first = history(cli)
    assert (first["policy"], first["author"], first["in_force"]) == (policy().id, "ops", True)
    assert (garbage["policy"], refused["in_force"]) == (None, False)
    table = cli("policy", "history")
    assert f"{first['time']}  in force  ops     first\\n\\x1b[2J" in table
    assert "thresholds: 7 is outside 0–1" in table
    assert "was refused" in cli("policy", "rollback", refused["policy"], status=1)
    assert "has the id 'abcd'" in cli("policy", "rollback", "abcd", status=1)

    cli("policy", "rollback", "--note", "undo")
    newest = history(cli)[0]
    assert (newest["policy"], newest["in_force"]) == (policy().id, True)
    assert newest["note"] == f"rollback from {refused['policy']}: undo"


def test_only_undoing_the_last_live_change_needs_no_flag(cli, publish):
    publish(document(shadow=True))
    publish(document())
    assert "would abandon" in cli("policy", "rollback", status=1)

    publish(document(RENAMED), "--allow-topic-change")
    publish(document(RENAMED, thresholds=0.7))
    oldest = policy().id[:6]
    assert "Devices → Hardware" in cli("policy", "diff", oldest)
    assert "--allow-topic-change" in cli("policy", "rollback", oldest, status=1)
    cli("policy", "rollback", oldest, "--allow-topic-change")
    assert json.loads(cli("policy", "show", "--json")) == document()

    cli("policy", "rollback")
    assert json.loads(cli("policy", "show", "--json")) == document(RENAMED, thresholds=0.7)


def test_replay_last_takes_the_newest_committed_outputs_and_their_labels(cli, publish, system):
    publish(document())
    system.produce(
        "model-outputs", [output(f"old-{n}", {"OS": 0.65}) for n in range(5)], partition=1
    )
    producer = system.producer(**{"transactional.id": system.app_id})
    producer.init_transactions()
    for id_ in ("a", "b", "aborted", "c"):  # every record is followed by a marker
        producer.begin_transaction()
        producer.produce(
            system.topic("model-outputs"), json.dumps(output(id_, VPN_IS_DOWN)), partition=0
        )
        producer.flush()
        producer.abort_transaction() if id_ == "aborted" else producer.commit_transaction()
    system.produce("labels", [{"id": "a", "label": "Web"}], partition=1)
    system.produce("labels", [{"id": "a", "label": "Network"}], partition=0)

    stricter = system.policy_file(document(thresholds=0.7))
    replay = json.loads(cli("policy", "diff", stricter, "--replay-last", 3, "--json"))["replay"]

    moved = {"from": system.topic("dept.hardware"), "to": system.topic("triage"), "count": 3}
    assert (replay["outputs"], replay["moves"]) == (3, [moved])
    before = replay["before"]["default"]
    assert (before["count"], before["scored"], before["accuracy"]) == (3, 1, 1)
