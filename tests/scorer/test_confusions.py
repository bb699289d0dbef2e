"""Which classes are mistaken for which: the counts, their examples, and the search for them."""

from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxoroute.evaluation.outcomes import WRONG
from taxoroute.figures import confusions
from taxoroute.figures.keys import CONFUSIONS
from taxoroute.figures.windows import DAY, HOUR, MINUTE, WINDOWS
from taxoroute.policy import Policy
from taxoroute.scorer import aggregator
from taxoroute.scorer.database import StoreError
from tests.scorer import test_properties as random_traffic
from tests.scorer.books import DOCUMENT, POLICY, Source, fresh_scoring, search, wrong_by_node
from tests.scorer.test_changed_trees import MERGED
from tests.support.messages import label, scored


def examples_left(scoring):
    return list(scoring.aggregator.store._database.scan(b"w", b"x"))


def confuse(scoring, decided, name, ids):
    scoring.send(*(scored(id_, **{decided: 1}) for id_ in ids))
    scoring.send(*(label(id_, name) for id_ in ids))


def test_only_wrong_decisions_are_confusions(scoring):
    names = ["Printer", "Web", "other", "Network", "Hardware", "Toaster"]
    scoring.send(*(scored(name, Network=1) for name in [*names, "complained"]))
    scoring.send(*(label(name, name) for name in names))
    scoring.send(label("complained", "Web", source="complaint"))
    assert scoring.confusions() == {
        ("Network", "Printer"): (1, ["Printer"]),
        ("Network", "Web"): (1, ["Web"]),
        ("Network", "other"): (1, ["other"]),
    }


def test_all_spellings_of_a_class_are_one_total(scoring):
    names = ["Web", "WEB", "IT > Software > Web", *(f"software{' ' * n}>web" for n in range(50))]
    scoring.send(*(scored(name, Network=1) for name in names))
    scoring.send(*(label(name, name) for name in names))
    assert scoring.confusions()["Network", "Web"][0] == 53
    assert len(scoring.aggregator.store.totals(CONFUSIONS)) == 1


def test_a_class_that_the_deciding_tree_lacks_has_its_name_from_the_labels_tree(scoring):
    edges = DOCUMENT["taxonomy"]["edges"] | {"IT": ["Hardware", "Software", "Legal"]}
    between = Policy(DOCUMENT | {"taxonomy": {"root": "IT", "edges": edges}})
    scoring.publish(between)
    scoring.send(scored("a", Web=1), scored("b", Web=1), scored("c", Web=1))
    scoring.send(label("a", "equipment"), label("b", "LEGAL"), label("c", " Legal"), policy=MERGED)
    found = {each.label: each.decisions for each in search([scoring]).commonest}
    assert found == {("Devices", "Equipment"): 1, "legal": 2}


def test_an_older_id_takes_the_place_of_an_example_that_is_corrected(scoring):
    for id_ in "abcdef":
        confuse(scoring, "Network", "Web", id_)
        scoring.wait(MINUTE)
    assert scoring.confusions() == {("Network", "Web"): (6, ["f", "e", "d"])}
    scoring.send(label("f", "Printer"), label("e", None))
    scoring.send(label("d", "Network"))
    assert scoring.confusions() == {
        ("Network", "Web"): (3, ["c", "b", "a"]),
        ("Network", "Printer"): (1, ["f"]),
    }


def test_the_newest_example_goes_when_its_decision_expires(scoring):
    scoring.send(scored("old", Network=1))
    scoring.wait(29 * DAY)
    scoring.send(scored("old", "v2", Web=1))  # This keeps the id in the store.
    confuse(scoring, "Network", "Web", ["new"])
    scoring.wait(MINUTE)
    scoring.send(label("old", "Web"))
    assert scoring.confusions() == {("Network", "Web"): (2, ["old", "new"])}
    scoring.wait(DAY)
    assert scoring.confusions() == {("Network", "Web"): (1, ["new"])}


def recount(scoring, lifetimes, window):
    """The ids of each model's confusions, from nothing but the ledger."""
    found, length, tree = defaultdict(lambda: defaultdict(list)), WINDOWS[window], POLICY.tree
    for id_ in random_traffic.IDS:
        state = scoring.replayed(id_, lifetimes).alive_at(scoring.now, lifetimes)
        name = state.label and state.label.name
        for each in state.decisions if name else ():
            verdict, at = POLICY.judge.verdict(each.place, name), max(each.at, state.label.at)
            if verdict and verdict.outcome in WRONG and not (length and at <= scoring.now - length):
                pair = tree.name(each.place), name if name == "other" else name.strip().title()
                found[POLICY.judge.series(each.model)][pair].append((-at, id_))
    return found


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(random_traffic.batches, st.sampled_from(random_traffic.PAUSES)),
        min_size=8,
        max_size=16,
    ),
    st.sampled_from(random_traffic.LIFETIMES),
    st.randoms(use_true_random=False),
)
def test_counts_and_examples_follow_the_ledger_and_leave_nothing_behind(steps, lifetimes, random):
    with fresh_scoring(lifetimes) as scoring:
        for batch, pause in steps:
            scoring.send(*batch, stamps=[random.randrange(5) for _ in batch])
            scoring.now += pause
            random.choice([scoring.tend, scoring.crash, list])()
        for window in WINDOWS:
            expected = recount(scoring, lifetimes, window)
            for model in ("default", "v2", "(other)"):
                assert scoring.confusions(window, model) == {
                    pair: (len(ids), [id_ for _, id_ in sorted(ids)[:3]])
                    for pair, ids in expected[model].items()
                }
        scoring.wait(3 * DAY)
        assert (scoring.totals(), examples_left(scoring)) == ([], [])


def test_a_crowded_tick_leaves_in_several_writes_with_no_count_ever_negative(scoring, monkeypatch):
    for name in ["Web", "Printer", "Database", "Web"]:
        confuse(scoring, "Network", name, "ab")
        scoring.tend()
    store, seen = scoring.aggregator.store, []
    commit = store.commit

    def commit_and_fail_at_the_third(checkpoint):
        commit(checkpoint)
        seen.append([sums[0] for _, sums in store.totals(CONFUSIONS)])
        if len(seen) == 3:
            raise StoreError("the worker died")

    monkeypatch.setattr(aggregator, "_TOTALS_PER_WRITE", 1)
    monkeypatch.setattr(store, "commit", commit_and_fail_at_the_third)
    with pytest.raises(StoreError):
        scoring.wait(HOUR)
    assert [sorted(filter(None, counts)) for counts in seen] == [[2], [2], [2]]
    scoring.crash()
    assert scoring.confusions("24h") == {("Network", "Web"): (2, ["a", "b"])}
    assert all(sums[0] == 0 for _, sums in scoring.totals())


@pytest.fixture
def partitions(scoring):
    """The commonest confusion is the commonest in neither partition, nor at the worst node."""
    with fresh_scoring() as other:
        for each, name, ids in ((scoring, "Web", "abcde"), (other, "Printer", "ABCDE")):
            confuse(each, "Network", name, ids[:3])
            confuse(each, "Web", "Database", ids[3:])
        confuse(other, "Printer", "Web", "F")
        yield scoring, other


def test_the_commonest_are_found_over_all_partitions(partitions):
    found = search(partitions, most=1)
    pair = confusions.Confusion(("Software", "Web"), ("Software", "Database"), 4, ["D", "E", "d"])
    assert found == ([pair], 0, 2)
    assert [each.decisions for each in search(partitions).commonest] == [4, 3, 3, 1]


def test_a_search_that_is_cut_short_says_how_many_nodes_could_matter(partitions, monkeypatch):
    monkeypatch.setattr(confusions, "_MOST_TOTALS_READ", 1)
    assert search(partitions, most=1).nodes_unread == 1
    assert search(partitions).nodes_unread == 2


def test_a_partition_that_closes_during_the_search_is_left_out_whole(partitions):
    staying, closing = map(Source, partitions)
    answers = [closing.counts, lambda *_: None]
    closing.counts = lambda *asked: answers.pop(0)(*asked)
    wrong = wrong_by_node(partitions)
    found = confusions.find_confusions([staying, closing], "default", "all", wrong, 9)
    assert found == search(partitions[:1])
    assert found.partitions == 1
