"""Answers in the console teach a real tuner, on a real broker, under simulated traffic."""

import random
import re
import shutil

from playwright.sync_api import expect

from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.config_topic import read_history
from taxoroute.settings import Settings
from tests.console.desk import POLICY, send
from tests.console.looks import assert_usable, wait_until_read
from tests.support.console import Console
from tests.support.messages import output
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_for

DEPARTMENTS = {"Network": "Hardware", "Printer": "Hardware", "OS": "Software", "Web": "Software"}
LEAVES = tuple(DEPARTMENTS)
BUDGET = {"max_error": 0.05, "hold": True, "learn": True}
LEARNING = POLICY | {"thresholds": 0.8, "audit_rate": 0.75, "budget": BUDGET}


def simulated(name, count):
    """Outputs, and the truth by id. A tenth say nothing, and Printer is half taken for Web."""
    chance, outputs, truths = random.Random(name), [], {}
    for number in range(count):
        truth = truths[f"{name}-{number}"] = chance.choice(LEAVES)
        scores = {leaf: chance.uniform(0.01, 0.02) for leaf in LEAVES}
        if chance.random() > 0.1:
            scores[truth] = 1
            scores["Web"] += chance.uniform(1, 1.5) * (truth == "Printer")
        total = sum(scores.values())
        outputs.append(output(f"{name}-{number}", {k: v / total for k, v in scores.items()}))
    return outputs, truths


def route(system, name, count):
    """What the router made of new tickets, as its topics have it, and the truth."""
    outputs, truths = simulated(name, count)
    send(system, outputs)
    return [each for each in system.routed() if each["id"] in truths], truths


def in_triage(decisions):
    return [each["id"] for each in decisions if len(each["path"]) == 1]


def test_answers_in_the_console_shrink_triage_through_a_kill_of_the_tuner(system, open_page):
    cluster = Cluster(Settings(**system.settings))
    system.settings |= {"tuner_interval": "0.5s", "kafka_session_timeout_ms": 6000}
    system.install(LEARNING, partitions=1)
    router = system.start_worker("--role", "router", wait=False)
    tuner = system.start_worker("--role", "tuner", start=None, wait=False)
    console = Console(system)
    router.wait_until_ready()
    before, truths = route(system, "before", 320)
    first, *triaged = in_triage(before)
    audited = [each["id"] for each in before if each.get("audit")]
    visitor = console.visitor()
    wait_for(lambda: visitor.open_tickets() == {"triage": 1 + len(triaged), "audit": len(audited)})

    def answer(queue, ids):
        for id_ in ids:
            form = {"ticket": id_.encode().hex(), "node": truths[id_]}
            assert "did=settled" in visitor.submit(f"/review/{queue}/settle", **form)

    def learning():
        review = tuner.wait_until_ready().status()["stages"]["tuner"]["models"].get("default")
        return review["learning"] if review else {}

    page = open_page(console.link(path=f"/review/triage?id={first}"))
    wait_until_read(page)
    page.keyboard.type(f"{truths[first]}\n")
    expect(page.locator("#last")).to_contain_text("Sent.")
    answer("triage", triaged)
    wait_for(lambda: learning().get("labels") == 1 + len(triaged))

    tuner.kill()
    shutil.rmtree(tuner.environment["TAXOROUTE_STATE_DIR"])
    answer("audit", audited)
    wait_until_routed(system)
    tuner.start()
    learned = wait_for(lambda: learning().get("learned"))
    wait_for(lambda: any("Learned" in each.get("note", "") for each in router.events()))
    after, truths = route(system, "after", 1000)

    assert learned["labels"] > len(audited), "the answers from before the kill were lost"
    assert len(in_triage(after)) / len(after) < 0.5 * len(in_triage(before)) / len(before)
    routed = [(each["node"], truths[each["id"]]) for each in after if each["path"][1:]]
    wrong = [node for node, truth in routed if node not in (truth, DEPARTMENTS[truth])]
    assert len(wrong) <= BUDGET["max_error"] * len(routed)
    _, *later = read_history(cluster).versions
    assert {each.author for each in later} == {"tuner"}

    page.goto(console.url)
    expect(page.locator("#saving")).to_contain_text("decided 1,000 tickets")
    expect(page.locator("#over-time")).to_contain_text("new calibration")
    saved = int(re.search(r"About (\d+)", page.locator("#saving").inner_text())[1])
    real = len(after) * len(in_triage(before)) / len(before) - len(in_triage(after))
    assert 0.7 * real < saved < 1.3 * real
    assert_usable(page, "overview-learning")
