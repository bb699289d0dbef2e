"""Telling two classes that have changed places from two that were always confused."""

import pytest

from taxoroute.tuning.learning.forgetting import swapped_nodes

RIGHT, CROSSED = [(1, 1), (2, 2)] * 3, [(1, 2), (2, 1), (1, 2)]


@pytest.mark.parametrize(
    ("tops_and_truths", "changes"),
    [
        (RIGHT + CROSSED, {1: 6, 2: 6}),
        (RIGHT + CROSSED[:2], {}),
        (RIGHT + [(1, 2)] * 50, {}),
        (CROSSED[:1] + RIGHT + CROSSED, {}),
        (CROSSED * 5, {}),
    ],
    ids=["swapped", "too few", "one way", "confused before", "never right"],
)
def test_only_a_new_crossing_in_both_ways_is_a_swap(tops_and_truths, changes):
    assert swapped_nodes((at, *each) for at, each in enumerate(tops_and_truths)) == changes
