"""Each person has a session of their own, and it ends wherever its cookie is taken."""

import json
import re
import shutil

from playwright.sync_api import expect

from tests.console.desk import POLICY, send
from tests.console.drafting import node_form, plan_form, published
from tests.console.looks import assert_usable
from tests.router.samples import start_router
from tests.support.console import Console, Visitor
from tests.support.messages import unsure
from tests.support.network import Network
from tests.support.waiting import wait_for

SECRET = "the-same-on-each-replica"
FETCH = 1


def copied(page, console):
    """Someone with a copy of the page's cookie. Its name has the port, which replicas share."""
    [cookie] = (each for each in page.context.cookies() if each["httpOnly"])
    visitor = Visitor(console.url)
    name = re.sub(r"\d+$", console.url.rpartition(":")[2], cookie["name"])
    visitor.session.cookies.set(name, cookie["value"])
    return visitor


def reads_the_ticket(visitor):
    pages = (visitor.get(path, id="t-1", full=1) for path in ("/review/triage", "/tickets"))
    return any("Private words" in each.text for each in pages)


def sign_out(page):
    page.get_by_role("button", name="Sign out").click()
    return page.locator("h1")


def test_a_session_ends_on_every_replica_through_an_outage_and_a_lost_folder(system, open_page):
    system.install(POLICY)
    router = start_router(system)
    send(system, [unsure("t-1", text="Private words")])
    router.stop()
    with Network(system.bootstrap) as network:
        near = Console(system, console_secret=SECRET)
        far = Console(system, console_secret=SECRET, bootstrap_servers=network.bootstrap)

        page = open_page(near.link("first"))
        here, there = copied(page, near), copied(page, far)
        wait_for(lambda: reads_the_ticket(here) and reads_the_ticket(there))
        node_form(here, "IT", "add").send(names="People")
        publication = plan_form(here)
        page.goto(near.link("first"))  # The copies are now of an older cookie.
        expect(sign_out(page)).to_have_text("You are signed out")
        assert not reads_the_ticket(here)
        assert publication.send(accept="topic_change").status_code == 401
        assert len(published(system)) == 1
        wait_for(lambda: there.get("/pulse").status_code == 401)

        # A replica without Kafka cannot hear of a sign-out, nor tell of one.
        page.goto(near.link("first"))
        unheard, far_page = copied(page, far), open_page(far.link("second"))
        untold, untold_far = copied(far_page, near), copied(far_page, far)
        assert reads_the_ticket(unheard)
        network.cut(system, silently=False)
        expect(sign_out(page)).to_have_text("You are signed out")
        wait_for(lambda: "who has signed out" in unheard.get("/review/triage").text)
        assert not reads_the_ticket(unheard)
        assert untold_far.get("/").ok
        expect(sign_out(far_page)).to_have_text("Not yet signed out everywhere")
        assert_usable(far_page, "not-yet-signed-out")
        far_page.get_by_role("button", name="Try again").press("Enter")
        expect(far_page.locator("h1")).to_have_text("Not yet signed out everywhere")
        assert untold_far.get("/pulse").status_code == 401
        assert reads_the_ticket(untold)
        network.mend()
        wait_for(lambda: untold.get("/pulse").status_code == 401)
        wait_for(lambda: "You are signed out" in far_page.reload().text())

        far.kill()
        shutil.rmtree(far.state_dir)
        network.cut_calls([FETCH], silently=False)
        wait_for(far.start().healthy)
        cookies = there.session.cookies.items()
        page.context.add_cookies([{"name": n, "value": v, "url": far.url} for n, v in cookies])
        page.goto(far.url)
        expect(page.locator("h1")).to_have_text(re.compile("Starting|No answer"))
        network.mend()
        far.wait_until_ready()
        page.reload()
        expect(page.locator("h1")).to_have_text("Sign in")
        far.stop()

    entries = [json.loads(each.value()) for each in system.read("console")]
    ended = [each["author"] for each in entries if each["subject"].startswith("session/")]
    assert ended == ["first", "first", "second"]


def test_each_who_opens_the_printed_link_is_a_person_with_a_draft_of_their_own(system, open_page):
    system.install(POLICY)
    console = Console(system, console_token="")
    link = wait_for(lambda: re.search(r"The console is at (\S+)", console.log))[1]
    pages = {name: open_page(link) for name in ("first", "second")}
    expect(pages["first"].get_by_label("Your name")).to_be_focused()
    assert_usable(pages["first"], "your-name")
    assert Visitor(console.url).session.get(f"{link}&name=+").cookies.keys() == []
    for name, page in pages.items():
        page.get_by_label("Your name").fill(name)
        page.keyboard.press("Enter")
        expect(page.locator(".who")).to_contain_text(f"{name} publisher")
        node_form(copied(page, console), "IT", "add").send(names=f"Added by {name}")

    for name, page in pages.items():
        page.goto(f"{link}&next=/policy/draft")
        expect(page.locator(".steps li")).to_have_text([re.compile(f"Added by {name}")])
        expect(page.locator("main")).not_to_contain_text("Only you")
    subjects = [json.loads(each.value())["subject"] for each in system.read("console")]
    assert subjects == ["draft/first", "draft/second"]
    page.locator(".who a").press("Enter")
    expect(page.locator("main")).to_contain_text("Names are not checked")
