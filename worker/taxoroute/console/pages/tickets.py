"""One ticket: where it went and why, its label, and its moves."""

from typing import Any

from flask import Blueprint, request

from taxoroute.console.pages.access import needs, policy, workspace
from taxoroute.console.pages.frame import render
from taxoroute.console.pages.overview_choices import has_figures, reader_times
from taxoroute.console.pages.ticket_rights import may_read, must_stay_blind, queued
from taxoroute.console.pages.ticket_views import content_of
from taxoroute.console.pages.ticket_words import compared, reasons_text
from taxoroute.console.problems import as_clause
from taxoroute.console.review.content import Content
from taxoroute.console.review.tickets import QueuedTicket
from taxoroute.console.users import Role
from taxoroute.errors import TaxorouteError
from taxoroute.hierarchy import ROOT
from taxoroute.messages.reassignments import read_routed
from taxoroute.messages.rejects import BadMessageError
from taxoroute.prose import duration
from taxoroute.registry import RegistryError
from taxoroute.tickets.account import TicketAccount

blueprint = Blueprint("tickets", __name__)


@blueprint.get("/tickets")
@needs(Role.VIEWER)
def ticket() -> str:
    """What has to be read from Kafka comes only with `full`, which the page's script asks for."""
    space, wanted = workspace(), request.args.get("id", "")
    account = space.lookup.account(wanted) if has_figures() else None
    wanted = account.id if account else wanted
    is_blind = account is not None and must_stay_blind(wanted, account)
    return render(
        "ticket.html",
        wanted=wanted,
        is_blind=is_blind,
        refused=space.queues.last_refusal(wanted),
        in_queues={
            each.queue: sum(n.messages for n in space.queues.tally(each.queue, wanted).values())
            for each in (queued(wanted) if has_figures() else ())
        },
        backlog=space.overview.backlog,
        has_figures=has_figures(),
        has_policy=bool(space.config.current),
        open_in=[
            each.queue
            for each in (queued(wanted) if has_figures() else ())
            if not space.queues.settlement(each)
        ],
        horizon=duration(space.overview.ledger.lifetimes.horizon),
        times=reader_times(),
        **(_shown(account) if account and not is_blind else {"account": None}),
    )


def _shown(account: TicketAccount) -> dict[str, Any]:
    is_full, is_readable = "full" in request.args, may_read(account)
    values = {
        "account": account,
        "is_full": is_full,
        "is_readable": is_readable,
        "label_path": _label_path(account),
        "compared": compared,
    }
    if is_full and (decision := account.deciding):
        values["reasons"] = reasons = workspace().lookup.reasons(account.id, decision.held)
        values["reasons_text"] = reasons_text(decision.path, decision.held.confidence, reasons)
    if is_full and is_readable:
        values["content"], values["unreadable"] = _content(account)
    return values


def _label_path(account: TicketAccount) -> list[str] | None:
    """None unless the label names a node of today's tree."""
    name = account.label and account.label.name
    truth = policy().judge.vocabulary.truth(name) if name else None
    return policy().tree.path(truth.node) if truth and truth.node != ROOT else None


def _content(account: TicketAccount) -> tuple[Content | None, str | None]:
    """The content, or else why there is none."""
    try:
        at_hand = max(queued(account.id), key=lambda each: each.arrived, default=None)
        if at_hand is None:
            key, value, headers = workspace().lookup.routed(account)
            at_hand = QueuedTicket("triage", account.id, 0, "", key, read_routed(value, headers))
        return content_of(at_hand, blind=False), None
    except (BadMessageError, RegistryError, TaxorouteError) as error:
        return None, str(error) if isinstance(error, BadMessageError) else as_clause(error)
