"""A table of how many outputs each of the newest seconds had, for `RecentOutputs`."""

import sqlite3
from collections.abc import Iterable

from taxoroute.console.index import Index
from taxoroute.figures.recent_outputs import OUTPUTS_JUDGED, RecentOutputs
from taxoroute.figures.windows import SECOND

TABLES = "CREATE TABLE newest (second INTEGER PRIMARY KEY, count INTEGER);"


def add(database: sqlite3.Connection, counts: Iterable[tuple[int, int]]) -> None:
    """Each count comes after its time."""
    database.executemany(
        "INSERT INTO newest VALUES (?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count",
        [(at // SECOND, count) for at, count in counts],
    )
    oldest = "SELECT second FROM newest ORDER BY 1 DESC LIMIT ?, 1"
    database.execute(f"DELETE FROM newest WHERE second < ({oldest})", [OUTPUTS_JUDGED])


def recent_outputs(decisions: Index, dead_letters: Index) -> RecentOutputs:
    rows = decisions.rows("SELECT second, count, 0 FROM newest")
    rows += dead_letters.rows("SELECT second, 0, count FROM newest")
    # One batch's ledger records and dead letters may be stamped on either side of a second.
    return RecentOutputs.of(sorted(rows, reverse=True), slack=1)
