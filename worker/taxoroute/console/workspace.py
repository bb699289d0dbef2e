"""All that the pages stand on: the policy config, the indexes, and the threads that fill them."""

from contextlib import nullcontext
from functools import partial
from threading import Lock
from typing import Any, Self

from prometheus_client import CollectorRegistry

from taxoroute.console import journal
from taxoroute.console.editing.drafts import Drafts
from taxoroute.console.index import Index
from taxoroute.console.indexer import Indexer
from taxoroute.console.journal_writer import JournalWriter
from taxoroute.console.overview.overview import Overview
from taxoroute.console.report import waits
from taxoroute.console.review import answers, tables
from taxoroute.console.review.actions import ReviewActions
from taxoroute.console.review.batches import Batches
from taxoroute.console.review.keeper import Keeper
from taxoroute.console.review.ledger_sink import LabelAndMoveSink
from taxoroute.console.review.listing import Listing
from taxoroute.console.review.openness import on_reviews
from taxoroute.console.review.orders import OrderSink
from taxoroute.console.review.queues import Queues
from taxoroute.console.review.search_indexer import SearchIndexer
from taxoroute.console.review.ticket_indexer import TicketIndexer
from taxoroute.console.review.ticket_sink import TicketSink
from taxoroute.console.review.tickets import QueuedTicket
from taxoroute.console.review.writes import ReviewTopics, ReviewWrites
from taxoroute.console.role_departments import log_unknown_departments
from taxoroute.console.sessions import Sessions
from taxoroute.console.settings import ConsoleSettings
from taxoroute.console.ticket_lookup import TicketLookup
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.messages.encodings import JSON_ONLY, Decoder
from taxoroute.messages.framing import TopicHeaders
from taxoroute.messages.reassignments import RoutedRecord
from taxoroute.policy import Policy
from taxoroute.threads import Job, Threads


class Workspace:
    """Runs for the length of a `with` block. When one thread dies, all of them stop."""

    def __init__(self, cluster: Cluster, options: ConsoleSettings) -> None:
        self.cluster, self.options = cluster, options
        self.settings = settings = cluster.settings
        self.folder = settings.state_dir / f"{settings.app_id}.console"
        self.config = LiveConfig(cluster, CollectorRegistry())

        schema = journal.TABLES + tables.TABLES + answers.TABLES + waits.TABLES
        origin = repr((settings.triage_topic, settings.audit_topic, settings.ledger_topic))
        origin += repr((options.topic, settings.label_wait, settings.reassignments_topic))
        index = Index(self.folder / "queues.sqlite", schema, origin)
        self.journal = journal.Journal(cluster, index, options.topic)
        self.journal.on_change = on_reviews
        self.journal.on_entries = answers.note_answers
        self.writer = JournalWriter(cluster, self.journal)
        self.tickets = TicketIndexer(self.config, TicketSink(index, settings))
        self.orders = OrderSink(index, settings).indexer(cluster)
        self.keeper = Keeper(cluster, index, options.open_topic)
        self.queues = Queues(index)
        self.listing = partial(Listing, index, self.queues)
        decode = partial(_message_in, cluster.with_own_decoder().decoder)
        self.search_indexer = SearchIndexer(index, options.fields, decode)
        topics = ReviewTopics(options.labels_topic, settings.reassignments_topic)
        writes = ReviewWrites(index, self.keeper, self.config, topics)
        self.review_actions = ReviewActions(
            self.queues, self.writer, writes, self.orders, self.config
        )
        self.batches = Batches(self.queues, self.journal, self.writer, writes, self.review_actions)
        labels_and_moves = LabelAndMoveSink(index, settings)
        self.overview = Overview(
            self.config, self.folder, labels_and_moves, [self.journal, self.tickets]
        )
        self.lookup = TicketLookup(cluster, self.overview.ledger)
        self.sessions = Sessions(self.journal, self.writer)
        self.drafts = Drafts(self.journal, self.writer, self.config)

        self._decoding = Lock()
        grants = options.provider.grants if options.provider else {}
        jobs: dict[str, Job] = {
            "config": self.config.run,
            "journal": self.journal.run,
            "writer": self.writer.run,
            "sessions": self.sessions.run,
            "roles": lambda stop: log_unknown_departments(grants, self.config, stop),
            "tickets": self.tickets.run,
            "orders": self.orders.run,
            "kept tickets": self.keeper.run,
            "keeper": lambda stop: self.keeper.keep(self.review_indexers, stop),
            "search": lambda stop: self.search_indexer.run(self._policy_once_loaded, stop),
            **self.overview.jobs,
            "history": self.config.history.check_ahead,
        }
        self.threads = Threads({f"console's {name} thread": job for name, job in jobs.items()})

    @property
    def review_indexers(self) -> tuple[Indexer, ...]:
        """Until all of them have loaded, a ticket that is settled may look open."""
        return self.journal, self.tickets, self.orders, self.keeper, self.overview.ledger_indexer

    @property
    def has_whole_queues(self) -> bool:
        return all(each.loaded for each in self.review_indexers)

    def message_of(self, ticket: QueuedTicket) -> Any:
        """Raises `BadMessageError` or `RegistryError` if the record cannot be decoded."""
        with self._decoding if ticket.routed.original else nullcontext():
            return _message_in(self.cluster.decoder, ticket.routed)

    def _policy_once_loaded(self) -> Policy | None:
        return self.config.current if self.has_whole_queues else None

    def __enter__(self) -> Self:
        self.threads.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.threads.end()


def _message_in(decoder: Decoder, routed: RoutedRecord) -> Any:
    if not routed.original:
        return JSON_ONLY.value(b"[%b]" % bytes(routed.fields["message"]), None)[0]
    source = routed.get("source")
    topic = str(source.get("topic", "")) if isinstance(source, dict) else ""
    return decoder.value(routed.value, TopicHeaders(routed.headers, topic))
