"""Which column of a table of labels holds what."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

from taxoroute.files.cells import heading, is_blank, level_ranks, usual_path, without_point_zero
from taxoroute.files.id_column import field_column, find_id_column, id_in, is_id_heading
from taxoroute.files.input_file import InputFile
from taxoroute.files.rejections import SUSPICION, is_rejection
from taxoroute.files.row_messages import Record, RowMessages
from taxoroute.files.rows import Row
from taxoroute.files.tables import Table, columns_named
from taxoroute.files.unread import Doubt, settle_columns
from taxoroute.hierarchy.names import fold
from taxoroute.hierarchy.paths import join_path
from taxoroute.policy import Policy

_TRUTH_HEADING = re.compile(
    r"(true|actual|correct|gold)(labels?|class|category)|ytrue|(ground)?truth"
)
_LABEL_HEADING = re.compile(rf"labels?|class|category|target|{_TRUTH_HEADING.pattern}")
_SOURCES = {"audit", "complaint", "triage"}
_CHANNEL = re.compile("e-?mail|phone|call|web.*|chat|portal|api|form|sms|app|walk.?in")
_PREDICTION = re.compile("pred|model|guess|suggest|routed|decided|decision|auto|original|initial")
_ROWS_COMPARED = 200


class LabelColumns:
    def __init__(self, file: InputFile, policy: Policy) -> None:
        self._file = file
        self._names, self._tree = policy.names, policy.tree
        self._out_of_scope = set(map(fold, policy.spec.out_of_scope))
        self._messages = RowMessages(policy)

    def header_score(self, cells: list[str]) -> int:
        if len(cells) < 2:
            return 0
        if names := self._file.choices.columns.get("label"):
            found = sum(bool(columns_named(cells, name)) for name in names)
        else:
            found = len(self._plain_columns(cells) or level_ranks(cells))
        return found and found + any(map(is_id_heading, cells))

    def needs(self, headings: list[str]) -> list[str]:
        return ["It needs the columns id and label. For another heading, give --label-column."]

    def reader(self, table: Table) -> Callable[[Row], Record]:
        """Choose the columns and say so, or refuse. Give the function that reads a row."""
        headings, messages = table.headings, self._messages
        named = table.named("label")
        levels = named or self._guess_levels(table)
        source_at = self._source_column(table)
        id_at, rival_ids = find_id_column(
            table, messages.label_id, {*levels, source_at}, "label-id"
        )
        if len(columns_named(headings, headings[id_at].swapcase())) > 1:
            raise table.refusal(f"two columns are named {headings[id_at]!r}. Remove one.")
        role = "labels" if len(levels) == 1 else "labels, from the top level down"
        settle_columns(
            table,
            {"ids": [id_at], role: levels, "source": [source_at]},
            rival_ids,
            *([] if named else [partial(self._unread_labels, table, levels)]),
            *([partial(self._unread_source, table)] if source_at is None else []),
            partial(_unread_rejections, table),
        )
        label = lru_cache(4096)(self._label)
        plain = [] if named else self._plain_columns(headings)
        own = levels[levels.index(plain[0]) :] if plain else levels
        noted = False

        def read(row: Row) -> Record:
            nonlocal noted
            name = label(*map(row.cell, levels))
            # `Department` may be where the ticket went. To drop such rows would hide the mistakes.
            if own != levels and self._names.find(name) is None:
                alone = label(*map(row.cell, own))
                if self._names.find(alone) is not None:
                    if not noted:
                        self._file.note(
                            f"line {row.line} is the first whose levels disagree ({name!r}). "
                            f"In such rows, only {table.describe(own)} counts."
                        )
                    name, noted = alone, True
            return messages.label(id_in(table, row, id_at), name, row.cell(source_at))

        return read

    def _source_column(self, table: Table) -> int | None:
        """A help desk's export has a column `Source` for the channel that a ticket came by."""
        field = self._messages.label_source
        at = field_column(table.headings, field, "source")
        if table.named("source") or at is None:
            return table.one_named("source")
        values = set(map(str.lower, table.values(at)))
        is_meant = field.text.endswith(table.headings[at]) or values & _SOURCES or not values
        return at if is_meant and not any(map(_CHANNEL.fullmatch, values)) else None

    def _unread_source(self, table: Table, at: int) -> Doubt | None:
        remedy = table.option("source", at)
        if at == field_column(table.headings, self._messages.label_source, "source"):
            return Doubt("may say who made each label, and so how far to trust it", remedy)
        if "complaint" in map(str.lower, table.values(at)):
            return Doubt("may mark complaints, which are no fair labels", remedy)
        return None

    def _plain_columns(self, cells: list[str]) -> list[int]:
        """The columns whose heading says that they hold the whole label."""
        headings = list(map(heading, cells))
        if (at := field_column(cells, self._messages.label_class, "label")) is not None:
            # Beside `true label`, a plain `label` may well be the model's.
            plain = headings[at] == "label"
            return [
                column
                for column, text in enumerate(headings)
                if text == headings[at] or (plain and _TRUTH_HEADING.fullmatch(text))
            ]
        return [at for at, text in enumerate(headings) if _LABEL_HEADING.fullmatch(text)]

    def _guess_levels(self, table: Table) -> list[int]:
        plain, ranks = self._plain_columns(table.headings), level_ranks(table.headings)
        rivals = plain
        if set(plain) <= ranks.keys():
            rivals = list(ranks)
            if len(set(ranks.values())) == len(ranks):
                # `Department` may be that of the person who wrote the ticket.
                tops = (
                    top for top, at in enumerate(ranks) if at in plain or self._nodes(table, at)
                )
                levels = rivals[next(tops, 0) :]
                while plain and levels[-1] not in plain and self._is_foreign(table, levels[-1]):
                    levels.pop()
                return levels
        if len(rivals) > 1:
            flags = " or ".join(str(table.option("label", at)) for at in rivals)
            same = len({heading(table.headings[at]) for at in rivals}) < len(rivals)
            remedy = "Remove one" if same else f"Say which with {flags}"
            raise table.refusal(f"the label may be in {table.describe(rivals)}. {remedy}.")
        return rivals

    def _is_foreign(self, table: Table, at: int) -> bool:
        """Whether a column such as `Intent` is filled, but from another list than the taxonomy."""
        values = {usual_path(without_point_zero(cell), self._names) for cell in table.values(at)}
        is_sublevel = heading(table.headings[at]).startswith("sub")
        return bool(values) and not is_sublevel and not any(map(self._names.knows, values))

    def _nodes(self, table: Table, at: int) -> bool:
        """Whether the column's cells are mostly nodes. A number may be one by chance."""
        values = [cell for cell in table.values(at)[:_ROWS_COMPARED] if not is_blank(cell)]
        known = sum(not cell.isdigit() and self._names.knows(cell) for cell in values)
        return 2 * known >= len(values) > 0

    def _unread_labels(self, table: Table, levels: list[int], at: int) -> Doubt | None:
        """Classes are harmless if they are the model's, or neither refine nor correct a label."""
        text = heading(table.headings[at])
        if _PREDICTION.search(text) or not self._nodes(table, at):
            return None
        deeper = differs = False
        for row in table.sample[:_ROWS_COMPARED]:
            label, other = self._label(*map(row.cell, levels)), row.cell(at)
            if is_blank(other) or other == label or self._is_above(other, label):
                continue
            if self._is_above(label, other) or self._find(label, other) is not None:
                deeper = True
            else:  # a department beside a class is rather the team that had the ticket
                differs |= self._is_leaf(other) or not self._is_leaf(label)
        own = table.describe(levels)
        if deeper and not differs:
            remedy = table.option("label", *levels, at)
            return Doubt(f"holds classes beneath those of {own}", remedy)
        if differs and not _TRUTH_HEADING.fullmatch(heading(table.headings[levels[0]])):
            remedy = table.option("label", at)
            keep = table.option("label", *levels)
            return Doubt(f"may hold the labels, in place of {own}", remedy, keep)
        return None

    def _is_leaf(self, cell: str) -> bool:
        return (node := self._names.find(cell)) is None or bool(self._tree.is_leaf[node])

    def _label(self, *cells: str) -> str:
        """One class from a cell for each level. A path that the tree lacks is passed on whole."""
        names = [cell if cell in self._names.exact else without_point_zero(cell) for cell in cells]
        names = [usual_path(name, self._names) for name in names]
        if len(names) > 1:
            names = [name for name in names if not is_blank(name) or self._names.knows(name)]
        if len(names) < 2 or fold(names[0]) in self._out_of_scope:
            return names[0] if names else ""
        for end in range(len(names), 0, -1):
            node, last = self._find(*names[:end]), names[end - 1]
            # The labels may be finer than the tree.
            if node is not None and (end == len(names) or self._tree.is_leaf[node]):
                return last if self._names.find(last) == node else join_path(names[:end])
        return join_path(names)

    def _find(self, *names: str) -> int | None:
        """The node at a path, whose steps may also be ids or aliases."""
        *above, last = names
        if all(self._is_above(name, last) for name in above):
            return self._names.find(last)
        return self._names.find(join_path(names))

    def _is_above(self, upper: str, lower: str) -> bool:
        """Whether `lower` is the node `upper`, or lies beneath it."""
        top, node = self._names.find(upper), self._names.find(lower)
        return (
            top is not None and node is not None and self._tree.name(top) in self._tree.path(node)
        )


def _unread_rejections(table: Table, at: int) -> Doubt | None:
    found = {cell for cell in set(table.values(at)) if is_rejection(table.headings[at], cell)}
    first = next((row for row in table.sample if found and row.cell(at) in found), None)
    return first and Doubt(
        f"{SUSPICION}, as it is {first.cell(at)!r} in line {first.line}", ("remove such rows",)
    )
