"""Finding the routed message of an id, as its queue last received it."""

import re
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Message

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.kafka.follower import position
from taxoroute.kafka.reading import headers_of, read_topic
from taxoroute.ledger.join import Decision
from taxoroute.messages import Headers, id_text
from taxoroute.messages.fields import header
from taxoroute.messages.reassignments import read_routed, routed_fields
from taxoroute.messages.routed import DECISION_HEADER
from taxoroute.policy import Policy, destinations
from taxoroute.registry import RegistryError
from taxoroute.router.deliveries import RoutedWriter
from taxoroute.tickets.explanation import decide_again, look_up
from taxoroute.tickets.moves import PastMove, past_move

# A routed message has its router's time, and the ledger has the broker's.
_MARGIN_MS = 60_000


class Ticket(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Headers | None


def find_ticket(config: ConfigTopic, id_: str) -> Ticket:
    """The ledger says where and when to look. What is not there is made again from its output."""
    found = look_up(config, id_)
    moves = [past_move(config, *each) for each in found.moves]
    return ticket_of(config, id_, found.decisions, moves)


def ticket_of(
    config: ConfigTopic,
    id_: str,
    decisions: list[Decision],
    moves: list[PastMove],
    *,
    quickly: bool = False,
) -> Ticket:
    """`quickly` tries the output first, which is one record where a queue has to be searched."""
    decision = _last_decision(config, decisions)
    move = moves[-1] if moves and (decision is None or moves[-1].at >= decision.at) else None
    causes = []
    for search in (_made_again, _in_its_queue) if quickly else (_in_its_queue, _made_again):
        try:
            return search(config, id_text(id_), decision, move)
        except (BrokerError, RegistryError) as error:
            causes.append(str(error))
    raise TaxorouteError(
        f"cannot find the ticket {id_!r}: {'; and '.join(dict.fromkeys(causes))}. Whoever holds "
        f"its routed message can add `to` and write it to {config.settings.reassignments_topic}"
    )


def _last_decision(config: ConfigTopic, decisions: list[Decision]) -> Decision | None:
    """The last that was routed. Failing that, a shadow one's ticket can still be given a queue."""
    routed = [
        each
        for each in decisions
        if not ((policy := _policy(config, each)) and policy.model(each.model).shadow)
    ]
    return next(reversed(routed or decisions), None)


def _policy(config: ConfigTopic, decision: Decision) -> Policy | None:
    version = config.history.version(decision.policy)
    return version.policy if version and not version.refusal else None


def _deciding(config: ConfigTopic, decision: Decision | None) -> tuple[Decision, Policy]:
    if decision is None:
        raise BrokerError("the ledger has no decision for it")
    if (policy := _policy(config, decision)) is None:
        raise BrokerError("the policy that decided it can no longer be read")
    return decision, policy


def _in_its_queue(
    config: ConfigTopic, id_: str, decision: Decision | None, move: PastMove | None
) -> Ticket:
    wanted: dict[str, Any]
    if move and move.topic:
        topic, at = move.topic, move.at
        reassigned = {"from": move.origin, "by": move.by, "note": move.note}
        wanted = {"path": move.to, "reassigned": reassigned}
    elif move:
        raise BrokerError("the policy that it was last moved under can no longer be read")
    else:
        decision, policy = _deciding(config, decision)
        topic, at = destinations(policy, config.settings.topic_plan)[decision.place], decision.at
        source = {"topic": decision.topic, "partition": decision.partition}
        source["offset"] = decision.offset
        wanted = {"source": source, "model": decision.model, "reassigned": None}
    # A part of the id that JSON does not escape spares parsing almost every record.
    part = max(re.findall("[0-9A-Za-z_-]*", id_), key=len).encode()
    newest, found = -1, None
    for record in _records_around(config.cluster, topic, at):
        ticket = Ticket(record.key(), record.value(), headers_of(record))
        if part in (header(ticket.headers, DECISION_HEADER) or ticket.value or b""):
            fields = routed_fields(ticket.value, ticket.headers) or {}
            if isinstance(moved := fields.get("reassigned"), dict):
                moved.pop("order", None)  # Messages of release 0.2.0 lack it.
            fits = all(fields.get(name) == value for name, value in wanted.items())
            sent = record.timestamp()[1]
            if fits and sent >= newest and read_routed(ticket.value, ticket.headers).id == id_:
                newest, found = sent, ticket
    if found is None:
        raise BrokerError(f"{topic} does not hold it")
    return found


def _records_around(cluster: Cluster, name: str, at: int) -> Iterator[Message]:
    topic = cluster.topic(name)
    if obstacle := topic.obstacle("Read"):
        raise BrokerError(obstacle)
    starts, ends = (cluster.offsets(topic, at + shift) for shift in (-_MARGIN_MS, _MARGIN_MS))
    for number in (number for number, start in starts.items() if start < ends[number]):
        with closing(read_topic(cluster, name, offsets={number: starts[number]})) as batches:
            for batch in batches:
                yield from batch
                if position(batch[-1])[1] >= ends[number]:
                    break


def _made_again(
    config: ConfigTopic, id_: str, decision: Decision | None, move: PastMove | None
) -> Ticket:
    decision, policy = _deciding(config, decision)
    source, again, at = decide_again(config, policy, id_, decision)
    own = again.select(np.arange(len(again.ids)) == at)
    routed = RoutedWriter(policy, config.settings).records(own, source)
    value, headers = routed.values[0], routed.headers[0] if routed.headers else None
    if move:  # Of the fields that a move changes, the router reads only this one from an order.
        first = read_routed(value, headers)
        value, headers = first.holding(first.fields | {"path": move.to})
    return Ticket(routed.keys[0], value, headers)
