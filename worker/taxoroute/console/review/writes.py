"""What an answer writes in its transaction: reviews, orders, labels and the keeper's records."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import orjson

from taxoroute.console.index import Index
from taxoroute.console.journal_writer import JournalWrite
from taxoroute.console.review.keeper import Keeper
from taxoroute.console.review.openness import facts_about
from taxoroute.console.review.tickets import (
    Action,
    MessageFacts,
    QueuedTicket,
    Review,
    Settlement,
    message_subject,
    review_in,
)
from taxoroute.console.users import User
from taxoroute.errors import TaxorouteError
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.kafka.outgoing import Outgoing
from taxoroute.messages import PLAIN_LABEL_HEADER
from taxoroute.messages.reassignments import order_for
from taxoroute.policy import Policy


class ReviewTopics(NamedTuple):
    labels: str
    reassignments: str


class ReviewWrites:
    """Each message comes with the path where it is now. Whether it may move is for the caller."""

    def __init__(
        self, index: Index, keeper: Keeper, config: LiveConfig, topics: ReviewTopics
    ) -> None:
        self._index, self._keeper, self._config, self._topics = index, keeper, config, topics

    def sending(
        self,
        messages: Sequence[QueuedTicket],
        node: int | None,
        user: User,
        policy: Policy,
        batch: str = "",
    ) -> JournalWrite:
        """No node means out of scope."""
        path, name = answer_for(node, policy)
        records = self._triage_labels(messages, name, user) if name else []
        if node is None:
            return self.review(messages, "closed", path, user, records, batch)
        records += [self.order(each, name, user) for each in messages]
        return self.review(messages, "moved", path, user, records, batch)

    def returning(
        self, messages: Sequence[QueuedTicket], user: User, note: str | None, batch: str = ""
    ) -> JournalWrite:
        """To triage, with their answers withdrawn. One that never left it is just open again."""
        away = [each for each in messages if each.routed.path[1:]]
        closed = [each for each in messages if not each.routed.path[1:]]
        orders = [self.order(each, None, user, note) for each in away]
        returned = self.review(away, "returned", [], user, orders, batch)
        withdrawals = self._triage_labels(messages, None, user)
        reopened = self.review(closed, "reopened", [], user, withdrawals, batch)
        return JournalWrite(
            [each.digest for each in messages],
            [*returned.records, *reopened.records],
            {**returned.parts, **reopened.parts},
        )

    def review(
        self,
        messages: Sequence[QueuedTicket],
        action: Action,
        path: list[str],
        user: User,
        records: list[Outgoing],
        batch: str = "",
    ) -> JournalWrite:
        """An entry for each message, beneath one that lists them."""
        digests, facts = [each.digest for each in messages], self.facts(messages)
        parts = {
            message_subject(each.digest): Review(
                action, path, _upto(each, facts[each.digest]), user.id, id=each.id, batch=batch
            )
            for each in messages
        }
        settled = Settlement(action, path, user.name, time.time_ns() // 1_000_000, user.id)
        kept = self._keeper.settling(digests, None if action == "reopened" else settled)
        return JournalWrite(digests, [*records, *kept], parts)

    def facts(self, messages: Sequence[QueuedTicket]) -> dict[str, MessageFacts]:
        with self._index.transaction() as database:
            return facts_about(database, messages)

    def label(self, id_: str, name: str | None, user: User, source: str) -> Outgoing:
        value = orjson.dumps({"id": id_, "label": name, "by": user.name, "source": source})
        return Outgoing([self._topics.labels], [value], [id_.encode()], [[PLAIN_LABEL_HEADER]])

    def order(
        self, ticket: QueuedTicket, to: str | None, user: User, note: str | None = None
    ) -> Outgoing:
        if self._config.current and self._config.current.shadow:
            raise TaxorouteError(
                "Nothing was sent: the policy in force is a shadow run, which delivers no ticket. "
                "Ask a publisher to end it."
            )
        record = ticket.routed.holding(ticket.routed.fields | {"path": ticket.routed.path})
        value, headers = order_for(*record, to=to, by=user.name, note=note)
        return Outgoing([self._topics.reassignments], [value], [ticket.key], [headers])

    def _triage_labels(
        self, messages: Sequence[QueuedTicket], name: str | None, user: User
    ) -> list[Outgoing]:
        """One for each id that was in triage. Of any other, a move is only a complaint."""
        ids = dict.fromkeys(each.id for each in messages if each.queue == "triage")
        return [self.label(id_, name, user, "triage") for id_ in ids]


def answer_for(node: int | None, policy: Policy) -> tuple[list[str], str | None]:
    """Its path, and its name as a label. The policy may have none for what is out of scope."""
    if node is None:
        return [], next(iter(policy.spec.out_of_scope), None)
    return policy.tree.path(node), policy.tree.key(node)


def _upto(message: QueuedTicket, facts: MessageFacts) -> int:
    """Never before the last review's, whose console may have read a record that this lacks."""
    review = review_in(facts.entry)
    return max(message.arrived, facts.upto, review.upto if review else 0)
