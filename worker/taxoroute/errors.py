"""Errors meant for people: each names the place, the cause and the remedy."""

from taxoroute.problems import Problem


class TaxorouteError(Exception):
    """A fault that the user can mend. Commands print it without a traceback and exit 1.

    It takes a `Problem`, or plain words that suit any front end.
    """

    @property
    def problem(self) -> Problem:
        given = self.args[0] if self.args else None
        return given if isinstance(given, Problem) else Problem(str(self))


class PolicyError(TaxorouteError, ValueError):
    """A policy that is refused."""
