"""What a browser's words must never hold."""

import re

from taxoroute.console.details import DETAILS_FOLLOW
from taxoroute.console.problems import for_browser


def browser_words(problem):
    words = for_browser(problem).replace(DETAILS_FOLLOW, "")
    assert not re.search(r"--[a-z]|`|[Rr]epeat with", words), words
    return words
