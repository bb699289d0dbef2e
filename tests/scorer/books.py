"""A ledger partition and its aggregator without Kafka, on a clock that the test moves."""

from collections import Counter
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from taxoroute.figures.confusions import find_confusions
from taxoroute.figures.key_cache import KeyCache
from taxoroute.figures.keys import CONFUSIONS, FIGURES, NODES, SOURCES, UNKNOWN_NAMES
from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.windows import DAY
from taxoroute.ledger import unpack
from taxoroute.ledger.join import Lifetimes, events_about, settle
from taxoroute.policy import Policy
from taxoroute.policy.history import History
from taxoroute.scorer.aggregator import Aggregator
from taxoroute.scorer.folder import StateFolder
from taxoroute.settings import Settings
from tests.support.messages import ledger_values

KINDS = FIGURES, NODES, CONFUSIONS, UNKNOWN_NAMES, SOURCES
START = 20_000 * DAY
LIFETIMES = Lifetimes(horizon=30 * DAY, wait=DAY)
DOCUMENT = {
    "taxonomy": {
        "root": "IT",
        "edges": {
            "IT": ["Hardware", "Software"],
            "Hardware": ["Network", "Printer"],
            "Software": ["Database", "Web"],
        },
    },
    "thresholds": 0.6,
    "out_of_scope": ["other"],
    "input": {"model": "/model"},
    "models": {"v2": {"shadow": True}},
}
POLICY = Policy(DOCUMENT)
PLAN = Settings().topic_plan


def history_of(*policies):
    """As if they had been published in this order."""
    history = History(PLAN)
    for policy in policies:
        history.append(policy.published(), at=0)
    return history


class Scoring:
    def __init__(self, path, lifetimes=LIFETIMES, now=START):
        self.path = path
        self.now = now
        self.ledger = []
        self.history = history_of(POLICY)
        self._sent = 0
        self._folder = StateFolder(path, lifetimes)
        self._open()

    def send(self, *messages, stamps=None, policy=POLICY, at=None):
        """Unless stamped otherwise, each message is newer than all before it."""
        self.publish(policy)
        stamps = stamps or range(self._sent, self._sent + len(messages))
        self._sent += len(messages)
        for _, value in ledger_values(messages, stamps, policy):
            self.ledger.append((self.now if at is None else at, unpack(value)))
        return self._read()

    def publish(self, *policies):
        for policy in policies:
            if not self.history.version(policy.id):
                self.history.append(policy.published(), at=0)

    def wait(self, milliseconds):
        self.now += milliseconds
        self.tend()

    def tend(self):
        self.aggregator.save()
        while not self.aggregator.advance(self.now):
            pass
        self.aggregator.sweep(self.now)

    def crash(self):
        """Lose what was not saved, and read the ledger on from the store's offset."""
        self.aggregator.store.close()
        self._open()

    def rebuild(self):
        self.aggregator.store.close()
        self._folder.discard(0, "the test asked")
        self._open()

    def totals(self):
        self.tend()
        store = self.aggregator.store
        return [each for kind in KINDS for each in store.totals(kind)]

    def counts(self, window="all", model="default"):
        return TotalsSummary(self.totals()).counts[window, model]

    def outcomes(self, window="all", model="default"):
        return dict(+self.counts(window, model).tally.outcomes())

    def labels(self):
        return {state: n for state, n in TotalsSummary(self.totals()).labels.items() if n}

    def confusions(self, window="all", model="default"):
        """As the page finds them: a count and examples, by the decided and the labelled name."""
        found = search([self], window, model).commonest
        return {(last(each.decided), last(each.label)): each[2:4] for each in found}

    def replayed(self, id_, lifetimes=LIFETIMES):
        """An id's state, from nothing but the ledger."""
        events = (each for at, record in self.ledger for each in events_about(id_, record, at))
        *_, state = settle(events, lifetimes, self.history.node)
        return state

    def close(self):
        self.aggregator.store.close()
        self._folder.close()

    def _open(self):
        self.keys = KeyCache(self.history)
        self.aggregator = Aggregator(*self._folder.open(0, "ledger", self.now), self.keys)
        self._read()

    def _read(self):
        delays = []
        for offset in range(self.aggregator.checkpoint.offset or 0, len(self.ledger)):
            at, record = self.ledger[offset]
            delays += self.aggregator.add(record, at, offset)
        return delays


def last(path):
    return path if isinstance(path, str) else path[-1]


class Source:
    """What a ready `Partition` offers to the search for confusions."""

    def __init__(self, scoring):
        self.store, self.checkpoint = scoring.aggregator.store, scoring.aggregator.checkpoint
        self.counts, self.is_ready = self.store.counts, True

    def examples(self, confusion, window, most):
        return list(islice(self.store.examples(confusion, window, self.checkpoint), most))


def wrong_by_node(partitions, window="all", model="default"):
    data, wrong = (
        TotalsSummary(row for each in partitions for row in each.totals()).to_data(),
        Counter(),
    )
    for node in data["recent"].get(window, data)["nodes"]:
        if node["model"] == model:
            wrong[tuple(node["path"][1:])] += node["wrong_department"] + node["wrong_within"]
    return +wrong


def search(partitions, window="all", model="default", most=100):
    wrong = wrong_by_node(partitions, window, model)
    return find_confusions(map(Source, partitions), model, window, wrong, most)


@contextmanager
def fresh_scoring(lifetimes=LIFETIMES):
    with TemporaryDirectory() as path, closing(Scoring(Path(path), lifetimes)) as scoring:
        yield scoring
