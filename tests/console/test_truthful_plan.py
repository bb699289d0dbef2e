"""What the plan says is what then happens: in a browser, in a terminal, and on the topics."""

import json

from playwright.sync_api import expect

from taxoroute.policy import Policy
from tests.console.drafting import publish_as, published
from tests.console.looks import assert_usable
from tests.console.test_editing import open_form, press, says, type_in
from tests.router.samples import POLICY, ids_on, policy_in_force, route, start_router
from tests.support.console import Console
from tests.support.identity_provider import OpenIdProvider
from tests.support.messages import label, output
from tests.support.offsets import wait_until_routed
from tests.support.ports import free_port

LOGIN_PAGE = """<!doctype html><form method="post"><input name="username">
<textarea name="claims"></textarea><button>Go</button></form>"""
ROLES = "{leads: publisher, hardware-team: [Hardware], software-team: [Software]}"
EDGES = POLICY["taxonomy"]["edges"]


class Desk:
    """One installation, whose publisher has a browser open."""

    def __init__(self, system, worker, url, open_page):
        self.system, self._worker, self.url, self._open_page = system, worker, url, open_page
        self.page = self.signed_in("lead", "leads")

    def signed_in(self, name, group):
        page = self._open_page(f"{self.url}/policy")
        page.locator("[name=username]").fill(name)
        page.locator("[name=claims]").fill(json.dumps({"groups": [group]}))
        page.get_by_role("button").click()
        expect(page.locator("#tree")).to_be_visible()
        return page

    def begin(self, document, path=""):
        publish_as(self.system, "engineer", document)
        self._wait_until_in_force()
        self.page.goto(f"{self.url}/policy{path}")

    def plan(self):
        press(self.page, "Review and publish")
        expect(self.page.locator("#publish")).to_be_visible()
        return self.page.locator("main").inner_text()

    def publish(self, button="Publish"):
        for box in self.page.locator("[name=accept]").all():
            box.press("Space")
        press(self.page, button)
        says(self.page, "Published.")
        return self._wait_until_in_force()

    def in_terminal(self, document, status=0):
        file = self.system.policy_file(document)
        flags = "--dry-run", "--allow-topic-change"
        result = self.system.cli("policy", "publish", file, *flags, status=status)
        return " ".join((result.stdout + result.stderr).split())

    def download(self):
        with self.page.expect_download() as download:
            press(self.page, "Download as CSV")
        download.value.save_as(file := self.system.folder / download.value.suggested_filename)
        return file

    def upload(self, file):
        self.page.goto(f"{self.url}/policy/sheet")
        self.page.get_by_label("Excel workbook").set_input_files(file)
        press(self.page, "Check the sheet")

    def _wait_until_in_force(self):
        policy = Policy(published(self.system)[-1][2])
        self.system.wait_for(lambda: policy_in_force(self._worker) == policy.id)
        history = f"{self.url}/policy/history"
        self.system.wait_for(
            lambda: policy.id in self.page.request.get(history).text().partition("in force")[0]
        )
        return policy.document


def a_doubtful_budget_is_asked_about(desk):
    desk.begin(POLICY, "/limits")
    desk.page.get_by_label("Routed tickets that may be wrong").fill("0.02")
    desk.page.keyboard.press("Enter")
    expect(desk.page.get_by_role("alert")).to_contain_text("0.02 may mean 0.02% or 2%")
    desk.page.get_by_label("Routed tickets that may be wrong").fill("2%")
    desk.page.keyboard.press("Enter")
    desk.plan()
    assert desk.publish()["budget"] == {"max_error": 0.02}


def a_budget_alone_changes_nothing(desk):
    desk.begin(POLICY | {"budget": {"max_error": 0.05}}, "/limits")
    desk.page.get_by_label("Software").fill("0.5%")
    desk.page.keyboard.press("Enter")
    assert "A budget alone changes nothing" in desk.plan()
    assert "a budget alone changes nothing" in desk.in_terminal(
        POLICY | {"budget": {"max_error": 0.1}}
    )
    desk.publish()
    route(desk.system, [output("unheld", "Web")])
    assert "unheld" in ids_on(desk.system, "dept.software")


def a_removal_leaves_its_heir_as_it_is(desk):
    own = {"thresholds": {"default": 0.6, "Web": 0.85}, "routes": {"Web": desk.system.topic("web")}}
    desk.begin(POLICY | own)
    open_form(desk.page, "Web", "Remove")
    press(desk.page, "Remove")
    text = desk.plan()
    assert "The threshold of" not in text
    assert "Tickets for “Software” go" not in text
    assert f"Tickets for “Software › Web” go to {desk.system.topic('dept.software')}" in text
    assert Policy(desk.publish()).thresholds[1:].tolist() == [0.6] * 5
    route(desk.system, [output("removed", "Web")])
    assert "removed" in ids_on(desk.system, "dept.software")


def wider_access_names_the_groups(desk):
    desk.begin(POLICY)
    route(desk.system, [output("secret", "OS", text="Only for Software")])
    reviewer = desk.signed_in("agent", "hardware-team")

    def may_read():
        ticket = reviewer.request.get(f"{desk.url}/tickets?id=secret&full=1")
        return "Only for Software" in ticket.text()

    open_form(desk.page, "Hardware", "Remove")
    desk.page.locator("#node [name=into]").select_option("Software")
    press(desk.page, "Remove")
    desk.plan()
    expect(desk.page.locator(".access")).to_have_text(
        [
            "The group “hardware-team” will also be able to read the tickets of “Software”.",
            "The group “software-team” will also be able to read the tickets of “Hardware”.",
        ]
    )
    assert not may_read()
    merged = desk.publish()
    desk.system.wait_for(may_read)
    desk.begin(POLICY)
    assert "to Hardware will also be able to read the tickets of Software" in desk.in_terminal(
        merged
    )


def a_sheet_older_than_ones_own_publish_is_refused(desk):
    desk.begin(POLICY, "/sheet")
    file = desk.download()
    press(desk.page, "Categories")
    open_form(desk.page, "Printer", "Rename")
    desk.page.keyboard.press("Control+a")
    type_in(desk.page, "Printers\n")
    desk.plan()
    renamed = desk.publish()
    desk.upload(file)
    expect(desk.page.get_by_role("alert")).to_contain_text("would undo what you published")
    assert published(desk.system)[-1][2] == renamed


def a_department_renamed_in_the_sheet_keeps_its_queue(desk):
    desk.begin(POLICY, "/sheet")
    file = desk.download()
    file.write_bytes(file.read_bytes().replace(b"Hardware", b"Devices"))
    desk.upload(file)
    kept = f"“Devices” keeps the queue {desk.system.topic('dept.hardware')}."
    expect(desk.page.locator("#changes")).to_contain_text(kept)
    press(desk.page, "Add to draft")
    assert kept in desk.plan()
    desk.publish()
    route(desk.system, [output("renamed", "Printer")])
    assert "renamed" in ids_on(desk.system, "dept.hardware")


def renames_in_a_sorted_sheet_are_asked_for(desk):
    desk.begin(POLICY, "/sheet")
    file, page = desk.download(), desk.page
    header, *rows = (
        file.read_text().replace("Network", "Wi-Fi").replace("Printer", "Ink").split("\n")
    )
    file.write_text("\n".join([header, *sorted(filter(None, rows))]))
    desk.upload(file)
    expect(page.locator("#notes")).to_be_visible()
    assert "is renamed" not in page.locator("#changes").inner_text()
    assert_usable(page, "policy-sheet-questions")
    for network, printer in (("Ink", "Wi-Fi"), ("Wi-Fi", "Ink")):
        page.get_by_role("combobox").first.select_option(network)
        page.get_by_role("combobox").last.select_option(printer)
        assert "is renamed" not in page.locator("#changes").inner_text()
        press(page, "Show what it changes")
        expect(page.locator("#changes")).to_contain_text(f"“Network” is renamed “{network}”.")
    press(page, "Add to draft")
    assert "“Printer” is renamed “Ink”." in desk.plan()
    desk.publish()
    route(desk.system, [output("sorted", "Network")])
    assert [each["node"] for each in desk.system.routed() if each["id"] == "sorted"] == ["Wi-Fi"]


def undoing_a_split_that_outputs_name_takes_the_red_box(desk):
    desk.begin(POLICY)
    desk.begin(POLICY | {"taxonomy": {"root": "IT", "edges": EDGES | {"Network": ["VPN", "LAN"]}}})
    route(desk.system, [output("part", "VPN")])
    desk.page.goto(f"{desk.url}/policy/plan?to=previous")
    expect(desk.page.locator(".risk")).to_contain_text("would reach no queue, not even triage")
    assert_usable(desk.page, "policy-plan-dead-letters")
    refusal = desk.system.cli("policy", "rollback", status=1).stderr
    assert "would become dead letters" in refusal
    assert "--allow-unrouted" in refusal
    desk.publish("Go back to that version")
    route(desk.system, [output("lost", "VPN")])
    assert len(desk.system.read("dead-letters")) == 1


def what_is_for_an_engineer_is_behind_details(desk):
    desk.begin(POLICY)
    open_form(desk.page, "Web", "Change the queue")
    type_in(desk.page, f"{desk.system.topic('audit')}\n")
    alert = desk.page.get_by_role("alert")
    expect(alert).to_contain_text("Choose another queue")
    assert "TAXOROUTE_" not in alert.inner_text()
    alert.get_by_text("Details").press("Enter")
    assert "TAXOROUTE_AUDIT_TOPIC" in alert.inner_text()
    assert_usable(desk.page, "policy-details")
    desk.begin(POLICY | {"forward": ["/text"]}, "/plan?to=previous")
    expect(desk.page.locator("#changes")).to_contain_text('["/text"]')
    assert "[" not in desk.page.locator("#changes").inner_text()


ROWS = (
    a_doubtful_budget_is_asked_about,
    a_budget_alone_changes_nothing,
    a_removal_leaves_its_heir_as_it_is,
    wider_access_names_the_groups,
    a_sheet_older_than_ones_own_publish_is_refused,
    a_department_renamed_in_the_sheet_keeps_its_queue,
    renames_in_a_sorted_sheet_are_asked_for,
    undoing_a_split_that_outputs_name_takes_the_red_box,
    what_is_for_an_engineer_is_behind_details,
)


def test_each_change_does_what_its_plan_says(system, open_page, tmp_path):
    (tmp_path / "login.html").write_text(LOGIN_PAGE)
    config = {"interactiveLogin": True, "loginPagePath": str(tmp_path / "login.html")}
    system.install(POLICY, partitions=1)
    router, port = start_router(system), free_port()
    url = f"http://127.0.0.1:{port}"
    with OpenIdProvider(tmp_path, config) as provider:
        Console(
            system,
            console_port=port,
            console_url=url,
            console_oidc_issuer=provider.issuer("people"),
            console_oidc_client_id="console",
            console_oidc_client_secret="a secret",
            console_roles=ROLES,
        )
        desk = Desk(system, router, url, open_page)
        for row in ROWS:
            row(desk)


def test_the_plan_foresees_that_a_held_budget_sends_a_department_to_triage(system, open_page):
    """Simulated: one in 25 of Software's tickets is wrong, however sure the model is."""
    held = POLICY | {"audit_rate": 1, "budget": {"max_error": 0.05, "hold": True}}
    system.settings |= {"tuner_interval": "0.5s"}
    system.install(held, partitions=1)
    router = start_router(system)
    leaves = ["Web", "Printer"] * 500
    truths = ["Network" if n % 50 == 0 else leaf for n, leaf in enumerate(leaves)]
    system.produce("model-outputs", [output(f"t-{n}", leaf) for n, leaf in enumerate(leaves)])
    system.produce("labels", [label(f"t-{n}", leaf) for n, leaf in enumerate(truths)])
    wait_until_routed(system)

    page = open_page(Console(system).link("first", "/policy/limits"))
    page.get_by_label("Software").fill("0.5%")
    page.keyboard.press("Enter")
    press(page, "Review and publish")
    expect(page.locator("#moves")).to_contain_text("1,000 tickets, 500 (50.0%) would go")
    expect(page.locator("#moves tbody")).to_contain_text("triage")
    expect(page.locator("#tuner")).to_contain_text("today's 1,000 labels")
    expect(page.locator("#publish")).to_contain_text("The tuner would move thresholds")
    assert_usable(page, "policy-plan-tuner")
    strict = held | {"budget": held["budget"] | {"departments": {"Software": 0.005}}}
    in_terminal = system.cli("policy", "publish", system.policy_file(strict), "--dry-run").stdout
    assert "500 (50.0%) would change queue" in in_terminal.partition("the tuner would")[2]
    assert len(published(system)) == 1

    press(page, "Publish")
    says(page, "Published.")
    system.start_worker("--role", "tuner", start=None)
    system.wait_for(lambda: published(system)[-1][0] == "tuner")
    tuned = Policy(published(system)[-1][2]).id
    system.wait_for(lambda: policy_in_force(router) == tuned)
    route(system, [output("web", "Web"), output("printer", "Printer")])
    assert ids_on(system, "triage") == ["web"]
