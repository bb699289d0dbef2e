"""What a reviewer can do to a ticket, and the records that each action sends."""

import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

import orjson

from taxoroute.console.indexer import Indexer
from taxoroute.console.journal import JournalEntry
from taxoroute.console.journal_writer import JournalWrite, JournalWriter, NotSentError
from taxoroute.console.review.keeper import Keeper
from taxoroute.console.review.queues import PAGE, Queues
from taxoroute.console.review.tickets import (
    Action,
    QueuedTicket,
    Review,
    Settlement,
    delivery_subject,
    message_subject,
    node_at,
    review_in,
    subject,
    triage_settlement,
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

_CATCH_UP_SECONDS = 3
_MOST_AUDIT_PAGES = 10
_UNROUTED = "No model routed this ticket. It is delivered by its shadow answer."


class TooLateError(TaxorouteError):
    """Someone else settled the ticket first, and nothing was sent."""


class UnseenMessageError(TaxorouteError):
    """The answer would be about a message that its reviewer was not shown."""


class ReviewTopics(NamedTuple):
    labels: str
    reassignments: str


class ReviewActions:
    """Each action asks whether the ticket is open only once it is this console's turn to write."""

    def __init__(
        self,
        queues: Queues,
        writer: JournalWriter,
        keeper: Keeper,
        orders: Indexer,
        config: LiveConfig,
        topics: ReviewTopics,
    ) -> None:
        self._queues, self._writer, self._keeper, self._orders = queues, writer, keeper, orders
        self._config, self._topics = config, topics

    def send(
        self, messages: Sequence[QueuedTicket], node: int | None, user: User, policy: Policy
    ) -> None:
        """Move these messages of a triage ticket, all or none. No node means out of scope."""
        path, name = _answer(node, policy)
        self._hear_of_replays(messages)

        def compose(_: JournalEntry | None) -> JournalWrite:
            now = self._queues.messages("triage", [each.digest for each in messages])
            if len(now) < len(messages) or any(map(self._queues.settlement, now)):
                raise TooLateError
            labels = [self._label(now[0], name, user, "triage")] if name else []
            if node is None:
                return self._review(now, "closed", path, user, labels)
            orders = [self._order(each, name, user) for each in now]
            return self._review(now, "moved", path, user, [*orders, *labels])

        self._writer.write(_moves_subject(messages[0]), user.name, compose)

    def label(
        self, ticket: QueuedTicket, seen: int, node: int | None, user: User, policy: Policy
    ) -> None:
        """Label an audit ticket, which had `seen` messages when it was shown."""
        path, name = _answer(node, policy)
        if name is None:
            raise TaxorouteError(
                "The policy has no label for tickets that are out of scope. Ask a publisher to "
                "add one, and skip this ticket until then."
            )

        def compose(last: JournalEntry | None) -> JournalWrite:
            tallies = self._queues.tally("audit", ticket.id).values()
            if not any(each.open for each in tallies):
                raise TooLateError
            if sum(each.messages for each in tallies) > seen:
                raise UnseenMessageError
            upto, shown_to = max(each.newest for each in tallies), set[str]()
            if before := review_in(last):
                # Its console may have read a record that this one lacks.
                upto, shown_to = max(upto, before.upto), {*before.shown_to, before.user}
            review = Review("labelled", path, upto, user.id, tuple(sorted(shown_to)))
            return JournalWrite(review, [self._label(ticket, name, user, review.source)])

        self._writer.write(subject("audit", ticket.id), user.name, compose)

    def misrouted(
        self, ticket: QueuedTicket, policy: Policy, departments: Collection[str] | None = None
    ) -> tuple[int, list[QueuedTicket]] | None:
        """Where a labelled audit ticket belongs, and some messages that are still elsewhere."""
        labelled = self._queues.settlement(ticket)
        if not (labelled and labelled.user) or policy.shadow:
            return None
        node = node_at(labelled.path, policy.names) if labelled.path else ROOT
        if node is None:
            return None
        for number in range(_MOST_AUDIT_PAGES):
            page = self._queues.page("audit", ticket.id, departments, number)
            if astray := [each for each in page if self._is_astray(each, node, policy)]:
                return node, astray
            if len(page) < PAGE:
                break
        return None

    def move_of(self, message: QueuedTicket, policy: Policy) -> Settlement | None:
        """The move that took an audit message away from where the router sent it."""
        if in_triage := self._queues.message("triage", message.digest):
            returned = len(message.routed.path) > 1 and in_triage.arrived >= message.arrived
            at_rest = Settlement("returned", [], None, in_triage.arrived) if returned else None
            if returned or len(message.routed.path) == 1:
                return self._queues.settlement(in_triage) or at_rest
        move = triage_settlement(self._queues.moves(message))
        if move and move.user is None:
            went = node_at(message.routed.path, policy.names)
            return None if policy.names.find(move.path[0]) == went else move
        return move

    def move_audited(
        self, ticket: QueuedTicket, user: User, policy: Policy, departments: Collection[str] | None
    ) -> None:
        """Its subjects are those of the messages in triage, so the queues cannot both move one."""
        if found := self.misrouted(ticket, policy, departments):
            self._hear_of_replays(found[1])

        def compose(_: JournalEntry | None) -> JournalWrite:
            if (found := self.misrouted(ticket, policy, departments)) is None:
                raise TooLateError
            node, astray = found
            if node == ROOT:
                orders = [self._order(each, None, user, "out of scope") for each in astray]
                return self._review(astray, "returned", [], user, orders)
            orders = [self._order(each, policy.tree.key(node), user) for each in astray]
            return self._review(astray, "moved", policy.tree.path(node), user, orders)

        self._writer.write(_moves_subject(ticket), user.name, compose)

    def deliver(self, ticket: QueuedTicket, node: int, user: User, policy: Policy) -> None:
        """Send on a ticket that got only shadow answers, the last of them when it `arrived`."""
        if not self._orders.catch_up(_CATCH_UP_SECONDS):
            raise NotSentError(
                "Nothing was sent: the console cannot tell yet whether another tool has delivered "
                "this ticket. Try again."
            )

        def compose(last: JournalEntry | None) -> JournalWrite:
            if self._queues.is_on_its_way(ticket.id, ticket.arrived, last):
                raise TooLateError
            order = self._order(ticket, policy.tree.key(node) if node else None, user, _UNROUTED)
            return JournalWrite(
                Review("moved", policy.tree.path(node), ticket.arrived, user.id), [order]
            )

        self._writer.write(delivery_subject(ticket.id), user.name, compose)

    def undo(self, ticket: QueuedTicket, user: User) -> list[QueuedTicket]:
        """Take back the user's last answer on a ticket, and give the messages that it was about."""
        undone: list[QueuedTicket] = []

        def compose(last: JournalEntry | None) -> JournalWrite:
            undone[:] = self._undoable(ticket, user)
            if not (undone and (settled := self._queues.settlement(undone[0]))):
                raise TaxorouteError("There is nothing of yours to undo on this ticket.")
            if ticket.queue == "audit":
                return self._withdrawal(undone[0], review_in(last), user)
            entry = self._queues.moves(undone[0]).entry
            # Earlier releases, which reviewed a whole id, closed it with a complaint.
            is_old = entry is not None and entry.subject == subject("triage", ticket.id)
            source = "complaint" if is_old and settled.action == "closed" else "triage"
            withdrawal = self._label(ticket, None, user, source)
            if settled.action == "moved":
                orders = [self._order(each, None, user, "undone", settled.path) for each in undone]
                return self._review(undone, "returned", [], user, [*orders, withdrawal])
            return self._review(undone, "reopened", [], user, [withdrawal])

        about = subject("audit", ticket.id) if ticket.queue == "audit" else _moves_subject(ticket)
        self._writer.write(about, user.name, compose)
        return undone

    def can_undo(self, ticket: QueuedTicket, user: User) -> bool:
        return bool(self._undoable(ticket, user))

    def _undoable(self, ticket: QueuedTicket, user: User) -> list[QueuedTicket]:
        own = self._queues.last_settled(ticket.queue, ticket.id, user.id)
        return [each for each in own if self._is_where_it_was_put(each)]

    def _is_where_it_was_put(self, message: QueuedTicket) -> bool:
        settled = self._queues.settlement(message)
        if settled is None or settled.action != "moved":
            return settled is not None and settled.action != "returned"
        facts = self._queues.moves(message)
        moves = [*(each for each in facts.orders if not each.cause), facts.on_ledger]
        return not any(m and m.sent_at > settled.at and m.author != settled.author for m in moves)

    def _withdrawal(self, ticket: QueuedTicket, review: Review | None, user: User) -> JournalWrite:
        review = review or Review("labelled", [], ticket.arrived, user.id)
        reopened = Review("reopened", [], review.upto, user.id, review.shown_to)
        return JournalWrite(reopened, [self._label(ticket, None, user, review.source)])

    def _review(
        self,
        messages: Sequence[QueuedTicket],
        action: Action,
        path: list[str],
        user: User,
        records: list[Outgoing],
    ) -> JournalWrite:
        """An entry for each message, beneath one for the id that makes its reviews take turns."""
        digests = [each.digest for each in messages]
        parts = {
            message_subject(each.digest): Review(action, path, self._upto(each), user.id)
            for each in messages
        }
        settled = Settlement(action, path, user.name, time.time_ns() // 1_000_000, user.id)
        kept = self._keeper.settling(digests, None if action == "reopened" else settled)
        return JournalWrite(digests, [*records, *kept], parts)

    def _upto(self, message: QueuedTicket) -> int:
        """Never before the last review's, whose console may have read a record that this lacks."""
        facts = self._queues.moves(message)
        review, in_triage = review_in(facts.entry), self._queues.message("triage", message.digest)
        return max(facts.upto, review.upto if review else 0, in_triage.arrived if in_triage else 0)

    def _hear_of_replays(self, messages: Sequence[QueuedTicket]) -> None:
        """A dead letter may just have been sent again, and must not be delivered twice."""
        is_refused = any(self._queues.moves(each).refused for each in messages)
        if is_refused and not self._orders.catch_up(_CATCH_UP_SECONDS):
            raise NotSentError(
                "Nothing was sent: the console cannot tell yet whether the move that failed has "
                "been replayed. Try again."
            )

    def _is_astray(self, message: QueuedTicket, node: int, policy: Policy) -> bool:
        if self._is_of_shadow_run(message) or self.move_of(message, policy):
            return False
        went = node_at(message.routed.path, policy.names)
        if went is None or went == ROOT:
            return node != went
        truth = OUT_OF_SCOPE if node == ROOT else Truth(node)
        return judge(policy.tree, went, truth).outcome in WRONG

    def _is_of_shadow_run(self, ticket: QueuedTicket) -> bool:
        """Such a ticket went nowhere, and whatever routed tickets then has dealt with it."""
        return bool(self._config.history.document(str(ticket.routed.get("policy"))).get("shadow"))

    def _label(self, ticket: QueuedTicket, name: str | None, user: User, source: str) -> Outgoing:
        label = {"id": ticket.id, "label": name, "by": user.name, "source": source}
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


def _answer(node: int | None, policy: Policy) -> tuple[list[str], str | None]:
    """Its path, and its name as a label. The policy may have none for what is out of scope."""
    if node is None:
        return [], next(iter(policy.spec.out_of_scope), None)
    return policy.tree.path(node), policy.tree.key(node)


def _moves_subject(ticket: QueuedTicket) -> str:
    return f"moves/{ticket.id}"
