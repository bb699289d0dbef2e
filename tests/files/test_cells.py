"""A row of plain numbers is read at once, and gives what its cells give one by one."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from taxoroute.files.cells import number, plain_numbers

CELLS = st.floats().map(repr) | st.integers().map(str) | st.text("01.,e-+% []\t", max_size=7)


@given(st.lists(CELLS, min_size=1, max_size=3))
@example(["0,45"])
@example(["1,2", ""])
@example(["1e-0005", " 1"])
@example([""])
@example(["1e999"])
def test_the_fast_path_only_accepts(cells):
    assert plain_numbers(cells) in (None, list(map(number, cells)))


def test_numbers_as_pandas_writes_them_take_the_fast_path():
    assert plain_numbers(["0.25", "1e-05", "-3", "0.0"]) == [0.25, 1e-5, -3, 0]


@pytest.mark.parametrize("code", ["12e456", "12e4567", "12e-4567", "1e99999999%"])
def test_a_code_that_no_double_holds_is_no_number(code):
    assert (number(code), plain_numbers([code])) == (None, None)
