"""Drafts and publishing on a real broker: tabs, restarts, the tuner, and missing rights."""

import shutil

from taxoroute.console.server import running_console
from taxoroute.console.settings import ConsoleSettings
from taxoroute.kafka.config_topic import ConfigTopic, publish_policy, read_history
from taxoroute.kafka.embedded import embedded_cluster
from taxoroute.policy import Policy
from taxoroute.publishing.plan import plan
from taxoroute.publishing.publication import apply
from taxoroute.settings import Settings
from tests.console.desk import POLICY
from tests.console.drafting import Form, node_form, plan_form, publish_as, published
from tests.router.secure import grant_groups, grant_transactions, login
from tests.support.console import Console, Visitor, words
from tests.support.waiting import wait_for

HELD = POLICY | {"budget": {"max_error": 0.05, "hold": True}, "audit_rate": 0.1}


def test_a_draft_outlasts_tabs_restarts_and_the_tuner_and_is_published_once(system):
    system.install(HELD, partitions=1)
    console = Console(system)
    visitor = console.visitor("tuner")
    rename, threshold = (node_form(visitor, "Printer", each) for each in ("rename", "threshold"))
    add = node_form(visitor, "IT", "add")
    audit = Form(visitor, visitor.get("/policy/limits"), "/policy/limits")
    audit.fields |= {name[4:]: was for name, was in audit.fields.items() if name[:4] == "was."}
    assert "Added to your draft" in words(rename.send(name="Printers"))
    assert "threshold of “Printers” to 95%" in words(threshold.send(value="95"))
    for _ in range(2):
        assert "Add “People” among the departments" in words(add.send(names="People"))
    audit.send(audit_rate="20", out_of_scope="other")
    answer = audit.send(audit_rate="10", out_of_scope="other\r\nspam")
    Form(visitor, answer, "/policy/draft/take-back").send()
    assert "was sent before" in words(audit.send(audit_rate="10", out_of_scope="other\r\nspam"))
    assert "Your draft is empty" in words(console.visitor("second").get("/policy/draft"))

    console.kill()
    shutil.rmtree(console.state_dir)
    publish_as(system, "tuner", HELD | {"thresholds": 0.7})
    console.start().wait_until_ready()
    visitor = console.visitor("tuner")
    assert words(visitor.get("/policy/draft")).count("Take back") == 4

    shown = plan_form(visitor)
    assert "Read and tick each box" in words(shown.send())
    publish_as(system, "tuner", HELD | {"thresholds": 0.8})
    answer = shown.send(accept="topic_change")
    assert "Nothing was published. While you were reading, the tuner published" in words(answer)
    assert len(published(system)) == 3
    shown = Form(visitor, answer, "/policy/plan")
    for _ in range(2):
        assert "Published." in words(shown.send(accept="topic_change", partitions=2))
    [(author, note, document)] = published(system)[3:]
    assert author == "tuner (a person)"
    assert note.startswith("Rename “Printer” to “Printers”.")
    assert shown.fields["policy"] == [Policy(document).id]
    assert document["thresholds"] == {"default": 0.8, "Printers": 0.95}
    assert (document["audit_rate"], document["out_of_scope"]) == (0.2, ["other"])
    assert system.topics()[system.topic("dept.people")] == 2
    assert "Your draft is empty" in words(visitor.get("/policy/draft"))
    assert "the tuner moved the thresholds 2 times" in words(visitor.get("/policy/history"))

    sheet = visitor.get("/policy/sheet/download", **{"as": "csv"})
    name = sheet.headers["Content-Disposition"].partition("filename=")[2]
    publish_as(system, "second", HELD)
    publish_as(system, "third", {"thresholds": 7})
    wait_for(lambda: "The newest version is not valid" in words(visitor.get("/policy")))
    refusal = visitor.post("/policy/sheet/check", {"file": (name, sheet.content)})
    assert "This sheet would undo what second published" in words(refusal)
    assert "Published." in words(plan_form(visitor, to="previous").send())
    assert published(system)[-1][2] == HELD


def test_the_plan_does_not_take_the_loser_of_a_race_for_the_policy_in_force(system):
    system.install(POLICY, partitions=1)
    visitor = Console(system).visitor()
    node_form(visitor, "Printer", "threshold").send(value="95")
    shown = plan_form(visitor)
    cluster = ConfigTopic(Settings(**system.settings)).cluster
    publish_policy(cluster, Policy(POLICY | {"thresholds": 0.8}), author="late", base=-1)
    winner, loser = read_history(cluster).versions
    assert loser.lost

    answer = visitor.get("/policy/plan", ready=1)
    assert "rises from 60% to 95%" in words(answer)
    assert Form(visitor, answer, "/policy/plan").fields["ruling"] == [winner.address]
    assert "Published." in words(shown.send())
    assert published(system)[-1][2]["thresholds"] == {"default": 0.6, "Printer": 0.95}


def test_a_console_that_may_not_create_a_topic_says_who_must(
    secure_broker, secure_system, tmp_path
):
    server, system = secure_broker, secure_system
    system.install(POLICY, partitions=1)
    system.create_topic("console")
    for grant in (grant_groups, grant_transactions):
        grant(server, system)
    server.allow("write", "topic", system.topic("console"))
    for name in ("console", "config"):
        server.allow("read", "topic", system.topic(name))
    visitor = Console(system, **login(server, tmp_path)).visitor()
    node_form(visitor, "IT", "add").send(names="People")
    topic, said = system.topic("dept.people"), words(visitor.get("/policy/plan", ready=1))
    assert f"may neither see nor create {topic}" in said
    assert "This console may not publish" in said

    server.allow("write", "topic", system.topic("config"))
    server.allow("describe", "topic", system.topic("dept."), prefixed=True)
    shown = plan_form(visitor)
    said = words(shown.send(accept="topic_change"))
    assert "Nothing was published" in said
    assert f"Ask whoever runs Kafka to create {topic}, with 6 partitions" in said
    assert "--" not in said
    assert len(published(system)) == 1
    system.create_topic("dept.people")
    assert "Published." in words(shown.send(accept="topic_change"))


def test_a_draft_is_published_on_the_demos_broker(tmp_path):
    with embedded_cluster(Settings(state_dir=tmp_path)) as cluster:
        apply(plan(ConfigTopic(cluster.settings, cluster), Policy(POLICY)))
        options = ConsoleSettings.load(cluster.settings, {"port": "0"}, {})
        with running_console(cluster, options) as running:
            visitor = Visitor(running.url)
            visitor.session.get(running.link, params={"name": "first"}, timeout=60)
            wait_for(lambda: visitor.get("/readyz").ok)
            node_form(visitor, "IT", "add").send(names="People")
            assert "Published." in words(plan_form(visitor).send(accept="topic_change"))
        assert read_history(cluster).versions[-1].policy.names.find("People")
        assert cluster.topic("taxoroute.dept.people").exists
