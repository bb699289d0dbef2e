"""Ids that fall back to the record's key, where the key does not name the ticket."""

import json

import pytest

from taxoroute.messages import Records
from taxoroute.publishing.key_ids import shared_keys
from tests.changes.help_desk import policy
from tests.problems.words import browser_words


def found(fields, *, scores_differ=True, **layout):
    """Twenty outputs, two to each key. `fields` gives the rest of one from its number."""
    scores = [{"OS": 0.5 + scores_differ * n / 100} for n in range(20)]
    values = [json.dumps({"probabilities": scores[n]} | fields(n)).encode() for n in range(20)]
    keys = [f"k{n // 2}".encode() for n in range(20)]
    return shared_keys(policy(input=layout), Records([*values, b"{"], [*keys, b"k"], [None] * 21))


@pytest.mark.parametrize(
    ("field", "fields"),
    [
        ("/ticket_id", lambda n: {"uuid": f"u{n}", "customer_id": f"k{n // 2}", "ticket_id": n}),
        ("/ticket/id", lambda n: {"ticket": {"subject": f"s{n}", "queue_id": n % 3, "id": n}}),
        ("/caseNumber", lambda n: {"created": 1_700_000_000 + n, "caseNumber": f"C{n}"}),
        ("/ref", lambda n: {"product_id": n % 4, "ref": f"r{n}"}),
    ],
)
def test_the_field_that_tells_a_keys_tickets_apart_is_named(field, fields):
    problem = found(fields)
    assert "20 recent tickets share 10 ids" in problem.cause
    assert f"probably in {field}. Ask whoever runs taxoroute" in browser_words(problem)
    assert found(fields, id=field) is found(fields, id="key") is None


def test_retries_follow_ups_and_second_models_raise_no_alarm():
    assert not found(lambda n: {"ticket_id": n // 2}, scores_differ=False)
    assert not found(lambda n: {"uuid": f"u{n}", "sent_at": n}, scores_differ=False)
    assert not found(lambda n: {"ticket_id": f"k{n // 2}", "uuid": f"u{n}"})
    assert not found(lambda n: {"message_id": n, "text": f"hello{n}"})
    assert not found(lambda n: {"model": f"v{n % 2}", "uuid": f"u{n}"}, model="/model")
    assert not found(lambda n: {"id": n // 2, "ticket_id": n})
