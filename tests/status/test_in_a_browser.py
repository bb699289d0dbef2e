"""The page of real workers on real Kafka."""

import json

from tests.status.reading import refresh_until, row

MARKUP = "<img src=x onerror=\"document.title='run'\">"
POLICY = {
    "taxonomy": {
        "root": "IT",
        "edges": {"IT": ["Hardware", "Software"], "Hardware": ["Network", MARKUP]},
    },
    "thresholds": {"default": 0.6, "Network": 0.85},
    "budget": {"max_error": 0.05},
}


def outputs(ids, **probabilities):
    return [{"id": id_, "probabilities": probabilities} for id_ in ids]


def test_the_page_follows_a_worker_from_its_first_output_to_its_end(system, page):
    from playwright.sync_api import expect

    system.install(POLICY)
    worker, requests = system.start_worker(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(worker.url)
    expect(page.locator("#coverage")).to_contain_text("waiting for outputs")
    expect(row(page, "Network").locator(".threshold")).to_have_text("0.85")
    expect(row(page, "Network").locator(".topic")).to_have_text(system.topic("dept.hardware"))
    expect(row(page, MARKUP)).to_be_visible()
    expect(page.locator("img")).to_have_count(0)

    row(page, "Hardware").get_by_role("link").focus()
    sent = outputs(range(120), Network=0.9) + outputs(range(120, 160), Network=0.7)
    system.produce("model-outputs", [*sent, *outputs(range(160, 200), Software=0.5), b"{"])
    refresh_until(system, page, "#coverage", "160 of 200")
    for figure in ("#accuracy", "#routed_error"):
        expect(page.locator(f"{figure} .value")).to_have_text("waiting for labels")
    expect(page.locator("#depths td:last-child")).to_have_text(["20.0%", "20.0%", "60.0%"])
    expect(page.locator("#dead-letters tr")).to_have_text(["invalid_json1"])
    expect(page.locator("#scorer-share")).to_have_text("From 2 of 2 ledger partitions")
    expect(page.locator("#router-share")).to_contain_text("2 of 2")
    expect(row(page, "Hardware").get_by_role("link")).to_be_focused()

    labels = [{"id": n, "label": "Software" if n < 12 else "Network"} for n in range(150)]
    system.produce("labels", [*labels, {"id": "early", "label": "Network"}])
    refresh_until(system, page, "#accuracy", "138 of 150")
    expect(page.locator("#routed_error .value")).to_have_text("8.0%")
    expect(page.locator("#budget h2")).to_contain_text("The budget is broken")
    expect(row(page, "Hardware").locator(".reached, .stopped")).to_have_text(["160", "40"])
    expect(row(page, "Network").locator(".error")).to_have_text("10.0% of 120")
    refresh_until(system, page, "#waiting", "labels with no output\t1")
    expect(page.locator("#waiting")).to_contain_text("unscored decisions50")

    page.get_by_role("link", name="1h").click()
    expect(page.locator("[aria-current]")).to_have_text("1h")
    policy = page.locator("#policy code").inner_text()
    system.produce("config", [POLICY | {"thresholds": {"default": 0.5, "<b>Nobody</b>": 1}}])
    refresh_until(system, page, "#notices", "<b>Nobody</b>")
    expect(page.locator("#policy code")).to_have_text(policy)
    expect(page.locator("[aria-current]")).to_have_text("1h")

    worker.kill()
    refresh_until(system, page, "body", "The worker is not answering")
    assert {url.partition("?")[0] for url in requests} == {f"{worker.url}/"}


def test_each_role_shows_only_its_own_sections(system, page):
    from playwright.sync_api import expect

    system.create_topic("model-outputs", 2)
    router, scorer = (
        system.start_worker("--role", role, wait=False) for role in ("router", "scorer")
    )
    system.wait_for(router.healthy)
    page.goto(router.url)
    refresh_until(system, page, "#notices", "taxoroute policy publish")
    expect(page.locator("section")).to_have_count(0)

    system.install(POLICY)
    system.produce("model-outputs", outputs(range(7), Network=0.9))
    refresh_until(system, page, "main", "decisions\t7")
    expect(row(page, "Hardware").locator(".reached")).to_have_text("7")
    expect(page.locator("#quality, #causes, #labels, .error")).to_have_count(0)

    page.goto(scorer.wait_until_ready().url)
    refresh_until(system, page, "#coverage", "7 of 7")
    expect(page.locator("#router, #dead-letters")).to_have_count(0)


def test_the_page_and_evaluate_agree_on_overrides_under_a_share(system, page):
    from playwright.sync_api import expect

    overrides = [
        {"name": MARKUP, "when": {"probability": {"Software": 0.2}}, "to": "Software"},
        {"name": "gold", "when": {"/tier": "gold"}, "budget": {"max_error": 0.02}},
    ]
    more = {"input": {"model": "/model"}, "models": {"v2": {"share": 0.3}}, "overrides": overrides}
    system.install(POLICY | more)
    worker = system.start_worker()
    sent = [each | {"tier": "gold"} for each in outputs(range(120), Network=0.9)]
    sent += outputs(range(120, 240), Network=0.9) + outputs(
        range(240, 250), Network=0.7, Software=0.3
    )
    system.produce(
        "model-outputs", [each | {"model": m} for m in ("default", "v2") for each in sent]
    )
    system.produce(
        "labels", [{"id": n, "label": "Software" if n < 12 else "Network"} for n in range(250)]
    )
    page.goto(worker.url)
    refresh_until(system, page, "#overrides", "10.0% of 120")
    refresh_until(system, page, "#overrides", "100.0% of 10")
    expect(page.locator("#overrides tbody th")).to_have_text([MARKUP, "gold"])
    expect(page.locator("#budget-title")).to_contain_text("The budget is broken in override gold")
    expect(page.locator("#budget")).to_contain_text("0.0% went wrong in the rest")

    found = json.loads(system.cli("evaluate", "--from-kafka", "--json").stdout)
    assert [each["count"] for each in found["by_override"].values()] == [10, 120]
    assert (found["count"], found["verdict"]) == (240, worker.status()["verdict"])
