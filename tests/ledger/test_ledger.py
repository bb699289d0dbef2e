from contextlib import suppress
from zlib import crc32

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from taxoroute.ledger import LabelEntry, LedgerError, NewerLedgerError, unpack
from taxoroute.ledger.packing import MAX_RECORD_BYTES
from tests.scorer.books import POLICY
from tests.support.messages import label, ledger_values, scored

[(_, DECISIONS)] = ledger_values(
    [scored("a", Web=0.75), scored(7, Printer=0.5)], [1000, -1], POLICY
)
[(_, LABELS)] = ledger_values(
    [label("a", "Web"), label(7, None, source="complaint")], [5, 6], POLICY
)


def test_decisions_keep_their_source_position_place_and_confidence():
    record = unpack(DECISIONS)
    assert (record.policy, record.topic, record.model) == (POLICY.id, "outputs", "default")
    assert record.ids == ["a", "7"]
    web = POLICY.names.find("Web")
    assert record.rows.tolist() == [(1000, 0, 1000, web, 0.75), (-1, 0, -1, 0, 1)]


def test_labels_keep_their_class_source_and_order():
    assert unpack(LABELS).labels == [
        LabelEntry("a", "Web", False, (5, 0, 5)),
        LabelEntry("7", None, True, (6, 0, 6)),
    ]


def test_an_ids_decisions_and_labels_share_the_partition_of_its_crc():
    ids = [f"tícket-{number}" for number in range(100)]
    outputs = [scored(id_, model, Web=1) for id_ in ids for model in ("default", "mine")]
    homes = []
    for partition, value in ledger_values(outputs, range(200), POLICY, partitions=7):
        homes += [(id_, unpack(value).model, partition) for id_ in unpack(value).ids]
    for partition, value in ledger_values(
        [label(i, "Web") for i in ids], range(100), POLICY, partitions=7
    ):
        assert unpack(value).partitions == 7
        homes += [(each.id, "label", partition) for each in unpack(value).labels]
    kinds = ("default", "mine", "label")
    assert sorted(homes) == sorted((i, kind, crc32(i.encode()) % 7) for i in ids for kind in kinds)


def test_a_large_batch_is_split_in_order_into_records_that_fit():
    ids = [f"{number}{'語' * 1000 * (number < 300)}" for number in range(1000)]
    values = [
        value for _, value in ledger_values([scored(i, Web=1) for i in ids], range(1000), POLICY)
    ]
    assert max(map(len, values)) <= MAX_RECORD_BYTES
    assert [id_ for value in values for id_ in unpack(value).ids] == ids


def test_a_newer_format_is_refused_with_the_remedy():
    with pytest.raises(NewerLedgerError, match=r"format 2.*upgrade"):
        unpack(b"TXL\x02" + DECISIONS[4:])


@pytest.mark.parametrize("value", [None, b"", b"TXL", b'{"id": 1}', DECISIONS[:-1], LABELS + b"x"])
def test_other_bytes_are_refused(value):
    with pytest.raises(LedgerError, match="ledger record"):
        unpack(value)


@settings(max_examples=500)
@given(st.sampled_from([DECISIONS, LABELS]), st.integers(0, 120), st.integers(0, 200), st.binary())
def test_arbitrary_bytes_give_a_whole_record_or_a_ledger_error(valid, start, length, noise):
    with suppress(LedgerError, NewerLedgerError):
        record = unpack(valid[:start] + noise + valid[start + length :])
        assert record.partitions >= 1
        if hasattr(record, "ids"):
            assert len(record.rows) == len(record.ids)
