"""The rule of every table reader: a column that is not read is shown harmless, or it asks."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import compress
from typing import NamedTuple

from taxoroute.files.rows import Row
from taxoroute.files.tables import Table
from taxoroute.problems import Option, Part
from taxoroute.prose import counted

_FEW_VALUES = 10


class Doubt(NamedTuple):
    """How a column may bear on the result, and what to do if it does."""

    suspicion: str
    """Follows the column's name: `may hold the ids`."""
    remedy: Option | tuple[Part, ...]
    """Follows `If so,`."""
    otherwise: Option | None = None
    """What to give if it does not, where that is not to ignore the column."""


Check = Callable[[int], Doubt | None]
"""Looks at one filled column of the table's sample. None means that it found no harm."""


def settle_columns(table: Table, roles: Mapping[str, Iterable[int | None]], *checks: Check) -> None:
    """Refuse the table if a check doubts a column that has no role. Else say what was read."""
    found = {role: [at for at in own if at is not None] for role, own in roles.items()}
    used = table.ignored.union(*found.values())
    unread = [at for at in range(len(table.headings)) if at not in used]
    _ask(table, unread, checks)
    # The first rows prove little of a column that is empty there, or says only `accepted`.
    if quiet := {at for at in unread if len(set(table.values(at))) < _FEW_VALUES}:
        table.batches = _watched(table, table.batches, quiet, checks)

    under = f", under {counted(table.above, 'other line')}" if table.above else ""
    parts = [f"the header is line {table.header.line}{under}"] if table.header.line else []
    found |= {"not read": list(filter(table.values, unread)), "ignored": sorted(table.ignored)}
    parts += [f"{role}: {table.describe(own)}" for role, own in found.items() if own]
    table.file.note(f"{'; '.join(parts)}.")


def _ask(table: Table, unread: Iterable[int], checks: Collection[Check]) -> None:
    """One question covers all the columns that raise the same doubt."""
    filled = list(filter(table.values, unread))
    for check in checks:
        doubts = {at: doubt for at in filled if (doubt := check(at))}
        if first := next(iter(doubts.values()), None):
            alike = [at for at, doubt in doubts.items() if doubt == first]
            remedy = ("give ", first.remedy) if isinstance(first.remedy, Option) else first.remedy
            otherwise = first.otherwise or table.option("ignore", *alike)
            advice = ". If so, ", *remedy, ". If not, give ", otherwise, "."
            if not all(table.headings[at] for at in alike):
                advice = (". Give every column a heading.",)
            raise table.refusal(f"{table.describe(alike)} {first.suspicion}", *advice)


def _watched(
    table: Table, batches: Iterable[list[Row]], quiet: set[int], checks: Collection[Check]
) -> Iterator[list[Row]]:
    is_quiet = [at in quiet for at in range(max(quiet) + 1)]
    before = None
    for batch in batches:
        cells = {cell for row in batch for cell in compress(enumerate(row.cells), is_quiet)}
        if before is not None and (new := cells - before):
            table.look_at(batch)
            _ask(table, sorted({at for at, _ in new}), checks)
        before = cells
        yield batch
