"""All that the overview's pages stand on. It has index files and threads of its own."""

import time
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Event, Lock
from typing import Any, NamedTuple, TypeVar

from taxoroute.console.index import Index
from taxoroute.console.indexer import Indexer, Sink
from taxoroute.console.overview import health, ledger_index, letters
from taxoroute.console.overview.backlog import LedgerBacklog
from taxoroute.console.overview.changes import PolicyChanges
from taxoroute.console.overview.totals import Totals
from taxoroute.console.overview.watch import Unknown, Watch
from taxoroute.console.problems import as_clause
from taxoroute.figures.windows import Window
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.ledger.join import Lifetimes
from taxoroute.router.outage import OutageWatch
from taxoroute.threads import Job

_T = TypeVar("_T")
_KEPT_SECONDS = 2


class _Kept(NamedTuple):
    until: float
    reading: Lock
    value: list[Any]
    """Empty until it has been read."""


class Overview:
    def __init__(
        self, config: LiveConfig, folder: Path, labels_and_moves: Sink, first: Sequence[Indexer]
    ) -> None:
        """It counts nothing until the ledger and `first` have loaded, or cannot."""
        cluster, settings = config.cluster, config.settings
        self._settings, self._config = settings, config
        lifetimes = Lifetimes.of(settings.label_horizon, settings.label_wait)
        index = Index(
            folder / "overview.sqlite",
            ledger_index.TABLES,
            repr((settings.ledger_topic, lifetimes)),
        )
        self.ledger = ledger_index.LedgerIndex(index, config.history, lifetimes)
        self.ledger_indexer = Indexer(
            cluster, [settings.ledger_topic], [labels_and_moves, self.ledger], 2000
        )
        self._first = (*first, self.ledger_indexer)
        self.changes = PolicyChanges(config.history, lifetimes.horizon)
        self.backlog = LedgerBacklog(self.ledger_indexer, self.ledger, self.changes)

        origin = repr((settings.dead_letters_topic, settings.router_topics, lifetimes))
        index = Index(folder / "letters.sqlite", letters.TABLES, origin)
        self._letters = letters.Letters(cluster, index, lifetimes.horizon)
        self._watch = Watch(cluster, config)
        self.outages = OutageWatch(cluster)
        self.jobs: dict[str, Job] = {
            "ledger": self.ledger_indexer.run,
            "overview": partial(self._in_its_turn, self.backlog.run),
            "letters": partial(self._in_its_turn, self._letters.run),
            "watch": self._watch.run,
            "outage watch": self.outages.run,
        }
        self._kept: dict[Hashable, _Kept] = {}
        self._keeping = Lock()

    @property
    def is_current(self) -> bool:
        return not (self.backlog.obstacle or self.backlog.stale_seconds)

    def facts(self, period: Window) -> health.LedgerFacts:
        return self.recent(self._facts, period)

    def checks(self, period: Window) -> list[health.HealthCheck]:
        """Worst first."""
        config, backlog, now = self._config, self.backlog, time.time_ns() // 1_000_000
        facts = self.facts(period) if backlog.has_figures else None
        return health.worst_first(
            chain(
                health.check_outage(self.outages.recent.outage),
                health.check_workers(self._watch.look(), self._settings, time.monotonic()),
                health.check_ledger(facts, period, now, is_current=self.is_current),
                health.check_letters(self.recent(self._count_letters, period), period),
                health.check_policy(
                    config.current, config.refusal, as_clause(config.problem or "")
                ),
            )
        )

    def _facts(self, period: Window) -> health.LedgerFacts:
        index = self.ledger.index
        totals, unexpired = Totals(index, period), Totals(index, self.ledger.periods["all"])
        with index.transaction():
            return health.LedgerFacts(
                self.ledger.extent(),
                totals.labels(),
                totals.unrouted(),
                unexpired.models(),
                totals.routed_twice(),
            )

    def _count_letters(self, period: Window) -> letters.LetterCounts | Unknown | None:
        indexer = self._letters
        if cause := indexer.trouble or indexer.unreadable.get(indexer.topic):
            return Unknown(cause)
        if indexer.stale_seconds or not indexer.loaded:
            return None
        return indexer.since(time.time_ns() // 1_000_000 - period.length)

    def recent(self, read: Callable[..., _T], *arguments: Hashable) -> _T:
        """People who look at the same page share one reading of the index."""
        now, key = time.monotonic(), (read, arguments)
        with self._keeping:
            self._kept = {each: kept for each, kept in self._kept.items() if kept.until > now}
            kept = self._kept.setdefault(key, _Kept(now + _KEPT_SECONDS, Lock(), []))
        with kept.reading:  # Those who want something else do not wait.
            if not kept.value:
                kept.value.append(read(*arguments))
        found: _T = kept.value[0]
        return found

    def _in_its_turn(self, job: Job, stop: Event) -> None:
        while not (self._config.current and all(f.loaded or f.trouble for f in self._first)):
            if stop.wait(0.05):
                return
        job(stop)
