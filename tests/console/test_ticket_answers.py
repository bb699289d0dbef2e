"""The model's own answer beside the learned one."""

import json

import pytest
from playwright.sync_api import expect

from taxoroute.policy import Policy
from taxoroute.tickets.answers import compare_answers
from tests.console.desk import AUDITED, POLICY, send
from tests.console.looks import assert_usable
from tests.support.console import Console, words
from tests.support.learned import calibration, saying
from tests.support.messages import output, records
from tests.support.waiting import wait_for


def answers(*scores, **keys):
    """Of the last output."""
    policy = Policy(POLICY | {"calibration": calibration()} | keys)
    outputs = records([output(id_, each) for id_, each in enumerate(scores)])
    return compare_answers(policy, outputs, len(scores) - 1)


def test_each_output_of_a_record_has_its_own_answers():
    own, learned, _ = found = answers(saying("Web"), {"Web": 1.0}, saying("Printer"))
    assert own == (["IT", "Hardware", "Printer"], 0.8)
    assert (learned.path, found.is_out_of_scope) == (["IT", "Software", "Web"], False)
    assert answers(saying("Printer"), saying("Web")).is_out_of_scope
    assert not answers({"Network": 0.2, "Printer": 0.02, "Web": 0.02}).is_out_of_scope
    assert answers(saying("Web"), calibration=None) is None


def test_the_own_answer_is_a_class_even_if_unknown_or_beneath_a_scored_department():
    assert answers({"Fax": 0.6, "Web": 0.3}).own == (None, 0.6)
    levels = {"Hardware": 0.9, "Software": 0.1} | saying("Printer")
    own = answers(levels, input={"combiner": "multiply"}).own
    assert own == (["IT", "Hardware", "Printer"], pytest.approx(0.8))


def test_both_show_in_explain_and_on_the_page_but_not_before_the_audit(system, open_page):
    system.install(AUDITED | {"calibration": calibration()})
    system.start_worker("--role", "router")
    console = Console(system)
    visitor = console.visitor()
    send(system, [output("t-1", saying("Printer")), output("t-2", saying("Web"))])

    told = " ".join(system.cli("explain", "t-1").stdout.split())
    assert "own answer Hardware > Printer, score 0.8000 learned answer Software > Web, prob" in told
    assert "out of scope, probability" in system.cli("explain", "t-2").stdout
    [decision] = json.loads(system.cli("explain", "t-1", "--json").stdout)["decisions"]
    own, learned, out_of_scope = decision["answers"].values()
    assert own == {"path": ["IT", "Hardware", "Printer"], "score": 0.8}
    assert learned == {
        "path": decision["path"],
        "probability": pytest.approx(decision["confidence"], abs=1e-5),
    }
    assert out_of_scope < 0.1

    wait_for(lambda: visitor.open_tickets().get("audit") == 2)
    wait_for(lambda: "waiting for its audit" in words(visitor.get("/tickets", id="t-1")))
    for blind in (
        visitor.get("/tickets", id="t-1", full=1),
        visitor.get("/review/audit", id="t-1"),
    ):
        assert not {"Printer", "Web"} & set(words(blind).split())
    visitor.act("audit", "settle", "t-1", node="Web")
    visitor.act("audit", "settle", "t-2", out_of_scope=1)
    assert "Probably out of scope" in words(visitor.get("/tickets", id="t-2", full=1))
    page = open_page(console.link(path="/tickets?id=t-1"))
    expect(page.locator("#answers dd")).to_contain_text(["Printer 80.0%", "Software › Web"])
    expect(page.locator("#why p")).to_contain_text("The learned calibration was 9")
    assert_usable(page, "ticket-learned")
