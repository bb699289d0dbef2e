"""Finding a ticket's routed message, as its queue last received it."""

import re
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Message

from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.follower import position
from taxoroute.kafka.reading import headers_of, read_topic
from taxoroute.ledger.join import Decision
from taxoroute.messages import Headers, id_text
from taxoroute.messages.fields import header
from taxoroute.messages.reassignments import read_routed, routed_fields
from taxoroute.messages.routed import DECISION_HEADER
from taxoroute.policy.history import History
from taxoroute.router.deliveries import RoutedWriter
from taxoroute.tickets.account import TicketAccount, TicketDecision
from taxoroute.tickets.reasons import UNAVAILABLE, GoneError, cause_of, decide_again, policy_of

# A routed message has its router's time, and the ledger has the broker's.
_MARGIN_MS = 60_000


class TicketRecord(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Headers | None


def find_routed(
    cluster: Cluster, history: History, account: TicketAccount, *, quickly: bool = False
) -> TicketRecord:
    """From its queue, or else made again from its output. Raises `GoneError`.

    `quickly` tries the output first, which is one record where a queue has to be searched.
    """
    searches = [
        partial(_in_its_queue, cluster, account),
        partial(_made_again, cluster, history, account),
    ]
    causes = []
    for search in reversed(searches) if quickly else searches:
        try:
            return search()
        except UNAVAILABLE as error:
            causes.append(cause_of(error))
    raise GoneError("; and ".join(dict.fromkeys(causes)))


def routed_again(cluster: Cluster, history: History, id_: str, decision: Decision) -> TicketRecord:
    """Made from its output, even for a shadow answer. Raises one of `UNAVAILABLE`."""
    policy = policy_of(history, decision)
    source, again, at = decide_again(cluster, policy, id_, decision)
    own = again.select(np.arange(len(again.ids)) == at)
    routed = RoutedWriter(policy, cluster.settings).records(own, source)
    headers = routed.headers[0] if routed.headers else None
    return TicketRecord(routed.keys[0], routed.values[0], headers)


def _in_its_queue(cluster: Cluster, account: TicketAccount) -> TicketRecord:
    id_, (topic, at, wanted) = id_text(account.id), _last_delivery(account)
    if topic is None:
        raise GoneError("the policy that it was last delivered under can no longer be read")
    # A part of the id that JSON does not escape spares parsing almost every record.
    part = max(re.findall("[0-9A-Za-z_-]*", id_), key=len).encode()
    newest, found = -1, None
    for record in _records_around(cluster, topic, at):
        value, headers = record.value(), headers_of(record)
        if part in (header(headers, DECISION_HEADER) or value or b""):
            fields = routed_fields(value, headers) or {}
            if isinstance(moved := fields.get("reassigned"), dict):
                moved.pop("order", None)  # The account does not know it.
            fits = all(fields.get(name) == own for name, own in wanted.items())
            sent = record.timestamp()[1]
            if fits and sent >= newest and read_routed(value, headers).id == id_:
                newest, found = sent, TicketRecord(record.key(), value, headers)
    if found is None:
        raise GoneError(f"{topic} does not hold it")
    return found


def _last_delivery(account: TicketAccount) -> tuple[str | None, int, dict[str, Any]]:
    """Its topic, its time, and the fields that tell its message from the id's others."""
    if move := account.current_move:
        reassigned = {"from": move.origin, "by": move.by, "note": move.note}
        return move.topic, move.at, {"path": move.path, "reassigned": reassigned}
    decision = _deciding(account)
    held = decision.held
    source = {"topic": held.topic, "partition": held.partition, "offset": held.offset}
    return decision.topic, held.at, {"source": source, "model": held.model, "reassigned": None}


def _records_around(cluster: Cluster, name: str, at: int) -> Iterator[Message]:
    topic = cluster.topic(name)
    topic.require("Read")
    starts, ends = (cluster.offsets(topic, at + shift) for shift in (-_MARGIN_MS, _MARGIN_MS))
    for number in (number for number, start in starts.items() if start < ends[number]):
        with closing(read_topic(cluster, name, offsets={number: starts[number]})) as batches:
            for batch in batches:
                yield from batch
                if position(batch[-1])[1] >= ends[number]:
                    break


def _made_again(cluster: Cluster, history: History, account: TicketAccount) -> TicketRecord:
    key, value, headers = routed_again(cluster, history, account.id, _deciding(account).held)
    # Of the fields that a move changes, the router reads only the path from an order.
    if move := account.current_move:
        first = read_routed(value, headers)
        path = move.path or [first.path[0], move.node]  # A node alone would read as triage.
        value, headers = first.holding(first.fields | {"path": path})
    return TicketRecord(key, value, headers)


def _deciding(account: TicketAccount) -> TicketDecision:
    if account.deciding is None:
        raise GoneError("the ledger has no decision for it")
    return account.deciding
