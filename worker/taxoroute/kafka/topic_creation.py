"""Creating topics on a cluster that may refuse some of their settings."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from confluent_kafka import KafkaError

from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.cluster import Cluster, TopicSpec
from taxoroute.kafka.ticket_topics import RETENTION, SIZE
from taxoroute.problems import Problem, ProblemKind
from taxoroute.prose import listed

# What to try in turn. After the last, and for any other setting, the cluster's default applies.
_FALLBACKS = {
    SIZE: [8 << 20, 2 << 20],
    RETENTION: [days * 86_400_000 for days in (365, 90, 30, 14, 7, 1)],
}
_USUAL_REPLICAS = 3
_DISLIKED = (
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REQUEST,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError._UNSUPPORTED_FEATURE,
)
_FORBIDDEN = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)


def create_as_allowed(
    cluster: Cluster, wanted: Iterable[TopicSpec], warn: Callable[[str], None]
) -> None:
    """Ask for less until the cluster agrees, and `warn` of each setting that had to give way."""
    planned = {spec.name: spec for spec in wanted}
    asking = dict(planned)
    failed: dict[str, KafkaError] = {}
    conceded: dict[tuple[str, str], list[str]] = defaultdict(list)
    while asking:
        refusals = cluster.create(asking.values())
        asked, asking = asking, {}
        for name, spec in asked.items():
            if name not in refusals:
                for concession in _concessions(planned[name], spec):
                    conceded[concession].append(name)
            elif lesser := _lesser(spec, refusals[name], cluster.brokers):
                asking[name] = lesser
            else:
                failed[name] = refusals[name]
    for (refused, given), names in conceded.items():
        has = "have" if names[1:] else "has"
        warn(f"the cluster refused {refused} for {listed(names)}, which {has} {given}")
    if failed:
        raise BrokerError(Problem(_failure(failed), kind=ProblemKind.TOPIC_NOT_CREATED))


def _lesser(spec: TopicSpec, refusal: KafkaError, brokers: int) -> TopicSpec | None:
    """A setting that guards records gives way only to a refusal that names it."""
    if refusal.code() not in _DISLIKED:
        return None
    words = refusal.str().lower()
    if "replication" in words and spec.replicas is None:
        # Where the default is too many for the brokers, one is down, and fewer would be a risk.
        too_few_brokers = refusal.code() == KafkaError.INVALID_REPLICATION_FACTOR
        return None if too_few_brokers else replace(spec, replicas=min(_USUAL_REPLICAS, brokers))
    named = [key for key in spec.config if key in words]
    if not named and "retention" in words and "retention.bytes" not in words:
        named = [RETENTION]
    # The least harmful goes first, for a refusal that quotes every setting.
    named.sort(key=lambda key: (key != SIZE, key != RETENTION))
    key = next((key for key in (*named, SIZE) if key in spec.config), None)
    if key is None:
        return None
    config = dict(spec.config)
    refused = config.pop(key)
    for value in _FALLBACKS.get(key, []):
        if refused == "-1" or value < int(refused):
            return replace(spec, config={**config, key: str(value)})
    return replace(spec, config=config)


def _concessions(planned: TopicSpec, created: TopicSpec) -> list[tuple[str, str]]:
    """Each setting that was refused, and the value that stands in for it."""
    return [
        (f"{key}={value}", created.config.get(key, "the cluster's default"))
        for key, value in planned.config.items()
        if created.config.get(key) != value
    ]


def _failure(failed: dict[str, KafkaError]) -> str:
    first = next(iter(failed.values()))
    alike = [name for name, error in failed.items() if error.code() == first.code()]
    subject = f"topic{'s' if len(alike) > 1 else ''} {listed(alike)}"
    others = "".join(f"; nor {name}: {failed[name].str()}" for name in failed if name not in alike)
    if first.code() in _FORBIDDEN:
        return f"cannot create {subject}: this user may not, so grant it Create{others}"
    return f"cannot create {subject}: {first.str()}{others}"
