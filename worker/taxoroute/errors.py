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


class ServiceError(TaxorouteError):
    """A fault of Kafka or a registry. What follows the first colon is for whoever runs them."""

    @property
    def problem(self) -> Problem:
        found = super().problem
        found.gist = found.gist or found.cause.partition(": ")[0]
        return found


class PolicyError(TaxorouteError, ValueError):
    """A policy that is refused."""
