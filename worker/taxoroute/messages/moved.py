"""From reassignments to the routed messages that they deliver. Each keeps its order's form."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec import Raw
from msgspec.json import decode as from_json
from msgspec.json import encode as to_json

from taxoroute.hierarchy import ROOT
from taxoroute.messages.decided import decide_all
from taxoroute.messages.encodings import parse_value
from taxoroute.messages.fields import MISSING, Pointer
from taxoroute.messages.framing import Headers
from taxoroute.messages.layout import layout_of
from taxoroute.messages.outputs import read_outputs
from taxoroute.messages.reassignments import ORDER_FIELDS, Order, RoutedRecord, read_order
from taxoroute.messages.records import Records
from taxoroute.messages.rejects import BadMessageError, Reject
from taxoroute.messages.routed import (
    ALSO_MATCHED,
    OVERRIDES,
    CandidateEncoder,
    must_be_carried,
    node_fields,
    override_fields,
)
from taxoroute.messages.targets import Targets
from taxoroute.policy import Policy
from taxoroute.policy.overrides import Override

# All that told of the ticket's last place. Any other field is kept, with its own text.
_OUTDATED = frozenset(
    (*ORDER_FIELDS, "node_id", "candidates", "reassigned", OVERRIDES, ALSO_MATCHED)
)


class Delivery(NamedTuple):
    row: int
    order: Order
    place: int
    override: int
    """The position of the override that sets its topic, or 0."""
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
        with_topics = (each for each in policy.overrides if each.spec.sets_topic)
        self._is_carried = {each: must_be_carried(policy, each) for each in with_topics}
        self._digests = {each.digest for each in self._is_carried}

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
        matched = self._matching(ticket)
        winner = next((each.position for each in matched if each.sets_topic_of_move(place)), 0)
        carried = (each.position for each in matched if self._is_carried[each])
        fields |= override_fields(self._policy, [winner], carried)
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
        return Delivery(row, order, place, winner, key, *ticket.holding(fields))

    def _matching(self, ticket: RoutedRecord) -> list[Override]:
        """The overrides that set a topic and match the ticket.

        They are asked again, since they may have changed. Where the ticket no longer shows all that
        one asks for, it must also have matched when the ticket was routed.
        """
        if not self._is_carried:
            return []
        shown, digests = self._shown(ticket), _listed_in(ticket, ALSO_MATCHED)
        # Names may have changed hands, so they tell only where a `when` has since been edited.
        is_told = digests and digests <= self._digests
        names = set() if is_told else _listed_in(ticket, OVERRIDES)

        def matches(override: Override) -> bool:
            own = override.conditions
            can_tell = not override.probability and own.keys() <= shown.keys()
            matched_before = override.digest in digests or override.name in names
            return (can_tell or matched_before) and all(
                condition.holds(shown[field]) for field, condition in own.items() if field in shown
            )

        return list(filter(matches, self._is_carried))

    def _shown(self, ticket: RoutedRecord) -> dict[str, Any]:
        """The fields whose values are certain. An order may have another key, and fewer headers."""
        layout, document = layout_of(self._policy), MISSING
        with suppress(BadMessageError):
            text = ticket.value if ticket.original else bytes(ticket.fields["message"])
            document, _ = parse_value(text, ticket.headers)
        shown = {}
        for location in layout.matcher.locations:
            value = location.get(document, None, ticket.headers)
            if value is not None or (
                document is not MISSING and layout.forwarding.keeps(location.text)
            ):
                shown[location.text] = value
        return shown

    def _list_candidates(
        self, orders: list[_Resolved], keys: list[bytes | None]
    ) -> Iterator[tuple[int, bytes]]:
        """For tickets that a department sends to triage, where their scores are still with them."""
        policy = self._policy
        layout = layout_of(policy)
        if not (orders and layout.forwarding.keeps(layout.scores.text)):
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


def _listed_in(ticket: RoutedRecord, field: str) -> set[str]:
    with suppress(KeyError, ValueError, RecursionError):
        return from_json(ticket.fields[field], type=set[str])
    return set()
