"""A small simulated help desk, and ways to see what people's reviews put on its topics."""

import json

from taxoroute.console.review.tickets import digest_of
from taxoroute.messages.reassignments import read_routed
from tests.router.samples import POLICY as PLAIN
from tests.support.offsets import wait_until_routed

POLICY = PLAIN | {"aliases": {"Wi-Fi": "Network"}, "out_of_scope": ["other"]}
LIKELY_SOFTWARE = ("Web", "Printer", "Network")
AUDITED = POLICY | {"audit_rate": 1}


def send(system, outputs, **record):
    system.produce("model-outputs", outputs, **record)
    wait_until_routed(system)


def moves(system):
    """Each delivered move, as the id, the node and the author."""
    moved = (each for each in system.routed() if "reassigned" in each)
    return sorted((each["id"], each["node"], each["reassigned"]["by"]) for each in moved)


def digests(system, topic="triage"):
    """What a form names each id's message by."""
    routed = (read_routed(each.value(), each.headers()) for each in system.read(topic))
    return {each.id: digest_of(each) for each in routed}


def labels(system, topic="labels"):
    return [json.loads(record.value()) for record in system.read(topic)]
