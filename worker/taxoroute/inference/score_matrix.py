"""The scores of many outputs in bounded memory, from which a tree is proposed."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from taxoroute.hierarchy import UNKNOWN
from taxoroute.hierarchy.arrays import Floats, Ints
from taxoroute.inference.naming import MOST_CLASSES, may_be_class
from taxoroute.inference.readings import flat_policy
from taxoroute.messages import Outputs, Reason, Records, Reject, read_outputs
from taxoroute.messages.remedies import without_init
from taxoroute.policy import Document, Policy

_MOST_SCORES = 40
"""Of one output. The rest hold too little probability to say which classes belong together."""
_MOST_STRAYS = 20


@dataclass
class ScoreMatrix:
    """Classes join it as they turn up, since top-k outputs show a few at a time."""

    classes: list[str]
    sections: Document
    """Of the policy, which say how outputs are read."""
    fewest_uses: float
    """How often a batch must list a new class for it to join."""
    strays: set[str] = field(default_factory=set)
    """Those that did not."""
    ids: list[str] = field(default_factory=list)
    models: Counter[str] = field(default_factory=Counter)
    records: int = 0
    skipped: int = 0
    rejected: Counter[Reason] = field(default_factory=Counter)
    first_rejects: dict[Reason, Reject] = field(default_factory=dict)
    """With rows that count from the first record of all."""

    def __post_init__(self) -> None:
        self.policy = self._flat_policy()
        self._cells: list[tuple[Floats, Ints, Ints]] = []

    def add(self, batches: Iterable[Records], most: int) -> None:
        for records in batches:
            outputs = self._read(records)
            self._keep_scores(outputs)
            self.ids += outputs.ids
            self.models.update(outputs.models)
            for reject in outputs.rejects:
                self.rejected[reject.reason] += 1
                placed = reject._replace(
                    row=self.records + reject.row, detail=without_init(reject.detail)
                )
                self.first_rejects.setdefault(reject.reason, placed)
            self.records += len(records.values)
            self.skipped += outputs.skipped
            if self.records >= most:
                return

    def probabilities(self) -> csr_array:
        values, rows, columns = map(np.concatenate, zip(*self._cells, strict=True))
        return csr_array((values, (rows, columns)), (len(self.ids), len(self.classes)))

    def _flat_policy(self) -> Policy:
        layout = self.sections.get("input", {}) | {"no_known_class": "triage"}
        return flat_policy(self.classes, **self.sections | {"input": layout})

    def _read(self, records: Records) -> Outputs:
        outputs = read_outputs(self.policy, records, with_bodies=False)
        uses = {name: count for (_, name), count in outputs.unknown_classes.items()}
        new = [name for name, n in uses.items() if n >= self.fewest_uses and may_be_class(name)]
        self.strays.update(islice(uses, _MOST_STRAYS - len(self.strays)))
        self.strays.difference_update(new)
        if not new or len(self.classes) >= MOST_CLASSES:
            return outputs
        self.classes += new
        self.policy = self._flat_policy()
        return read_outputs(self.policy, records, with_bodies=False)

    def _keep_scores(self, outputs: Outputs) -> None:
        column_of = np.full(self.policy.tree.size + 1, -1)
        column_of[[self.policy.tree.nodes[name] for name in self.classes]] = range(
            len(self.classes)
        )
        for positions, _, scores in outputs.series_groups:
            values, nodes = scores.values, np.broadcast_to(scores.nodes, scores.values.shape)
            if values.shape[1] > _MOST_SCORES:
                best = np.argpartition(values, -_MOST_SCORES)[:, -_MOST_SCORES:]
                values = np.take_along_axis(values, best, 1)
                nodes = np.take_along_axis(nodes, best, 1)
            rows = np.broadcast_to(len(self.ids) + positions[:, None], values.shape)
            kept = (nodes != UNKNOWN) & (column_of[nodes] >= 0)
            self._cells.append((values[kept], rows[kept], column_of[nodes[kept]]))
