"""The router's step and the tuner's, with no broker, on a simulated model. Time is in outputs."""

from functools import cache

import numpy as np

from taxoroute.hierarchy import ROOT, Scores
from taxoroute.ledger import LabelEntry, LabelRecord, pack_decisions, unpack
from taxoroute.ledger.join import FOREVER
from taxoroute.messages import Group, Origins, Outputs
from taxoroute.messages.decided import decide_all
from taxoroute.messages.provenance import read_provenance
from taxoroute.policy import Policy
from taxoroute.policy.history import History
from taxoroute.policy.thresholds import thresholds_of
from taxoroute.policy.version import TUNER
from taxoroute.tuner.background import at_once
from taxoroute.tuner.feedback import Feedback
from taxoroute.tuner.store import AuditStore
from tests.scorer.books import PLAN
from tests.tuning.simulated import DOCUMENT, LEAVES, Traffic

INTERVAL = 100
HELD = DOCUMENT | {"thresholds": 0.85, "audit_rate": 1, "budget": {"max_error": 0.05, "hold": True}}


def held(thresholds=0.85, **budget):
    return HELD | {"thresholds": thresholds, "budget": HELD["budget"] | budget}


@cache
def traffic(name):
    """At a threshold of 0.85, `calm` keeps a budget of 5% and `overconfident` is far over it."""
    return {
        "calm": lambda: Traffic(power=1, size=4000),
        "overconfident": lambda: Traffic(power=3, size=4000),
        "clear": lambda: Traffic(power=2, clarity=10, size=20_000),
        "hopeless": lambda: Traffic(power=50, clarity=1, size=4000),
        "foreign": lambda: Traffic(power=1, clarity=1, size=4000),
        "bad hardware": lambda: Traffic(power=1, noise=(0.3, 0, 0), size=4000),
    }[name]()


def matches(policy, is_gold):
    """Every condition on a field is taken to be `/tier: gold`."""
    return np.column_stack([is_gold | (not each.conditions) for each in policy.overrides])


class Rehearsal:
    def __init__(self, document=HELD, lifetimes=FOREVER, run=at_once):
        self.now, self.history = 0, History(PLAN)
        self._lifetimes, self._ledger, self._run = lifetimes, [], run
        self.order = list(range(len(LEAVES)))
        """Of the model's scores. Any other than the leaves' own is a systematic mistake."""
        self.publish(document)
        self.restart()

    def restart(self):
        """As after a kill that loses the state folder."""
        store = AuditStore(self._lifetimes, INTERVAL)
        self._feedback = Feedback(store, self.history, INTERVAL, self._run)
        for record, at in self._ledger:
            self._feedback.take(record, at)

    def publish(self, document, note=None):
        """By a person, unless there is a note."""
        self.policy = Policy(document)
        self.history.append(self.policy.published(), self.now, TUNER if note else "", note or "")

    def play(self, name, count, *, label=lambda place, name: name, model="default", **options):
        """`label` gives what is sent for a decision and its true leaf. None sends nothing."""
        for _ in range(count // INTERVAL):
            ids, places, truths = self.decide(name, INTERVAL, model)
            sent = zip(ids, map(label, places, truths), strict=True)
            self.label([each for each in sent if each[1]], **options)
            self.review()

    def decide(self, name, count, model="default"):
        scores, columns = traffic(name).draw(count, seed=self.now)
        scores = scores[:, self.order]
        ids, rows = [f"t{self.now + row}" for row in range(count)], np.arange(count)
        nodes = np.array([self.policy.names.find(leaf) for leaf in LEAVES])
        group = Group(rows, model, Scores(scores, nodes))
        outputs = Outputs(rows, ids, ids, [model] * count, [], [group], [], 0)
        if self.policy.overrides:
            outputs.matches = matches(self.policy, rows % 2 == 0)
        decided = decide_all(self.policy, outputs)
        self.now += count
        for _, value in pack_decisions(self.policy.id, "", decided, Origins(rows, rows, rows), 1):
            self._append(unpack(value))
        return ids, decided.place.tolist(), [LEAVES[each] for each in columns]

    def label(self, pairs, *, complaint=False, source=None):
        trust = self.policy.spec.labels.trust
        provenance, order = read_provenance(source, trust)[1:], (self.now, 0, 0)
        entries = [
            LabelEntry(id_, name, complaint, order, None, *provenance) for id_, name in pairs
        ]
        self._append(LabelRecord(self.policy.id, "", 1, entries))

    def review(self, series="default"):
        self.reviews = {each.series: each for each in self._feedback.review(self.now)}
        if proposal := self._feedback.propose(list(self.reviews.values()), self.now):
            self.publish(proposal.policy.document, proposal.note)
            self._feedback.published()
        return self.reviews[series]

    @property
    def moves(self):
        return [each for each in self.history.versions if each.by_tuner]

    def thresholds(self, model="default"):
        return thresholds_of(self.policy.document, model)

    def error(self, name, department=None):
        return traffic(name).true_error(self.policy, department)

    def coverage(self, name):
        nodes = np.array([self.policy.names.find(leaf) for leaf in LEAVES])
        decisions = self.policy.model("default").decide(Scores(traffic(name).scores, nodes))
        return (decisions.place != ROOT).mean()

    def _append(self, record):
        self._ledger.append((record, self.now))
        self._feedback.take(record, self.now)
