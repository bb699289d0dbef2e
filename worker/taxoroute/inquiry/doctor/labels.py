"""The policy against the newest labels, and whether their ids meet any output."""

import reprlib
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial

import orjson
from confluent_kafka import Message

from taxoroute.inquiry.doctor.findings import Finding, Findings, Level, by_topic
from taxoroute.inquiry.doctor.outputs import recent_records, report_intake, report_rejects, suggest
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.reading import as_records, read_topic
from taxoroute.ledger import DecisionRecord, LedgerError, unpack
from taxoroute.messages import Label, Rank, read_labels, read_outputs
from taxoroute.policy import Policy
from taxoroute.prose import counted
from taxoroute.tuning.label_ranks import UntrustedSources

_SEARCH_SECONDS = 10
_FIRST_LOOK = 256
_FEWEST_MATCHED = 0.8  # A label may come before its output, so a few are always unmatched.
_RANK_NAMES = {
    Rank.BLIND: "blind",
    Rank.TRUSTED: "trusted",
    Rank.SAW_ROUTE: "from someone who saw the route",
    Rank.TRIAGE: "from triage",
}


def check_labels(cluster: Cluster, policy: Policy) -> Findings:
    return by_topic(cluster.settings.labels_topics, partial(_check_topic, cluster, policy))


def _check_topic(cluster: Cluster, policy: Policy, name: str) -> Findings:
    records = recent_records(cluster, name)
    if records is None:
        yield Finding(Level.SKIPPED, f"{name} cannot be read")
        return
    if not records.values:
        spec = policy.spec.labels
        remedy = (
            f"send each true class there, with the id at {spec.id} and the class at {spec.label}"
        )
        if spec.preset:
            remedy = "check that the connector runs, and writes the labels' table to this topic"
        yield Finding(Level.WARNING, f"{name} is empty, so accuracy is unknown", remedy)
        return
    labels, rejects = read_labels(policy, records)
    yield from report_rejects(rejects, len(records.values))
    skipped = len(records.values) - len(rejects) - len({label.row for label in labels})
    yield from report_intake(records, rejects, skipped, "labels", policy)
    if labels:
        yield from _check_classes(labels, policy)
        yield from _check_ranks(labels)
        yield _check_ids(cluster, policy, {label.id for label in labels})


def _check_classes(labels: list[Label], policy: Policy) -> Findings:
    names = [label.name for label in labels if label.name is not None]
    if unknown := Counter(name for name in names if policy.judge.truth(name) is None):
        classes = suggest((name for name, _ in unknown.most_common()), policy)
        yield Finding(
            Level.PROBLEM if 2 * unknown.total() > len(names) else Level.WARNING,
            f"{unknown.total():,} of {len(names):,} name an unknown class: {classes}",
            "add each to the taxonomy, to `aliases` or to `out_of_scope`",
        )
    else:
        yield Finding(Level.OK, f"{counted(len(labels), 'label')} read, with no unknown class")
    if all(label.complaint for label in labels):
        remedy = "set `audit_rate`, and label the messages that it marks"
        yield Finding(Level.WARNING, "all are complaints, which feed no accuracy", remedy)


def _check_ranks(labels: list[Label]) -> Findings:
    ranked = [label for label in labels if label.name is not None and not label.complaint]
    if not (counts := Counter(label.rank for label in ranked)):
        return
    text = "by rank: " + ", ".join(f"{n:,} {_RANK_NAMES[at]}" for at, n in sorted(counts.items()))
    if min(counts).is_fair:
        yield Finding(Level.OK, text)
    elif Rank.SAW_ROUTE in counts:
        untrusted = UntrustedSources()
        for label in ranked:
            untrusted.add(label.rank, label.source)
        text += f". None can show that a budget holds or loosen a threshold, as {untrusted.fault}"
        yield Finding(Level.WARNING, text, untrusted.remedy)
    else:
        remedy = "set `audit_rate`, and label the messages that it marks"
        yield Finding(Level.WARNING, f"{text}, which feed no accuracy", remedy)


def _check_ids(cluster: Cluster, policy: Policy, ids: set[str]) -> Finding:
    # The ledger outlives the outputs, and the outputs topics have those not yet routed.
    search = _IdSearch(cluster, policy, ids)
    search.through(cluster.settings.ledger_topic, _decided_ids)
    for name in cluster.settings.outputs_topics:
        search.through(
            name, lambda batch: read_outputs(policy, as_records(batch, cluster.decoder)).ids
        )
    matched = len(ids) - len(search.missing)
    text = f"{matched:,} of {counted(len(ids), 'id')} match an output"
    if matched >= _FEWEST_MATCHED * len(ids):
        return Finding(Level.OK, text)
    if not search.complete:
        text += f" among the {search.seen:,} that could be searched"
    text += f". An unmatched one is {reprlib.repr(min(search.missing))}"
    if search.example is not None:
        text += f", and an output's is {reprlib.repr(search.example)}"
    remedy = "ids must be the same text on both sides: check `labels.id` and `input.id`"
    if policy.spec.input.preset == "kserve-logger":
        remedy += ". KServe makes an id up, unless its caller sends the ticket's as `Ce-Id`"
    for section, id_ in (("labels", min(search.missing)), ("input", search.example or "")):
        if pointer := _field_of_key(id_):
            remedy = f"one is a whole JSON key: set `{section}.id: key:{pointer}`"
    return Finding(
        Level.PROBLEM if search.complete and 2 * matched < len(ids) else Level.WARNING, text, remedy
    )


class _IdSearch:
    """Looks for ids from the end of a topic ever further back, for as long as a person waits."""

    def __init__(self, cluster: Cluster, policy: Policy, ids: set[str]) -> None:
        self.missing = set(ids)
        self.seen = 0
        self.example: str | None = None
        self.complete = True
        self._cluster = cluster
        self._policy = policy

    def through(self, name: str, ids_in: Callable[[list[Message]], list[str]]) -> None:
        cluster, topic = self._cluster, self._cluster.topic(name)
        if not topic.readable:
            self.complete &= not (topic.exists or topic.hidden)
            return
        firsts, ends = cluster.offsets(topic, "earliest"), cluster.offsets(topic, "latest")
        longest = max(ends[each] - first for each, first in firsts.items())
        deadline, searched = time.monotonic() + _SEARCH_SECONDS, 0
        while self.missing and searched < longest:
            searched = max(_FIRST_LOOK, 16 * searched)
            with closing(read_topic(cluster, name, last=searched, policy=self._policy)) as batches:
                if not self._scan(map(ids_in, batches), deadline):
                    self.complete = False
                    return

    def _scan(self, batches: Iterable[list[str]], deadline: float) -> bool:
        """Whether it ended in time."""
        seen = 0
        for ids in batches:
            self.missing.difference_update(ids)
            seen += len(ids)
            self.seen, self.example = max(self.seen, seen), next(iter(ids), self.example)
            if not self.missing or time.monotonic() > deadline:
                return not self.missing
        return True


def _field_of_key(id_: str) -> str | None:
    """The pointer to the id, where a key such as {"id": 7} was taken whole."""
    with suppress(orjson.JSONDecodeError):
        key, pointer = orjson.loads(id_), ""
        if isinstance(key, dict) and "payload" in key:
            key, pointer = key["payload"], "/payload"
        if isinstance(key, dict) and len(key) == 1:
            return f"{pointer}/{next(iter(key))}"
    return None


def _decided_ids(messages: list[Message]) -> list[str]:
    ids = []
    for message in messages:
        with suppress(LedgerError):  # The scorer reports these.
            if isinstance(record := unpack(message.value()), DecisionRecord):
                ids += record.ids
    return ids
