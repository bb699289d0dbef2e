"""Follows the audit topic and every topic of triage, which overrides add to while it runs."""

import time
from functools import lru_cache

from taxoroute.console.indexer import Indexer
from taxoroute.console.review.ticket_sink import TicketSink
from taxoroute.console.review.tickets import Queue
from taxoroute.hierarchy import ROOT
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.kafka.ticket_topics import ledger_retention
from taxoroute.policy.version import TUNER, Version

_NEVER = 2**63


class TicketIndexer(Indexer):
    """A topic stays followed after its override is removed, since tickets may still wait on it."""

    def __init__(self, config: LiveConfig, sink: TicketSink) -> None:
        super().__init__(config.cluster, [], [sink])
        self._config, self._settings = config, config.settings
        self._known: tuple[list[Version], dict[str, int]] = [], {}

    @property
    def loaded(self) -> bool:
        return super().loaded and self._names == self.names_to_follow()

    def names_to_follow(self) -> list[str]:
        own = self._settings.triage_topic, self._settings.audit_topic
        return list(dict.fromkeys([*own, *sorted(self._override_topics())]))

    def topics_of(self, queue: Queue) -> list[str]:
        """Those whose faults matter. One that an override has left may well have been deleted."""
        settings = self._settings
        if queue == "audit":
            return [settings.audit_topic]
        lately = time.time() * 1000 - ledger_retention(settings)
        others = (
            name
            for name, until in self._override_topics().items()
            if until == _NEVER or (until > lately and name not in self.missing)
        )
        return list(dict.fromkeys([settings.triage_topic, *others]))

    def _override_topics(self) -> dict[str, int]:
        """The topics that overrides have named for triage, each with the time that this ended."""
        versions, (read, topics) = self._config.history.versions, self._known
        if versions is not read:
            topics = _triage_topics(versions)
            self._known = versions, topics
        return topics


def _triage_topics(versions: list[Version]) -> dict[str, int]:
    """A tuner changes no route, but its version may be the oldest that Kafka has kept."""
    topics, until = dict[str, int](), _NEVER
    for version in reversed(versions):
        if version.author == TUNER and version not in (versions[0], versions[-1]):
            continue
        # Checking a policy takes time, and most have no overrides.
        if not (version.lost or (version.document().get("overrides") and version.refusal)):
            topics = dict.fromkeys(_root_routes(version), until) | topics
            until = version.timestamp
    return topics


@lru_cache(4096)
def _root_routes(version: Version) -> list[str]:
    overrides = version.untuned().overrides if version.document().get("overrides") else []
    return [each.routes[ROOT] for each in overrides if ROOT in each.routes]
