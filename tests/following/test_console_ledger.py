"""The console's one reading of the ledger, which serves both the queues and the overview."""

import json
from types import SimpleNamespace

from taxoroute.console.index import Index
from taxoroute.console.indexer import Indexer
from taxoroute.console.overview.changes import PolicyChanges
from taxoroute.kafka.cluster import Cluster
from taxoroute.ledger import LabelEntry, LabelRecord
from taxoroute.ledger.records import pack
from taxoroute.policy import Policy
from taxoroute.settings import Settings
from taxoroute.threads import Threads
from tests.console.desk import AUDITED, send
from tests.router.samples import start_router
from tests.scorer.books import POLICY, history_of
from tests.support.console import Console, words
from tests.support.messages import ledger_values, output
from tests.support.offsets import wait_until_routed


def says(system, visitor, id_, text):
    system.wait_for(lambda: text in words(visitor.get("/tickets", id=id_)), text)


def open_audits(system, visitor, count):
    system.wait_for(lambda: visitor.open_tickets().get("audit") == count, f"{count} open")


def test_a_missing_policy_holds_up_the_overview_but_no_review(system):
    system.install(AUDITED, partitions=1)
    start_router(system)
    unpublished = Policy(AUDITED | {"thresholds": 0.7})
    [(_, value)] = ledger_values([output("early", "Web")], [0], unpublished)
    system.produce("ledger", [value])
    send(system, [output("a", "Web"), output("b", "Web")])
    visitor = Console(system).visitor()
    system.produce("labels", [{"id": "a", "label": "Web"}])
    open_audits(system, visitor, 1)
    says(system, visitor, "a", f"the ledger names policy {unpublished.id}")

    system.produce("config", [unpublished.document])
    says(system, visitor, "a", "Software")


def test_an_overview_that_was_lost_is_counted_again_and_the_queues_stay_as_they_were(system):
    system.install(AUDITED, partitions=1)
    start_router(system)
    send(system, [output("a", "Web"), output("b", "Web")])
    system.produce("labels", [{"id": "a", "label": "Printer"}])
    wait_until_routed(system)
    console = Console(system)
    says(system, console.visitor(), "a", "wrong department")
    console.stop()
    for file in console.state_dir.glob("*/overview.sqlite*"):
        file.unlink()
    console.start().wait_until_ready()
    visitor = console.visitor()
    says(system, visitor, "a", "wrong department")
    assert visitor.open_tickets()["audit"] == 1


def test_the_queue_settles_a_tie_between_two_labels_topics_as_the_scorer_does(system):
    system.install(AUDITED, partitions=1)
    start_router(system)
    send(system, [output("a", "Web"), output("b", "Web")])
    visitor = Console(system).visitor()
    open_audits(system, visitor, 2)
    labels = [("a", "z", "Web"), ("a", "y", None), ("b", "z", "Web")]
    records = (
        LabelRecord(Policy(AUDITED).id, topic, 1, [LabelEntry(id_, name, False, (5, 0, 0))])
        for id_, topic, name in labels
    )
    system.produce("ledger", map(pack, records))
    assert json.loads(system.cli("explain", "a", "--json").stdout)["label"]["label"] == "Web"
    open_audits(system, visitor, 0)


def test_an_index_is_not_whole_while_a_topic_that_was_missing_is_read(system, tmp_path):
    was_loaded = []
    sink = SimpleNamespace(
        index=Index(tmp_path / "index", ""),
        take=lambda *_: was_loaded.append(indexer.loaded),
        expire=lambda *_: None,
    )
    indexer = Indexer(Cluster(Settings(**system.settings)), [system.topic("ledger")], [sink])

    def run_until(condition):
        threads = Threads({"indexer": indexer.run})
        threads.start()
        try:
            system.wait_for(condition)
        finally:
            threads.end()

    run_until(lambda: indexer.loaded)
    system.create_topic("ledger")
    system.produce("ledger", [1])
    run_until(lambda: was_loaded and indexer.loaded)
    assert was_loaded == [False]


def test_the_charts_marks_follow_a_config_topic_that_lost_its_last_versions():
    history = history_of(POLICY, Policy(AUDITED))
    changes = PolicyChanges(history, horizon=1)
    assert (changes.read_on(0), len(changes.since(-1))) == (True, 2)
    history.versions = history.versions[:1]
    assert (changes.read_on(0), len(changes.since(-1))) == (True, 1)


def test_the_pages_say_when_the_config_topic_has_lost_the_policy_in_force(system):
    system.install(AUDITED, partitions=1)
    visitor = Console(system).visitor()
    system.delete_topic("config")
    system.create_topic("config")
    for path in ("/", "/policy"):
        told = "no longer holds the policy in force"
        system.wait_for(lambda path=path, told=told: told in words(visitor.get(path)), path)
