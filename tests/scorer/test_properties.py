"""Random traffic: the scorer against the join that `evaluate` uses, and against itself."""

from collections import Counter, defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from taxoroute.evaluation import Tally
from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.windows import DAY, HOUR, MINUTE, WINDOWS
from taxoroute.ledger.join import Lifetimes
from taxoroute.traffic import Join, Traffic
from tests.scorer.books import POLICY, fresh_scoring
from tests.support.messages import label, scored
from tests.traffic.sources import Listed, Sent, traffic

IDS = ["a", "b", "c", "7"]
SCORES = [
    {"Web": 1},
    {"Network": 0.7, "Web": 0.3},
    {"Printer": 0.9},
    {"Web": 0.4, "Database": 0.4},
    {"Web": 0.5, "Printer": 0.5},
]
ids = st.sampled_from([*IDS, 7])
outputs = st.builds(
    lambda id_, model, scores: scored(id_, model, **scores),
    ids,
    st.sampled_from(["default", "default", "v2", "undeclared"]),
    st.sampled_from(SCORES),
)
labels = st.builds(
    label,
    ids,
    st.sampled_from(["Web", "web ", "Network", "Printer", "Software", "other", "Toaster", None]),
    source=st.sampled_from(["audit", "audit", "audit", "complaint"]),
)
batches = st.lists(outputs, min_size=1, max_size=4) | st.lists(labels, min_size=1, max_size=4)


def outputs_and_labels(messages):
    return [[each for each in messages if ("label" in each) == side] for side in (False, True)]


def joined(recorded):
    """The model, place, label, id and timestamp of each output that counts."""
    with Join.of(POLICY, recorded) as join:
        for group in join.counted():
            model = POLICY.model(group.model)
            places = model.decide(group.scores).place.tolist()
            for row in zip(places, group.labels, group.ids, group.timestamps.tolist(), strict=True):
                yield model, *row


def reports_of(rows):
    tallies, tree = defaultdict(Tally), POLICY.tree
    for model, place, name, *_ in rows:
        tallies[model.series].add_decided(tree.depth[place], tree.is_leaf[place])
        if name is not None and (verdict := POLICY.judge.verdict(place, name)):
            tallies[model.series].add_scored(tree.depth[place], verdict)
    return {model: tally.report() for model, tally in tallies.items()}


@settings(max_examples=60)
@given(st.lists(batches, min_size=4, max_size=14), st.randoms(use_true_random=False))
def test_the_scorer_equals_evaluate_in_any_order_of_arrival(batches, random):
    messages = [message for batch in batches for message in batch]
    lines = iter(range(len(messages)))
    arrivals = [(batch, [next(lines) for _ in batch]) for batch in batches]
    arrivals += random.sample(arrivals, 2)
    random.shuffle(arrivals)
    with fresh_scoring() as scoring:
        for batch, stamps in arrivals:
            scoring.send(*batch, stamps=stamps)
            random.choice([scoring.tend, scoring.crash, list])()
        counts = TotalsSummary(scoring.totals()).counts
    for window in WINDOWS:
        reports = {model: each.tally.report() for (w, model), each in counts.items() if w == window}
        assert reports == reports_of(joined(traffic(*outputs_and_labels(messages))))


LIFETIMES = [Lifetimes(2 * DAY, 2 * HOUR), Lifetimes(2 * HOUR, DAY)]
PAUSES = [0, 0, MINUTE, 59 * MINUTE, HOUR, 2 * HOUR, 23 * HOUR]


def recount(scoring, lifetimes):
    """Decided and labelled decisions in each window, from nothing but the ledger."""
    decided, labelled = Counter(), Counter()
    for id_ in IDS:
        state = scoring.replayed(id_, lifetimes).alive_at(scoring.now, lifetimes)
        for decision in state.decisions:
            for window, length in WINDOWS.items():
                since = scoring.now - length if length else 0
                decided[window] += decision.at > since
                if state.label and state.label.name not in (None, "Toaster"):
                    labelled[window] += max(decision.at, state.label.at) > since
    return +decided, +labelled


@settings(max_examples=50)
@given(
    st.lists(st.tuples(batches, st.sampled_from(PAUSES)), min_size=4, max_size=14),
    st.sampled_from(LIFETIMES),
    st.randoms(use_true_random=False),
)
def test_totals_depend_only_on_the_ledger_and_the_clock(steps, lifetimes, random):
    with fresh_scoring(lifetimes) as scoring:
        for batch, pause in steps:
            scoring.send(*batch, stamps=[random.randrange(5) for _ in batch])
            scoring.now += pause
            random.choice([scoring.tend, scoring.crash, list])()
        totals = scoring.totals()
        decided, labelled = Counter(), Counter()
        for (window, _), counts in TotalsSummary(totals).counts.items():
            decided[window] += counts.decided.total()
            labelled[window] += counts.scored.total()
        assert (+decided, +labelled) == recount(scoring, lifetimes)

        if random.random() < 0.5:
            scoring.rebuild()
            assert scoring.totals() == totals

        scoring.wait(3 * DAY)
        assert (scoring.totals(), scoring.aggregator.store.states(IDS)) == ([], {})


@settings(max_examples=50)
@given(
    st.lists(st.tuples(outputs | labels, st.sampled_from(PAUSES)), min_size=6, max_size=30),
    st.sampled_from(LIFETIMES),
    st.randoms(use_true_random=False),
)
def test_recorded_traffic_joins_as_the_scorer_does_through_late_records_and_expiry(
    steps, lifetimes, random
):
    sides, arrivals = {False: [], True: []}, {}
    with fresh_scoring(lifetimes) as scoring:
        stamps = random.sample(range(len(steps)), len(steps))
        for (message, pause), stamp in zip(steps, stamps, strict=True):
            # Records of two topics that arrive in the same millisecond have no order.
            scoring.now += pause + 1
            scoring.send(message, stamps=[stamp])
            sides["label" in message].append(Sent(message, stamp, stamp, scoring.now))
            arrivals[stamp] = scoring.now
        scoring.now += -scoring.now % MINUTE  # Windows move by whole minutes.
        counts = TotalsSummary(scoring.totals()).counts
    sources = (Listed("", random.sample(sent, len(sent)), 3) for sent in sides.values())
    rows = joined(Traffic(*sources, lifetimes))
    # The scorer shows what is alive now. Recorded traffic also has what has since expired.
    alive = [row for row in rows if arrivals[row[-1]] + lifetimes.horizon > scoring.now]
    reports = {model: each.tally.report() for (w, model), each in counts.items() if w == "all"}
    assert reports == reports_of(alive)
