"""A small policy, and ways to route outputs by it and see what became of them."""

import json

from confluent_kafka import TopicPartition

from taxoroute.ledger import DecisionRecord, unpack
from tests.support.offsets import wait_until_routed

POLICY = {
    "taxonomy": {
        "root": "IT",
        "edges": {
            "IT": ["Hardware", "Software"],
            "Hardware": ["Network", "Printer"],
            "Software": ["OS", "Web"],
        },
    },
    "thresholds": 0.6,
}


def start_router(system, **options):
    return system.start_worker("--role", "router", **options)


def route(system, outputs, **record):
    system.produce("model-outputs", outputs, **record)
    wait_until_routed(system)


def ids_on(system, *topics):
    return sorted(json.loads(record.value())["id"] for record in system.read(*topics))


def headers(record):
    return {name: value.decode() for name, value in record.headers()}


def ledger(system):
    return [unpack(record.value()) for record in system.read("ledger")]


def ledger_ids(system):
    records = (record for record in ledger(system) if isinstance(record, DecisionRecord))
    return sorted(id_ for record in records for id_ in record.ids)


def delete_outputs_before(system, offset):
    place = TopicPartition(system.topic("model-outputs"), 0, offset)
    [deleted] = system.admin.delete_records([place]).values()
    deleted.result()


def policy_in_force(worker):
    return worker.status()["stages"]["config"]["policy"]


def unready_because(worker, cause):
    code, text = worker.get("/readyz")
    return code == 503 and cause in text
