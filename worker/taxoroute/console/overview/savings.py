"""An estimate of the reviews in triage that the tuner's calibrations saved.

Each calibration states what share of the audit sample goes to triage with it, and without. Those
shares are applied to the outputs that it decided, and what really went to triage caps the claim.
"""

import math
import sqlite3
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple, Self

from taxoroute.calibration.learned import Learned
from taxoroute.console.index import Index
from taxoroute.console.overview.changes import learned_in
from taxoroute.hierarchy import ROOT
from taxoroute.ledger import DecisionRecord
from taxoroute.policy.history import History

TABLES = """
CREATE TABLE savings (
    since INTEGER, model TEXT, decided INTEGER, triaged INTEGER, expected REAL, alone REAL,
    PRIMARY KEY (since, model)
) WITHOUT ROWID;
"""
_LIMITS = {"max_error", "error", "per_department", "departments", "min_coverage"}


class Saving(NamedTuple):
    """About the outputs that were decided under learned calibrations."""

    decided: float = 0
    triaged: float = 0
    expected: float = 0
    """How many the calibrations expected to send to triage."""
    alone: float = 0
    """How many they expected the model's own scores to send there."""

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(sum, zip(*parts, strict=True)))

    def of_at_most(self, decided: int) -> Self:
        """The ledger has an output that was sent twice two times, and the charts have it once."""
        if self.decided <= decided:
            return self
        return type(self)(*(each * decided / self.decided for each in self))

    @property
    def reviews(self) -> int:
        """Saved, to two digits. Negative if more were needed, and 0 if chance could explain it."""
        needed = max(self.expected, self.triaged)
        saved = self.alone - needed
        return int(float(f"{saved:.2g}")) if abs(saved) > 2 * math.sqrt(needed + 1) else 0


class SavingCounter:
    """Fills the table, with a row for each model and tick in which a learned calibration ruled."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._learned = lru_cache(1024)(self._find_learned)

    def add(self, database: sqlite3.Connection, record: DecisionRecord, at: int, tick: int) -> None:
        if not (learned := self._learned(record.policy, record.model)):
            return
        # The shares say nothing of a shadow answer, or of an override's node or limits.
        own = ~self._history.judge(record.policy).shadowed(record.model, record.ids)
        if (winners := record.overrides) is not None:
            own &= (winners["node"] == 0) & (winners["limits"] == 0)
        if not (decided := int(own.sum())):
            return
        triaged = int((record.rows["place"][own] == ROOT).sum())
        saving = Saving(decided, triaged, decided * learned.triage, decided * learned.triage_alone)
        sums = ", ".join(f"{name} = {name} + excluded.{name}" for name in Saving._fields)
        database.execute(
            f"INSERT INTO savings VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET {sums}",
            ((at - 1) // tick * tick, record.model, *saving),
        )

    def _find_learned(self, policy_id: str, model: str) -> Learned | None:
        """None where nothing is delivered, or the shares were worked out for another budget."""
        history, document = self._history, self._history.document(policy_id)
        learned = learned_in(document).get(model)
        if not learned or document.get("shadow") or history.judge(policy_id).is_shadowed(model):
            return None
        then = next((v for v in history.by_people() if v.timestamp <= learned.until), None)
        limits = self._limits(policy_id, model)
        is_same = not (then and then.policy_id) or self._limits(then.policy_id, model) == limits
        return learned if is_same else None

    def _limits(self, policy_id: str, model: str) -> Mapping[str, object] | None:
        budget = self._history.judge(policy_id).budget(model)
        return budget.model_dump(include=_LIMITS) if budget else None


def read_savings(index: Index, model: str, step: int, start: int) -> dict[int, Saving]:
    """By their start divided by the step."""
    rows = index.rows(
        "SELECT since / ?, sum(decided), sum(triaged), sum(expected), sum(alone) FROM savings"
        " WHERE since >= ? AND model = ? GROUP BY 1",
        *(step, start, model),
    )
    return {at: Saving(*sums) for at, *sums in rows}
