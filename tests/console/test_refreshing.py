"""A page that updates by itself stays true, and leaves the reader's hands where they were."""

from playwright.sync_api import expect

from tests.console.desk import POLICY, send
from tests.router.samples import start_router
from tests.support.console import Console
from tests.support.messages import output


def test_a_page_updates_around_the_focus_a_selection_and_a_half_typed_search(system, open_page):
    system.install(POLICY)
    start_router(system)
    send(system, [output("t-1", "Web")])
    console = Console(system)
    page = open_page(console.link())
    departments = page.locator("#parts tbody th a")

    departments.filter(has_text="Software").focus()
    send(system, [output(f"h-{n}", "Printer") for n in range(3)])
    expect(departments).to_have_text(["Hardware", "Software"])
    expect(page.locator(":focus")).to_have_text("Software")

    search = page.get_by_role("searchbox")
    search.fill("half a wo")
    page.locator("h1").select_text()
    send(system, [output(f"s-{n}", "Web") for n in range(5)])
    expect(page.locator("#parts tr", has_text="Software")).to_contain_text("6 66.7%")
    assert page.evaluate("getSelection().toString()").strip() == "Overview"
    expect(search).to_have_value("half a wo")
