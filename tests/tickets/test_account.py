"""The account of a ticket, without a broker."""

import pytest

from taxoroute.ledger import LabelEntry, Move
from taxoroute.ledger.join import EMPTY, FOREVER, Decision, LabelArrival
from taxoroute.policy.history import History
from taxoroute.tickets.account import HeldMove, TicketFacts, account_of, find_account
from tests.changes.help_desk import PLAN, policy

LIVE = policy(input={"model": "/model"}, models={"v2": {"shadow": True}})
SHADOW_RUN = policy(shadow=True)
REFUSED_HERE = policy(routes={"Hardware": "it.ledger"})
HISTORY = History(PLAN)
for each in (LIVE, SHADOW_RUN, REFUSED_HERE):
    HISTORY.append(each.published(), at=0)


def decided(node, at, model="default", offset=None, under=LIVE.id):
    offset = at if offset is None else offset
    return Decision(model, under, at, offset, 0, offset, LIVE.names.find(node), 0.9, 0, "outputs")


def complained(node, at, move=None, under=LIVE.id):
    return LabelArrival.of(LabelEntry("t", node, True, (at, 0, at), move), under, at, "")


def moved(node, at, under=LIVE.id):
    return complained(node, at, Move(["IT"], LIVE.names.find(node), "a", None), under)


def facts(*events, id_="t"):
    state, decisions, moves = EMPTY, [], []
    for event in events:
        state = state.after(event, FOREVER, HISTORY.node)
        if isinstance(event, Decision):
            decisions.append(event)
        elif event.sent.move:
            moves.append(HeldMove(event.at, event.label.policy, event.sent.name, event.sent.move))
    return TicketFacts(id_, state, decisions, moves, expired_until=0)


def account(*events):
    return account_of(facts(*events), HISTORY)


@pytest.mark.parametrize(
    ("events", "sent_to", "moved_to"),
    [
        ([decided("OS", 1), decided("Web", 2, "v2")], "OS", None),
        ([decided("Web", 1, "v2")], "Web", None),
        ([decided("OS", 1), moved("Web", 2)], "OS", "Web"),
        ([decided("OS", 1), moved("Web", 2), decided("Printer", 3, "v3")], "Printer", None),
        # A shadow decision delivers nothing, so it undoes no move.
        ([decided("OS", 1, "v2"), moved("Web", 2), decided("Printer", 3, "v2")], "Printer", "Web"),
        # One batch, which the ledger has sorted by model.
        ([decided("OS", 1, "a", offset=8), decided("Web", 1, "b", offset=7)], "OS", None),
        # An older output that comes late does not count.
        ([decided("OS", 5), moved("Web", 6), decided("Printer", 7, offset=1)], "OS", "Web"),
    ],
)
def test_where_a_ticket_is_follows_from_the_decisions_that_count(events, sent_to, moved_to):
    whole = facts(*events)
    for known in (whole, whole._replace(decisions=whole.state.decisions)):
        found = account_of(known, HISTORY)
        assert found.deciding.path[-1] == sent_to
        assert (found.current_move and found.current_move.node) == moved_to


def test_a_ticket_that_a_shadow_run_decided_again_is_still_where_it_was_delivered():
    found = account(decided("OS", 1), decided("Web", 2, under=SHADOW_RUN.id))
    assert [each.is_shadow for each in found.decisions] == [False, True]
    assert (found.deciding.path[-1], found.deciding.standing) == ("OS", "counts")


def test_a_policy_that_is_refused_here_gives_the_path_but_no_topic():
    found = account(decided("Web", 1, under=REFUSED_HERE.id), moved("OS", 2, REFUSED_HERE.id))
    assert (found.deciding.path, found.deciding.topic) == (["IT", "Software", "Web"], None)
    assert (found.current_move.path, found.current_move.topic) == (["IT", "Software", "OS"], None)


def test_a_policy_that_is_gone_leaves_the_node_of_a_move_and_triage():
    found = account(decided("Web", 1, under="gone"), moved("OS", 2, "gone"), moved("IT", 3, "gone"))
    assert (found.deciding.path, found.deciding.is_shadow) == (None, None)
    assert [(each.node, each.path) for each in found.moves] == [("OS", None), ("IT", ["IT"])]


def test_a_complaint_is_told_from_a_move_of_the_same_moment():
    assert account(moved("OS", 2)).complaint_is_a_move
    assert not account(moved("OS", 2), complained("Web", 2)).complaint_is_a_move


@pytest.mark.parametrize(
    ("typed", "with_decision", "without", "found"),
    [
        ("7.0", ["7", "7.0"], [], "7"),
        ("7.0", ["7.0"], ["7"], "7.0"),  # As release 0.1.0 stored it, and a label sent since.
        (" 7.0 ", ["7.0"], [], "7.0"),
        (" t", [" t", "t"], [], " t"),
        ("t ", [], ["t"], "t"),
        ("T", ["t"], [], None),
    ],
)
def test_an_id_is_found_as_a_person_gives_it(typed, with_decision, without, found):
    events = {id_: [decided("OS", 1)] for id_ in with_decision}
    events |= {id_: [complained("OS", 1)] for id_ in without}
    told = find_account(typed, lambda id_: facts(*events.get(id_, ()), id_=id_), HISTORY)
    assert (told and told.id) == found
