"""What a list and a search find, without a broker."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxoroute.console.pages.excerpts import excerpt, marker
from taxoroute.console.review.listing import Listing
from taxoroute.console.review.queues import Selection
from taxoroute.console.review.search_indexer import SearchIndexer
from taxoroute.console.review.ticket_sink import TicketSink
from taxoroute.console.review.words import MOST_WORDS, Search
from taxoroute.errors import TaxorouteError
from taxoroute.policy import Policy
from tests.console.desk import POLICY
from tests.console.test_rules import SETTINGS, Arrivals
from tests.support.messages import kafka_message

TRIAGE = Selection("triage")
DEPARTMENTS = {"Network": "Hardware", "Printer": "Hardware", "OS": "Software", "Web": "Software"}
RECENT = 10**9


class Desk(Arrivals):
    def __init__(self, folder):
        super().__init__(folder)
        self.listing, self.policy = Listing(self.index, self.queues, RECENT), Policy(POLICY)
        self.restart()

    def restart(self, **pointers):
        self.indexer = SearchIndexer(self.index, pointers, lambda routed: routed.get("message"))

    def route(self, *ids, queue="triage", at=None, scores=None, audit=False, **message):
        candidates = [
            {"path": ["IT", DEPARTMENTS[leaf], leaf], "confidence": score}
            for leaf, score in (scores or {"Printer": 0.5, "Web": 0.4}).items()
        ]
        routed = {"path": ["IT"], "message": message, "candidates": candidates}
        routed |= {"audit": True} if audit else {}
        records = [
            kafka_message(json.dumps(routed | {"id": id_}).encode(), at or offset + 1, offset)
            for id_, offset in zip(ids, self.offsets, strict=False)
        ]
        with self.index.transaction() as database:
            TicketSink(self.index, SETTINGS).take(database, f"taxoroute.{queue}", records)

    def read(self):
        while self.indexer.read_some(self.policy):
            pass

    def hits(self, text, selection=TRIAGE, **options):
        self.read()
        return self.listing.holding(Search.typed(text), selection, 20, **options)

    def found(self, *arguments, **options):
        return [each.id for each in self.hits(*arguments, **options)]

    def like(self, id_, selection=TRIAGE, text=None):
        self.read()
        digest, search = self.queues.ticket("triage", id_).digest, text and Search.typed(text)
        return [each.id for each in self.listing.like(digest, search, selection, 20)]

    def steps(self, question):
        """How many hundred instructions SQLite runs for it, which no load changes."""
        counted = []
        with self.index.transaction() as database:
            database.set_progress_handler(lambda: counted.append(1), 100)
            question()
            database.set_progress_handler(None, 0)
        return len(counted)


@pytest.fixture(scope="module", autouse=True)
def without_headers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("taxoroute.console.review.ticket_sink.headers_of", lambda message: [])
        yield


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture(scope="module")
def languages(tmp_path_factory, without_headers):
    desk = Desk(tmp_path_factory.mktemp("languages"))
    desk.route("INC-2024-17", subject="Wi-Fi is NOT working", body='He said "no" OR near\0by')
    desk.route("latin", subject="Das Café in der Straße", body="⚠️Störung🥲 ＶＰＮ")
    desk.route("greek", subject="Ο εκτυπωτής", body="Принтер ещё")
    desk.route("cjk", subject="打印机坏了VPN也坏了", body="プリンターが動かない 프린터가 고장")
    desk.route("south", subject="เครื่องพิมพ์เสีย", body="काम नहीं الطَّابعة")
    desk.route("a\0b", size=1234, tags=["red", "blue"])
    return desk


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        *((text, ["INC-2024-17"]) for text in ("working wi-fi", "inc-2024-17", "2024", "WI FI")),
        *((text, ["INC-2024-17"]) for text in ("NOT working", '"no', "OR", "NEAR(by", "is & not*")),
        *((text, ["latin"]) for text in ("cafe STRASSE", "Cafe\u0301", "störung")),
        *((text, ["greek"]) for text in ("ΕΚΤΥΠΩΤΗΣ", "принтер еще")),
        *((text, ["cjk"]) for text in ("打印机", "坏", "プリンター", "ﾌﾟﾘﾝﾀｰ", "프린터")),
        *((text, ["south"]) for text in ("พิมพ์", "काम", "الطابعة")),
        ("vpn", ["latin", "cjk"]),
        ("1234 blue", ["a\0b"]),
        *((text, []) for text in ("work", "fi-wi", "机打", "कम", "cafe OR working", "subject")),
        *((text, []) for text in ("*", '"', "§", "text:cafe", "') OR 1=1 --", "hardware")),
    ],
)
def test_a_ticket_is_found_if_it_holds_all_of_the_words(languages, text, ids):
    assert languages.found(text) == ids


@settings(max_examples=40, deadline=None)
@given(st.text(max_size=12) | st.text("\"'*^:(){}+-§%_\\\0 aOR", max_size=12))
def test_any_text_is_a_safe_search_and_finds_itself(languages, text):
    languages.route(id_ := f"own{next(languages.offsets)}", subject=text)
    [row] = languages.listing.rows(languages.hits(f"{id_} {text}"))
    assert row.hit.id == id_
    assert "".join(excerpt([text], marker(Search.typed(text))).gist) == text


@pytest.mark.parametrize("text", ["x" * 100_000, " ".join(map(str, range(MOST_WORDS + 1)))])
def test_a_search_that_is_too_long_is_refused(text):
    with pytest.raises(TaxorouteError, match="up to 50 words and 2,000 characters"):
        Search.typed(text)


def test_a_search_follows_the_queue_and_its_filters(desk):
    desk.route("new", at=300, text="outage")
    desk.route("old", at=100, text="outage", scores={"Web": 0.5})
    desk.route("done", at=200, text="outage")
    assert desk.found("outage") == ["old", "done", "new"]
    desk.review("triage", "done", "moved", 200, 210)
    assert desk.found("outage") == ["old", "new"]
    assert desk.found("outage", settled_too=True) == ["new", "done", "old"]
    for selection, ids in (
        (Selection("triage", ["Software"]), ["old"]),
        (Selection("triage", likeliest=["Hardware"]), ["new"]),
        (Selection("triage", period=(-(2**50), 100)), ["old"]),
        (Selection("triage", period=(101, 2**50)), ["new"]),
        (Selection("triage", model="other"), []),
        (Selection("audit"), []),
    ):
        assert desk.found("outage", selection) == ids
        assert [each.id for each in desk.listing.waiting(selection, 20)] == ids

    desk.route("done", at=400, text="outage")  # Routed again.
    assert desk.found("outage", Selection("triage", period=(350, 450))) == ["done"]
    desk.route("stamped in nanoseconds", at=18 * 10**17, text="odd")
    assert desk.found("odd") == ["stamped in nanoseconds"]
    desk.route("expired", queue="audit", text="outage")
    assert desk.found("outage", Selection("audit")) == ["expired"]
    with desk.index.transaction() as database:
        TicketSink(desk.index, SETTINGS).forget(database, "taxoroute.audit")
    assert desk.index.rows("SELECT count(*) FROM words") == [(4,)]


def test_only_the_fields_that_are_shown_now_are_searched(desk):
    desk.route("t", subject="outage", salary="secret", ref="r77")
    assert desk.found("secret outage") == ["t"]
    desk.restart(Subject="/subject")
    assert desk.listing.holding(Search.typed("secret"), TRIAGE, 20) == []  # Before any is read.
    assert desk.listing.rows(desk.listing.waiting(TRIAGE, 20))[0].texts is None
    assert (desk.found("secret"), desk.found("outage t")) == ([], ["t"])
    assert desk.listing.rows(desk.hits("outage"))[0].texts == ["outage"]
    desk.restart()
    assert desk.found("secret r77") == ["t"]
    desk.policy = Policy(POLICY | {"input": {"model": "/ref"}})
    assert (desk.found("r77"), desk.found("secret")) == ([], ["t"])


@pytest.mark.parametrize("is_in_the_audit_queue", [True, False], ids=["queued", "on its way"])
def test_nothing_in_a_list_depends_on_the_answer_for_a_blind_ticket(
    tmp_path, is_in_the_audit_queue
):
    def all_that_is_told(desk):
        selections = [TRIAGE, Selection("audit")]
        selections += [Selection("triage", likeliest=[name]) for name in ("Hardware", "Software")]
        lists = [desk.hits(text, each) for each in selections for text in texts]
        lists += [desk.listing.waiting(each, 20) for each in selections]
        rows = [[(row.hit.id, *row[1:]) for row in desk.listing.rows(each)] for each in lists]
        return rows, desk.like("blind"), desk.like("seen")

    desks, texts = [], ("outage", "printer", "web", "outage printer", "outage web")
    for answer in ("Printer", "Web"):
        desks.append(desk := Desk(tmp_path / answer))
        desk.route("seen", text="an outage", guess="Printer", scores={"Printer": 0.5})
        for queue in ("triage", "audit")[: 1 + is_in_the_audit_queue]:
            own = {"text": "an outage", "guess": answer, "scores": {answer: 0.5}, "audit": True}
            desk.route("blind", queue=queue, at=RECENT + 1, **own)
    assert all_that_is_told(desks[0]) == all_that_is_told(desks[1])
    assert desks[0].found("outage") == ["seen", "blind"]

    for desk in desks:
        desk.route("blind", queue="audit", at=RECENT + 1)
        desk.review("audit", "blind", "labelled", RECENT + 1, RECENT + 2)
    assert [desk.found("outage printer") for desk in desks] == [["seen", "blind"], ["seen"]]
    assert [desk.like("seen") for desk in desks] == [["seen", "blind"], ["seen"]]


def test_those_like_a_ticket_are_open_and_the_closest_come_first(desk):
    desk.route("swapped", scores={"Web": 0.45, "Printer": 0.4, "OS": 0.1}, text="outage")
    desk.route("twin", "settled", "own", scores={"Printer": 0.5, "Web": 0.35, "OS": 0.1})
    desk.route("same best leaf", scores={"Printer": 0.4, "Network": 0.39})
    desk.route("other", scores={"Network": 0.5, "OS": 0.4}, text="outage")
    desk.review("triage", "settled", "moved", 100, 110)
    assert desk.like("own") == ["own", "twin", "swapped"]
    assert desk.like("own", Selection("triage", ["Software"])) == ["swapped"]
    assert desk.like("own", text="outage") == ["swapped"]


def test_a_longer_queue_makes_no_more_work_for_a_list_or_a_word_that_all_hold(desk):
    questions = [
        lambda: desk.listing.waiting(Selection("triage", ["Hardware"]), 20),
        lambda: desk.listing.rows(desk.hits("outage")),
        lambda: desk.hits("outage", Selection("triage", ["Hardware"], likeliest=["Hardware"])),
        lambda: desk.hits("outage", settled_too=True),
        lambda: desk.hits("outage", Selection("audit")),
    ]
    work = []
    for start in (0, 1100):
        desk.route(*(f"t-{start + n}" for n in range(1100)), text="outage", guess="Web")
        desk.read()
        with desk.index.transaction() as database:  # Else it depends on when FTS5 last merged.
            database.execute("INSERT INTO words (words) VALUES ('optimize')")
        work.append([desk.steps(each) for each in questions])
    assert all(more <= less + 3 for less, more in zip(*work, strict=True)), work
