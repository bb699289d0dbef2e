"""`mistakes` without a broker, on the ledger that a scorer has read, and on that scorer's clock."""

import re
from collections import Counter
from random import Random

import pytest

from taxoroute.cli.views.mistakes import describe
from taxoroute.errors import TaxorouteError
from taxoroute.evaluation.examples import MOST_EXAMPLES
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.figures.keys import ConfusionKey, NodeKey
from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.windows import DAY, HOUR, MINUTE, SECOND, WINDOWS
from taxoroute.inquiry.mistakes import groups, period_totals
from taxoroute.inquiry.mistakes.period_totals import NOW
from taxoroute.inquiry.mistakes.report import omission, report
from taxoroute.ledger.join import Lifetimes
from taxoroute.ledger.reader import Extent
from taxoroute.policy import Policy
from taxoroute.traffic import ledger_join, pairing
from tests.figures.readers import WHOLE, count
from tests.scorer.books import DOCUMENT, LIFETIMES, POLICY, fresh_scoring, search
from tests.scorer.tree_edits import history
from tests.support.messages import label, scored


@pytest.fixture
def scoring():
    with fresh_scoring() as scoring:
        yield scoring


def found(scoring, *arguments, extent=WHOLE, most=1000, **options):
    data = report(count(scoring, *arguments, **options), extent, POLICY, most)
    return {"node": options.get("node"), "model": options.get("model")} | data


def tickets(scoring, prefix, number, decided, true, policy=POLICY, **more):
    """`decided` None is triage."""
    ids = [f"{prefix}{each}" for each in range(number)]
    scores = {decided: 1} if decided else {"Web": 0.5, "Printer": 0.5}
    scoring.send(*(scored(id_, **scores) for id_ in ids), policy=policy)
    scoring.send(*(label(id_, true, **more) for id_ in ids), policy=policy)


def rows(data, name):
    keys = ("decided", "label", "count", "before")
    return [tuple(row[key] for key in keys if key in row) for row in data[name]]


def by_paths(data):
    """The confusions as the scorer names them."""

    def side(row, role):
        return tuple(row[f"{role}_path"][1:]) if row[f"{role}_path"] else row[role]

    found = (((side(r, "decided"), side(r, "label")), r["count"]) for r in data["confusions"])
    return sorted(found, key=str)


def random_traffic(scoring, random, lifetimes):
    """Few ids, which are decided again, corrected and withdrawn while the tree is edited."""
    more = {key: DOCUMENT[key] for key in ("input", "models", "out_of_scope")}
    policies = [Policy(version.document() | more) for version in history(random, edits=2)]
    scoring.publish(*policies)
    names = [name for each in policies for name in each.names.exact]
    pauses = [0, 1, SECOND, MINUTE - 1, 29 * MINUTE, 59 * MINUTE, HOUR, 23 * HOUR]
    for step in range(36):
        policy = policies[step // 12]
        leaves = [policy.tree.name(place) for place in policy.tree.is_leaf.nonzero()[0]]
        ids = random.choices("abcdefghijkl", k=4)
        if random.random() < 0.5:
            models = random.choices(["default", "default", "v2", "new", "newer"], k=4)
            scores = [dict.fromkeys(random.sample(leaves, n), 1 / n) for n in (1, 1, 1, 2)]
            batch = [scored(*each, **s) for *each, s in zip(ids, models, scores, strict=True)]
        else:
            sent = random.choices([*names, *["other", "Toaster", None] * 3], k=4)
            sources = random.choices(["audit", "complaint"], [3, 1], k=4)
            batch = [label(*each, source=s) for *each, s in zip(ids, sent, sources, strict=True)]
        scoring.send(*batch, stamps=[step + random.randrange(9) for _ in batch], policy=policy)
        longest = len(pauses) if step % 6 == 0 else 5
        scoring.now += min(random.choice(pauses[:longest]), lifetimes.horizon // 3)


@pytest.mark.parametrize("seed", range(4))
def test_ids_that_are_counted_together_give_the_report_of_those_joined_one_by_one(
    scoring, monkeypatch, seed
):
    random, leaves = Random(seed), ["Web", "Printer"]
    for step in range(14):
        ids = [f"t{random.randrange(40 * step, 40 * step + 160)}" for _ in range(30)]
        scores = random.choices([{"Web": 1}, {"Web": 0.5, "Printer": 0.5}], k=30)
        models = random.choices(["default", "v2", "new"], [8, 2, step % 5 == 0], k=30)
        scoring.send(*(scored(*e, **s) for *e, s in zip(ids, models, scores, strict=True)))
        scoring.now += random.choice([0, MINUTE, 5 * HOUR])
        late = [f"t{random.randrange(40 * step + 200)}" for _ in range(8)]
        names = random.choices([*leaves, "Toaster", None], [5, 5, 3, 1], k=30)
        scoring.send(*map(label, ids[:20] + late, names))
        scoring.now += random.choice([0, MINUTE, 5 * HOUR])
    asked = [{}, {"node": "Web"}, {"model": "v2"}, {"lifetimes": Lifetimes(20 * HOUR, HOUR)}]
    together = [found(scoring, DAY, **each) for each in asked]
    assert together[0]["confusions"][0]["count"] > MOST_EXAMPLES
    monkeypatch.setattr(pairing, "_pair", lambda rows, _: rows["label"].fill(pairing.UNUSUAL))
    assert together == [found(scoring, DAY, **each) for each in asked]


def test_the_counts_are_the_scorers_in_every_window(monkeypatch):
    monkeypatch.setattr(groups, "_MOST_CASES", 9)
    monkeypatch.setattr(ledger_join, "_HELD", 7)
    monkeypatch.setattr(ledger_join, "_PER_ROW", 2)
    choices = [LIFETIMES, Lifetimes(DAY + HOUR, HOUR), Lifetimes(90 * MINUTE, 10 * MINUTE)]
    seen = Counter()
    for seed in range(24):
        lifetimes = choices[seed % 3]
        with fresh_scoring(lifetimes) as scoring:
            random_traffic(scoring, Random(seed), lifetimes)
            totals = scoring.totals()
        summary = TotalsSummary(totals)
        for number, (window, length) in enumerate(WINDOWS.items()):
            counts = count(scoring, length or 99 * DAY, lifetimes=lifetimes)
            for series in ("default", "v2", "(other)"):
                ours, theirs = (
                    counts.summaries()[0].counts[NOW, series].tally,
                    summary.counts[window, series].tally,
                )
                assert (ours.decided, ours.scored) == (theirs.decided, theirs.scored), seed
            data, at_nodes, listed = report(counts, WHOLE, POLICY, 1000), Counter(), Counter()
            pairs = Counter()
            for key, sums in totals:
                if isinstance(key, ConfusionKey):
                    pairs[key.decided, key.label] += sums[number]
                if isinstance(key, NodeKey) and key.outcome in WRONG:
                    at_nodes[key.path[-1]] += sums[number]
            for row in data["confusions"]:
                listed[row["decided_path"][-1]] += row["count"]
            assert listed == at_nodes, seed
            assert by_paths(data) == sorted((+pairs).items(), key=str), seed
            in_window = [each for (name, _), each in summary.counts.items() if name == window]
            complaints = sum(each.complaints.total() for each in in_window)
            assert data["complained"] == sum(r["count"] for r in data["complaints"]) == complaints
            seen.update({(window, key): data[key] for key in ("wrong", "complained", "unknown")})
        assert (data["unknown"], data["unmatched"]) == (
            summary.labels["unknown"],
            summary.labels["waiting"],
        )
    assert len(seen) == 9
    assert min(seen.values()) >= 3, seen


def test_each_list_has_its_own_kind_of_ticket(scoring):
    tickets(scoring, "right", 5, "Web", "Web")
    tickets(scoring, "swap", 4, "Network", "Web")
    tickets(scoring, "spelt", 1, "Network", " software > web")
    tickets(scoring, "foreign", 2, "Web", "Other")
    tickets(scoring, "new", 3, "Web", "Toaster")
    tickets(scoring, "unsure", 2, None, "Printer")
    tickets(scoring, "moved", 9, "Web", "Database", source="complaint")
    scoring.send(label("stray", "Web"))
    scoring.wait(MINUTE)
    scoring.send(label("swap0", "Web"), label("swap1", "Network"), label("swap2", None))

    data = found(scoring)
    assert rows(data, "confusions") == [("Network", "Web", 3, 0), ("Web", "other", 2, 0)]
    assert data["confusions"][0]["examples"] == ["swap0", "swap3", "spelt0"]
    assert [row["label_path"] for row in data["confusions"]] == [["IT", "Software", "Web"], None]
    assert rows(data, "unknown_labels") == [("Toaster", 3, 0)]
    assert rows(data, "triage") == [("Printer", 2, 0)]
    assert rows(data, "complaints") == [("Web", "Database", 9, 0)]
    assert [data[key] for key in ("decided", "triaged", "labelled", "wrong")] == [26, 2, 13, 5]
    assert (data["routed_error"], data["cautions"]) == (5 / 11, [])
    assert data["examples"] == {"triaged": ["unsure1", "unsure0"], "unmatched": ["stray"]}

    cut = found(scoring, most=1)
    assert (len(cut["confusions"]), cut["left_out"]["confusions"]) == (1, 1)
    assert "and 1 more, which a larger --top shows" in "\n".join(describe(cut))


def test_growth_is_of_the_share_of_labels_and_beyond_chance(scoring):
    for period, (right, steady, rising, rare) in enumerate([(90, 8, 2, 0), (326, 32, 40, 2)]):
        scoring.wait(DAY)
        tickets(scoring, f"a{period}-", right, "Web", "Web")
        tickets(scoring, f"b{period}-", steady, "Web", "Database")
        tickets(scoring, f"c{period}-", rising, "Network", "Printer")
        if rare:
            tickets(scoring, "d", rare, "Printer", "Web")
    data = found(scoring)
    assert rows(data, "confusions")[1] == ("Web", "Database", 32, 8)
    assert rows(data, "grown") == [("Network", "Printer", 40, 2)]
    assert (data["before"]["labelled"], data["before"]["complete"]) == (100, True)


def test_a_late_label_brings_an_old_decision_into_the_period(scoring):
    scoring.send(scored("old", Web=1), scored("unlabelled", Web=1))
    scoring.wait(20 * DAY)
    scoring.send(label("old", "Network"))
    data = found(scoring, HOUR)
    assert (data["decided"], rows(data, "confusions")) == (0, [("Web", "Network", 1, 0)])


def test_a_period_under_an_hour_is_exact(scoring):
    tickets(scoring, "early", 1, "Web", "Network")
    scoring.wait(15 * SECOND)
    tickets(scoring, "late", 2, "Web", "Network")
    assert rows(found(scoring, 10 * SECOND), "confusions") == [("Web", "Network", 2, 1)]


def test_a_node_is_followed_through_a_change_of_name(scoring):
    edges = {"IT": ["Devices", "Software"], "Devices": ["Network", "Printer"]}
    taxonomy = {"root": "IT", "edges": edges | {"Software": ["Database", "Web"]}}
    renamed = Policy(DOCUMENT | {"taxonomy": taxonomy, "aliases": {"Hardware": "Devices"}})
    tickets(scoring, "before", 2, "Network", "Web")
    tickets(scoring, "away", 4, "Web", "Printer")
    tickets(scoring, "other", 5, "Web", "Database")
    tickets(scoring, "unsure", 1, None, "Printer")
    tickets(scoring, "not ours", 1, None, "Web")
    scoring.wait(MINUTE)
    tickets(scoring, "after", 1, "Network", "Web", renamed)
    for name in ("Devices", "hardware"):
        data = found(scoring, node=name, policy=renamed)
        assert data["decided"] == 3
        assert rows(data, "confusions") == [
            ("IT > Hardware > Network", "Web", 2, 0),
            ("IT > Devices > Network", "Web", 1, 0),
        ]
        assert data["confusions"][1]["decided_path"] == ["IT", "Devices", "Network"]
        assert rows(data, "missed") == [("Web", "Printer", 4, 0)]
        assert rows(data, "triage") == [("Printer", 1, 0)]
        assert "the taxonomy changed" in data["cautions"][0]
    with pytest.raises(TaxorouteError, match="Did you mean 'Network'"):
        found(scoring, node="Netwrk")


def test_nodes_of_one_name_stay_apart(scoring):
    taxonomy = {"root": "IT", "paths": ["A > Other", "B > Other"]}
    policy = Policy({"taxonomy": taxonomy, "thresholds": 0.6})
    tickets(scoring, "t", 1, "A > Other", "B > Other", policy)
    assert rows(found(scoring), "confusions") == [("IT > A > Other", "IT > B > Other", 1, 0)]


def test_nodes_that_had_one_name_in_turn_stay_apart_as_on_the_page(scoring):
    for department in "AB":
        taxonomy = {"root": "IT", "paths": [f"{department} > Other", "Web"]}
        policy = Policy({"taxonomy": taxonomy, "thresholds": 0.6, "out_of_scope": ["spam"]})
        tickets(scoring, f"{department}-", 2, "Other", "Web", policy)
        tickets(
            scoring, f"{department}+", 1, "Web", {"A": "SPAM", "B": " Spam"}[department], policy
        )
    data = found(scoring)
    assert rows(data, "confusions") == [
        ("IT > A > Other", "Web", 2, 0),
        ("IT > B > Other", "Web", 2, 0),
        ("Web", "spam", 2, 0),
    ]
    on_page = [(each[:2], each.decisions) for each in search([scoring]).commonest]
    assert by_paths(data) == sorted(on_page, key=str)


def test_siblings_of_one_name_stay_apart_by_their_ids_as_on_the_page(scoring):
    edges = {"IT": ["Desk", "Web"], "Desk": ["t1", "t2"]}
    taxonomy = {"root": "IT", "edges": edges, "names": {"t1": "Twin", "t2": "Twin"}}
    policy = Policy({"taxonomy": taxonomy, "thresholds": 0.6})
    tickets(scoring, "a", 3, "t1", "t2", policy)
    tickets(scoring, "b", 2, "t2", "t1", policy)
    tickets(scoring, "c", 1, "t2", "Web", policy)
    data = found(scoring)
    assert rows(data, "confusions") == [("t1", "t2", 3, 0), ("t2", "t1", 2, 0), ("t2", "Web", 1, 0)]
    assert "Desk > Twin (id t1)" in "\n".join(describe(data))
    on_page = [(e.decided_id, e.label_id, e.decisions) for e in search([scoring]).commonest]
    assert on_page == [("t1", "t2", 3), ("t2", "t1", 2), ("t2", None, 1)]


def test_the_spellings_of_a_label_that_the_tree_lacks_are_one_row(scoring):
    for name in (" TOASTER", "toaster", "Toaster"):
        tickets(scoring, name, 1, "Web", name)
        scoring.wait(SECOND)
    assert rows(found(scoring), "unknown_labels") == [("Toaster", 3, 0)]


def test_models_are_added_up_with_a_caution_or_chosen(scoring):
    answers = {"default": "Web", "v2": "Network", "new": "Network", "newer": "Printer"}
    scoring.send(*(scored("t", model, **{leaf: 1}) for model, leaf in answers.items()))
    scoring.send(label("t", "Web"))
    data = found(scoring)
    assert data["confusions"][0]["examples"] == ["t"]
    wrong = {name: each["wrong"] for name, each in data["by_model"].items()}
    assert wrong == {"default": 0, "v2": 1, "(other)": 2}
    assert "add up 3 models, and 'v2' is a shadow" in data["cautions"][0]
    for model, errors in (wrong | {"newer": 1}).items():
        assert found(scoring, model=model)["wrong"] == errors


@pytest.mark.parametrize(
    ("age", "cut", "length", "said"),
    [
        (36 * HOUR, False, DAY, ["before is not fully on the ledger.*the ledger begins at"]),
        (36 * HOUR, True, DAY, ["before is not fully on the ledger.*Kafka has deleted"]),
        (HOUR, True, DAY, ["only part of the period.*Kafka has deleted", "before is not fully"]),
        (38 * DAY, True, 20 * DAY, ["before is not fully on the ledger.*--label-horizon"]),
    ],
)
def test_a_period_that_the_ledger_lacks_is_said_to_be_short(scoring, age, cut, length, said):
    tickets(scoring, "t", 1, "Web", "Network")
    data = found(scoring, length, extent=Extent(scoring.now - age, cut, 0))
    assert not data["before"]["complete"]
    for pattern, caution in zip(said, data["cautions"], strict=True):
        assert re.search(pattern, caution)


def test_without_a_label_there_is_no_figure_and_a_reason(scoring):
    tickets(scoring, "t", 1, "Web", "Network", source="complaint")
    assert "Complaints do not count" in omission(found(scoring))
    scoring.send(label("T-0", "Network"))
    assert "1 label had an id that no decision has, such as 'T-0'" in omission(found(scoring))
    assert found(scoring)["routed_error"] is None


def test_free_text_labels_are_all_counted_in_bounded_memory(scoring, monkeypatch):
    for module in (groups, period_totals):
        monkeypatch.setattr(module, "MOST_NAMES", 20)
    tickets(scoring, "common", 100, "Web", "Toaster")
    scoring.send(*(scored(number, Web=1) for number in range(100)))
    scoring.send(*(label(number, f"text {number}") for number in range(100)))
    data = found(scoring)
    assert (data["unknown"], len(data["unknown_labels"])) == (200, 20)
    assert rows(data, "unknown_labels")[0] == ("Toaster", 100, 0)


def test_the_suggested_command_is_safe_to_paste(scoring):
    tickets(scoring, "-$(x) ", 1, "Web", "Network")
    *_, last = describe(found(scoring))
    assert last == "To see one: taxoroute explain -- '-$(x) 0'"
