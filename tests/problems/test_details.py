"""What a page says at once, and what it keeps behind "Details"."""

import pytest

from taxoroute.console.details import explained, explanation
from taxoroute.console.problems import as_clause, for_browser
from taxoroute.kafka.clients import BrokerError
from taxoroute.problems import Problem, Setting

FAULT = BrokerError("cannot read outputs: Local: Broker transport failure")
UNREACHABLE = Problem("cannot reach Kafka at k:1", ": check ", Setting("bootstrap_servers"))


@pytest.mark.parametrize(
    ("text", "plain", "hidden"),
    [
        (for_browser(FAULT), "Cannot read outputs.", "Local: Broker transport failure"),
        (f"Not sent: {as_clause(FAULT)}", "Not sent: cannot read outputs.", "transport"),
        (for_browser(FAULT.problem.within("no: ")), "no: cannot read outputs.", "transport"),
        (for_browser(BrokerError(UNREACHABLE)), "Cannot reach Kafka at k:1.", "TAXOROUTE_BOOT"),
        ("It is taken. Choose another, or set TAXOROUTE_X", "It is taken. Choose another.", "_X"),
        ("There is a cycle: ['A', 'B']", "There is a cycle.", "['A', 'B']"),
        ("`hold` is unset", "This is for whoever runs taxoroute.", "`hold`"),
    ],
)
def test_what_is_for_an_engineer_is_only_in_the_details(text, plain, hidden):
    found = explanation(text)
    assert found.plain == plain
    assert hidden in found.details
    assert found.details.isprintable()


def test_a_name_that_looks_technical_stays_in_sight_and_stays_text():
    assert explanation("“--a `b`” is taken.") == ("“--a `b`” is taken.", "")
    assert explained("<b>: set TAXOROUTE_<i>").count("&lt;") == 3
