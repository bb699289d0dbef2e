"""A ticket's account comes from the index, at once. Its reasons and text come from Kafka."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import BoundedSemaphore

from taxoroute.console.overview.ledger_index import LedgerIndex
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster
from taxoroute.ledger.join import Decision
from taxoroute.tickets.account import MOST_MOVES, TicketAccount, TicketFacts, find_account
from taxoroute.tickets.reasons import Reasons, read_reasons
from taxoroute.tickets.routed import TicketRecord, find_routed, routed_again
from taxoroute.tickets.waiting_outputs import WaitingOutputs

_READERS = 3
_PATIENCE_SECONDS = 20


class TicketLookup:
    def __init__(self, cluster: Cluster, ledger: LedgerIndex) -> None:
        self._cluster, self._ledger, self._history = cluster, ledger, ledger.history
        self._readers = BoundedSemaphore(_READERS)

    def account(self, typed: str) -> TicketAccount | None:
        """The index keeps only the decisions that count."""
        return find_account(typed, self._facts, self._history)

    def reasons(self, id_: str, decision: Decision) -> Reasons:
        with self._reading() as cluster:
            return read_reasons(cluster, self._history, id_, decision)

    def routed(self, account: TicketAccount) -> TicketRecord:
        """Raises `TaxorouteError` if Kafka no longer gives it."""
        with self._reading() as cluster:
            return find_routed(cluster, self._history, account, quickly=True)

    def routed_again(self, id_: str, decision: Decision) -> TicketRecord:
        """The message that an answer would have made. Raises as `routed` does."""
        with self._reading() as cluster:
            return routed_again(cluster, self._history, id_, decision)

    def wait_for_router(self, seconds: float) -> int:
        """Give the time up to which all outputs are routed. Raises `RouterBehindError`."""
        with self._reading() as cluster:
            waiting = WaitingOutputs(cluster)
            waiting.wait(seconds)
        return waiting.as_of

    def _facts(self, id_: str) -> TicketFacts:
        ledger = self._ledger
        with ledger.index.transaction():
            state, clock = ledger.state(id_), ledger.extent().clock
            moves = ledger.moves(id_, MOST_MOVES + 1)
        return TicketFacts(
            id_,
            state,
            state.decisions,
            moves[-MOST_MOVES:],
            expired_until=clock - ledger.lifetimes.horizon,
            moves_left_out=len(moves[:-MOST_MOVES]),  # The page only says that there are more.
        )

    @contextmanager
    def _reading(self) -> Iterator[Cluster]:
        """For one of the few who may read topics at once."""
        if not self._readers.acquire(timeout=_PATIENCE_SECONDS):
            raise BrokerError("the console is busy reading other tickets. Try again")
        try:
            yield self._cluster.with_own_decoder()
        finally:
            self._readers.release()
