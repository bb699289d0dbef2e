"""Kafka's records as lines of JSON, and a release's folder of them."""

import base64
import json
import tarfile
from pathlib import Path

from confluent_kafka import TIMESTAMP_CREATE_TIME, Message

APP_ID = "frozen"


def large_output():
    """It fits its topic only when compressed, so its dead letter is truncated."""
    return json.dumps({"id": "large", "probabilities": {"Web": 0.9}, "body": "x" * 2**21}).encode()


def as_line(record):
    fields = {
        "offset": record.offset(),
        "timestamp": record.timestamp()[1],
        "key": _spelt(record.key()),
        "headers": [[name, _spelt(value)] for name, value in record.headers() or ()],
        "value": _spelt(record.value()),
    }
    return json.dumps(fields, ensure_ascii=False)


def _spelt(raw):
    if raw is None:
        return None
    if raw == large_output():
        return {"large_output": True}
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(raw).decode()}


def _raw(spelt):
    if isinstance(spelt, dict):
        return base64.b64decode(spelt["base64"]) if "base64" in spelt else large_output()
    return None if spelt is None else spelt.encode()


class Release:
    """What one release left behind. Each of its topics has one partition."""

    def __init__(self, version):
        self.folder = Path(__file__).parent / version
        cluster = json.loads((self.folder / "cluster.json").read_text())
        self.topic_ids, self.groups = cluster["topic_ids"], cluster["groups"]

    def records(self, name):
        lines = (self.folder / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
        return [
            Message(
                topic=f"{APP_ID}.{name}",
                partition=0,
                offset=each["offset"],
                timestamp=(TIMESTAMP_CREATE_TIME, each["timestamp"]),
                key=_raw(each["key"]),
                headers=[(header, _raw(value)) for header, value in each["headers"]],
                value=_raw(each["value"]),
            )
            for each in map(json.loads, lines)
        ]

    def state(self, into):
        """A copy of the state folder that a worker and a console shared."""
        with tarfile.open(self.folder / "state.tar.gz") as archive:
            archive.extractall(into, filter="data")
        return into / "state"
