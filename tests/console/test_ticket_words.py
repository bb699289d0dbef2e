"""Why a ticket went where it did, in plain words."""

import pytest

from taxoroute.console.pages.ticket_words import compared, reasons_text
from taxoroute.tickets.reasons import Reasons


@pytest.mark.parametrize(
    ("share", "threshold", "texts"),
    [
        (0.634, 0.6, ("63%", "60%")),
        (0.5996, 0.6, ("59.96%", "60%")),
        (0.8731, 0.873, ("87.3%", "87.3%")),
        (0.004, 0.6, ("0.4%", "60%")),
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
    reasons = Reasons(0.6, "climb", max_depth, [untaken | {"taken": False}])
    said = reasons_text(["IT", "Software"], 0.95, reasons)
    assert said.startswith("The model was 95% sure of Software, and 60% is enough.")
    assert said.endswith(ending)
