"""Why a ticket went where it did, in plain words."""

import pytest

from taxoroute.console.stories import compared, reason


@pytest.mark.parametrize(
    ("share", "threshold", "texts"),
    [
        (0.634, 0.6, ("63%", "60%")),
        (0.5996, 0.6, ("59.96%", "60%")),
        (0.8731, 0.873, ("87.3%", "87.3%")),
        (0.9997, 0.6, ("99.97%", "60%")),
        (1, 2, ("100%", "never")),
    ],
)
def test_a_share_is_never_rounded_to_the_other_side_of_its_threshold(share, threshold, texts):
    assert compared(share, threshold) == texts


@pytest.mark.parametrize(
    ("step", "max_depth", "ending"),
    [
        ((0.4, 0.6), None, "the best guess was Web, but it was only 40% sure, and that takes 60%."),
        ((0.9, 2), None, "at 90%, but the policy sends nothing there."),
        ((0.9, 0.6), 1, "The policy lets it go no more than 1 level deep."),
        ((0.9, 0.6), None, "at 90%, which the policy's rule “climb” passed over."),
        ((0, 0.6), None, "The model named no place beneath it."),
    ],
)
def test_the_reason_names_what_stopped_a_ticket(step, max_depth, ending):
    sure, needed = step
    untaken = {"node": "Web", "confidence": sure, "threshold": needed, "clears": sure >= needed}
    found = {"path": ["IT", "Software"], "threshold": 0.6, "rule": "climb", "max_depth": max_depth}
    said = reason(found | {"steps": [untaken | {"taken": False}]}, 0.95)
    assert said.startswith("The model was 95% sure of Software, and 60% is enough.")
    assert said.endswith(ending)
