"""The overview's index against the scorer, on the same ledger and clock, without a broker."""

import random as seeded
from collections import Counter

import pytest

from taxoroute.console.overview.charted import finest
from taxoroute.console.overview.figures import read_figures
from taxoroute.console.overview.totals import Totals
from taxoroute.figures.keys import ConfusionKey
from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.windows import DAY, HOUR, MINUTE, SECOND, WEEK
from taxoroute.ledger import NewerLedgerError
from taxoroute.ledger.join import Lifetimes
from taxoroute.ledger.records import pack
from taxoroute.policy import Policy
from taxoroute.policy.history import UnknownPolicyError
from tests.figures.readers import Overview
from tests.scorer import tree_edits
from tests.scorer.books import DOCUMENT, POLICY, Source, fresh_scoring, search
from tests.support.messages import label, scored

LIFETIMES = [
    Lifetimes(30 * DAY, DAY),
    Lifetimes(2 * DAY, 2 * HOUR),
    Lifetimes(2 * HOUR, DAY),
    Lifetimes(3 * HOUR, 20 * SECOND),
]
PAUSES = [0, 0, 0, 1, 7 * SECOND, MINUTE, 59 * MINUTE, HOUR, 23 * HOUR]
MODELS = ["default", "default", "default", "v2", "undeclared", "another"]


def assert_equal(overview, scoring):
    """Gives how much there was to compare."""
    overview.catch_up()
    ledger, summary, seen = overview.ledger, TotalsSummary(scoring.totals()), Counter()
    data = summary.to_data()
    for name, period in ledger.periods.items():
        if period == WEEK:  # The scorer has none.
            continue
        totals, window = Totals(ledger.index, period), data["recent"].get(name, data)
        labels = {state: window["labels"][state] for state in ("matched", "unknown")}
        assert Counter(totals.labels()) == Counter(labels)
        for model in ("default", "v2", "(other)"):
            counts, figures = summary.counts[name, model], read_figures(ledger, model, period, ())
            ratios, whole = counts.ratios(), figures.counts.whole
            assert figures.share == ratios["coverage"]
            assert whole.error("node") == ratios["routed_error"]
            assert whole.error("department") == ratios["department_error"]
            by_depth = dict(enumerate(counts.to_data()["count_by_depth"]))
            assert Counter(whole.by_depth) == Counter(by_depth)
            assert Counter(figures.complaints) == counts.complaints
            assert totals.unrouted().get(model, 0) == counts.unrouted
            assert sum(figures.points.values(), Counter()) == whole
            assert all(at >= figures.start // period.step for at in figures.points)
            for department, own in figures.counts.parts.items():
                points = read_figures(ledger, model, period, (department,)).points
                assert (
                    sum(points.values(), Counter())
                    == own.whole
                    == totals.departments()[model].parts[department].whole
                )

            nodes = Counter()
            for node in (each for each in window["nodes"] if each["model"] == model):
                path = tuple(node["path"][1:])
                nodes[path, len(path)] += node["decided"]
                for key, count in node["by_rank"].items() if path else ():
                    nodes[path, key] += count
            found = {
                (at, key): n for at, own in figures.counts.by_node.items() for key, n in own.items()
            }
            assert found == dict(+nodes)

            confusions = totals.confusions(model, (), 100)
            expected = search([scoring], name, model).commonest
            assert Counter(each[:3] for each in confusions) == Counter(e[:3] for e in expected)
            for decided, labelled, count, _, *ids in confusions:
                key = ConfusionKey(model, decided, labelled, *ids)
                mistakes = ledger.mistakes(period, key, 100)
                examples = Source(scoring).examples(key.encode(), name, 100)
                assert sorted((each.judged_at, each.id) for each in mistakes) == sorted(examples)
                assert len(mistakes) == count == totals.confused(key)
            seen.update(
                wrong=whole.wrong,
                undecided=whole.outcomes().get("undecided", 0),
                unrouted=counts.unrouted,
            )
    return seen


def random_batch(random, versions):
    """Outputs or labels for a few ids, under any of the trees so far."""
    version = random.choice([*versions, versions[-1]])
    rest = {key: DOCUMENT[key] for key in ("out_of_scope", "input", "models")}
    ids = random.choices(["a", "b", "c", "d", "e\0f", "7"], k=random.randint(1, 4))
    leaves, names = [version.name[leaf] for leaf in version.leaves()], list(version.name.values())
    if random.random() < 0.5:
        shares = [random.choice([(0.9, 0.1), (0.5, 0.5)]) for _ in ids]
        scores = [dict(zip(random.sample(leaves, 2), each, strict=True)) for each in shares]
        batch = [scored(i, random.choice(MODELS), **s) for i, s in zip(ids, scores, strict=True)]
    else:
        sources = ["audit", "audit", "audit", "complaint"]
        names += ["other", "Toaster", None]
        batch = [label(id_, random.choice(names), source=random.choice(sources)) for id_ in ids]
    return batch, Policy(version.document() | rest)


@pytest.mark.parametrize("lifetimes", LIFETIMES)
def test_every_figure_equals_the_scorers_through_corrections_expiry_and_edits(lifetimes, tmp_path):
    seen = Counter()
    for seed in range(2):
        random = seeded.Random(f"{seed} {lifetimes}")
        versions = tree_edits.history(random, 3)
        with fresh_scoring(lifetimes) as scoring:
            overview = Overview(scoring, lifetimes, tmp_path / str(seed))
            for step in range(48):
                batch, policy = random_batch(random, versions[: 1 + step // 12])
                stamps = [step + random.randrange(8) for _ in batch]
                scoring.send(*batch, stamps=stamps, policy=policy)
                scoring.now += random.choice(PAUSES)
                random.choice([overview.catch_up, overview.restart, *[list] * 4])()
                if step % 8 == 7:
                    seen += assert_equal(overview, scoring)
            assert_equal(Overview(scoring, lifetimes, tmp_path / f"{seed}-rebuilt"), scoring)
            assert overview.rows()
            scoring.wait(32 * DAY)
            overview.catch_up()
            assert overview.rows() == 0
    assert seen.keys() == {"wrong", "undecided", "unrouted"}


@pytest.fixture
def overview(tmp_path):
    with fresh_scoring() as scoring:
        yield Overview(scoring, LIFETIMES[0], tmp_path)


def test_a_point_has_the_tickets_decided_in_it_and_the_labels_that_came_in_it(overview):
    scoring, hour = overview.scoring, overview.scoring.now // HOUR
    scoring.send(scored("a", Web=1), scored("b", Web=0.5, Printer=0.5), at=scoring.now + HOUR)
    scoring.now += HOUR + 1
    scoring.send(label("a", "Printer"))
    overview.catch_up()
    points = read_figures(overview.ledger, "default", overview.ledger.periods["24h"], ()).points
    assert points == {hour: {0: 1, 2: 1}, hour + 1: {"wrong_department": 1}}


def test_the_points_fit_the_time_with_tickets_at_any_age_and_always_add_up(overview):
    scoring, ledger, began = overview.scoring, overview.ledger, overview.scoring.now
    steps, whole = [], ledger.periods["all"]
    for age in (0, 40 * SECOND, 4 * MINUTE, 25 * MINUTE, 90 * MINUTE, 9 * HOUR, 2 * DAY, 5 * DAY):
        scoring.now = began + age
        overview.catch_up()
        scoring.send(scored(str(age), Web=1))
        scoring.send(label("0", "Printer" if len(steps) % 2 else "Web"))  # It corrects the last.
        scoring.now += 1
        overview.catch_up()
        figures = read_figures(ledger, "default", whole, ("Software",))
        fine, step = finest(ledger, "default", whole, [("Software",)], figures)
        assert sum(fine.points.values(), Counter()) == figures.counts.whole
        assert all(count > 0 for point in fine.points.values() for count in point.values())
        assert max(fine.points) - min(fine.points) >= age // step
        steps.append(step // SECOND)
    assert steps == [1, 1, 5, 30, 120, 600, 3600, 6 * 3600]
    ledger.advance(scoring.now + MINUTE)
    assert not ledger.index.rows("SELECT * FROM early_points")


def test_a_node_has_nothing_of_one_whose_name_it_begins(overview):
    names = ["Web", "Web shop", 'Web"', "Wéb"]
    policy = Policy(
        DOCUMENT | {"taxonomy": {"root": "IT", "paths": [f"{n} > {n}s" for n in names]}}
    )
    overview.scoring.send(*(scored(name, **{f"{name}s": 1}) for name in names), policy=policy)
    overview.catch_up()
    for name in names:
        figures = read_figures(overview.ledger, "default", overview.ledger.periods["1h"], (name,))
        assert figures.counts.by_node == {(name, f"{name}s"): {2: 1}}


def test_siblings_of_one_name_have_mix_ups_and_tickets_of_their_own(overview):
    edges = {"IT": ["Desk", "Web"], "Desk": ["t1", "t2"]}
    taxonomy = {"root": "IT", "edges": edges, "names": {"t1": "Twin", "t2": "Twin"}}
    policy, scoring = Policy({"taxonomy": taxonomy, "thresholds": 0.6}), overview.scoring
    scoring.send(scored("a", t1=1), scored("b", t2=1), policy=policy)
    scoring.send(label("a", "t2"), label("b", "t1"), policy=policy)
    overview.catch_up()
    period, twin = overview.ledger.periods["1h"], ("Desk", "Twin")
    found = Totals(overview.ledger.index, period).confusions("default", (), 10)
    assert found == [(twin, twin, 1, (), "t1", "t2"), (twin, twin, 1, (), "t2", "t1")]
    [mistake] = overview.ledger.mistakes(period, ConfusionKey("default", twin, twin, "t2", "t1"), 9)
    assert mistake.id == "b"


def test_a_damaged_record_is_told_and_one_that_cannot_be_judged_yet_changes_nothing(overview):
    scoring, now = overview.scoring, overview.scoring.now
    scoring.send(scored("a", Web=1))
    good = now, pack(scoring.ledger[0][1])
    unknown = good[1].replace(POLICY.id.encode(), b"0" * len(POLICY.id))
    for value, error in ((b"TXL\x02", NewerLedgerError), (unknown, UnknownPolicyError)):
        with pytest.raises(error):
            overview.take(good, (now, value))
        assert (overview.rows(), overview.ledger.backlog_size()) == (0, 2)
        with overview.ledger.index.transaction() as database:
            overview.ledger.forget(database, "ledger")
    overview.take((now - 5, b"not a record"), good)
    assert overview.ledger.extent()[1:3] == (now, now - 5)
    assert overview.ledger.state("a").decisions


def test_only_records_that_kafka_deleted_unread_make_a_gap(overview):
    ledger, now = overview.ledger, overview.scoring.now

    def expire(first):
        with ledger.index.transaction() as database:
            database.execute("REPLACE INTO offsets VALUES ('ledger', 0, 'id', 10)")
            ledger.expire(database, "ledger", {0: first, 1: 0})
        return ledger.extent().whole_since

    assert [expire(5), expire(11)] == [0, 0]
    assert expire(12) > now
    overview.scoring.send(scored("a", Web=1))
    overview.catch_up()
    assert ledger.extent().whole_since == now
