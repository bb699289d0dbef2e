"""The page as someone on call uses it, on one real worker whose model has two classes swapped.

The outputs are a real classifier's on CLINC150. What the page must show is worked out from the
reference decisions, which an independent implementation made.
"""

import gzip
import json
import shlex
import time
from collections import Counter, defaultdict

import pytest
from confluent_kafka import OFFSET_END

from taxoroute.policy import Policy
from tests.router.samples import delete_outputs_before
from tests.status.reading import refresh_until, row
from tests.support.messages import label, ledger_values, scored
from tests.support.system import System

SWAPPED = {"transfer": "balance", "balance": "transfer"}
EARLIER = [f"earlier-{n}" for n in range(7)]
"""Sent to `timer` and labelled `alarm`, two hours ago."""
CONTENT = "my card number is 4111"


class Desk:
    def __init__(self, system, data):
        self.system = system
        document = json.loads((data / "policy.json").read_text())
        self.policy = document | {
            "budget": {"max_error": 0.05},
            "input": {"model": "/model"},
            "models": {"v2": {}, "v3": {}},
        }
        self.edges = document["taxonomy"]["edges"]
        self.parent = {child: node for node, children in self.edges.items() for child in children}
        decided = _by_id(data / "logreg.test.expected-nodes.jsonl", "node")
        labels = _by_id(data / "labels.jsonl", "label")
        self.confusions = defaultdict(set)
        """The ids of the last hour, by decided node and label."""
        for id_, node in decided.items():
            node, truth = SWAPPED.get(node, node), labels[id_]
            if node not in (truth, self.parent[truth], "all"):
                self.confusions[node, truth].add(id_)

        system.create_topic("ledger", 2)  # Unlike taxoroute's own, it keeps the times that it gets.
        system.create_topic("model-outputs", 1)
        system.install(self.policy)
        self._write_earlier([scored(id_, timer=1) for id_ in EARLIER])
        self._write_earlier([label(id_, "alarm") for id_ in EARLIER])
        self.worker = system.start_worker()
        lines = gzip.decompress((data / "logreg.test.jsonl.gz").read_bytes()).splitlines()
        system.produce("model-outputs", map(_swap, lines))
        system.produce("labels", [label(id_, labels[id_]) for id_ in decided])
        matched = len(decided) + len(EARLIER)
        system.wait_for(lambda: self.worker.metrics().sum("labels", state="matched") == matched)

    def _write_earlier(self, messages):
        at = int((time.time() - 7200) * 1000)
        for number, value in ledger_values(messages, [at] * len(messages), Policy(self.policy), 2):
            self.system.produce("ledger", [value], partition=number, timestamp=at)

    def errors(self, window="24h"):
        """Of each node itself."""
        errors = Counter({"timer": 0 if window == "1h" else len(EARLIER)})
        for (node, _), ids in self.confusions.items():
            errors[node] += len(ids)
        return errors

    def confuse(self, model, decided, truth, ids):
        sent = [scored(id_, model, **{decided: 1}) | {"text": CONTENT} for id_ in ids]
        self.system.produce("model-outputs", sent)
        self.system.produce("labels", [label(id_, truth) for id_ in ids])


def _by_id(file, field):
    return {each["id"]: each[field] for each in map(json.loads, file.read_text().splitlines())}


def _swap(line):
    one, other = (f'"{name}"'.encode() for name in SWAPPED)
    return other.join(part.replace(other, one) for part in line.split(one))


@pytest.fixture(scope="module")
def desk(broker, shared_data, tmp_path_factory):
    with System(broker, tmp_path_factory.mktemp("desk")) as system:
        yield Desk(system, shared_data / "clinc150")


@pytest.fixture
def expect(page):
    from playwright.sync_api import expect

    return expect


def confusions(page):
    """Each row's decided node, label, count and ids."""
    return page.locator("#confusions tbody tr").evaluate_all(
        """rows => rows.map(({cells: [decided, label, count, examples]}) => [
            ...[decided, label].map(cell => cell.querySelector("b bdi").textContent),
            Number(count.textContent),
            [...examples.children].map(id => id.textContent),
        ])"""
    )


def refresh(desk, page):
    """Wait until the page has been fetched again, and drawn."""
    drawn = page.locator("#as-of").inner_text()

    def is_newer():
        page.clock.fast_forward(2000)
        return page.locator("#as-of").inner_text() != drawn

    desk.system.wait_for(is_newer, "a refresh", interval=0.4)


def test_the_worst_department_and_its_worst_leaf_lead_to_the_swapped_pair(desk, page, expect):
    page.goto(desk.worker.url)
    page.locator(".row a").first.click()
    expect(page.locator("#node header h2")).to_have_text("banking")
    assert {tuple(each[:2]) for each in confusions(page)[:2]} == set(SWAPPED.items())
    page.locator(".row a").first.click()
    leaf = max(SWAPPED, key=desk.errors().get)
    expect(page.locator("#node header h2")).to_have_text(leaf)

    for node in (leaf, SWAPPED[leaf]):
        expect(page.locator("#node header h2")).to_have_text(node)
        expect(page.locator("#node-errors .value")).to_have_text(str(desk.errors()[node]))
        shown = confusions(page)
        assert shown[0][:2] == [node, SWAPPED[node]]
        expected = {pair: len(ids) for pair, ids in desk.confusions.items() if pair[0] == node}
        assert {(decided, truth): count for decided, truth, count, _ in shown} == expected
        for decided, truth, count, ids in shown:
            assert len(desk.confusions[decided, truth].intersection(ids)) == min(count, 3)
        page.locator("#confusions td.label a").first.click()

    page.get_by_label("ancestors").get_by_text("all").click()
    expect(page.locator("#quality")).to_be_visible()


def test_the_command_under_the_confusions_gives_the_same_counts(desk, page):
    page.goto(f"{desk.worker.url}/?node=banking&window=1h")
    _, *arguments = shlex.split(page.locator("#command").inner_text())
    found = json.loads(desk.system.cli(*arguments, "--json").stdout)["confusions"]
    counted = {(each["decided"], each["label"]): each["count"] for each in found}
    assert {(decided, truth): count for decided, truth, count, _ in confusions(page)} == counted
    assert set(list(counted)[:2]) == set(SWAPPED.items())


def test_errors_are_counted_and_the_worst_come_first(desk, page, expect):
    page.goto(desk.worker.url)
    errors = desk.errors()
    beneath = {name: (name, *desk.edges[name]) for name in desk.edges["all"]}
    departments = Counter({name: sum(errors[n] for n in nodes) for name, nodes in beneath.items()})
    names, counts = zip(("all", errors.total()), *departments.most_common(), strict=True)
    expect(page.locator(".row .name bdi")).to_have_text(list(names))
    expect(page.locator(".row .errors")).to_have_text(list(map(str, counts)))
    worst = page.locator("#worst tbody a b").all_inner_texts()
    assert [errors[name] for name in worst] == [count for _, count in errors.most_common(5)]
    expect(page.locator("#worst td b")).to_have_text([str(errors[name]) for name in worst])


def test_every_figure_follows_the_window(desk, page, expect):
    def figures():
        cells = [
            row(page, "all").locator(".reached"),
            row(page, "all").locator(".errors"),
            row(page, "utility").locator(".reached"),
            row(page, "utility").locator(".errors"),
            page.locator("#routed_error p.quiet"),
            page.locator("#labels td").first,
        ]
        return [int(cell.inner_text().split()[0].replace(",", "")) for cell in cells]

    page.goto(desk.worker.url)
    day, depths = figures(), page.locator("#depths tr").last.get_attribute("title")
    assert ["timer", "alarm", 7, EARLIER[:3]] in confusions(page)
    page.get_by_role("link", name="1h", exact=True).click()
    expect(page.get_by_label("window").locator("[aria-current]")).to_have_text("1h")
    assert figures() == [count - len(EARLIER) for count in day]
    assert page.locator("#depths tr").last.get_attribute("title") != depths
    expect(page.locator("#causes-share")).to_contain_text(f"hour: {desk.errors('1h').total()}")
    expect(page.locator("#causes")).not_to_contain_text("timer")

    page.get_by_role("searchbox").fill("Timer")
    page.keyboard.press("Enter")
    expect(page.locator("#node-errors .value")).to_have_text(str(desk.errors("1h")["timer"]))
    page.get_by_role("link", name="24h", exact=True).click()
    expect(page.locator("#node-errors .value")).to_have_text(str(desk.errors()["timer"]))


def test_confusions_follow_the_model_and_corrections_and_show_no_content(desk, page, expect):
    ids = ["<img src=x>", "v2-b"]
    desk.confuse("v2", "transfer", "oos", ids)
    page.goto(f"{desk.worker.url}/?node=transfer")
    page.get_by_role("link", name="v2", exact=True).click()
    refresh_until(desk.system, page, "#causes-share", "hours: 2")
    [(*pair, count, examples)] = confusions(page)
    assert (pair, count, sorted(examples)) == (["transfer", "oos"], 2, ids)
    assert CONTENT not in page.content() + desk.worker.get("/status.json")[1]
    expect(page.locator("img")).to_have_count(0)

    desk.system.produce("labels", [label(ids[0], "transfer")])
    refresh_until(desk.system, page, "#causes-share", "hours: 1")
    assert confusions(page) == [["transfer", "oos", 1, ["v2-b"]]]


def test_a_selection_pauses_the_figures_and_the_page_says_so(desk, page, expect):
    page.goto(f"{desk.worker.url}/?node=transfer")
    drawn, example = page.locator("#as-of").inner_text(), page.locator(".examples code").first
    example.click()
    expect(page.get_by_role("status")).to_contain_text(
        f"Paused while text is selected. The figures are from {drawn}."
    )
    desk.system.wait_for(lambda: drawn not in desk.worker.get("/")[1])
    page.evaluate("refresh()")
    expect(page.locator("#as-of")).to_have_text(drawn)
    assert page.evaluate("getSelection().toString()") == example.inner_text()

    page.locator("#node header h2").click()
    expect(page.locator("#paused")).to_be_hidden()
    refresh(desk, page)

    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("status")).to_contain_text("Paused. The figures are from")
    page.keyboard.press("Enter")
    expect(page.locator("#paused")).to_be_hidden()
    refresh(desk, page)


def test_focus_stays_on_any_element_through_a_refresh(desk, page, expect):
    desk.confuse("v3", "alarm", "timer", ["v3-a"])
    page.goto(f"{desk.worker.url}/?model=v3")
    refresh_until(desk.system, page, "#causes", "v3-a")
    page.get_by_role("button", name="Pause").focus()
    page.keyboard.press("Tab")
    refresh(desk, page)
    expect(page.get_by_role("link", name="status.json")).to_be_focused()

    page.get_by_role("searchbox").fill("half typ")
    focusable = page.evaluate_handle("[...document.querySelectorAll('a, button, input')]")
    refresh(desk, page)
    assert focusable.evaluate("all => all.length > 20 && all.every(each => each.isConnected)")
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("half typ")

    overtaking = row(page, "work").get_by_role("link")
    overtaking.focus()
    desk.confuse("v3", "payday", "timer", ["v3-b", "v3-c"])
    refresh_until(desk.system, page, ".row:nth-child(2)", "work")
    expect(overtaking).to_be_focused()

    page.locator("#confusions").get_by_role("link", name="alarm").focus()
    desk.system.produce("labels", [label("v3-a", None)])
    refresh_until(desk.system, page, "#causes-share", "hours: 2")
    expect(page.locator("#confusions tbody")).to_be_focused()


@pytest.mark.parametrize("query", ["", "?node=banking"])
def test_a_phone_shows_traffic_errors_and_confusions_without_scrolling_sideways(desk, page, query):
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto(f"{desk.worker.url}/{query}")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    for cell in (".row .name", ".reached", ".errors", ".error", "td.label", "td.examples"):
        box = page.locator(cell).first.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 320


@pytest.mark.parametrize(
    ("query", "scheme", "width"), [("", "light", 1280), ("?node=banking", "dark", 360)]
)
def test_axe_finds_nothing_wrong(desk, page, query, scheme, width):
    from axe_playwright_python.sync_playwright import Axe

    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"{desk.worker.url}/{query}")
    results = Axe().run(page)
    assert not results.violations_count, results.generate_report()


def test_outputs_that_retention_deleted_are_the_first_thing_on_the_page(desk, page, expect):
    system, worker = desk.system, desk.worker
    page.goto(worker.url)
    expect(page.locator(".notice:visible, #stages .bad")).to_have_count(0)
    page.get_by_role("button", name="Pause").click()  # An alarm must get through even so.

    worker.stop()
    system.produce("model-outputs", [scored(f"lost-{n}", timer=1) for n in range(5)])
    delete_outputs_before(system, OFFSET_END)
    worker.start()
    refresh_until(system, page, "#notices", "deleted")
    expect(page.locator("main .notice").first).to_contain_text(
        f"Outputs were deleted before they were routed: up to 5 on {system.topic('model-outputs')}"
    )
    expect(page.locator("#stages li").first).to_have_text("records lost")
    assert page.title().startswith("Lost records")
    assert worker.status()["losses"]["input_offsets"] == {system.topic("model-outputs"): 5}
    worker.wait_until_ready()
    system.wait_for(lambda: worker.metrics().sum("scorer_partition_ready") == 2)
