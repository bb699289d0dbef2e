import pytest

from taxoroute.prose import percent, stated_percent


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (None, "–"),
        (0, "0.0%"),
        (1 / 5000, "<0.1%"),
        (0.05, "5.0%"),
        (0.9995, ">99.9%"),
        (0.9999, ">99.9%"),
        (1, "100.0%"),
    ],
)
def test_a_share_is_never_rounded_to_none_or_all(share, text):
    assert percent(share) == text


def test_a_budget_keeps_the_digits_that_it_was_given():
    assert list(map(stated_percent, (0.07, 0.0001, 0.1225))) == ["7%", "0.01%", "12.25%"]
