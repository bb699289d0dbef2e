"""A publisher makes overrides, in a real browser and on a real broker."""

import re

from playwright.sync_api import expect

from taxoroute.policy import Policy
from tests.console.drafting import Form, published
from tests.console.looks import assert_usable
from tests.console.test_editing import press, says, type_in
from tests.router.samples import POLICY as PLAIN
from tests.router.samples import ids_on, policy_in_force, route, start_router
from tests.support.console import Console, words
from tests.support.messages import output

EDGES = PLAIN["taxonomy"]["edges"] | {"IT": ["Hardware", "Software", "Fraud"]}
POLICY = PLAIN | {"taxonomy": {"root": "IT", "edges": EDGES}}


def tickets(when):
    def ticket(name, scores, lang="en", tier="basic", seats=5):
        customer = {"tier": tier, "seats": seats}
        return output(f"{when}-{name}", scores, lang=lang, customer=customer)

    return [
        ticket("english", "Printer"),
        ticket("german", "Printer", lang="de"),
        ticket("german-software", "OS", lang="de"),
        ticket("large", {"Web": 0.8}, tier="gold", seats=2000),
        ticket("few-seats", {"Web": 0.8}, tier="gold", seats="2000"),
        ticket("risky", {"Web": 0.72, "Fraud": 0.28}, tier="platinum", seats=1000),
    ]


def begin(page, name):
    press(page, "Add an override")
    expect(page.get_by_label("Call it")).to_be_focused()
    page.keyboard.type(name)


def offered(field):
    return field.evaluate("input => [...input.list.options].map(option => option.value)")


def test_the_german_desk_large_customers_and_fraud(system, open_page):
    system.install(POLICY, partitions=1)
    router, console = start_router(system), Console(system)
    route(system, tickets("old"))
    page = open_page(console.link("first", "/policy/overrides"))

    begin(page, "german")
    expect(page.locator("#offered")).to_contain_text("last 6 tickets")
    assert offered(page.get_by_label("When the field")) == [
        "/customer/seats",
        "/customer/tier",
        "/lang",
    ]
    type_in(page, "\t/lang\t\tde")
    assert offered(page.get_by_label("Value")) == ["en", "de"]
    page.get_by_label("Which of its tickets").press_sequentially("Hardware")
    type_in(page, f"\t{system.topic('dept.hardware.de')}\n")
    says(page, "Add the override “german”.")

    begin(page, "large")
    type_in(page, "\tcustomer/tier\t\tgold, platinum")
    press(page, "Add a condition on a field")
    type_in(page, "/customer/seats\tis at\tmany\n")
    expect(page.get_by_role("alert")).to_contain_text("“/customer/seats is at least”, write one")
    assert offered(page.get_by_label("Value").last) == ["5", "2000", '"2000"', "1000"]
    page.get_by_label("Value").last.fill("1000")
    page.get_by_label("Threshold", exact=True).fill("90")
    page.get_by_label("Budget", exact=True).fill("1")
    assert_usable(page, "policy-override-form")
    page.keyboard.press("Enter")
    says(page, "Add the override “large”.")

    begin(page, "fraud")
    press(page, "Add a condition on how likely a category is")
    type_in(page, "Fraud\t50")
    page.get_by_label("Category to decide for").press_sequentially("Fraud")
    press(page, "Add to draft")
    says(page, "Add the override “fraud”.")
    press(page, "Change: fraud")
    page.get_by_label("Likelihood").fill("20")
    page.keyboard.press("Enter")
    says(page, "Change the override “fraud”: its conditions.")
    press(page, "Earlier: fraud")
    says(page, "Try the override “fraud” before “large”.")
    page.keyboard.press("Enter")
    says(page, "Try the override “fraud” before “german”.")
    press(page, "Remove: large")
    says(page, "Remove the override “large”.")
    press(page, "Take back")
    says(page, "taken back")
    expect(page.locator(".overrides h3")).to_have_text(["fraud", "german", "large"])
    assert_usable(page, "policy-overrides")

    press(page, "Review and publish")
    expect(page.locator("#moves")).to_contain_text("Of the last 6 tickets, 3 (50.0%) would go")
    expect(page.locator("#changes")).to_contain_text("“german” is added. If /lang is “de”, use")
    fraud, german, large = page.locator(".trials li").all()
    expect(fraud.locator("tbody")).to_contain_text(re.compile("1.*Software.*Fraud"))
    expect(german).to_contain_text("It matches 2 of the last 6 tickets. It acts on 1 of them.")
    expect(large.locator("tbody")).to_contain_text(re.compile("1.*Software.*triage"))
    expect(page.locator("#publish")).to_contain_text("An override can widen who receives tickets")
    assert_usable(page, "policy-plan-overrides")
    page.get_by_label("The people who read these queues are ready").press("Space")
    press(page, "Publish")
    says(page, "Published.")

    document = published(system)[-1][2]
    assert document["overrides"] == [
        {"name": "fraud", "when": {"probability": {"Fraud": 0.2}}, "to": "Fraud"},
        {
            "name": "german",
            "when": {"/lang": "de"},
            "routes": {"Hardware": system.topic("dept.hardware.de")},
        },
        {
            "name": "large",
            "when": {"/customer/tier": ["gold", "platinum"], "/customer/seats": {"at_least": 1000}},
            "thresholds": 0.9,
            "budget": {"max_error": 0.01},
        },
    ]
    system.wait_for(lambda: policy_in_force(router) == Policy(document).id)
    route(system, tickets("new"))
    arrived = {
        "dept.hardware.de": ["new-german"],
        "dept.hardware": ["new-english"],
        "dept.software": ["new-few-seats", "new-german-software"],
        "triage": ["new-large"],
        "dept.fraud": ["new-risky"],
    }
    for topic, ids in arrived.items():
        assert [each for each in ids_on(system, topic) if each.startswith("new")] == ids


def test_only_shown_fields_are_offered_or_quoted_and_a_form_counts_once(system):
    models = {"input": {"model": "/model"}, "models": {"v1": {}, "v2": {"shadow": True}}}
    overrides = [
        {"name": "any", "when": {"/lang": {"exists": True}}, "max_depth": 1},
        {"name": "odd", "when": {"/lang": "DE", "/iban": "x", "header:via": "x"}, "max_depth": 0},
    ]
    forward = {"forward": ["/lang", "/customer"], "overrides": overrides}
    system.install(POLICY | models | forward, partitions=1)
    fields = {"lang": "de", "iban": "secret", "customer": {"tier": 1, "name": "secret"}}
    answers = [output(f"t-{n}", model=m, **fields) for n in range(20) for m in ("v1", "v2")]
    system.produce("model-outputs", answers, headers={"via": "secret"})
    visitor = Console(system, console_fields="/lang,/iban,/customer/tier").visitor()

    assert visitor.get("/policy/overrides/offers").json() == {
        "fields": [
            {"field": "/customer/tier", "values": ["1"]},
            {"field": "/lang", "values": ["de"]},
        ],
        "text": "The boxes offer the fields and values of the last 20 tickets.",
    }
    listing = visitor.get("/policy/overrides")
    assert "It never sets the limits, because “any” matches all of its tickets" in words(listing)
    share = Form(visitor, listing, "/policy/overrides/share")
    assert "Write a percentage" in words(share.send(model="v2", share="150"))
    for _ in range(2):
        answer = words(share.send(model="v2", share="100"))
        assert "Let the model “v2” route 100% of the tickets." in answer
        assert "Your draft has 1 step" in answer

    plan = visitor.get("/policy/plan", ready=1)
    assert "20 would be routed by the other model" in words(plan)
    assert "It matches none of the last 20 tickets. /lang is text" in words(plan)
    assert "Most often: “de”" in words(plan)
    assert "secret" not in plan.text
    Form(visitor, plan, "/policy/plan").send().raise_for_status()
    document = published(system)[-1][2]
    assert (document["models"]["v2"], document["overrides"]) == ({"share": 1}, overrides)
