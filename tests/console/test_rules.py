"""What the console decides without a broker."""

import itertools
import json
import sqlite3
import time
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import msgspec
import pytest

from taxoroute.console import journal
from taxoroute.console.index import Index
from taxoroute.console.review import keeper, tables
from taxoroute.console.review.actions import ReviewActions
from taxoroute.console.review.content import all_fields, chosen_fields
from taxoroute.console.review.finder import find_nodes
from taxoroute.console.review.kept_messages import KeptSink
from taxoroute.console.review.ledger_sink import LabelAndMoveSink
from taxoroute.console.review.openness import on_reviews
from taxoroute.console.review.queues import LIKELIEST, Queues, Selection
from taxoroute.console.review.ticket_sink import TicketSink
from taxoroute.console.review.tickets import Review, department_today
from taxoroute.console.review.writes import ReviewTopics, ReviewWrites
from taxoroute.console.settings import ConsoleSettings
from taxoroute.console.users import Grant, Role, User, combined_grant
from taxoroute.errors import TaxorouteError
from taxoroute.figures.windows import DAY
from taxoroute.kafka.cluster import Topic
from taxoroute.ledger import LabelEntry, LabelRecord
from taxoroute.ledger.records import Move, pack
from taxoroute.policy import Policy
from taxoroute.settings import Settings, SettingsError
from tests.console.desk import POLICY
from tests.support.messages import kafka_message

SETTINGS = Settings()
PROVIDER = {
    "oidc_issuer": "https://id.example",
    "oidc_client_id": "console",
    "url": "https://desk.example/console/",
    "roles": "{leads: publisher, 7: [Hardware, 'Billing, EU'], '*': viewer}",
}


class Arrivals:
    """An index that is fed by hand, as its followers would feed it."""

    def __init__(self, folder):
        self.index = Index(folder / "index", journal.TABLES + tables.TABLES)
        self.queues = Queues(self.index)
        self.journal = journal.Journal(None, self.index, "console")
        self.journal.on_change = on_reviews
        self.offsets = itertools.count()

    def take(self, sink, topic, value, at):
        offset = next(self.offsets)
        message = kafka_message(value, at, offset)
        with self.index.transaction() as database:
            sink.take(database, topic, [message])

    def ticket(self, queue, id_, at, likeliest="Hardware", **message):
        candidates = [{"path": ["IT", likeliest, "Leaf"], "confidence": 0.4}]
        routed = {"id": id_, "path": ["IT"], "message": message, "candidates": candidates}
        sink, value = TicketSink(self.index, SETTINGS), json.dumps(routed).encode()
        self.take(sink, f"taxoroute.{queue}", value, at)

    def review(self, queue, id_, action, upto, at):
        body = msgspec.Raw(msgspec.json.encode(Review(action, [], upto, "first")))
        entry = journal.JournalEntry(f"{queue}/{id_}", at, "first", body)
        self.take(self.journal, "console", msgspec.json.encode(entry), at)

    def label(self, id_, name, at, place=None):
        move = None if place is None else Move(["IT"], place, "second", None)
        entry = LabelEntry(id_, name, move is not None, (at, 0, 0), move)
        value = pack(LabelRecord("policy", "topic", 1, [entry]))
        self.take(LabelAndMoveSink(self.index, SETTINGS), "ledger", value, at)


@pytest.fixture
def arrivals(tmp_path, monkeypatch):
    monkeypatch.setattr("taxoroute.console.review.ticket_sink.headers_of", lambda message: [])
    return Arrivals(tmp_path)


@pytest.mark.parametrize(
    ("queue", "tickets", "reviews", "on_ledger", "is_open"),
    [
        ("triage", [10], [], [], True),
        ("triage", [10], [("moved", 10, 20)], [("Web", 21, 5)], False),
        ("triage", [10, 30], [("moved", 10, 20)], [("Web", 21, 5)], True),  # Routed again.
        ("triage", [10], [], [("Web", 21, 5)], False),  # Moved by another tool.
        ("triage", [10, 31], [], [("Web", 21, 5), ("IT", 31, 0)], True),  # And sent back.
        ("triage", [10], [("moved", 10, 20), ("returned", 10, 30)], [], False),  # On its way.
        ("triage", [10, 31], [("moved", 10, 20), ("returned", 10, 30)], [], True),
        ("triage", [10], [("closed", 10, 20), ("reopened", 10, 30)], [], True),
        ("triage", [10], [], [("Web", 21, None)], True),  # A label moves nothing.
        ("audit", [10], [], [("Web", 21, None)], False),
        ("audit", [10], [], [("Web", 21, None), (None, 22, None)], True),
        ("audit", [10], [], [("Web", 21, 5)], True),  # A move is no fair label.
        ("audit", [10], [("labelled", 10, 20), ("reopened", 10, 30)], [("Web", 21, None)], True),
        ("audit", [10], [("labelled", 10, 20), ("reopened", 10, 30)], [("OS", 40, None)], False),
        ("audit", [10**9], [], [("Web", 21, None)], True),  # That label has expired.
    ],
)
def test_whether_a_ticket_is_open_does_not_depend_on_which_topic_is_read_first(
    arrivals, queue, tickets, reviews, on_ledger, is_open
):
    topics = (
        lambda id_: [arrivals.ticket(queue, id_, at) for at in tickets],
        lambda id_: [arrivals.review(queue, id_, *review) for review in reviews],
        lambda id_: [arrivals.label(id_, *each) for each in on_ledger],
    )
    for number, order in enumerate(itertools.permutations(topics)):
        for read in order:
            read(f"t/{number}")
    counted = Selection(queue, period=(0, 2**40))
    assert arrivals.queues.count(Selection(queue)) == arrivals.queues.count(counted) == 6 * is_open


def test_a_stored_review_still_settles_its_ticket(arrivals):
    stored = Path(__file__).parents[1] / "formats" / "v1" / "console.jsonl"
    arrivals.take(arrivals.journal, "console", stored.read_bytes(), 0)
    arrivals.ticket("triage", "t-3", 1798519990000)
    settled = arrivals.queues.settlement(arrivals.queues.ticket("triage", "t-3"))
    assert settled[:3] == ("moved", ["IT", "Hardware", "Printer"], "front-desk")


@pytest.mark.parametrize("times", [(8, 9, 10), (10, 10, 10)], ids=["apart", "in one batch"])
@pytest.mark.parametrize("review_is_read_first", [False, True])
def test_a_review_of_a_whole_id_closes_only_its_newest_message(
    arrivals, times, review_is_read_first
):
    steps = [
        lambda: [arrivals.ticket("triage", "a", at, text=n) for n, at in enumerate(times)],
        lambda: arrivals.review("triage", "a", "closed", 10, 20),
    ]
    for step in steps[:: -1 if review_is_read_first else 1]:
        step()
    messages = arrivals.queues.page("triage", "a", None, 0)
    waiting = (each for each in messages if not arrivals.queues.settlement(each))
    assert sorted(each.routed.get("message")["text"] for each in waiting) == [0, 1]
    assert arrivals.queues.count(Selection("triage")) == 2


def test_an_entry_that_cannot_be_read_leaves_its_ticket_open(arrivals):
    arrivals.ticket("triage", "a", 1)
    body = b'{"action":"moved","path":["\xff"],"upto":1,"user":"x"}'
    entry = b'{"subject":"triage/a","at":2,"author":"x","body":%b}' % body
    arrivals.take(arrivals.journal, "console", entry, 2)
    assert arrivals.queues.count(Selection("triage")) == 1


def test_a_console_that_lags_does_not_leave_a_newer_record_open(arrivals):
    def write(subject, author, compose):
        for part, review in compose(None).parts.items():
            arrivals.review(*part.split("/"), review.action, review.upto, 50)

    arrivals.ticket("triage", "a", 10)
    arrivals.review("triage", "a", "reopened", 30, 40)  # On another console, which has read more.
    writer, feed = SimpleNamespace(write=write), SimpleNamespace(current=None)
    kept, topics = keeper.Keeper(None, arrivals.index, "open"), ReviewTopics("labels", "moves")
    writes = ReviewWrites(arrivals.index, kept, feed, topics)
    actions = ReviewActions(arrivals.queues, writer, writes, None, feed)
    policy, user = Policy(POLICY), User("second", "second", Role.REVIEWER)
    actions.send([arrivals.queues.ticket("triage", "a")], policy.names.find("Web"), user, policy)
    arrivals.ticket("triage", "a", 30)
    assert arrivals.queues.count(Selection("triage")) == 0


def served(queues, selection, count):
    ids = [None]
    for _ in range(count):
        ids.append(queues.next(selection, "browser", ids[-1]).id)
    return ids[1:]


@pytest.mark.parametrize("most_counted", [0, 1000], ids=["of many", "of few"])
def test_triage_is_served_oldest_first_and_a_skipped_ticket_comes_round_again(
    arrivals, monkeypatch, most_counted
):
    monkeypatch.setattr("taxoroute.console.review.queues.MOST_COUNTED", most_counted)
    for id_, at, department in (("b", 2, "Software"), ("c", 3, "Hardware"), ("a", 1, "Hardware")):
        arrivals.ticket("triage", id_, at, department)
    queues = arrivals.queues
    assert served(queues, Selection("triage"), 4) == ["a", "b", "c", "a"]
    assert served(queues, Selection("triage", ["Hardware"]), 3) == ["a", "c", "a"]
    assert served(queues, Selection("triage", period=(2, 9)), 3) == ["b", "c", "b"]
    assert queues.next(Selection("triage"), "another browser").id == "a"
    assert queues.next(Selection("triage"), "a third").id == "c"


def test_the_audit_order_depends_on_the_ids_alone(arrivals, tmp_path):
    others, ids = Arrivals(tmp_path / "others"), [f"t-{number:02}" for number in range(30)]
    for number, id_ in enumerate(ids):
        arrivals.ticket("audit", id_, number, "Hardware")
        others.ticket("audit", id_, 100 - number, ("Hardware", "Software")[number % 2])
    order = served(arrivals.queues, Selection("audit"), 30)
    assert order == served(others.queues, Selection("audit"), 30)
    assert sorted(order) == ids != order


def test_only_settled_tickets_leave_with_their_records_and_foreign_records_are_counted(arrivals):
    sink = TicketSink(arrivals.index, SETTINGS)
    for id_ in "abc":
        arrivals.ticket("triage", id_, 1)
    arrivals.review("triage", "a", "moved", 1, 2)
    arrivals.take(sink, "taxoroute.triage", b"\xff", 3)
    with arrivals.index.transaction() as database:
        sink.expire(database, "taxoroute.triage", {0: 2})
    keeper.Keeper(None, arrivals.index, "open").write_due([], Event(), 1000 * (time.time() + 1))
    assert arrivals.queues.losses("triage") == {"unreadable": 1}
    assert arrivals.queues.count(Selection("triage")) == 2
    assert [bool(arrivals.queues.ticket("triage", id_)) for id_ in "abc"] == [False, True, True]


@pytest.mark.parametrize(
    ("days_away", "topic_id", "still_open"), [(1, "same", 2), (30, "same", 1), (30, "another", 2)]
)
def test_an_old_folder_reopens_nothing_that_was_settled_and_forgotten_meanwhile(
    arrivals, days_away, topic_id, still_open
):
    sink, written = KeptSink(arrivals.index), {}
    writer = keeper.Keeper(None, arrivals.index, "open")
    writer._limit, writer._send = 10**6, written.update
    for id_ in ("waits", "settled elsewhere"):
        arrivals.ticket("triage", id_, 1)
    writer.write_due([], Event(), 1000 * (time.time() + 1))
    waits = arrivals.queues.ticket("triage", "waits").digest
    with arrivals.index.transaction() as database:
        database.execute("INSERT INTO offsets VALUES ('open', 0, 'same', 2)")
        database.execute("UPDATE kept_as_of SET at = ?", [DAY])
        sink.drop_stale_copies(database, Topic("open", topic_id), DAY + days_away * DAY)
        sink.store(database, {waits: written[waits]})
    assert arrivals.queues.count(Selection("triage")) == still_open
    assert arrivals.queues.ticket("triage", "waits")


def test_the_department_filter_tells_nothing_of_a_ticket_that_awaits_its_audit(arrivals):
    def listed():
        names = ("Hardware", "Software")
        counts = [arrivals.queues.count(Selection("triage", likeliest=[name])) for name in names]
        return counts, arrivals.queues.counts_by(LIKELIEST, Selection("triage"))

    for queue, id_ in (("triage", "a"), ("audit", "a"), ("audit", "b"), ("triage", "b")):
        arrivals.ticket(queue, id_, 1, "Hardware")
    assert listed() == ([2, 2], {"": 2})
    assert arrivals.queues.count(Selection("triage", ["Software"])) == 0
    arrivals.review("audit", "a", "labelled", 1, 2)
    assert listed() == ([2, 1], {"": 1, "Hardware": 1})


def test_an_index_that_is_damaged_or_of_another_format_is_made_anew(tmp_path):
    path, table = tmp_path / "index", "CREATE TABLE things (name)"

    def reopened(origin):
        index = Index(path, table, origin)
        with index.transaction() as database:
            database.execute("INSERT INTO things VALUES (1)")
        count = len(index.rows("SELECT * FROM things"))
        index.close()
        return count

    assert [reopened("a"), reopened("a"), reopened("b")] == [1, 2, 1]
    path.write_bytes(b"not a database" * 100)
    assert reopened("b") == 1
    held = Index(path, table, "b")
    with pytest.raises(TaxorouteError, match=r"another console is using it.*--state-dir"):
        Index(path, table, "b")
    full = sqlite3.OperationalError("database or disk is full")
    assert "TAXOROUTE_STATE_DIR" in held.remedy(full)


@pytest.mark.parametrize(
    ("typed", "keys"),
    [
        ("pri", ["Printer"]),
        ("WI-f", ["Network"]),
        ("soft w", ["Web", "Software", "OS"]),
        ("Hardware > net", ["Network"]),
        ("hardware", ["Hardware", "Network", "Printer"]),
        ("%", []),
        ("  ", []),
    ],
)
def test_typing_finds_nodes_by_name_alias_or_path(typed, keys):
    assert [each.key for each in find_nodes(Policy(POLICY).judge.vocabulary, typed)] == keys


def test_an_audit_ticket_shows_nothing_that_names_a_class():
    message = {
        "id": 7,
        "probabilities": {"Web": 0.9, "Fax": 0.1},
        "predicted": "Web",
        "top": [{"label": "Web"}],
        "OS": 0.1,
        "ticket": {"subject": "No page loads", "tags": ["vip", "night"], "urgent": False},
    }
    policy, readable = (
        Policy(POLICY),
        {
            "ticket › subject": "No page loads",
            "ticket › tags": "vip, night",
            "ticket › urgent": "false",
        },
    )
    assert dict(all_fields(message, policy, blind=True).fields) == readable
    open_eyed = {"predicted": "Web", "top › 0 › label": "Web", **readable}
    assert dict(all_fields(message, policy, blind=False).fields) == open_eyed
    assert all_fields({"top": [*map(str, range(300)), "Web"]}, policy, blind=True).fields == []
    chosen = chosen_fields(message, {"Subject": "/ticket/subject", "Body": "/body"})
    assert chosen == ([("Subject", "No page loads")], False, ())
    assert chosen_fields({"body": "x" * 10**6}, {"Body": "/body"}).shortened


def test_a_tickets_department_follows_renames_and_moves():
    edges = {"IT": ["Devices"], "Devices": ["Network", "Software"], "Software": ["Web"]}
    document = {"taxonomy": {"root": "IT", "edges": edges}, "aliases": {"Hardware": "Devices"}}
    names = Policy(document | {"thresholds": 0.5}).names
    found = [department_today(name, names) for name in ("Hardware", "Software", "Gone", "")]
    assert found == ["Devices", "Devices", "Gone", ""]


def loaded(settings=SETTINGS, **given):
    environ = {f"TAXOROUTE_CONSOLE_{name.upper()}": text for name, text in given.items()}
    return ConsoleSettings.load(settings, {}, environ)


def test_groups_give_the_highest_of_their_roles():
    options = loaded(**PROVIDER)
    grants = options.provider.grants
    assert options.prefix == "/console"
    assert combined_grant(["*"], grants) == Grant(Role.VIEWER)
    assert combined_grant(["7"], grants) == Grant(Role.REVIEWER, {"Hardware", "Billing, EU"})
    assert combined_grant(["7", "leads"], grants) == Grant(Role.PUBLISHER)
    assert combined_grant(["other"], {"leads": Grant(Role.PUBLISHER)}) is None


def test_labels_go_to_the_installations_own_topic_where_it_has_one():
    assert (
        loaded(Settings(labels_topic="crm.cdc,taxoroute.labels")).labels_topic == "taxoroute.labels"
    )
    assert loaded(Settings(labels_topic="crm.cdc")).labels_topic == "crm.cdc"


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ({"port": "http"}, "write a port"),
        ({"url": "desk.example"}, "https://HOST/PREFIX"),
        ({"token": "secret"}, "could be guessed"),
        ({"fields": "subject"}, "write pointers"),
        ({"topic": "taxoroute.triage"}, "choose another"),
        ({"labels_topic": "unread"}, "add it to TAXOROUTE_LABELS_TOPIC"),
        ({"roles": "{a: viewer}"}, "also set TAXOROUTE_CONSOLE_OIDC_ISSUER"),
        ({"prot": "1"}, "write TAXOROUTE_CONSOLE_PORT"),
        (PROVIDER | {"roles": ""}, "needs TAXOROUTE_CONSOLE_ROLES"),
        (PROVIDER | {"roles": "{a: admin}"}, "'a' has 'admin'"),
        (PROVIDER | {"roles": "{a: []}"}, "give each group a role"),
        (PROVIDER | {"roles": "{*: viewer}"}, "'\\*': viewer"),
        (PROVIDER | {"oidc_issuer": "http://id.example"}, "https://"),
        (PROVIDER | {"oidc_issuer": "https://accounts.google.com"}, "'@' and your domain"),
        (PROVIDER | {"oidc_issuer": "https://login.microsoftonline.com/common/v2.0"}, "own tenant"),
        (PROVIDER | {"token": "x" * 20}, "two sign-ins"),
    ],
)
def test_a_bad_setting_is_refused_with_a_remedy(given, remedy):
    with pytest.raises(SettingsError, match=remedy):
        loaded(**given)
