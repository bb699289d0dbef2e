"""Ids that only shadow models answered, and that therefore reached no topic."""

from random import Random

from taxoroute.figures.windows import DAY, HOUR, MINUTE, SECOND, WINDOWS
from taxoroute.inquiry.mistakes.report import report
from taxoroute.ledger import LabelEntry, LabelRecord, Move
from taxoroute.policy import Policy
from tests.figures.readers import WHOLE, count
from tests.scorer.books import DOCUMENT, POLICY
from tests.support.messages import label, scored
from tests.support.waiting import wait_until_equal

CANARY = Policy(DOCUMENT | {"models": {"v2": {}}})
ALL_SHADOW = Policy(DOCUMENT | {"shadow": True})


def unrouted(scoring):
    return [scoring.counts(window, "v2").unrouted for window in WINDOWS]


def test_an_id_counts_once_the_live_model_has_had_a_minute_and_leaves_with_each_window(scoring):
    scoring.send(scored("a", "v2", Web=1), scored("a", "v2", Web=1))
    assert unrouted(scoring) == [0, 0, 0]
    for pause, expected in [(MINUTE, [1, 1, 1]), (HOUR, [0, 1, 1]), (DAY, [0, 0, 1])]:
        scoring.wait(pause)
        assert unrouted(scoring) == expected
    scoring.wait(30 * DAY)
    assert scoring.totals() == []


def test_a_shadow_model_that_answers_just_before_or_after_the_live_one_never_counts(scoring):
    scoring.wait(MINUTE - SECOND)  # The windows step between the two answers.
    scoring.send(scored("before", "v2", Web=1))
    scoring.send(scored("after", Web=1))
    scoring.wait(5 * SECOND)
    assert unrouted(scoring) == [0, 0, 0]
    scoring.send(scored("before", "undeclared", Web=1), scored("after", "v2", Web=1))
    scoring.wait(10 * MINUTE)
    assert unrouted(scoring) == [0, 0, 0]


def test_a_policy_that_is_shadow_as_a_whole_counts_nothing(scoring):
    scoring.send(scored("a", "v2", Web=1), scored("b", Web=1), policy=ALL_SHADOW)
    scoring.wait(10 * MINUTE)
    assert unrouted(scoring) == [0, 0, 0]


def test_an_id_that_is_sent_again_and_routed_stops_counting(scoring):
    scoring.send(scored("a", "v2", Web=1), scored("b", "v2", Web=1))
    scoring.wait(10 * MINUTE)
    scoring.send(scored("a", "v2", Web=1), stamps=[-1], policy=CANARY)
    assert unrouted(scoring) == [1, 1, 1]


def test_an_id_that_a_person_has_delivered_stops_counting_but_not_one_with_a_complaint(scoring):
    scoring.send(scored("a", "v2", Web=1), scored("b", "v2", Web=1))
    scoring.wait(10 * MINUTE)
    moves = {"a": Move(["IT"], 1, None, None), "b": None}
    entries = [LabelEntry(id_, "Web", True, (0, 0, 0), move) for id_, move in moves.items()]
    scoring.ledger.append((scoring.now, LabelRecord(POLICY.id, "reassignments", 1, entries)))
    scoring.send(scored("c", Web=1))
    assert unrouted(scoring) == [1, 1, 1]


def test_a_move_is_charged_to_shadow_answers_only_if_the_ticket_had_been_delivered(scoring):
    scoring.send(scored("lost", "v2", Web=1), scored("sent", "v2", Web=1), scored("sent", Web=1))
    scoring.wait(10 * MINUTE)
    move = Move(["IT"], 1, None, None)
    entries = [LabelEntry(id_, "Printer", True, (0, 0, 0), move) for id_ in ("lost", "sent")]
    scoring.ledger.append((scoring.now, LabelRecord(POLICY.id, "reassignments", 1, entries)))
    scoring.send(scored("c", Web=1))
    assert [scoring.counts(model=each).complaints.total() for each in ("default", "v2")] == [1, 1]
    assert "lost" not in str(report(count(scoring), WHOLE, POLICY, 100)["complaints"])
    scoring.wait(30 * DAY)
    assert scoring.totals() == []


def test_the_count_is_exact_through_labels_crashes_and_rebuilds(scoring):
    random, shadowed, routed = Random(0), set(), set()
    for _ in range(150):
        id_, model = random.randrange(60), random.choice(["default", "v2", "v2", "v2"])
        policy = random.choice([POLICY, POLICY, CANARY])
        (shadowed if (model, policy) == ("v2", POLICY) else routed).add(id_)
        scoring.send(scored(id_, model, Web=1), stamps=[random.randrange(9)], policy=policy)
        scoring.send(label(random.randrange(60), "Web"))
        scoring.now += random.choice([0, SECOND, MINUTE])
        random.choices([scoring.tend, scoring.crash, list], [8, 1, 8])[0]()
    scoring.wait(2 * MINUTE)
    assert unrouted(scoring)[1:] == [len(shadowed - routed)] * 2 != [0, 0]
    totals = scoring.totals()
    scoring.rebuild()
    assert scoring.totals() == totals


def test_on_the_broker_a_stopped_canarys_tickets_are_counted(system):
    system.install(DOCUMENT, partitions=1)
    worker = system.start_worker(label_wait="1s")
    assert [each.value for each in worker.metrics().named("unrouted", model="v2")] == [0, 0, 0]
    answers = [scored(number, "v2", Web=1) for number in range(10)]
    system.produce("model-outputs", answers + [scored(number, Web=1) for number in range(7)])
    wait_until_equal(lambda: worker.metrics().sum("decided", window="all"), 17)
    wait_until_equal(lambda: worker.metrics().sum("unrouted", window="1h", model="v2"), 3)
