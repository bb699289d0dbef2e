"""What Enter may take unseen, and what an audit may show."""

import pytest

from taxoroute.console.review.content import all_fields
from taxoroute.console.review.finder import find_nodes
from taxoroute.policy import Policy

PATHS = ["Hardware > Printer", "Hardware > Printer ink", "Hardware > Other", "Software > Other"]
PATHS += ["Software > Catalog", "Software > Wi-Fi", "Software > カラー印刷", "Software > Почта"]
POLICY = Policy({"taxonomy": {"root": "Information Technology", "paths": PATHS}, "thresholds": 0.6})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("printer", "Printer"),
        ("ink", "Printer ink"),
        ("hard", "Hardware"),
        ("soft other", "Software > Other"),
        ("Information Technology > Hardware", "Hardware"),
        ("fi", "Wi-Fi"),
        ("印刷", "カラー印刷"),
        ("поч", "Почта"),
        *((doubtful, None) for doubtful in ("print", "other", "ware", "log", "tech", "чта")),
    ],
)
def test_a_match_is_meant_only_where_the_text_leaves_no_doubt(typed, meant):
    found = [each.key for each in find_nodes(POLICY.judge.vocabulary, typed) if each.is_meant]
    assert found == ([meant] if meant else [])


@pytest.mark.parametrize(
    "message",
    [
        {"subject": "Printer"},
        {"ticket": {"shortDescription": "Printer"}},
        {"messages": [{"body_text": "Printer"}]},
        {"件名": "Printer"},
    ],
)
def test_an_audit_shows_a_tickets_own_text_though_it_names_a_class(message):
    found = all_fields(message, POLICY, blind=True)
    assert [each.text for each in found.fields] == [found.gist] == ["Printer"]


@pytest.mark.parametrize(
    "message",
    [
        {"team": "Printer"},
        {"predicted_subject": "Printer"},
        {"ml": {"title": "Printer"}},
        {"is": {"Printer": True}},
        {"Printer": {"label": "Printer"}},
    ],
)
def test_an_audit_gives_no_hint_of_what_may_be_the_models_answer(message):
    others = [{"team": name} for name in ("Catalog", "Printer", "Wi-Fi", "none", "none", "none")]
    assert "Printer" not in repr(all_fields(message, POLICY, blind=True, others=lambda: others))
