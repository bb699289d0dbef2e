"""From reassignments to the routed messages that they deliver. Each keeps its order's form."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.json import encode as to_json

from taxoroute.hierarchy import ROOT
from taxoroute.messages.decided import decide_all
from taxoroute.messages.fields import Pointer
from taxoroute.messages.framing import Headers
from taxoroute.messages.layout import layout_of
from taxoroute.messages.outputs import read_outputs
from taxoroute.messages.reassignments import ORDER_FIELDS, Order, RoutedRecord, read_order
from taxoroute.messages.records import Records
from taxoroute.messages.rejects import BadMessageError, Reject
from taxoroute.messages.routed import CandidateEncoder, node_fields
from taxoroute.messages.targets import Targets
from taxoroute.policy import Policy

# All that told of the ticket's last place. Any other field is kept, with its own text.
_OUTDATED = frozenset((*ORDER_FIELDS, "node_id", "candidates", "reassigned"))


class Delivery(NamedTuple):
    row: int
    order: Order
    place: int
    key: bytes | None
    value: bytes | None
    headers: Headers


class _Resolved(NamedTuple):
    row: int
    order: Order
    place: int
    model: Any


class Mover:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._targets = Targets(policy.names)
        self._candidates = CandidateEncoder(policy.tree)

    def deliver(
        self, records: Records, sources: Sequence[bytes]
    ) -> tuple[list[Delivery], list[Reject]]:
        """Every record gives one or the other. No registry is asked.

        `sources` has each record's topic, partition and offset, as JSON.
        """
        orders, rejects = [], []
        for row, (value, _, headers) in enumerate(records.rows()):
            try:
                order = read_order(value, headers)
                place = self._targets.place(order.to)
                orders.append(_Resolved(row, order, place, order.ticket.get("model")))
            except BadMessageError as error:
                rejects.append(error.at(row))
        unlisted = [
            each
            for each in orders
            if each.place == ROOT and "candidates" not in each.order.ticket.fields
        ]
        found = dict(self._list_candidates(unlisted, records.keys))
        deliveries = [
            self._delivery(
                row, order, place, records.keys[row], found.get(row, b"[]"), sources[row]
            )
            for row, order, place, _ in orders
        ]
        return deliveries, rejects

    def _delivery(
        self,
        row: int,
        order: Order,
        place: int,
        key: bytes | None,
        candidates: bytes,
        source: bytes,
    ) -> Delivery:
        ticket = order.ticket
        fields: dict[str, Any] = {n: raw for n, raw in ticket.fields.items() if n not in _OUTDATED}
        # A person chose the node, so the model's confidence in another one must not stand for it.
        fields |= node_fields(self._policy.tree, place) | {"confidence": 1.0, "next": None}
        if place == ROOT or "audit" in fields:
            fields["candidates"] = ticket.fields.get("candidates", Raw(candidates))
        fields["reassigned"] = {
            "from": ticket.path,
            "by": order.by,
            "note": order.note,
            "order": Raw(source),
        }
        if key is None and not ticket.original:
            key = ticket.id.encode()
        return Delivery(row, order, place, key, *ticket.holding(fields))

    def _list_candidates(
        self, orders: list[_Resolved], keys: list[bytes | None]
    ) -> Iterator[tuple[int, bytes]]:
        """For tickets that a department sends to triage, where their scores are still with them."""
        policy = self._policy
        scores, forward = layout_of(policy).scores.text, policy.spec.forward
        whole = forward is None or any(f"{scores}/".startswith(f"{kept}/") for kept in forward)
        if not (orders and whole):
            return
        records = Records(
            [self._as_output(each.order.ticket) for each in orders],
            [keys[each.row] for each in orders],
            [each.order.ticket.headers for each in orders],
        )
        decided = decide_all(policy, read_outputs(policy, records), all_candidates=True)
        lists = self._candidates.encode(decided.candidates, decided.candidate_confidence)
        for at, model, listed in zip(decided.rows.tolist(), decided.models, lists, strict=True):
            if model == orders[at].model:  # Else they were read by another model's calibration.
                yield orders[at].row, listed

    def _as_output(self, ticket: RoutedRecord) -> bytes | None:
        if ticket.original:
            return ticket.value
        document: Any = ticket.fields["message"]
        if (each := self._policy.spec.input.each) is not None:
            document = [document]
            for step in reversed(Pointer(each).steps):
                document = {step: document}
        return to_json(document)
