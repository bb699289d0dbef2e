"""What the scorer does quickly for the usual id, against what it does for any."""

from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from taxoroute.figures.states import StoredState, decode_state, first_states
from taxoroute.ledger import DecisionRecord
from taxoroute.ledger.join import decisions_in
from taxoroute.ledger.records import DECISION_ROW
from taxoroute.policy.overrides import WINNERS
from tests.scorer.books import fresh_scoring
from tests.scorer.test_properties import IDS, LIFETIMES, PAUSES, batches


@given(
    arrays(DECISION_ROW, st.sampled_from([1, 47, 48, 200]), elements={"allow_nan": False}),
    st.text(max_size=40),
    st.integers(-1, 2**62),
    st.booleans(),
    st.none() | st.integers(1, 500),
)
def test_states_written_as_a_table_read_back_as_those_written_singly(
    rows, name, at, in_shadow, position
):
    winners = np.zeros(len(rows), WINNERS)
    winners["limits"][::2] = position or 0
    head = "policy", name * 9, 6, name, [""] * len(rows), rows.tobytes()
    record = DecisionRecord(*head, packed_overrides=position and winners.tobytes())
    chances = np.linspace(0, 1_000_000, len(rows)).astype(np.intp)
    shadow_only = (name, at) if in_shadow else None
    singly = [
        StoredState((each,), shadow_only=shadow_only)
        for each in decisions_in(record, at, chances.tolist(), is_shadow=in_shadow)
    ]
    written = first_states(record, at, chances, shadow_only, is_shadow=in_shadow)
    assert list(map(decode_state, written)) == singly
    assert singly[0].decisions[0].overrides == (position and (0, position, 0))


def history(steps, lifetimes):
    seen = []
    with fresh_scoring(lifetimes) as scoring:
        for batch, pause in steps:
            delays = scoring.send(*batch)
            seen.append((delays, scoring.totals(), scoring.aggregator.store.states(IDS)))
            seen.append(scoring.confusions())
            scoring.now += pause
    return seen


@settings(max_examples=40)
@given(
    st.lists(st.tuples(batches, st.sampled_from(PAUSES)), min_size=3, max_size=8),
    st.sampled_from(LIFETIMES),
)
def test_a_first_label_is_joined_as_any_other_would_be(steps, lifetimes):
    never = {"only_label": lambda *_: None, "is_unlabelled": lambda *_: False}
    with mock.patch.multiple(StoredState, **never):
        expected = history(steps, lifetimes)
    assert history(steps, lifetimes) == expected
