"""Writes an export's outputs and labels, and keeps the account of them."""

from collections import Counter
from dataclasses import dataclass, field
from tempfile import TemporaryFile

import orjson

from taxoroute.inquiry.export import folder as names
from taxoroute.inquiry.export.folder import StagedFolder
from taxoroute.inquiry.export.lines import Lines, Reading
from taxoroute.inquiry.export.sources import SourceRecord, Wanted
from taxoroute.kafka.reading import as_records
from taxoroute.messages import Decoder, Headers
from taxoroute.messages.provenance import COMPLAINT
from taxoroute.messages.rejects import BadMessageError
from taxoroute.policy import Policy
from taxoroute.traffic.progress import Progress
from taxoroute.traffic.spool import SortedRows

_LINES_BETWEEN_REPORTS = 10_000


@dataclass
class _Line:
    text: bytes
    key: bytes | None
    headers: Headers | None
    decisions: list[Wanted]
    reading: Reading = field(default_factory=dict)

    def misread(self) -> int:
        return sum((each.id, each.model) not in self.reading for each in self.decisions)


class Writer:
    """Outputs come by partition, and a file must have them by time: a later line is the newer."""

    COUNTS = (
        *("outputs", "labels", "complaints"),
        *("expired", "undecodable", "labels_without_outputs", "misread"),
    )

    def __init__(self, policy: Policy, decoder: Decoder, folder: StagedFolder) -> None:
        self.counts: Counter[str] = Counter()
        self.policies: Counter[str] = Counter()
        """How many of the exported outputs each decided."""
        self.first_fault: str | None = None
        self._lines, self._decoder, self._folder = Lines(policy, decoder), decoder, folder
        # Beside the export, since the system's temporary folder may be small.
        self._unsorted = TemporaryFile(dir=folder.staging)  # noqa: SIM115 (`close` closes it)
        self._places = SortedRows(width=6, keys=4)
        self._labels = SortedRows(width=6, keys=2)

    @property
    def handled(self) -> int:
        return sum(self.counts[name] for name in ("outputs", "expired", "undecodable"))

    def add(self, sources: list[SourceRecord]) -> None:
        gone = (source.decisions for source in sources if source.record is None)
        self._leave_out("expired", [each for decisions in gone for each in decisions])
        lines = self._decoded(sources)
        if not self._lines.needs_envelopes:
            self._read(lines)
        # Where a message has no id of its own, the key stands in.
        unread = [line for line in lines if line.misread()]
        for line in unread:
            line.text = self._lines.enveloped(line.text, line.key, line.headers)
        self._read(unread)
        self.counts["misread"] += sum(line.misread() for line in unread)
        self._set_aside(lines)

    def finish(self, progress: Progress) -> None:
        total = len(self._places)
        with self._folder.stage(names.OUTPUTS).open("wb") as file:
            for number, (*_, start, length) in enumerate(self._places):
                self._unsorted.seek(start)
                file.write(self._unsorted.read(length))
                if not number % _LINES_BETWEEN_REPORTS:
                    progress(f"writing {names.OUTPUTS}", number / total)
        with (
            self._folder.stage(names.LABELS).open("wb") as labels,
            self._folder.stage(names.LABELS_WITHOUT_OUTPUTS).open("wb") as others,
        ):
            for _, rows in self._labels.grouped():
                _, lacks_output, spelled, label, source, complaint = next(rows)
                both = ("labels", label, source), ("complaints", complaint, COMPLAINT)
                for count, name, made_by in both:
                    if name is not None:
                        line = self._lines.label(orjson.loads(spelled), name, made_by)
                        (others if lacks_output else labels).write(line + b"\n")
                        self.counts["labels_without_outputs" if lacks_output else count] += 1

    def close(self) -> None:
        for each in (self._places, self._labels, self._unsorted):
            each.close()

    def _decoded(self, sources: list[SourceRecord]) -> list[_Line]:
        found = [each.decisions for each in sources if each.record is not None]
        messages = [each.record for each in sources if each.record is not None]
        records, lines = as_records(messages, self._decoder), []
        values = self._decoder.json_values(records.values, records.headers)
        for decisions, value, key, headers in zip(
            found, values, records.keys, records.headers, strict=True
        ):
            try:
                lines.append(_Line(self._lines.bare(value, headers), key, headers, decisions))
            except BadMessageError as error:
                first = decisions[0]
                place = f"{first.topic}, partition {first.partition}, offset {first.offset}"
                self.first_fault = self.first_fault or f"{place}: {error}"
                self._leave_out("undecodable", decisions)
        return lines

    def _read(self, lines: list[_Line]) -> None:
        readings = self._lines.read([line.text for line in lines]) if lines else []
        for line, reading in zip(lines, readings, strict=True):
            line.reading = reading

    def _set_aside(self, lines: list[_Line]) -> None:
        places, start = [], self._unsorted.tell()
        for line in lines:
            first, length = line.decisions[0], self._unsorted.write(line.text + b"\n")
            places.append(
                (first.timestamp, first.partition, first.offset, first.topic, start, length)
            )
            start += length
        self._places.add(places)
        decisions = [(each, line.reading) for line in lines for each in line.decisions]
        self.counts["outputs"] += len(decisions)
        self.policies.update(each.policy for each, _ in decisions)
        self._keep_labels(decisions, lacks_output=False)

    def _leave_out(self, count: str, decisions: list[Wanted]) -> None:
        self.counts[count] += len(decisions)
        self._keep_labels([(each, {}) for each in decisions], lacks_output=True)

    def _keep_labels(self, decisions: list[tuple[Wanted, Reading]], *, lacks_output: bool) -> None:
        """A label spells its id as its output does, 7 or "7", so that any tool can join them."""
        self._labels.add(
            (
                each.id,
                lacks_output,
                orjson.dumps(reading.get((each.id, each.model), each.id)),
                each.label,
                each.label_source,
                each.complaint,
            )
            for each, reading in decisions
            if each.label or each.complaint
        )
