from types import SimpleNamespace

import pytest

from taxoroute.kafka.properties import gathered_fetches, small_fetches
from taxoroute.router import batches as bounds
from taxoroute.router.batches import BatchSizer
from taxoroute.settings import Settings


@pytest.fixture
def pace(monkeypatch):
    monkeypatch.setattr(bounds, "_TRANSACTION_SECONDS", 3600)
    return BatchSizer()


def transaction(pace, size):
    """The batches that one transaction takes from an endless backlog of records of this size."""
    pace.begin_transaction()
    counts = []
    while not counts or (pace.wants_more and not pace.is_full):
        counts.append(pace.request()[0])
        pace.took([bytes(size)] * counts[-1])
    return counts


def test_a_lone_record_after_a_lull_is_no_backlog(pace):
    assert transaction(pace, 100) == [1]


def test_a_lull_ends_with_one_record_which_waits_only_for_those_that_came_with_it(pace):
    assert pace.request()[0] == 1
    pace.woke(bytes(1 << 20))
    assert pace.request() == (4, 0.002)


def test_a_trickle_is_gathered_until_the_next_transaction_is_due(pace, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr(bounds, "time", clock)
    pace.took([bytes(100)] * 3)
    waits = []
    for now in (100.01, 100.02, 101):
        clock.monotonic = lambda now=now: now
        waits.append(pace.request()[1])
    assert waits == pytest.approx([0.015, 0.005, 0.002])


@pytest.mark.parametrize(
    ("size", "batch", "total"), [(100, 8000, 64_000), (1 << 20, 4, 32), (8 << 20, 1, 4)]
)
def test_batches_and_transactions_are_bounded_by_count_and_by_bytes(pace, size, batch, total):
    transaction(pace, size)
    counts = transaction(pace, size)
    assert (max(counts), sum(counts)) == (batch, total)


def test_what_has_been_sent_makes_room_in_the_same_transaction(pace):
    transaction(pace, 1 << 20)
    transaction(pace, 1 << 20)
    assert (pace.wants_more, pace.is_full) == (True, True)
    pace.sent(0.25)
    assert (pace.wants_more, pace.is_full) == (True, False)


def test_batches_are_smaller_where_records_may_grow_into_json():
    pace = BatchSizer(may_be_binary=True)
    pace.woke(bytes(1 << 20))
    assert pace.request()[0] == 2


def test_a_batch_that_is_not_full_ends_the_transaction(pace):
    transaction(pace, 100)
    pace.took([bytes(100)] * 7999)
    assert not pace.wants_more


def test_one_empty_wait_in_a_backlog_is_no_lull_but_two_are(pace):
    transaction(pace, 100)
    pace.took([bytes(100)] * 8000)
    pace.took([])
    assert (pace.wants_more, pace.idle) == (False, False)
    pace.took([])
    assert pace.idle


def test_failures_halve_a_transaction_down_to_one_record_and_commits_restore_it(pace):
    transaction(pace, 1 << 20)
    totals = []
    for outcome in [pace.failed] * 7 + [pace.committed] * 6:
        totals.append(sum(transaction(pace, 1 << 20)))
        outcome()
    assert totals == [32, 16, 8, 4, 2, 1, 1, 1, 2, 4, 8, 16, 32]


@pytest.mark.parametrize(
    ("given", "brokers", "least"),
    [
        ({}, 1, 64 << 10),
        ({}, 8, 8 << 10),
        ({"fetch.max.bytes": "4194304"}, 1, 16 << 10),
        ({"max.partition.fetch.bytes": "2000"}, 1, 1000),
        ({"fetch.message.max.bytes": "2000"}, 1, 1000),
        ({"fetch.wait.max.ms": "500"}, 1, None),
    ],
)
def test_a_broker_never_waits_for_more_than_one_partition_could_give(given, brokers, least):
    settings = Settings(kafka=given)
    fetches = gathered_fetches(settings, 35, small_fetches(settings, brokers))
    assert fetches.get("fetch.min.bytes") == least
