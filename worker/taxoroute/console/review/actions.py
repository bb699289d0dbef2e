"""What a reviewer can do to one ticket, and when."""

from collections.abc import Collection, Mapping, Sequence

from taxoroute.console.indexer import Indexer
from taxoroute.console.journal import JournalEntry
from taxoroute.console.journal_writer import JournalWrite, JournalWriter, NotSentError
from taxoroute.console.review.queues import PAGE, Queues
from taxoroute.console.review.tickets import (
    QueuedTicket,
    Review,
    Settlement,
    delivery_subject,
    node_at,
    review_in,
    subject,
)
from taxoroute.console.review.whereabouts import Whereabouts, is_where_it_was_put, whereabouts
from taxoroute.console.review.writes import ReviewWrites, answer_for
from taxoroute.console.users import User
from taxoroute.errors import TaxorouteError
from taxoroute.evaluation import OUT_OF_SCOPE, Truth, judge
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.hierarchy import ROOT
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.policy import Policy

CATCH_UP_SECONDS = 3
_MOST_AUDIT_PAGES = 10
_UNROUTED = "No model routed this ticket. It is delivered by its shadow answer."


class TooLateError(TaxorouteError):
    """Someone else settled the ticket first, and nothing was sent."""


class UnseenMessageError(TaxorouteError):
    """The answer would be about a message that its reviewer was not shown."""


class ReviewActions:
    """Each action asks whether the ticket is open only once it is this console's turn to write."""

    def __init__(
        self,
        queues: Queues,
        writer: JournalWriter,
        writes: ReviewWrites,
        orders: Indexer,
        config: LiveConfig,
    ) -> None:
        self._queues, self._writer, self._writes = queues, writer, writes
        self._orders, self._config = orders, config

    def send(
        self, messages: Sequence[QueuedTicket], node: int | None, user: User, policy: Policy
    ) -> None:
        """Move these messages of a triage ticket, all or none. No node means out of scope."""
        self._hear_of_replays(messages)

        def compose(_: JournalEntry | None) -> JournalWrite:
            now = self._queues.messages("triage", [each.digest for each in messages])
            if len(now) < len(messages) or any(map(self._queues.settlement, now)):
                raise TooLateError
            return self._writes.sending(now, node, user, policy)

        self._writer.write(_moves_subject(messages[0]), user.name, compose)

    def move(
        self,
        messages: Sequence[QueuedTicket],
        stamps: Mapping[str, str],
        node: int,
        user: User,
        policy: Policy,
    ) -> None:
        """Move messages from wherever they are, if they still have the stamps that were shown."""
        self.hear_of_orders()

        def compose(_: JournalEntry | None) -> JournalWrite:
            now = [self.whereabouts(each, policy) for each in messages]
            if any(each.stamp != stamps[each.message.digest] for each in now):
                raise TooLateError
            away = [e.message for e in now if e.can_go_to(node)]
            if not away:
                raise TaxorouteError("Nothing was sent: it is there already.")
            if node == ROOT:
                return self._writes.returning(away, user, None)
            return self._writes.sending(away, node, user, policy)

        self._writer.write(_moves_subject(messages[0]), user.name, compose)

    def whereabouts(self, message: QueuedTicket, policy: Policy) -> Whereabouts:
        """Triage's record of it is the one to go by, unless it was routed again since."""
        in_triage = self._queues.message("triage", message.digest)
        is_newer = in_triage and 0 < in_triage.arrived < message.arrived
        if is_newer and message.queue == "audit" and message.routed.path[1:]:
            return whereabouts(message, self._queues.moves(message), policy.names)
        message = in_triage or message
        return whereabouts(message, self._writes.facts([message])[message.digest], policy.names)

    def label(
        self, ticket: QueuedTicket, seen: int, node: int | None, user: User, policy: Policy
    ) -> None:
        """Label an audit ticket, which had `seen` messages when it was shown."""
        path, name = answer_for(node, policy)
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
            return JournalWrite(review, [self._writes.label(ticket.id, name, user, review.source)])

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
            now = (self.whereabouts(e, policy) for e in page if not self.is_of_shadow_run(e))
            if astray := [e.message for e in now if _is_astray(e, labelled.at, node, policy)]:
                return node, astray
            if len(page) < PAGE:
                break
        return None

    def move_of(self, message: QueuedTicket, policy: Policy) -> Settlement | None:
        """The move that took an audit message away from where the router sent it."""
        now = self.whereabouts(message, policy)
        if now.is_open and now.node == ROOT and message.routed.path[1:]:
            return Settlement("returned", [], None, now.message.arrived)
        has_stayed = now.node == node_at(message.routed.path, policy.names)
        return None if now.move and now.move.user is None and has_stayed else now.move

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
                orders = [self._writes.order(each, None, user, "out of scope") for each in astray]
                return self._writes.review(astray, "returned", [], user, orders)
            orders = [self._writes.order(each, policy.tree.key(node), user) for each in astray]
            return self._writes.review(astray, "moved", policy.tree.path(node), user, orders)

        self._writer.write(_moves_subject(ticket), user.name, compose)

    def deliver(self, ticket: QueuedTicket, node: int, user: User, policy: Policy) -> None:
        """Send on a ticket that got only shadow answers, the last of them when it `arrived`."""
        self.hear_of_orders()

        def compose(last: JournalEntry | None) -> JournalWrite:
            if self._queues.is_on_its_way(ticket.id, ticket.arrived, last):
                raise TooLateError
            order = self._writes.order(
                ticket, policy.tree.key(node) if node else None, user, _UNROUTED
            )
            return JournalWrite(
                Review("moved", policy.tree.path(node), ticket.arrived, user.id), [order]
            )

        self._writer.write(delivery_subject(ticket.id), user.name, compose)

    def undo(self, ticket: QueuedTicket, user: User) -> list[QueuedTicket]:
        """Take back the user's last answer on a ticket, and give the messages that it was about."""
        undone: list[QueuedTicket] = []

        def compose(last: JournalEntry | None) -> JournalWrite:
            undone[:] = self.undoable(ticket, user)
            if not (undone and (settled := self._queues.settlement(undone[0]))):
                raise TaxorouteError("There is nothing of yours to undo on this ticket.")
            if ticket.queue == "audit":
                return self._withdrawal(undone[0], review_in(last), user)
            entry = self._queues.moves(undone[0]).entry
            # Earlier releases, which reviewed a whole id, closed it with a complaint.
            if entry and entry.subject == subject("triage", ticket.id) and not settled.path:
                withdrawal = self._writes.label(ticket.id, None, user, "complaint")
                return self._writes.review(undone, "reopened", [], user, [withdrawal])
            placed = [each.at(settled.path or each.routed.path[:1]) for each in undone]
            return self._writes.returning(placed, user, "undone")

        about = subject("audit", ticket.id) if ticket.queue == "audit" else _moves_subject(ticket)
        self._writer.write(about, user.name, compose)
        return undone

    def can_undo(self, ticket: QueuedTicket, user: User) -> bool:
        return bool(self.undoable(ticket, user))

    def undoable(self, ticket: QueuedTicket, user: User) -> list[QueuedTicket]:
        return [
            each
            for each in self._queues.last_settled(ticket.queue, ticket.id, user.id)
            if (settled := self._queues.settlement(each))
            and is_where_it_was_put(settled, self._queues.moves(each))
        ]

    def hear_of_orders(self) -> None:
        """Another tool may just have moved the ticket."""
        if not self._orders.catch_up(CATCH_UP_SECONDS):
            raise NotSentError(
                "Nothing was sent: the console cannot tell yet whether another tool has moved "
                "the ticket. Try again."
            )

    def is_of_shadow_run(self, ticket: QueuedTicket) -> bool:
        """Such a ticket went nowhere, and whatever routed tickets then has dealt with it."""
        return bool(self._config.history.document(str(ticket.routed.get("policy"))).get("shadow"))

    def _hear_of_replays(self, messages: Sequence[QueuedTicket]) -> None:
        """A dead letter may just have been sent again, and must not be delivered twice."""
        if any(each.refused for each in self._writes.facts(messages).values()):
            self.hear_of_orders()

    def _withdrawal(self, ticket: QueuedTicket, review: Review | None, user: User) -> JournalWrite:
        review = review or Review("labelled", [], ticket.arrived, user.id)
        reopened = Review("reopened", [], review.upto, user.id, review.shown_to)
        return JournalWrite(reopened, [self._writes.label(ticket.id, None, user, review.source)])


def _is_astray(now: Whereabouts, labelled_at: int, node: int, policy: Policy) -> bool:
    """Whoever moved a message after its label had the last word."""
    if now.is_returning or (now.move and now.move.at > labelled_at):
        return False
    if now.node is None or now.node == ROOT:
        return node != now.node
    truth = OUT_OF_SCOPE if node == ROOT else Truth(node)
    return judge(policy.tree, now.node, truth).outcome in WRONG


def _moves_subject(ticket: QueuedTicket) -> str:
    return f"moves/{ticket.id}"
