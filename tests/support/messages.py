"""Outputs and labels, and the forms in which the worker's parts are handed them."""

import json
from types import SimpleNamespace

import numpy as np
from confluent_kafka import TIMESTAMP_CREATE_TIME

from taxoroute.ledger import pack_decisions, pack_labels
from taxoroute.messages import Origins, Records, decide_outputs, read_labels


def output(id_, scores="Network", **fields):
    """A name in place of the scores gives that class 0.9."""
    probabilities = {scores: 0.9} if isinstance(scores, str) else scores
    return {"id": id_, "probabilities": probabilities, **fields}


def scored(id_, model="default", **scores):
    """An output that names its model."""
    return {"id": id_, "model": model, "probabilities": scores}


def unsure(id_, leaves=("Printer", "Web", "OS"), **fields):
    """An output that goes to triage."""
    return output(id_, dict(zip(leaves, (0.45, 0.35, 0.2), strict=True)), **fields)


def label(id_, name, **fields):
    return {"id": id_, "label": name, **fields}


def records(values, key=None, headers=None):
    """Bytes and None stay as they are, and anything else becomes JSON."""
    encoded = [v if isinstance(v, bytes | None) else json.dumps(v).encode() for v in values]
    return Records(encoded, [key] * len(values), [headers] * len(values))


def ledger_values(messages, stamps, policy, partitions=1):
    """What the router writes for these outputs, or these labels: (partition, value) pairs.

    A stamp is both the record's time and its offset.
    """
    origins = Origins(np.array(stamps), np.zeros(len(stamps), int), np.array(stamps))
    if "label" in messages[0]:
        labels, rejects = read_labels(policy, records(messages))
        assert not rejects
        return pack_labels(policy.id, "labels", labels, origins, partitions)
    decided = decide_outputs(policy, records(messages))
    assert not decided.rejects
    return pack_decisions(policy.id, "outputs", decided, origins, partitions)


def kafka_message(value, at, offset=0, timestamp_type=TIMESTAMP_CREATE_TIME):
    """A stand-in for what a consumer reads from partition 0."""
    return SimpleNamespace(
        value=lambda: value,
        key=lambda: None,
        timestamp=lambda: (timestamp_type, at),
        partition=lambda: 0,
        offset=lambda: offset,
    )
