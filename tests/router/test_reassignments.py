"""What the router's step makes of people's orders, and of the audit sample."""

import json

import msgspec
import pytest

from taxoroute.errors import PolicyError
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.topics import planned_topics
from taxoroute.ledger import Move, unpack
from taxoroute.messages.reassignments import order_for, routed_fields
from taxoroute.policy import Policy
from taxoroute.settings import Settings
from tests.router.samples import POLICY
from tests.router.steps import SETTINGS, route_batch, step
from tests.support.messages import output

TICKET = b'{"id": 7,  "probabilities": {"Network": 0.7, "Web": 0.2}, "n": 1.10, "t": "\\u00e9"}'
LISTED = [
    {"path": ["IT", "Hardware", "Network"], "confidence": 0.7},
    {"path": ["IT", "Software", "Web"], "confidence": 0.2},
]
FIRST_ORDER = {"topic": "a.reassignments", "partition": 2, "offset": 0}
TREE = {
    "taxonomy": {
        "root": "IT",
        "dag": True,
        "edges": {
            "IT": ["hw", "Software", "IT2"],
            "hw": ["17", "VPN", "o1"],
            "Software": ["VPN", "o2", "twin1", "twin2"],
        },
        "names": {"hw": "Hardware", "17": "Network", "IT2": "IT", "o1": "Other", "o2": "Other"}
        | {"twin1": "Twin", "twin2": "Twin"},
    },
    "aliases": {"LAN": "Network", "Gear": "hw", "Old > Network": "17"},
}


def order(received, to, by=None, note=None):
    value, key, headers = received
    value, headers = order_for(value, list(headers.items()), to=to, by=by, note=note)
    return value, key, headers


def bare(**fields):
    return {"id": 7, "path": ["IT"], "message": {}} | fields, None, None


def fields_of(received):
    return routed_fields(received[0], list(received[2].items()))


def reasons(written):
    return [headers["taxoroute.reason"].decode() for _, _, headers in written["a.dead-letters"]]


def test_a_move_is_a_routed_message_for_the_new_node_and_a_complaint_in_the_ledger():
    [first] = step([TICKET], key=b"k", headers=[("trace", b"1")])["a.dept.hardware"]
    written = step(orders=[order(first, "Software", "é", "not ours")], policy={"thresholds": 0.9})
    assert set(written) == {"a.dept.software", "a.ledger"}
    [moved] = written["a.dept.software"]
    assert TICKET in moved[0]
    assert moved[1:] == (b"k", {"trace": b"1"})
    origin = ["IT", "Hardware", "Network"]
    assert fields_of(moved) == {
        **{name: fields_of(first)[name] for name in ("id", "policy", "model", "source")},
        "node": "Software",
        "path": ["IT", "Software"],
        "depth": 1,
        "is_leaf": False,
        "department": "Software",
        "confidence": 1,
        "next": None,
        "reassigned": {"from": origin, "by": "é", "note": "not ours", "order": FIRST_ORDER},
    }
    [entry] = unpack(written["a.ledger"][0][0]).labels
    assert (entry.id, entry.name, entry.complaint) == ("7", "Software", True)
    assert entry.move == Move(origin, 2, "é", "not ours")


def test_a_reader_that_knows_no_moves_finds_a_plain_complaint():
    class Entry(msgspec.Struct, array_like=True):
        id: str
        name: str | None
        complaint: bool
        order: tuple[int, int, int]

    [(value, _, _)] = step(orders=[bare(to=None, note="why")])["a.ledger"]
    entries = msgspec.convert(msgspec.msgpack.decode(value[4:])[4], list[Entry])
    assert entries == [Entry("7", "IT", True, (5000, 2, 0))]


@pytest.mark.parametrize(
    ("layout", "sent", "candidates"),
    [
        ({}, TICKET, LISTED),
        ({"emit": "original"}, TICKET, LISTED),
        ({"input": {"each": "/a/all"}}, b'{"a": {"all": [%b]}}' % TICKET, LISTED),
        ({"forward": ["/probabilities"]}, TICKET, LISTED),
        ({"forward": ["/n", "/probabilities/Web"]}, TICKET, []),
    ],
)
def test_a_ticket_moves_to_triage_and_on_again_in_the_form_that_it_had(layout, sent, candidates):
    def content(received):
        return received[0] if "emit" in layout else json.loads(received[0])["message"]

    [first] = step([sent], policy=layout)["a.dept.hardware"]
    [second] = step(orders=[order(first, None, "a", "b")], policy=layout)["a.triage"]
    assert fields_of(second)["candidates"] == candidates
    assert fields_of(second)["department"] is None
    # The form is the order's, whatever the policy says by now.
    [third] = step(orders=[order(second, "Web")])["a.dept.software"]
    assert fields_of(third)["reassigned"] == {
        "from": ["IT"],
        "by": None,
        "note": None,
        "order": FIRST_ORDER,
    }
    assert not {"to", "by", "note", "candidates"} & fields_of(third).keys()
    assert (content(third), third[1]) == (content(first), first[1])


def test_an_original_record_is_moved_without_being_read():
    decision = b'{"id":7,"path":["IT","Hardware"],"node_id":"hw","to":null}'
    headers = [("__value_schema_id", b"\0\0\0\0\1"), ("taxoroute.decision", decision)]
    [moved] = step(orders=[(b"\xff\0", None, headers)], policy={"emit": "original"})["a.triage"]
    assert moved[:2] == (b"\xff\0", None)
    assert moved[2]["__value_schema_id"] == b"\0\0\0\0\1"
    assert "node_id" not in fields_of(moved)


def test_an_envelope_does_not_carry_another_routers_decision():
    headers = [("taxoroute.decision", b'{"id":1,"path":["Theirs"]}'), ("trace", b"1")]
    [routed] = step([TICKET], headers=headers)["a.dept.hardware"]
    assert routed[2] == {"trace": b"1"}


NETWORK = ["Hardware", "Network"]


@pytest.mark.parametrize(
    ("to", "expected"),
    [
        *((to, NETWORK) for to in ("Network", " network", "LAN", "17", 17, ["Network"], NETWORK)),
        *((to, NETWORK) for to in ("IT > Hardware > Network", ["it", "Gear", 17], "gear>lan")),
        *((to, NETWORK) for to in ("Old > Network", ["IT", "Old", "Network"])),
        *((to, []) for to in (None, "IT", ["IT"])),
        (["IT", "IT"], ["IT"]),
        ("VPN", ["Hardware", "VPN"]),
        ("Software > VPN", ["Software", "VPN"]),
        (["Software", "Other"], ["Software", "Other"]),
        (["Software", "twin2"], ["Software", "Twin"]),
        *((to, "ambiguous_class") for to in ("Other", "other", ["Other"], "Software > Twin")),
        *((to, "unknown_node") for to in ("Fax", "Software > Network", ["IT", "VPN"], ">")),
        *((to, "invalid_reassignment") for to in ("", [], [None], True, 1.5, {"node": "VPN"})),
    ],
)
def test_to_is_read_by_the_tree_in_force(to, expected):
    written = step(orders=[bare(to=to)], policy=TREE)
    if isinstance(expected, str):
        assert (list(written), reasons(written)) == (["a.dead-letters"], [expected])
    else:
        [moved] = written[f"a.dept.{expected[0].lower()}" if expected else "a.triage"]
        assert fields_of(moved)["path"] == ["IT", *expected]


def test_each_bad_order_is_a_dead_letter_with_its_cause_and_the_rest_go_on():
    bad = {
        "cannot be read as a JSON object": (b"\0\xff", None, None),
        "has no `path`": (output(1) | {"to": "Web"}, None, None),
        "there is no `to`. Add it beside": bare(),
        "Add it in the header": (
            {"to": "Web"},
            None,
            [("taxoroute.decision", b'{"id":1,"path":["IT"]}')],
        ),
        "`note` is": bare(to="Web", note="x" * 5000),
        "`by` is": bare(to="Web", by=7),
        "it is gone": bare(to="Network"),
        "too large for topic a.triage": bare(to=None),
    }
    written = step(
        orders=[*bad.values(), bare(to="Web", id="good")],
        obstacles={"a.dept.hardware": "it is gone"},
        limits={"a.triage": 150},
    )
    for cause, (_, _, headers) in zip(bad, written["a.dead-letters"], strict=True):
        assert cause in headers["taxoroute.detail"].decode()
    assert [key for _, key, _ in written["a.dept.software"]] == [b"good"]
    assert [each.id for each in unpack(written["a.ledger"][0][0]).labels] == ["good"]


def test_under_a_shadow_policy_an_order_is_a_dead_letter_or_waits_for_that_topic():
    shadow, gone = {"shadow": True}, {"a.dead-letters": "it is gone"}
    written = step(["bad"], orders=[bare(to="Web"), bare(to="Fax")], policy=shadow)
    assert (list(written), reasons(written)) == (
        ["a.dead-letters"],
        ["shadow_policy", "unknown_node"],
    )
    assert list(step([output(1)], policy=shadow, obstacles=gone)) == ["a.ledger"]
    with pytest.raises(BrokerError, match="it is gone"):
        step(orders=[bare(to="Web")], policy=shadow, obstacles=gone)


@pytest.mark.parametrize("emit", ["envelope", "original"])
def test_the_audit_topic_gets_each_marked_message_once_also_in_a_shadow_run(emit):
    policy = {"audit_rate": 0.5, "emit": emit, "input": {"model": "/model"}}
    policy["models"] = {"v2": {"shadow": True}}
    outputs = [output(number, model=model) for number in range(40) for model in ("v1", "v2")]
    written = step(outputs, policy=policy)
    marked = [each for each in written["a.dept.hardware"] if "audit" in fields_of(each)]
    assert 10 < len(marked) < 30
    assert written["a.audit"] == marked

    in_shadow = step(outputs, policy=policy | {"shadow": True})
    assert set(in_shadow) == {"a.audit", "a.ledger"}
    assert [fields_of(each) | {"policy": ""} for each in in_shadow["a.audit"]] == [
        fields_of(each) | {"policy": ""} for each in marked
    ]

    moved = step(orders=[order(written["a.audit"][0], "Web")], policy=policy)
    assert set(moved) == {"a.dept.software", "a.ledger"}
    assert fields_of(moved["a.dept.software"][0])["audit"] is True


@pytest.mark.parametrize(
    ("fault", "counts", "routed"),
    [
        ({"obstacles": {"a.audit": "it is gone"}}, {"topic_unavailable": 2}, 2),
        ({"limits": {"a.audit": 900}}, {"written": 1, "too_large": 1}, 2),
        ({"limits": {"a.dept.hardware": 900}}, {"written": 1}, 1),
    ],
)
def test_a_copy_that_cannot_be_written_is_counted_and_holds_up_no_ticket(fault, counts, routed):
    batch = route_batch([output(1, text="x" * 900), output(2)], policy={"audit_rate": 1}, **fault)
    topics = [topic for each in batch.outgoing for topic in each.topics]
    assert batch.audit_copies == counts
    assert (topics.count("a.dept.hardware"), topics.count("a.audit")) == (
        routed,
        counts.get("written", 0),
    )


def test_an_installation_that_already_used_the_new_names_goes_on():
    assert Settings(app_id="a", labels_topic="a.audit").audit_topic == "a.audit-2"
    older = {"audit_rate": 1, "routes": {"Web": "a.audit"}}
    written = step([output(1, "Web"), output(2)], policy=older)
    assert [key for _, key, _ in written["a.audit"]] == [b"1"]
    with pytest.raises(PolicyError, match=r"'Web' is routed to 'a\.audit'.*--audit-topic"):
        planned_topics(SETTINGS, Policy(POLICY | older))
