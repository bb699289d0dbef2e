"""The one interface to recorded traffic, and files as a source of it. `topics` has the other."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from taxoroute.files import InputFile, Kind, read_records
from taxoroute.hierarchy.arrays import Ints
from taxoroute.ledger.join import FOREVER, Lifetimes
from taxoroute.messages import Origins, Records, Reject
from taxoroute.policy import Policy


class RecordedBatch(NamedTuple):
    records: Records
    origins: Origins
    """They say which of two records is the newer. In a file, the line stands for the timestamp."""
    arrivals: Ints
    """When each record arrived, in milliseconds, which says when it expires."""
    on_reject: Callable[[Reject], None] = lambda reject: None
    topic: str = ""
    """The one that all of these records are from. A file has none."""


class Source(Protocol):
    """Outputs or labels, in any order."""

    @property
    def name(self) -> str: ...

    def batches(self, policy: Policy) -> Iterator[RecordedBatch]:
        """Stream the records once. A table's rows are given the layout that the policy reads."""


class Traffic(NamedTuple):
    outputs: Source
    labels: Source | None = None
    lifetimes: Lifetimes = FOREVER
    """A file does not say when its records arrived, so beside one nothing may expire."""

    @property
    def same_period(self) -> bool:
        """Whether the labels were chosen for these outputs. A topic has others' labels too."""
        return isinstance(self.outputs, FileSource) and isinstance(self.labels, FileSource)


@dataclass(frozen=True)
class FileSource:
    file: InputFile
    kind: Kind
    on_reject: Callable[[int, Reject], None] = lambda line, reject: None

    @property
    def name(self) -> str:
        return self.file.name

    def batches(self, policy: Policy) -> Iterator[RecordedBatch]:
        return (self._batch(*each) for each in read_records(self.file, self.kind, policy))

    def _batch(self, records: Records, lines: list[int]) -> RecordedBatch:
        numbers, zeros = np.array(lines, np.int64), np.zeros(len(lines), np.int64)
        origins = Origins(numbers, zeros, numbers)
        return RecordedBatch(records, origins, zeros, lambda r: self.on_reject(lines[r.row], r))
