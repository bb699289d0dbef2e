"""What release 0.2.0 stored, read without a broker. `record.py` tells how it came about."""

import json
from contextlib import closing

import msgspec
import pytest

from taxoroute.console import journal
from taxoroute.console.editing.drafts import Draft
from taxoroute.console.index import Index
from taxoroute.console.review import tables
from taxoroute.console.review.ledger_sink import LabelAndMoveSink
from taxoroute.console.review.openness import on_reviews
from taxoroute.console.review.queues import Queues
from taxoroute.console.review.ticket_sink import TicketSink
from taxoroute.figures.windows import DAY
from taxoroute.kafka.cluster import Topic
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.ledger import DecisionRecord, LabelRecord, unpack
from taxoroute.ledger.join import arrival_in
from taxoroute.messages import read_labels
from taxoroute.messages.reassignments import order_for
from taxoroute.messages.records import Records
from taxoroute.policy.edits.edited_policy import apply_edits
from taxoroute.router.dead_letters import Rejection, senders_headers
from taxoroute.settings import Settings
from taxoroute.tuner.store import AuditStore
from tests.formats.samples import APP_ID, Release
from tests.router.steps import step
from tests.scorer.books import LIFETIMES, Scoring
from tests.support.messages import label

RELEASE = Release("0.2.0")
SETTINGS = Settings(app_id=APP_ID)
PLAIN, ORIGINAL, LOSER = "ec86c6f02829", "bc84f467fb19", "f5adf4e255bb"
HELD, TUNED = "029aec6dff1c", "a969c6e1afc7"
STOPPED_AT = 1798889737000
PRINTER, WEB = ["IT", "Hardware", "Printer"], ["IT", "Software", "Web"]


def history():
    id_, config = RELEASE.topic_ids["config"], ConfigTopic(SETTINGS)
    config.add(Topic(SETTINGS.config_topic, id_, 1, broker_id=id_), RELEASE.records("config"))
    return config.history


def policy(id_):
    return history().version(id_).policy


def ledger(kind):
    records = (unpack(each.value()) for each in RELEASE.records("ledger"))
    return [each for each in records if isinstance(each, kind)]


def test_the_config_topic_keeps_its_authors_its_race_and_the_tuners_version():
    found = history().versions
    assert [(v.policy.id, v.author, v.lost, v.echo, v.by_tuner) for v in found] == [
        (PLAIN, "first", False, False, False),
        (ORIGINAL, "second", False, False, False),
        (LOSER, "third", True, False, False),
        (ORIGINAL, "second", True, True, False),
        (HELD, "first", False, False, False),
        (TUNED, "tuner", False, False, True),
    ]
    assert [each.note.partition(":")[0] for each in found] == [
        "go live",
        "route originals",
        "read a change stream",
        "route originals",
        "hold the budget",
        "Raised the threshold of Software from 0.6 to 0.99",
    ]


def test_the_budgets_keep_their_later_keys():
    def terms(model):
        budget = policy(HELD).judge.budget(model)
        return budget.max_error, budget.hold, budget.min_coverage, budget.departments

    assert terms("default") == (0.05, True, 0.1, {"Software": 0.02})
    assert terms("v2") == (0.1, True, 0.2, {"Hardware": 0.08})


@pytest.mark.parametrize(
    ("id_", "model", "scores", "path", "confidence"),
    [
        (HELD, "default", {"Web": 0.9}, WEB, 0.9),
        (TUNED, "default", {"Web": 0.9}, ["IT"], 1),
        (HELD, "v2", {"Network": -0.125}, ["IT", "Hardware"], 0.8825),  # `logprobs`, `max_depth`
        (HELD, "v2", {"Web": 0, "Network": -50}, ["IT"], 1),  # `never`
        (LOSER, "default", {"Web": -0.125}, WEB, 0.8825),
        (LOSER, "default", {"Tablet": -0.125}, ["IT"], 1),  # `no_known_class`
    ],
)
def test_the_policies_decide_as_they_did(id_, model, scores, path, confidence):
    output = {"id": "t", "model": model, "probabilities": scores}
    [(value, _, _)] = step([output], policy=policy(id_).document)["a.audit"]
    routed = json.loads(value)
    assert (routed["path"], routed["confidence"]) == (path, pytest.approx(confidence, abs=1e-4))


def test_the_policies_still_route_originals_skip_empty_records_and_read_a_change_stream():
    output = b'{"id":"t","probabilities":{"Web":0.9}}'
    [(value, _, headers)] = step([output], policy=policy(ORIGINAL).document)["a.dept.software"]
    assert (value, json.loads(headers["taxoroute.decision"])["path"]) == (output, WEB)

    change = {"op": "c", "before": None, "after": {"id": "t", "label": "Web"}}
    written = step([b""], [b"", change], policy=policy(LOSER).document)
    assert list(written) == ["a.ledger"]
    [(value, _, _)] = written["a.ledger"]
    assert [(each.id, each.name) for each in unpack(value).labels] == [("t", "Web")]


def test_the_ledgers_decisions_keep_their_models_uncertainties_and_level_choices():
    records = ledger(DecisionRecord)
    assert [(r.policy, r.model, r.ids, r.models, r.rows["place"].tolist()) for r in records] == [
        (ORIGINAL, "default", ["original"], None, [4]),
        (HELD, "default", ["right", "wrong", "reopened"], None, [3, 4, 6]),
        (HELD, "default", ["moved", "returned", "closed", "open"], None, [0, 0, 0, 0]),
        (HELD, "(other)", ["x-1", "y-1"], ["x", "y"], [3, 6]),
        (HELD, "v2", ["capped"], None, [1]),
        (HELD, "v3", ["unrouted"], None, [0]),
    ]
    unheld, _, unsure, shared, capped, _ = records
    assert (unheld.doubts.tolist(), unheld.rungs.tolist()) == ([], [])
    assert unsure.doubts.tolist() == [0.5] * 4
    assert shared.doubts.tolist() == pytest.approx([0.1, 0.1], abs=1e-4)
    sure = pytest.approx(0.9)
    assert shared.rungs.tolist() == [(0, 3, sure), (1, 6, sure), (0, 1, sure), (1, 2, sure)]
    assert capped.rows.tolist() == [(1798889732366, 0, 15, 1, pytest.approx(0.8824969))]
    assert (policy(HELD).tree.path(4), policy(HELD).tree.path(6)) == (PRINTER, WEB)


def test_the_ledgers_labels_keep_their_moves():
    entries = [entry for record in ledger(LabelRecord) for entry in record.labels]
    assert [(e.id, e.name, e.complaint) for e in entries if not e.move] == [
        ("right", "Network", False),
        ("capped", "Printer", False),
        ("early", "WWW", False),
        ("closed", "other", True),
        ("wrong", "Web", False),
        ("reopened", "Network", False),
        ("reopened", None, False),
    ]
    moves = [(e, e.move) for e in entries if e.move]
    assert [(e.id, e.complaint, m.origin, m.place, m.by, m.note) for e, m in moves] == [
        ("original", True, PRINTER, 6, "second", "a browser's fault"),
        ("moved", True, ["IT"], 6, "first", None),
        ("returned", True, ["IT"], 4, "first", None),
        ("returned", True, PRINTER, 0, "first", "undone"),
        ("wrong", True, PRINTER, 6, "first", None),
    ]


@pytest.mark.parametrize("has_store", [True, False])
def test_the_scorer_rebuilds_the_same_figures_and_confusions(tmp_path, has_store):
    state = RELEASE.state(tmp_path) if has_store else tmp_path
    with closing(Scoring(state, now=STOPPED_AT)) as scoring:
        scoring.history, records = history(), RELEASE.records("ledger")
        scoring.ledger = [(each.timestamp()[1], unpack(each.value())) for each in records]
        scoring.crash()
        assert scoring.counts().decided.total() == 8
        assert scoring.outcomes() == {"correct": 1, "wrong_department": 1}
        assert scoring.outcomes(model="v2") == {"correct": 1}
        assert scoring.counts(model="(other)").decided == {("Hardware", 2): 1, ("Software", 2): 1}
        assert scoring.labels() == {"matched": 3, "waiting": 1}
        assert scoring.counts().complaints == {"Hardware": 2, "(triage)": 3}
        assert scoring.confusions() == {("Printer", "Web"): (1, ["wrong"])}

        scoring.send(label("wrong", "Printer"), stamps=[STOPPED_AT], policy=policy(HELD))
        assert (scoring.outcomes(), scoring.confusions()) == ({"correct": 2}, {})
        scoring.wait(2 * DAY)
        assert scoring.counts(model="v3").unrouted == 1
        scoring.wait(30 * DAY)
        assert scoring.totals() == []


def test_the_tuners_file_is_rebuilt_with_its_labelled_sample(tmp_path):
    file = RELEASE.state(tmp_path) / f"{APP_ID}.tuner.sqlite"
    with closing(AuditStore.open(file, RELEASE.topic_ids["ledger"], LIFETIMES, 500)) as store:
        assert (store.offsets(), list(store.labelled())) == ({}, [])
        node_of = history().node
        for message in RELEASE.records("ledger"):
            at, record = message.timestamp()[1], unpack(message.value())
            if isinstance(record, DecisionRecord):
                list(store.add_decisions(record, lambda _, each: each.model, at, node_of))
            else:
                sent = (arrival_in(record, each, at) for each in record.labels)
                list(store.add_labels((each, False) for each in sent if not each.sent.complaint))
        found = {
            id_: (state.label.name, [place for place, _ in state.decisions[0].choices])
            for id_, state in store.labelled()
            if state.label.name
        }
        assert found == {
            "right": ("Network", [1, 3]),
            "wrong": ("Web", [1, 4]),
            "capped": ("Printer", [1]),
        }
        assert store.audited("default", 0, STOPPED_AT) == (7, 4)


@pytest.fixture
def console(tmp_path):
    """The queues and the journal, filled from the topics."""
    with closing(Index(tmp_path / "index", journal.TABLES + tables.TABLES)) as index:
        entries, tickets = (
            journal.Journal(None, index, "console"),
            TicketSink(index, SETTINGS),
        )
        entries.on_change = on_reviews
        sinks = {"triage": tickets, "audit": tickets, "console": entries}
        with index.transaction() as database:
            for name, sink in (sinks | {"ledger": LabelAndMoveSink(index, SETTINGS)}).items():
                sink.take(database, f"{APP_ID}.{name}", RELEASE.records(name))
        yield Queues(index), entries


@pytest.mark.parametrize(
    ("queue", "id_", "settled"),
    [
        ("triage", "moved", ("moved", WEB, "first")),
        ("triage", "closed", ("closed", [], "first")),
        ("triage", "returned", None),
        ("triage", "open", None),
        ("audit", "wrong", ("labelled", WEB, "first")),
        ("audit", "right", ("labelled", ["Network"], None)),
        ("audit", "reopened", None),
        ("audit", "original", None),
    ],
)
def test_each_review_leaves_its_ticket_as_it_did(console, queue, id_, settled):
    queues, _ = console
    found = queues.settlement(queues.ticket(queue, id_))
    assert (found and found[:3]) == settled


def test_the_drafts_still_make_the_same_policy(console):
    _, entries = console
    kept, discarded = (
        msgspec.json.decode(entries.get(f"draft/{user}").body, type=Draft)
        for user in ("first", "second")
    )
    assert (discarded.steps, discarded.spent) == ((), ("e980238d41c7",))
    base = policy(kept.base)
    made = apply_edits(base, kept.edits, base, SETTINGS.topic_plan).policy.document
    assert made["taxonomy"]["edges"] == {
        "IT": ["Hardware", "Software"],
        "Hardware": ["Network", "Printer"],
        "Software": ["Web", "Driver", "Printer"],
    }
    assert "WWW" not in made.get("aliases", {})
    assert (made["thresholds"], made.get("out_of_scope", [])) == ({"default": 0.6}, [])
    v2 = made["models"]["v2"]
    assert v2["thresholds"] == {"default": 0.5, "Software": "never", "Network": 0.75}
    assert v2["budget"] == {"max_error": 0.1, "hold": True, "min_coverage": 0.3}


def test_the_consoles_labels_are_read_whatever_layout_the_policy_has():
    sent = [each for each in RELEASE.records("labels") if each.headers()]
    columns = zip(*((each.value(), each.key(), each.headers()) for each in sent), strict=True)
    labels, rejects = read_labels(policy(LOSER), Records(*map(list, columns)))
    assert not rejects
    assert [(each.id, each.name, each.complaint) for each in labels] == [
        ("closed", "other", True),
        ("wrong", "Web", False),
        ("reopened", "Network", False),
        ("reopened", None, False),
    ]


def test_the_dead_letters_say_why_and_from_where():
    letters = RELEASE.records("dead-letters")
    causes = [Rejection.read(each.headers()) for each in letters]
    assert [(each.reason, each.source, each.timestamp, each.truncated) for each in causes] == [
        ("invalid_json", "frozen.model-outputs[0] offset 0", 1798889724461, False),
        ("no_known_class", "frozen.model-outputs[0] offset 1", 1798889724792, False),
        ("too_large", "frozen.model-outputs[0] offset 2", 1798889725071, True),
        ("invalid_label", "frozen.labels[0] offset 0", 1798889725401, False),
        ("unknown_node", "frozen.reassignments[0] offset 0", 1798889725666, False),
        ("invalid_json", "frozen.model-outputs[0] offset 3", 1798889724461, False),
    ]
    assert causes[4].detail.startswith("the taxonomy in force has no node 'Moon'.")
    assert senders_headers(letters[0].headers()) == [("trace", b"1")]


def deliveries(orders):
    """Each moved message's fields, and whether they stand in a header."""
    written = step(orders=orders, policy=policy(HELD).document)
    return [
        json.loads(headers.get("taxoroute.decision", value))
        | {"topic": topic, "in_header": "taxoroute.decision" in headers}
        for topic in written.keys() - {"a.ledger"}
        for value, _, headers in written[topic]
    ]


def test_orders_that_waited_through_an_upgrade_are_delivered():
    _, *orders = RELEASE.records("reassignments")
    moved = [each for o in orders for each in deliveries([(o.value(), o.key(), o.headers())])]
    assert [(m["id"], m["topic"], m["path"], m["reassigned"]["from"]) for m in moved] == [
        ("original", "a.dept.software", WEB, PRINTER),
        ("moved", "a.dept.software", WEB, ["IT"]),
        ("returned", "a.dept.hardware", PRINTER, ["IT"]),
        ("returned", "a.triage", ["IT"], PRINTER),
        ("wrong", "a.dept.software", WEB, PRINTER),
    ]
    first = moved[0]["reassigned"]
    assert (first["by"], first["note"]) == ("second", "a browser's fault")


@pytest.mark.parametrize(
    ("topic", "offset", "id_", "origin", "in_header"),
    [
        ("dept.hardware", 0, "original", PRINTER, True),
        ("dept.hardware", 7, "capped", ["IT", "Hardware"], False),
        ("dept.software", 0, "original", WEB, True),  # This and the next two were moved before.
        ("dept.software", 6, "moved", WEB, False),
        ("triage", 5, "returned", ["IT"], False),
        ("triage", 3, "open", ["IT"], False),
        ("audit", 0, "original", PRINTER, True),
    ],
)
def test_a_routed_or_moved_message_can_come_back_as_an_order(topic, offset, id_, origin, in_header):
    [record] = (each for each in RELEASE.records(topic) if each.offset() == offset)
    value, headers = order_for(record.value(), record.headers(), to="Network", by="b", note=None)
    [moved] = deliveries([(value, record.key(), headers)])
    assert (moved["id"], moved["topic"], moved["node"]) == (id_, "a.dept.hardware", "Network")
    assert (moved["reassigned"]["from"], moved["reassigned"]["by"]) == (origin, "b")
    assert moved["in_header"] == in_header
