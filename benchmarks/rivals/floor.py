"""A bare batch loop: read, parse with orjson, and write the same bytes in a transaction.

It decides nothing. Its client properties and batch bounds should stay as good as the worker's.
"""

import gc
import json
import sys
from collections import deque
from itertools import cycle
from pathlib import Path

import orjson
from confluent_kafka import Consumer, Message, Producer

BATCH_RECORDS, BATCH_BYTES = 8000, 4 << 20
TRANSACTION_RECORDS, TRANSACTION_BYTES = 100_000, 32 << 20
BATCH_WAIT_SECONDS, BACKLOG_WAIT_SECONDS = 0.002, 0.02
CONSUMER = {
    "auto.offset.reset": "earliest",
    "enable.auto.commit": False,
    "queued.min.messages": 40_000,
    "queued.max.messages.kbytes": 16_384,
    "fetch.max.bytes": 4 << 20,
    "fetch.queue.backoff.ms": 10,
}
PRODUCER = {
    "linger.ms": 20,
    "retry.backoff.ms": 10,
    "partitioner": "murmur2_random",
    "queue.buffering.max.messages": 0,
}


def main(job):
    client = {"bootstrap.servers": job["bootstrap"], "socket.nagle.disable": True}
    producer = Producer(client | PRODUCER | {"transactional.id": job["group"]})
    producer.init_transactions()
    consumer = Consumer(client | CONSUMER | {"group.id": job["group"]})
    consumer.subscribe([job["outputs"]])
    topics = cycle({node["topic"] for node in job["nodes"]})
    count = min(BATCH_RECORDS, BATCH_BYTES // job["message_bytes"])
    most = min(TRANSACTION_RECORDS, TRANSACTION_BYTES // job["message_bytes"])
    is_json = not job["layout"].startswith(("avro", "protobuf"))
    gc.disable()
    written = 0
    while True:
        messages = consumer.consume(count, BACKLOG_WAIT_SECONDS if written else BATCH_WAIT_SECONDS)
        if messages:
            values = list(map(Message.value, messages))
            if is_json:
                deque(map(orjson.loads, values), maxlen=0)
            if not written:
                producer.begin_transaction()
            deque(map(producer.produce, topics, values, map(Message.key, messages)), maxlen=0)
            producer.poll(0)
            written += len(messages)
        if written and (len(messages) < count or written >= most):
            offsets = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            producer.commit_transaction()
            written = 0


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
