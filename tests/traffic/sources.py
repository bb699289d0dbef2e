"""Recorded traffic held in memory."""

import random
from typing import NamedTuple

import numpy as np
import orjson

from taxoroute.ledger.join import FOREVER
from taxoroute.messages import Origins, Records
from taxoroute.traffic import RecordedBatch, Traffic


class Sent(NamedTuple):
    message: dict
    timestamp: int
    offset: int = 0
    arrival: int = 0


class Listed(NamedTuple):
    name: str
    sent: list[Sent]
    batch_size: int = 50

    def batches(self, policy):
        for start in range(0, len(self.sent), self.batch_size):
            messages, *numbers = zip(*self.sent[start : start + self.batch_size], strict=True)
            timestamps, offsets, arrivals = map(np.array, numbers)
            nothing = [None] * len(messages)
            records = Records(list(map(orjson.dumps, messages)), nothing, nothing)
            origins = Origins(timestamps, np.zeros_like(offsets), offsets)
            yield RecordedBatch(records, origins, arrivals)


def traffic(outputs, labels=(), shuffle=None):
    """Each message is newer than the one before it, in whatever order they are read."""
    sources = []
    for name, messages in (("outputs", outputs), ("labels", labels)):
        sent = [Sent(message, line, line) for line, message in enumerate(messages)]
        if shuffle is not None:
            random.Random(shuffle).shuffle(sent)
        sources.append(Listed(name, sent))
    return Traffic(*sources, FOREVER)
