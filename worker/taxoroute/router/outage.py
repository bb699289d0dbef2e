"""Whether the routers' newest outputs were dead letters, as their bookmarks tell every reader."""

import time
from contextlib import closing, suppress
from functools import partial
from threading import Event

from taxoroute.errors import TaxorouteError
from taxoroute.figures.recent_outputs import RecentOutputs, newest_counts
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.follower import Batching, Follower
from taxoroute.kafka.properties import gathered_fetches
from taxoroute.kafka.reading import headers_of
from taxoroute.router.bookmarks import HOME, Bookmarks, outputs_in
from taxoroute.threads import in_background

_BATCHING = Batching(records=500, size=1 << 20, seconds=0.25)
_FETCH_WAIT_MS = 200
_SURVEY_SECONDS = 5
_RETRY_SECONDS = _STOP_SECONDS = 1


def recent_outputs(cluster: Cluster) -> RecentOutputs:
    """For a command, which asks once."""
    try:
        return RecentOutputs.of(Bookmarks(cluster).summary.outputs)
    except BrokerError as error:
        return RecentOutputs(unknown=str(error))


class OutageWatch:
    """For a worker or a console. `run` works in a thread of its own, and others read `recent`."""

    def __init__(self, cluster: Cluster) -> None:
        self.recent = RecentOutputs(unknown="the ledger is still being read")
        self._cluster = cluster

    def run(self, stop: Event) -> None:
        """An open transaction can hold up the first read, which a stop need not wait for."""
        watching = in_background(partial(self._watch, stop))
        while not (watching.done() or stop.wait(_STOP_SECONDS)):
            pass
        with suppress(TimeoutError):
            watching.result(_STOP_SECONDS)

    def _watch(self, stop: Event) -> None:
        while not stop.is_set():
            try:
                self._follow(stop)
            except TaxorouteError as error:
                self.recent = self.recent._replace(unknown=str(error))
            stop.wait(_RETRY_SECONDS)

    def _follow(self, stop: Event) -> None:
        bookmarks = Bookmarks(self._cluster)
        counts, end = bookmarks.summary.outputs, {HOME: bookmarks.summary.before}
        self.recent = RecentOutputs.of(counts)
        if not bookmarks.ledger.exists:
            return
        fetches = gathered_fetches(self._cluster.settings, _FETCH_WAIT_MS, {})
        with closing(Follower(self._cluster, _BATCHING, lambda: fetches)) as follower:
            follower.assign(bookmarks.ledger, end, end)
            surveyed = time.monotonic()
            while not stop.is_set():
                if records := follower.poll():
                    later = (outputs_in(dict(headers_of(each))) for each in records)
                    counts = newest_counts([*counts, *later])
                    self.recent = RecentOutputs.of(counts)
                if time.monotonic() - surveyed > _SURVEY_SECONDS:
                    follower.survey()
                    surveyed = time.monotonic()
