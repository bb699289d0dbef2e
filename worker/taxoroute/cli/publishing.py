"""The one way in which commands put a policy in force: show the plan, then apply it."""

from taxoroute.cli.views import publication
from taxoroute.cli.views.text import say
from taxoroute.errors import TaxorouteError
from taxoroute.publishing.plan import Plan, Risk
from taxoroute.publishing.publication import Ending, apply
from taxoroute.settings.sources import login_name


class OvertakenError(TaxorouteError):
    """Another publisher came first."""


def accepted_risks(*, topic_change: bool = False, unrouted: bool = False) -> list[Risk]:
    flags = {Risk.TOPIC_CHANGE: topic_change, Risk.UNROUTED: unrouted}
    return [risk for risk, given in flags.items() if given]


def carry_out(
    plan: Plan,
    *,
    author: str | None = None,
    note: str = "",
    dry_run: bool = False,
    if_overtaken: str = "See `taxoroute policy history`, and repeat this if you still want it",
) -> None:
    """A refusal raises `TaxorouteError` before anything is written, also in a dry run."""
    publication.show_plan(plan)
    if plan.refusals:
        raise TaxorouteError(publication.refusal_text(plan))
    if dry_run:
        say(["Dry run: nothing was published."])
        return
    applied = apply(plan, author=login_name() if author is None else author, note=note)
    say(publication.applied_lines(plan, applied))
    if applied.ending == Ending.OVERTAKEN:
        raise OvertakenError(publication.overtaken_text(plan, applied, if_overtaken))
