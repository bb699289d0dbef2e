"""One id that is sent over and over."""

from random import Random

from taxoroute.figures.states import StoredState
from taxoroute.figures.windows import HOUR
from taxoroute.ledger.join import MOST_DECISIONS, JoinState
from tests.scorer.books import fresh_scoring
from tests.support.messages import label, scored


def count_calls(monkeypatch, name, owner=JoinState):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or original(*given))
    return calls


def test_the_copies_in_a_record_are_joined_once_and_the_newest_counts(scoring, monkeypatch):
    joins = count_calls(monkeypatch, "alive_at")
    first_labels = count_calls(monkeypatch, "is_unlabelled", StoredState)
    stamps = [*range(500), 9999, *range(500)]
    decided = [scored("a", Web=1 if stamp == 9999 else 0.7) for stamp in stamps]
    labels = [label("a", "Web" if stamp == 9999 else "Network") for stamp in stamps]
    for messages in (decided, labels, decided):
        scoring.send(*messages, stamps=stamps)
    assert (len(first_labels), len(joins)) == (1, 1)
    assert (scoring.counts().decided.total(), scoring.outcomes()) == (1, {"correct": 1})
    assert scoring.counts().ratios()["expected_error"] == (0, 1)


def test_an_id_keeps_only_its_newest_models_however_many_answer(scoring, monkeypatch):
    joins = count_calls(monkeypatch, "alive_at")
    scoring.send(label("a", "Web"))
    scoring.send(*(scored("a", f"model {number}", Web=1) for number in range(1000)))
    scoring.send(*(scored("a", f"late {n}", Printer=1) for n in range(1000)), stamps=[0] * 1000)
    assert len(joins) <= 1 + 2 * MOST_DECISIONS
    assert scoring.outcomes(model="(other)") == {"correct": MOST_DECISIONS}
    assert scoring.counts(model="(other)").decided.total() == MOST_DECISIONS


def test_a_record_of_repeats_gives_what_its_rows_give_one_by_one(scoring):
    random = Random(0)
    outputs = [
        scored(random.choice("ab"), f"m{random.randrange(50)}", **{node: 1})
        for node in random.choices(["Web", "Printer", "Network"], k=300)
    ]
    labels = [
        label(random.choice("abc"), name, source=random.choice(["audit", "agent", "", "complaint"]))
        for name in random.choices(["Web", "Printer", None], k=30)
    ]
    with fresh_scoring() as one_by_one:
        for messages in (outputs, labels):
            stamps = random.sample(range(len(messages)), len(messages))
            scoring.send(*messages, stamps=stamps)
            for message, stamp in zip(messages, stamps, strict=True):
                one_by_one.send(message, stamps=[stamp])
        assert scoring.totals() == one_by_one.totals()


def test_repeats_are_counted_apart_where_they_went_to_another_department(scoring):
    scoring.send(*(scored(id_, Web=1) for id_ in "aaab"), scored("b", Printer=1))
    scoring.send(scored("a", Database=1), scored("a", "v2", Printer=1), scored("c", Web=1))
    assert scoring.counts("1h").repeated == {"same": 3, "other": 1}
    assert scoring.counts(model="v2").repeated == {"same": 0, "other": 0}
    scoring.wait(2 * HOUR)
    scoring.rebuild()
    assert scoring.counts("1h").repeated == {"same": 0, "other": 0}
    assert scoring.counts("24h").repeated == {"same": 3, "other": 1}
