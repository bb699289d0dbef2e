"""Recorded traffic played back in its order, a fixed number of outputs at a time, with labels."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice, repeat
from typing import NamedTuple

import msgspec

from taxoroute.hierarchy import UNKNOWN
from taxoroute.ledger import LabelEntry
from taxoroute.ledger.join import FOREVER, LabelArrival, in_one_tree, settle
from taxoroute.messages import Decoder, Headers, Outputs, Rank, Records, read_labels, read_outputs
from taxoroute.messages.provenance import Provenance
from taxoroute.policy import Policy
from taxoroute.traffic.intake import Dropped, Intake
from taxoroute.traffic.sources import FileSource, RecordedBatch, Source, Traffic
from taxoroute.traffic.spool import Lookup, SortedRows
from taxoroute.tuning.label_ranks import UntrustedSources

_decode_label = msgspec.json.Decoder(tuple[str, Provenance]).decode


class Played(NamedTuple):
    outputs: Outputs
    labels: list[str | None]
    """For each output."""
    sources: list[bytes]
    """Each record's `source`, as JSON."""
    provenances: dict[int, Provenance]
    """Of the labels, by row."""

    def labels_up_to(self, rank: Rank) -> list[str | None]:
        """Without those of a worse rank."""
        return [
            name if name is not None and self.provenances[row].rank <= rank else None
            for row, name in enumerate(self.labels)
        ]


@dataclass(frozen=True)
class _PlayedRecord:
    value: bytes | None
    key: bytes | None
    headers: Headers | None
    source: bytes
    decoder: Decoder
    batch: RecordedBatch | None = None
    row: int = 0


class Playback:
    """An id that comes twice is played twice, each time with the label that counts."""

    def __init__(self, policy: Policy, traffic: Traffic, *, with_answers: bool = False) -> None:
        """`with_answers` gives an id that has no other label its triage answer."""
        assert traffic.labels is not None
        self.outputs, self.labels = Intake(traffic.outputs.name), Intake(traffic.labels.name)
        """Both accounts are complete once `play` has ended."""
        self.ranks: set[Rank] = set()
        """Of all the labels, from the first turn on."""
        self.used_by_rank: Counter[Rank] = Counter()
        self.untrusted = UntrustedSources()
        self._policy, self._outputs, self._labels = policy, traffic.outputs, traffic.labels
        self._with_answers = with_answers

    def play(self, size: int) -> Iterator[Played]:
        """Under `input.each`, a turn has as many records as hold about `size` outputs."""
        count = size if self._policy.spec.input.each is None else 1
        records_read = 0
        with closing(Lookup()) as names:
            names.add(self._newest_labels())
            records = _in_order(self._outputs, self._policy)
            while part := list(islice(records, count)):
                outputs = self._read(part)
                records_read += len(part)
                count = max(size * records_read // max(self.outputs.used, records_read), 1)
                found = enumerate(names.find(outputs.ids))
                by_row = {row: _decode_label(text) for row, text in found if text}
                labels = [
                    by_row[row][0] if row in by_row else None for row in range(len(outputs.ids))
                ]
                provenances = {row: provenance for row, (_, provenance) in by_row.items()}
                if None in labels:
                    self.outputs.unmatched_id = outputs.ids[labels.index(None)]
                yield Played(outputs, labels, [each.source for each in part], provenances)
            self._account_for(names)

    def _read(self, part: list[_PlayedRecord]) -> Outputs:
        values, keys = [each.value for each in part], [each.key for each in part]
        outputs = read_outputs(
            self._policy, Records(values, keys, [each.headers for each in part], part[0].decoder)
        )
        for reject in outputs.rejects:
            if batch := (record := part[reject.row]).batch:
                batch.on_reject(reject._replace(row=record.row))
        self.outputs.count_unused(outputs)
        self.outputs.used += len(outputs.ids)
        for _, _, (scores, nodes) in outputs.series_groups:
            self.outputs.unplaced_mass += float(scores.sum(where=nodes == UNKNOWN))
        return outputs

    def _newest_labels(self) -> Iterator[tuple[str, str]]:
        """By id, the name and the provenance as JSON."""
        dropped = self.labels.dropped
        with closing(SortedRows(width=8, keys=1)) as arrivals:
            for batch in self._labels.batches(self._policy):
                labels, rejects = read_labels(self._policy, batch.records)
                for reject in rejects:
                    batch.on_reject(reject)
                self.labels.count_unused_labels(batch.records, labels, rejects)
                orders = list(zip(*(column.tolist() for column in batch.origins), strict=True))
                judging = [
                    (each.id, each.name, batch.topic, each.rank, each.source, *orders[each.row])
                    for each in labels
                    if each.feeds_figures or (self._with_answers and not each.complaint)
                ]
                dropped[Dropped.REPLACED] += sum(each.feeds_figures for each in labels)
                arrivals.add(judging)
            for id_, rows in arrivals.grouped():
                sent = (
                    LabelArrival.of(
                        LabelEntry(id_, name, False, order, None, Rank(rank), source), "", 0, topic
                    )
                    for _, name, topic, rank, source, timestamp, partition, offset in rows
                    for order in [(timestamp, partition, offset)]
                )
                [state] = settle(sent, FOREVER, in_one_tree)
                label = state.label or state.newest_by_rank()[0]
                dropped[Dropped.REPLACED if state.label else Dropped.TRIAGE] -= 1
                if label.name is not None:
                    self.ranks |= {label.rank} - {Rank.TRIAGE}
                    self.untrusted.add(label.rank, label.source)
                    provenance = Provenance(False, label.rank, label.source)
                    yield id_, msgspec.json.encode((label.name, provenance)).decode()
                else:
                    dropped[Dropped.WITHDRAWAL] += 1

    def _account_for(self, names: Lookup) -> None:
        labels = self.labels
        for text, found, count, example in names.tally():
            name, provenance = _decode_label(text)
            self.used_by_rank[provenance.rank] += count * (found and provenance.rank in self.ranks)
            if not found:
                labels.dropped[Dropped.UNMATCHED] += count
                labels.unmatched_id = example
            elif self._policy.judge.truth(name) is None:
                labels.dropped[Dropped.UNKNOWN] += count
                labels.unknown_names[name] += count
            else:
                labels.used += count


def _in_order(source: Source, policy: Policy) -> Iterator[_PlayedRecord]:
    """A file is in order already. The topics' partitions have to be merged by time."""
    if isinstance(source, FileSource):
        for batch in source.batches(policy):
            lines = batch.origins.offsets.tolist()
            for row, record in enumerate(batch.records.rows()):
                where = b'{"line":%d}' % lines[row]
                yield _PlayedRecord(*record, where, batch.records.decoder, batch, row)
        return
    with closing(SortedRows(width=7, keys=4)) as spool:
        for batch in source.batches(policy):
            values, keys, decoder = batch.records.values, batch.records.keys, batch.records.decoder
            packed = map(msgspec.msgpack.encode, batch.records.headers)
            origins = (each.tolist() for each in batch.origins)
            spool.add(zip(*origins, repeat(batch.topic), values, keys, packed))
        for _, partition, offset, topic, value, key, packed_headers in spool:
            place = {"topic": topic, "partition": partition, "offset": offset}
            yield _PlayedRecord(
                value,
                key,
                msgspec.msgpack.decode(packed_headers),
                msgspec.json.encode(place),
                decoder,
            )
