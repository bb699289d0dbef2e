"""librdkafka's properties: the worker's defaults, and how the user's are laid over them.

One set of the user's reaches every client, and librdkafka checks some properties against others.
So a default gives way to whatever the user gave, and what cannot be reconciled is refused.
"""

from collections.abc import Mapping
from typing import Any

from taxoroute.errors import TaxorouteError
from taxoroute.kafka.login import login_cautions
from taxoroute.policy import Policy
from taxoroute.settings import Settings, property_name

Properties = Mapping[str, Any]

COMMON: Properties = {
    "allow.auto.create.topics": False,  # A deleted ledger would return with the wrong settings.
    "socket.keepalive.enable": True,
    "socket.nagle.disable": True,
    "reconnect.backoff.ms": 100,
    "reconnect.backoff.max.ms": 2000,
    "enable.metrics.push": False,
    "log_level": 0,  # Faults arrive through error_cb. The `debug` property overrides this.
}
CONSUMER: Properties = {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",  # A gap is reported, never skipped in silence.
    # No fetch is sent while the prefetch queue is this full. It refills as soon as it has room.
    "queued.min.messages": 40_000,
    "queued.max.messages.kbytes": 16_384,
    "fetch.max.bytes": 4 << 20,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 200,
    # A member whose loop is held up leaves its group after this. Until then, no rebalance ends.
    "max.poll.interval.ms": 30_000,
    "socket.timeout.ms": 10_000,  # Until then it waits on a broker that has gone silent.
}
# A consumer writes nothing. This does no more there than set a floor under `fetch.max.bytes`.
CONSUMER_FORCED: Properties = {"message.max.bytes": 1000}
# Under KIP-848 (group.protocol=consumer) the broker owns these, and the client refuses them.
CLASSIC_GROUP: Properties = {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 1000}
PRODUCER: Properties = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",  # Java's, so that keys land where departments expect them.
    # The default, to bootstrap again, leaves a transaction hanging after a broker restart.
    "metadata.recovery.strategy": "none",
    "message.max.bytes": 1_000_000_000,  # Each topic's own limit is checked before a write.
}

_FETCH_BYTES, _LEAST_FETCH_BYTES = 128 << 10, 16 << 10
_PARTITION_FETCH_BYTES = 32 << 10
_LONG_VECTOR = 3000
MOST_IN_FLIGHT = 5  # More requests than this could not be kept in order.
# The second of each pair must exceed the first by this margin.
_ORDERED = {
    ("reconnect.backoff.ms", "reconnect.backoff.max.ms"): 0,
    ("heartbeat.interval.ms", "max.poll.interval.ms"): 500,
    ("heartbeat.interval.ms", "session.timeout.ms"): 500,
    ("session.timeout.ms", "max.poll.interval.ms"): 0,
    ("fetch.max.bytes", "receive.message.max.bytes"): 512,
    ("linger.ms", "message.timeout.ms"): 1,
}


def layered(defaults: Properties, given: Properties, forced: Properties) -> dict[str, Any]:
    """The properties of one client. A pair is checked only where the client has a use for it."""
    chosen = {**defaults, **given, **forced}
    for (lesser, greater), margin in _ORDERED.items():
        if not ({lesser, greater} & defaults.keys() and {lesser, greater} <= chosen.keys()):
            continue
        small, large = number(chosen, lesser), number(chosen, greater)
        least, most = int(small + margin), int(large - margin)
        if large >= least or not large:  # A timeout of 0 is for ever.
            continue
        if lesser not in given:
            chosen[lesser] = max(most, int(large) // 2)  # The margin may exceed a tiny value.
        elif greater not in given:
            chosen[greater] = least
        else:
            raise TaxorouteError(
                f"Kafka property {lesser}={given[lesser]} is too large for "
                f"{greater}={given[greater]}: the largest that works is {most}"
            )
    if "enable.idempotence" in defaults:
        chosen |= _ceilings_reached(chosen)
        if "retries" in given and not number(given, "retries"):
            raise TaxorouteError("Kafka property retries=0 is too small: the least that works is 1")
    return chosen


def given_properties(settings: Settings) -> dict[str, str]:
    """The user's, each by one name whichever alias was used."""
    return {property_name(key): value for key, value in settings.kafka.items()}


def number(properties: Properties, name: str) -> float:
    try:
        value = float(properties[name])
    except ValueError:
        value = -1
    if not 0 <= value < 2**31:
        raise TaxorouteError(
            f"Kafka property {name}={properties[name]} must be a number from 0 to {2**31 - 1}"
        )
    return value


def small_fetches(settings: Settings, brokers: int, policy: Policy | None = None) -> Properties:
    """For users' records, until it is known how far they inflate. It can be hundreds of times.

    The client inflates a whole response at once, however full its queue is, and awaits one from
    each broker. So only the size of the responses bounds memory. A limit for each partition would
    not: it grows with their number, and the client doubles it whenever a batch does not fit. A
    broker always sends one whole batch, so none is too large for this limit.

    Class names cost each batch some bytes. Vectors of bare numbers have none, and shrink the more
    the longer they are, so a `policy` that orders very many classes makes the limit smaller.
    """
    orders = [model.classes for model in policy.models.values()] if policy else []
    length = max((len(order) for order in orders if isinstance(order, list)), default=0)
    halvings = (length // _LONG_VECTOR).bit_length()
    share = max(_LEAST_FETCH_BYTES, _FETCH_BYTES // brokers >> halvings)
    if "fetch.max.bytes" in settings.kafka:
        return {"max.partition.fetch.bytes": _PARTITION_FETCH_BYTES}  # The next best bound.
    return {"fetch.max.bytes": share}


def gathered_fetches(settings: Settings, milliseconds: int, own: Properties) -> Properties:
    """`own`, and a wait in which the broker gathers records: else each of a trickle costs a fetch.

    A wait that the user gave is meant for a broker that answers as soon as it has a record.
    """
    if "fetch.wait.max.ms" in settings.kafka:
        return own
    chosen = {property_name(name): value for name, value in own.items()}
    chosen |= given_properties(settings)
    # A fetch that could never hold this much would wait under a backlog too.
    names = map(property_name, ("fetch.max.bytes", "max.partition.fetch.bytes"))
    room = min([_FETCH_BYTES, *(int(number(chosen, name)) for name in names if name in chosen)])
    return {**own, "fetch.min.bytes": max(room // 2, 1), "fetch.wait.max.ms": milliseconds}


def cautions(settings: Settings, transactional: Properties) -> list[str]:
    """Where a property is not used quite as given, or gives up a bound that the docs promise.

    `transactional` is the defaults of the router's producer.
    """
    given = given_properties(settings)
    lowered = _ceilings_reached({**transactional, **given})
    found = [
        f"{name}={given[name]} is more than the router's transactional producer can use, so "
        f"there it is {most}"
        for name, most in lowered.items()
        if name in given
    ]
    found += login_cautions(settings)
    if "fetch.max.bytes" in given and number(given, "fetch.max.bytes") > _FETCH_BYTES:
        found.append(
            f"fetch.max.bytes is fixed above {_FETCH_BYTES}, so only max.partition.fetch.bytes "
            f"({given.get('max.partition.fetch.bytes', _PARTITION_FETCH_BYTES)}) limits a fetch, "
            "and a backlog that compresses well can take a router past 250 MB"
        )
    return found


def _ceilings_reached(chosen: Properties) -> dict[str, int]:
    """These say "at most", so a producer that must keep to less still keeps to them."""
    ceilings = {"max.in.flight": MOST_IN_FLIGHT, "queue.buffering.backpressure.threshold": 1}
    if "transactional.id" in chosen:
        timeout = int(number(chosen, "transaction.timeout.ms"))
        ceilings |= {"socket.timeout.ms": timeout, "message.timeout.ms": timeout}
        ceilings["linger.ms"] = timeout - 1
    return {
        name: most
        for name, most in ceilings.items()
        if name in chosen and number(chosen, name) > most
    }
