"""Running the router's pure step, without a broker."""

import json

import numpy as np

from taxoroute.messages import Origins, Records
from taxoroute.policy import Policy
from taxoroute.router.batches import InputBatch, TopicRecords
from taxoroute.router.destinations import Destinations
from taxoroute.router.routing import Routing
from taxoroute.settings import Settings
from tests.router.samples import POLICY

SETTINGS = Settings(app_id="a")


def arrivals(topic, rows):
    """Of (value, key, headers). A value that is no bytes is sent as JSON."""
    count = len(rows)
    records = Records(
        [value if isinstance(value, bytes) else json.dumps(value).encode() for value, _, _ in rows],
        [key for _, key, _ in rows],
        [headers for _, _, headers in rows],
    )
    return TopicRecords(
        topic, records, Origins(np.full(count, 5000), np.full(count, 2), np.arange(count))
    )


def route_batch(
    outputs=(), labels=(), policy=None, limits=None, obstacles=None, orders=(), **record
):
    """`orders` are (value, key, headers). The other records all have the same key and headers."""
    routing = Routing(Policy(POLICY | (policy or {})), SETTINGS)
    required = dict(obstacles or {})
    lacking = {name: required.pop(name) for name in routing.optional_topics & required.keys()}
    limits = dict.fromkeys(routing.topics, 10**6) | (limits or {})
    alike = record.get("key"), record.get("headers")
    batch = InputBatch(
        [arrivals("a.model-outputs", [(value, *alike) for value in outputs])],
        [arrivals("a.labels", [(value, *alike) for value in labels])],
        reassignments=[arrivals("a.reassignments", orders)],
    )
    partitions = dict.fromkeys(routing.topics, 1)
    return routing.route(batch, Destinations(limits, required, 1, lacking, partitions))


def step(*arguments, **options):
    """Each topic's (value, key, headers)."""
    written = {}
    for each in route_batch(*arguments, **options).outgoing:
        for at, topic in enumerate(each.topics):
            headers = dict((each.headers and each.headers[at]) or ())
            written.setdefault(topic, []).append((each.values[at], each.keys[at], headers))
    return written
