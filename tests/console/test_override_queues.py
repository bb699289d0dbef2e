"""The queues under overrides: no ticket in triage is hidden, and none is made up."""

from playwright.sync_api import expect

from tests.console.desk import POLICY, send
from tests.console.looks import assert_usable, wait_until_read
from tests.router.samples import ids_on, policy_in_force, start_router
from tests.support.console import Console, words
from tests.support.messages import output, unsure
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_for, wait_until_equal


def test_triage_is_read_wherever_an_override_sends_it(system, open_page):
    def publish(overrides, **keys):
        before = policy_in_force(router)
        file = system.policy_file(POLICY | {"overrides": overrides} | keys)
        system.cli("policy", "publish", file, "--allow-topic-change")
        wait_for(lambda: policy_in_force(router) != before)

    desk, french = system.topic("dept.de"), system.topic("dept.fr")
    for name in ("dept.de", "dept.fr"):
        system.create_topic(name)
    overrides = [
        {"name": "legal", "when": {"/kind": "legal"}, "to": None},
        {"name": "german", "when": {"/lang": "de"}, "routes": {"IT": desk, "Software": desk}},
        {"name": "french", "when": {"/lang": "fr"}, "topic": french},
    ]
    system.install(POLICY, partitions=1)
    router, console = start_router(system), Console(system)
    visitor = console.visitor()
    send(system, [unsure("plain"), unsure("early", lang="fr")])
    publish(overrides)
    german = [unsure("de-1", lang="de"), unsure("de-2", lang="de"), output("de", "Web", lang="de")]
    send(system, [*german, unsure("fr", lang="fr"), output("legal", kind="legal", text="A claim")])
    wait_until_equal(visitor.open_tickets, {"triage": 5, "audit": 0})

    page = open_page(console.link(path="/review/triage?id=legal"))
    expect(page.locator(".sent-by")).to_contain_text("The override legal sent this to triage")
    assert_usable(page, "triage-override")
    page.goto(f"{console.url}/review/triage?id=de-1")
    expect(page.locator(".sent-by")).to_have_count(0)
    wait_until_read(page)
    page.keyboard.press("2")
    expect(page.locator("#last")).to_contain_text(f"Web. It goes to {desk}, by the override german")
    assert_usable(page, "triage-override-moved")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#last")).to_contain_text("de-1 is open again")
    assert "override" not in words(visitor.act("triage", "settle", "de-1", node="Printer"))
    visitor.act("triage", "settle", "early", node="Printer")
    assert f"it goes undecided to {french}" in words(visitor.act("triage", "undo", "early"))
    wait_until_routed(system)
    assert ids_on(system, "dept.de") == ["de", "de-1", "de-1", "de-1", "de-2"]
    assert ids_on(system, "dept.fr") == ["early", "early", "fr"]

    # An audit stays blind, and a console that starts now finds the topic of a removed override.
    publish([overrides[0], overrides[2]], audit_rate=1)
    send(system, [output("audited", kind="legal"), unsure("fr-2", lang="fr")])
    console.kill()
    console = Console(system)
    visitor = console.visitor()
    assert visitor.open_tickets() == {"triage": 4, "audit": 2}
    for queue in ("triage", "audit"):
        assert "override" not in words(visitor.get(f"/review/{queue}", id="audited"))
    labelled = words(visitor.act("audit", "settle", "fr-2", node="Web"))
    assert f"It had gone undecided to {french}, by the override french" in labelled

    # A ticket outlives its topic, whose loss is no fault once no override names it.
    wait_for(lambda: len({each.key() for each in system.read("console-open")}) >= 4)
    system.delete_topic("dept.de")
    console.kill()
    visitor = Console(system).visitor()
    assert visitor.open_tickets()["triage"] == 4
    assert "cannot be read" not in words(visitor.get("/review/triage", id="de-2"))
