"""The console's index, `mistakes` and the status page, on a `Scoring`'s ledger and clock."""

from contextlib import closing

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME

from taxoroute.console.index import Index
from taxoroute.console.overview import ledger_index
from taxoroute.figures.confusions import Confusions
from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.windows import DAY, Lookback
from taxoroute.inquiry.mistakes.groups import MistakeGroups
from taxoroute.inquiry.mistakes.nodes import spellings
from taxoroute.ledger.reader import Extent, Logged
from taxoroute.ledger.records import pack
from taxoroute.settings import Settings
from taxoroute.traffic.ledger_join import LedgerJoin
from taxoroute.web.page import render_page
from tests.scorer.books import LIFETIMES, POLICY
from tests.support.messages import kafka_message

WHOLE = Extent(begins=0, cut=False, damaged=0)
READY = {"ready": True, "alive": True, "reason": None}
TABLES = ("amounts", "departures", "sums", "points", "quarters", "states", "mistakes", "moves")


class Overview:
    """Reads a `Scoring`'s ledger, as the console would."""

    def __init__(self, scoring, lifetimes, folder):
        self.scoring, self.lifetimes, self.path, self.read = scoring, lifetimes, folder / "index", 0
        self.ledger = None
        self.restart()

    def restart(self):
        if self.ledger:
            self.ledger.index.close()
        index = Index(self.path, ledger_index.TABLES)
        self.ledger = ledger_index.LedgerIndex(index, self.scoring.history, self.lifetimes)

    def take(self, *records):
        messages = [
            kafka_message(value, at, timestamp_type=TIMESTAMP_LOG_APPEND_TIME)
            for at, value in records
        ]
        with self.ledger.index.transaction() as database:
            self.ledger.take(database, "ledger", messages)
        self.ledger.count_backlog(1 << 30)

    def catch_up(self):
        self.take(*((at, pack(record)) for at, record in self.scoring.ledger[self.read :]))
        self.read = len(self.scoring.ledger)
        while not (self.ledger.advance(self.scoring.now) and self.ledger.sweep(self.scoring.now)):
            pass

    def rows(self):
        return sum(self.ledger.index.rows(f"SELECT count(*) FROM {name}")[0][0] for name in TABLES)


def count(scoring, length=DAY, *, node=None, model=None, lifetimes=LIFETIMES, policy=POLICY):
    window = Lookback.ending(scoring.now, length, lifetimes)
    chosen = node and spellings(node, policy, [POLICY.names])
    counts = MistakeGroups(scoring.history, window, chosen, model)
    with closing(LedgerJoin(lifetimes)) as join:
        for recent in (True, False):
            part = (each for each in scoring.ledger if (each[0] >= window.previous_start) == recent)
            join.add((Logged(0, 0, *each) for each in part), recent=recent)
        counts.add_all(join)
    return counts


def scorer_status(totals, ready=(True,), of=1):
    partitions = [{"partition": n, "ready": each, "lag": 0} for n, each in enumerate(ready)]
    return {"ledger_partitions": of, "partitions": partitions, **TotalsSummary(totals).to_data()}


def render(policy, totals=(), ready=(True,), of=1, found=None, losses=(), **query):
    scorer = scorer_status(totals, ready, of)
    config = {"policy": policy.id, "published_at": 0, "author": "", "note": "", "refusal": None}
    stages = {"config": READY | config, "scorer": READY | scorer}
    losses = {"input_offsets": {}, "ledger_gaps": 0, "unknown_classes": 0} | dict(losses)
    status = {"version": "1", "app_id": "app", "losses": losses, "stages": stages}
    status["recent_outputs"] = {}
    found = found or Confusions([], 0, sum(ready))
    return render_page(status, policy, Settings(), query, lambda *_: found)
