"""Writes an export's outputs in order, and keeps the account of them."""

import os
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial
from itertools import accumulate, chain, islice, starmap
from tempfile import TemporaryFile

import msgspec

from taxoroute.inquiry.export import folder as names
from taxoroute.inquiry.export.folder import StagedFolder
from taxoroute.inquiry.export.labels import LabelWriter
from taxoroute.inquiry.export.lines import Lines, on_one_line
from taxoroute.inquiry.export.sources import SourceRecord
from taxoroute.inquiry.export.wanted import Wanted
from taxoroute.kafka.reading import as_records
from taxoroute.messages import Decoder, Headers
from taxoroute.messages.encodings import JsonValue, parse_value
from taxoroute.messages.ids import Id
from taxoroute.messages.rejects import BadMessageError
from taxoroute.policy import Policy
from taxoroute.traffic.progress import Progress
from taxoroute.traffic.spool import SortedRows

_LINES_AT_ONCE = 64


class _Line(msgspec.Struct, gc=False):
    text: bytes
    value: JsonValue
    key: bytes | None
    headers: Headers | None
    decisions: list[Wanted]
    given_ids: list[Id | None] = []
    """Each decision's id as the text spells it, or None if that does not hold its output."""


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
        self._open = ExitStack()
        keep = self._open.enter_context
        # Beside the export, since the system's temporary folder may be small.
        self._unsorted = keep(TemporaryFile(dir=folder.staging))  # noqa: SIM115
        self._labels = keep(closing(LabelWriter(self._lines, folder, self.counts)))
        self._places = keep(closing(SortedRows(width=6, keys=4)))

    @property
    def handled(self) -> int:
        return sum(self.counts[name] for name in ("outputs", "expired", "undecodable"))

    def add(self, sources: list[SourceRecord]) -> None:
        gone = (source.decisions for source in sources if source.record is None)
        self._leave_out("expired", list(chain.from_iterable(gone)))
        lines = self._as_lines([each for each in sources if each.record is not None])
        unread = lines if self._lines.needs_envelopes else self._unread(lines)
        # Where a message has no id of its own, the key stands in.
        enveloped = list(filter(self._envelop, unread))
        self.counts["misread"] += sum(e.given_ids.count(None) for e in self._unread(enveloped))
        self._set_aside([line for line in lines if line.decisions])

    def finish(self, progress: Progress) -> None:
        self._unsorted.flush()
        total, places = len(self._places), self._places.without_keys()
        read = partial(os.pread, self._unsorted.fileno())
        with self._folder.stage(names.OUTPUTS).open("wb") as file:
            for done in range(0, total, _LINES_AT_ONCE):
                file.write(b"".join(starmap(read, islice(places, _LINES_AT_ONCE))))
                progress(f"writing {names.OUTPUTS}", done / total)
        self._labels.finish()
        self.close()

    def close(self) -> None:
        self._open.close()

    def _as_lines(self, sources: list[SourceRecord]) -> list[_Line]:
        records = as_records([e.record for e in sources if e.record is not None], self._decoder)
        values = self._decoder.written_out(
            self._decoder.json_values(records.values, records.headers)
        )
        decisions = (each.decisions for each in sources)
        texts = map(on_one_line, values)
        return list(map(_Line, texts, values, records.keys, records.headers, decisions))

    def _unread(self, lines: list[_Line]) -> list[_Line]:
        """Read them, and give those that do not hold all of their decisions' outputs."""
        given = self._lines.read([line.text for line in lines]) if lines else {}
        for row, line in enumerate(lines):
            line.given_ids = [given.get((row, each.id, each.model)) for each in line.decisions]
        return [line for line in lines if None in line.given_ids]

    def _envelop(self, line: _Line) -> bool:
        """One that is no JSON is left out, and loses its decisions."""
        try:
            parse_value(line.value, line.headers)
        except BadMessageError as error:
            first = line.decisions[0]
            place = f"{first.topic}, partition {first.partition}, offset {first.offset}"
            self.first_fault = self.first_fault or f"{place}: {error}"
            self._leave_out("undecodable", line.decisions)
            line.decisions = []
            return False
        line.text = self._lines.enveloped(line.text, line.key, line.headers)
        return True

    def _set_aside(self, lines: list[_Line]) -> None:
        texts, firsts = [line.text for line in lines], [line.decisions[0] for line in lines]
        lengths = [len(text) + 1 for text in texts]
        starts = accumulate(lengths, initial=self._unsorted.tell())
        self._unsorted.write(b"\n".join([*texts, b""]))
        self._places.add(
            (first.timestamp, first.partition, first.offset, first.topic, length, start)
            for first, start, length in zip(firsts, starts, lengths, strict=False)
        )
        decisions = [each for line in lines for each in line.decisions]
        self.counts["outputs"] += len(decisions)
        self.policies.update([each.policy for each in decisions])
        given = [each for line in lines for each in line.given_ids]
        self._labels.add(zip(decisions, given, strict=True), lacks_output=False)

    def _leave_out(self, count: str, decisions: list[Wanted]) -> None:
        self.counts[count] += len(decisions)
        self._labels.add(((each, None) for each in decisions), lacks_output=True)
