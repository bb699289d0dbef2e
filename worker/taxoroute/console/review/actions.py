"""What a reviewer can do to a ticket, and the records that each action sends."""

from typing import NamedTuple

import orjson

from taxoroute.console.journal import Journal, JournalEntry
from taxoroute.console.journal_writer import JournalWrite, JournalWriter
from taxoroute.console.review.queues import Queues
from taxoroute.console.review.tickets import (
    Action,
    QueuedTicket,
    Review,
    Settlement,
    node_at,
    review_in,
    subject,
)
from taxoroute.console.users import User
from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import OUT_OF_SCOPE, Truth, judge
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.hierarchy import ROOT
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.kafka.outgoing import Outgoing
from taxoroute.messages import PLAIN_LABEL_HEADER
from taxoroute.messages.reassignments import order_for
from taxoroute.policy import Policy


class TooLateError(TaxorouteError):
    """Someone else settled the ticket first, and nothing was sent."""


class ReviewTopics(NamedTuple):
    labels: str
    reassignments: str


class ReviewActions:
    """Each action asks whether the ticket is open only once it is this console's turn to write."""

    def __init__(
        self,
        queues: Queues,
        journal: Journal,
        writer: JournalWriter,
        config: LiveConfig,
        topics: ReviewTopics,
    ) -> None:
        self._queues, self._journal, self._writer, self._topics = queues, journal, writer, topics
        self._config = config

    def settle(self, ticket: QueuedTicket, node: int | None, user: User, policy: Policy) -> None:
        """Move a triage ticket, or label an audit one. No node means out of scope."""
        path = [] if node is None else policy.tree.path(node)
        name = next(iter(policy.spec.out_of_scope), None) if node is None else policy.tree.key(node)
        action: Action
        if ticket.queue == "audit":
            if name is None:
                raise TaxorouteError(
                    "The policy has no label for tickets that are out of scope. Ask a publisher to "
                    "add one, and skip this ticket until then."
                )
            action, records = "labelled", [self._label(ticket, name, user)]
        elif name is not None and node is not None:
            action, records = "moved", [self._order(ticket, name, user)]
        else:  # Triage is no fair sample, so this label must feed no figure.
            action, records = "closed", [self._label(ticket, name, user)] if name else []

        def compose(last: JournalEntry | None) -> JournalWrite:
            if self._queues.settlement(ticket):
                raise TooLateError
            return JournalWrite(Review(action, path, _upto(last, ticket), user.id), records)

        self._writer.write(subject(ticket.queue, ticket.id), user.name, compose)

    def misrouted_to(self, ticket: QueuedTicket, policy: Policy) -> int | None:
        """Where a labelled audit ticket belongs, if it went elsewhere and nobody has moved it."""
        labelled = self._queues.settlement(ticket)
        if not (labelled and labelled.user) or policy.shadow or self._is_of_shadow_run(ticket):
            return None
        node = node_at(labelled.path, policy.names) if labelled.path else ROOT
        if node is None or self.move_of(ticket, policy):
            return None
        went = node_at(ticket.routed.path, policy.names)
        if went is None or went == ROOT:
            return None if node == went else node
        truth = OUT_OF_SCOPE if node == ROOT else Truth(node)
        return node if judge(policy.tree, went, truth).outcome in WRONG else None

    def move_of(self, ticket: QueuedTicket, policy: Policy) -> Settlement | None:
        """The move that took an audit ticket away from where the router sent it."""
        if in_triage := self._queues.ticket("triage", ticket.id):
            returned = len(ticket.routed.path) > 1 and in_triage.arrived >= ticket.arrived
            at_rest = Settlement("returned", [], None, in_triage.arrived) if returned else None
            if returned or len(ticket.routed.path) == 1:
                return self._queues.settlement(in_triage) or at_rest
        move = self._queues.move_of(ticket, self._journal.get(subject("triage", ticket.id)))
        if move and move.user is None:
            went = node_at(ticket.routed.path, policy.names)
            return None if policy.names.find(move.path[0]) == went else move
        return move

    def move_audited(self, ticket: QueuedTicket, user: User, policy: Policy) -> None:
        """Its subject is that of the ticket in triage, so the two queues cannot both move it."""

        def compose(last: JournalEntry | None) -> JournalWrite:
            if (node := self.misrouted_to(ticket, policy)) is None:
                raise TooLateError
            upto = _upto(last, ticket, self._queues.ticket("triage", ticket.id))
            if node == ROOT:
                order = self._order(ticket, None, user, "out of scope")
                return JournalWrite(Review("returned", [], upto, user.id), [order])
            order = self._order(ticket, policy.tree.key(node), user)
            return JournalWrite(Review("moved", policy.tree.path(node), upto, user.id), [order])

        self._writer.write(subject("triage", ticket.id), user.name, compose)

    def undo(self, ticket: QueuedTicket, user: User) -> None:
        """Withdraw the user's own label, or send the ticket that they moved back to triage."""

        def compose(last: JournalEntry | None) -> JournalWrite:
            review = review_in(last)
            if review is None or review.user != user.id or not self.can_undo(ticket, user):
                raise TaxorouteError("There is nothing of yours to undo on this ticket.")
            if review.action == "moved":
                order = self._order(ticket, None, user, "undone", review.path)
                return JournalWrite(Review("returned", [], review.upto, user.id), [order])
            withdrawal = self._label(ticket, None, user)
            return JournalWrite(Review("reopened", [], review.upto, user.id), [withdrawal])

        self._writer.write(subject(ticket.queue, ticket.id), user.name, compose)

    def can_undo(self, ticket: QueuedTicket, user: User) -> bool:
        settled = self._queues.settlement(ticket)
        if settled is None or settled.user != user.id or settled.action == "returned":
            return False
        # Once someone has moved it on, it is no longer where this user sent it.
        later = self._queues.move_of(ticket, None) if settled.action == "moved" else None
        return not (later and later.at > settled.at and later.author != settled.author)

    def _is_of_shadow_run(self, ticket: QueuedTicket) -> bool:
        """Such a ticket went nowhere, and whatever routed tickets then has dealt with it."""
        return bool(self._config.history.document(str(ticket.routed.get("policy"))).get("shadow"))

    def _label(self, ticket: QueuedTicket, name: str | None, user: User) -> Outgoing:
        label = {"id": ticket.id, "label": name, "by": user.name}
        label["source"] = "audit" if ticket.queue == "audit" else "complaint"
        value, key = orjson.dumps(label), ticket.id.encode()
        return Outgoing([self._topics.labels], [value], [key], [[PLAIN_LABEL_HEADER]])

    def _order(
        self,
        ticket: QueuedTicket,
        to: str | None,
        user: User,
        note: str | None = None,
        now_at: list[str] | None = None,
    ) -> Outgoing:
        if self._config.current and self._config.current.shadow:
            raise TaxorouteError(
                "Nothing was sent: the policy in force is a shadow run, which delivers no ticket. "
                "Ask a publisher to end it."
            )
        routed = ticket.routed
        record = routed.holding(routed.fields | {"path": now_at or routed.path})
        value, headers = order_for(*record, to=to, by=user.name, note=note)
        return Outgoing([self._topics.reassignments], [value], [ticket.key], [headers])


def _upto(last: JournalEntry | None, *records: QueuedTicket | None) -> int:
    """Never before the last review's, whose console may have read a record that this one lacks."""
    review = review_in(last)
    return max(review.upto if review else 0, *(each.arrived for each in records if each))
