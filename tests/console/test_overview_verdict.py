"""How the overview words a verdict on several models, and on labels of several ranks."""

from playwright.sync_api import expect

from tests.console.desk import POLICY, send
from tests.router.samples import start_router
from tests.support.console import Console
from tests.support.messages import label, output

BUDGETED = POLICY | {"budget": {"max_error": 0.05}}


def test_the_headline_names_the_model_that_breaks_its_budget(system, open_page):
    system.install(BUDGETED | {"input": {"model": "/model"}, "models": {"v1": {}, "v2": {}}})
    start_router(system)
    system.produce("labels", [label(n, "Printer" if n < 270 else "Web") for n in range(300)])
    send(system, [output(n, "Printer", model="v1" if n < 200 else "v2") for n in range(300)])
    page = open_page(Console(system).link("first", "/?model=v1"))
    budget = page.locator("#budget")
    expect(budget.locator("h2")).to_contain_text("The budget is broken in model v2")
    expect(budget).to_contain_text("0.0% went wrong in all for model v1")
    budget.get_by_role("link", name="Show that model").click()
    expect(budget).to_contain_text("30.0% went wrong in all for model v2")


def test_labels_that_the_verdict_passes_over_are_told_of(system, open_page):
    system.install(BUDGETED)
    start_router(system)
    blind = [label(n, "Printer", source="audit") for n in range(100)]
    closings = [label(n, "Scanner", source="agent") for n in range(100, 300)]
    system.produce("labels", blind + closings)
    send(system, [output(n, "Printer") for n in range(300)])
    page = open_page(Console(system).link())
    expect(page.locator("#budget h2")).to_contain_text("holds, but other labels disagree")
    expect(page.locator("#health")).to_contain_text("200 labels named no known place")
    expect(page.locator("#health")).to_contain_text("mistakes only where the ticket was routed")
