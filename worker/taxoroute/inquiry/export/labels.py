"""Writes an export's labels: those of its outputs to one file, and the others to a second."""

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing

import orjson

from taxoroute.inquiry.export import folder as names
from taxoroute.inquiry.export.folder import StagedFolder
from taxoroute.inquiry.export.lines import Lines
from taxoroute.inquiry.export.wanted import Wanted
from taxoroute.messages.ids import Id
from taxoroute.messages.provenance import COMPLAINT
from taxoroute.traffic.spool import SortedRows

_Said = tuple[Id, str | None, str, str | None]
"""An id, its label, that label's source, and its complaint."""


class LabelWriter:
    """An id's labels are written once, however many decisions it has."""

    def __init__(self, lines: Lines, folder: StagedFolder, counts: Counter[str]) -> None:
        self._line, self._counts, self._open = lines.label, counts, ExitStack()
        self._files = [
            self._open.enter_context(folder.stage(name).open("wb"))
            for name in (names.LABELS, names.LABELS_WITHOUT_OUTPUTS)
        ]
        self._shared = self._open.enter_context(closing(SortedRows(width=6, keys=2)))

    def add(self, decisions: Iterable[tuple[Wanted, Id | None]], *, lacks_output: bool) -> None:
        """A label spells its id as its output does, 7 or "7", so that any tool can join them."""
        alone, shared = [], []
        for each, given in decisions:
            if each.label or each.complaint:
                spelled, said = each.id if given is None else given, (each.label, each.label_source)
                if each.is_alone:
                    alone.append((spelled, *said, each.complaint))
                else:
                    order = each.id, lacks_output
                    shared.append((*order, orjson.dumps(spelled), *said, each.complaint))
        self._write(alone, lacks_output=lacks_output)
        self._shared.add(shared)

    def finish(self) -> None:
        for _, rows in self._shared.grouped():
            _, lacks_output, spelled, *said = next(rows)
            self._write([(orjson.loads(spelled), *said)], lacks_output=lacks_output)

    def close(self) -> None:
        self._open.close()

    def _write(self, said: list[_Said], *, lacks_output: bool) -> None:
        line = self._line
        labels = [line(id_, name, source) for id_, name, source, _ in said if name is not None]
        complaints = [line(id_, name, COMPLAINT) for id_, _, _, name in said if name is not None]
        for count, lines in (("labels", labels), ("complaints", complaints)):
            self._files[lacks_output].write(b"".join(lines))
            self._counts["labels_without_outputs" if lacks_output else count] += len(lines)
