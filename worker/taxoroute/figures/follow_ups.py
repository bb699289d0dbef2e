"""One label judges each of an id's decisions, but it is evidence only once."""

from collections.abc import Sequence

FOLLOWED, FOLLOWED_ELSEWHERE = "followed", "followed_elsewhere"
"""Counted beside the outcomes: the model routed the id again, to that department or to others."""


def followed(routed: Sequence[tuple[str, str] | None]) -> list[str | None]:
    """For an id's decisions, oldest first. Each is a model and a department, or None for triage.

    The earlier of two is marked, so that no mark changes when a decision expires.
    """

    def mark(own: tuple[str, str] | None, later: Sequence[tuple[str, str] | None]) -> str | None:
        if not (own and any(each and each[0] == own[0] for each in later)):
            return None
        return FOLLOWED if own in later else FOLLOWED_ELSEWHERE

    return [mark(own, routed[at + 1 :]) for at, own in enumerate(routed)]
