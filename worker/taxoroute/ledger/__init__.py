"""The ledger: a compact entry for each decision and label, partitioned by a hash of the id."""

from taxoroute.ledger.packing import pack_decisions, pack_labels
from taxoroute.ledger.records import (
    DecisionRecord,
    LabelEntry,
    LabelRecord,
    LedgerError,
    LedgerRecord,
    Move,
    NewerLedgerError,
    unpack,
)

__all__ = [
    "DecisionRecord",
    "LabelEntry",
    "LabelRecord",
    "LedgerError",
    "LedgerRecord",
    "Move",
    "NewerLedgerError",
    "pack_decisions",
    "pack_labels",
    "unpack",
]
