"""What the user may learn of a ticket outside the queues: its content, and the model's answer."""

from flask import abort

from taxoroute.console.pages.access import may_review, user, workspace
from taxoroute.console.pages.ticket_views import content_of, is_recent, own_departments
from taxoroute.console.review.tickets import QUEUES, QueuedTicket
from taxoroute.console.users import Role
from taxoroute.messages.fields import Forwarding
from taxoroute.messages.rejects import BadMessageError
from taxoroute.registry import RegistryError
from taxoroute.tickets.account import TicketAccount
from taxoroute.tickets.conditions import MetCondition
from taxoroute.tickets.reasons import policy_of

_GLIMPSE = 160


def queued(id_: str) -> list[QueuedTicket]:
    """Its records in the queues, settled or not, that the user may review."""
    if user().role < Role.REVIEWER:
        return []
    found = (workspace().queues.ticket(each, id_, own_departments(each, id_)) for each in QUEUES)
    return list(filter(None, found))


def may_read(account: TicketAccount) -> bool:
    """A ticket is of the department that it was sent to, and of the one that it was moved to."""
    decision, move = account.deciding, account.current_move
    departments = decision.path[1:2] if decision and decision.path else []
    # The ledger does not say which message was moved, so a move gives a right only to a sole one.
    if move and not _has_several_messages(account):
        # Where its policy is gone, today's tree gives the node's department.
        departments += move.path[1:2] if move.path else [move.node]
    return any(map(may_review, departments or [""])) or bool(queued(account.id))


def _has_several_messages(account: TicketAccount) -> bool:
    in_triage = workspace().queues.tally("triage", account.id).values()
    delivered = sum(not each.is_shadow for each in account.decisions)
    return max(delivered, sum(each.messages for each in in_triage)) > 1


def may_see(condition: MetCondition, account: TicketAccount) -> bool:
    """Whether the field is one of those that the console would show this user."""
    if condition.node is not None:
        return True
    space, decision, field = workspace(), account.deciding, condition.field
    if not (decision and field.startswith("/") and may_read(account)):
        return False
    shown = Forwarding(list(space.options.fields.values()) or None)
    forwarded = Forwarding(policy_of(space.config.history, decision.held).spec.forward)
    return shown.keeps(field) and forwarded.keeps(field)


def must_stay_blind(id_: str, account: TicketAccount | None = None) -> bool:
    """Whether the user may yet label this ticket for the audit, and so must not see the answer."""
    space = workspace()
    if user().role < Role.REVIEWER:
        return False
    if not space.tickets.loaded:
        return True
    if ticket := space.queues.ticket("audit", id_):
        return any(
            map(may_review, space.queues.tally("audit", id_))
        ) and not space.queues.settlement(ticket)
    if account is None or (account.label and account.label.name):
        return False
    return any(each.is_audited and is_recent(each.held.at) for each in account.decisions)


def glimpse(id_: str) -> str | None:
    """The beginning of a ticket's text, if that is at hand without asking Kafka or a registry."""
    texts = (first_words(each, blind=False) for each in queued(id_) if not each.routed.original)
    return next((text for text in texts if text is not None), None)


def first_words(message: QueuedTicket, *, blind: bool) -> str | None:
    """Of its gist. None if the message cannot be read."""
    try:
        text = content_of(message, blind=blind).gist
    except (BadMessageError, RegistryError):
        return None
    return text[:_GLIMPSE] + "…" * (len(text) > _GLIMPSE)


def require_whole_queues() -> None:
    if not workspace().has_whole_queues:
        abort(503, "Nothing was sent, since the console is still reading the queues. Try again.")
