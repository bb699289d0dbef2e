"""Which column of a table of outputs holds what."""

import json
import re
from collections import Counter
from collections.abc import Callable
from functools import cache, partial

from taxoroute.files.cells import heading, number, usual_path
from taxoroute.files.id_column import (
    PANDAS_INDEX,
    field_column,
    find_id_column,
    id_in,
    is_id_heading,
)
from taxoroute.files.input_file import InputFile
from taxoroute.files.override_columns import OverrideColumns
from taxoroute.files.row_messages import Record, RowMessages
from taxoroute.files.rows import Row
from taxoroute.files.tables import Table
from taxoroute.hierarchy.names import fold
from taxoroute.policy import DEFAULT_MODEL, Model, Policy
from taxoroute.prose import quoted

_LONGEST_PATH = 10_000
_MODEL_HEADING = re.compile(r"model(name|version|id)?")
_WORD_EDGE = re.compile(r"(?<=[\W_])|(?=[\W_])")


class OutputColumns:
    def __init__(self, file: InputFile, policy: Policy) -> None:
        self._file = file
        self._policy = policy
        self._messages = RowMessages(policy)
        self._prefix = policy.spec.input.strip_prefix
        orders = [m.classes for m in policy.models.values() if isinstance(m.classes, list)]
        self._listed = {name for order in orders for name in order}
        self._widths = set(map(len, orders))
        self._positions = set(map(str, range(max(self._widths, default=0))))
        self._names = {fold(policy.tree.name(node)) for node in policy.tree.nodes.values()}

    def header_score(self, cells: list[str]) -> int:
        if any(0 < (number(cell) or 0) < 1 and not self._is_class(cell) for cell in cells):
            return 0  # a class and its score, as in `7,Web,0.9`
        classes = len(set(self._class_columns(cells).values()))
        return classes + any(map(is_id_heading, cells)) if classes and len(cells) > 1 else 0

    def needs(self, headings: list[str]) -> list[str]:
        if advice := self._advice_on_affixes(headings):
            return [advice]
        if {"0", "1"} <= {cell.removeprefix(self._prefix) for cell in headings}:
            return ["For numbered columns, list the classes in their order under `input.classes`."]
        return ["It needs an id column, then a column for each class, named as in the policy."]

    def reader(self, table: Table) -> Callable[[Row], Record]:
        """Choose the columns and say so, or refuse. Give the function that reads a row."""
        headings, find = table.headings, self._policy.names.find
        classes = self._class_columns(headings)
        model_at = self._model_column(table, classes)
        taken = {*classes, model_at}
        id_at = find_id_column(table, self._messages.layout.id, taken, "id", model_at)
        classes = {at: name for at, name in classes.items() if at not in (id_at, model_at)}
        rest = [
            at for at in range(len(headings)) if at not in {id_at, model_at} and at not in classes
        ]
        others = {at: headings[at] for at in rest if not PANDAS_INDEX.fullmatch(headings[at])}
        unnamed = [at for at in rest if at and not table.header.cells[at] and table.values(at)]
        uses = Counter((fold(cell), find(cell)) for cell in headings if cell)
        for cell in (headings[at] for at in (id_at, *classes)):
            if uses[fold(cell), find(cell)] > 1:
                raise table.refusal(f"two columns are named {cell!r}. Remove one.")
        self._refuse_unread_scores(table, others, classes)
        pointed = OverrideColumns(table, self._policy, self._messages.layout, list(others))
        others = {at: name for at, name in others.items() if at not in pointed.taken}
        table.note_mapping(
            {"ids": [id_at], "scores": classes, "model": [model_at], "not read": unnamed}
        )
        if others:
            self._file.note(
                f"these columns are not classes of the policy: {quoted(others.values())}."
            )

        gaps_noted = False
        score_keys = cache(partial(_score_keys, classes))

        def read(row: Row) -> Record:
            nonlocal gaps_noted
            model = row.cell(model_at)
            own = self._policy.model(model or DEFAULT_MODEL)
            kind, keys = own.scale.kind, score_keys(own)
            cells = row.cells
            if kind == "logits":  # a gap is passed on, to be rejected
                cells = cells + [""] * (len(headings) - len(cells))
            fields = {others[at]: cell for at, cell in enumerate(cells) if at in others}
            if kind in ("logits", "independent"):
                _refuse_stray_numbers(table, fields, kind)
            # Text that is no number is passed on, so that its row is rejected with the cause.
            percent = kind == "percent"
            scores = {
                keys[at]: cell if (score := number(cell, percent=percent)) is None else score
                for at, cell in enumerate(cells)
                if at in keys and (cell or kind == "logits")
            }
            if len(scores) < len(classes) and not gaps_noted:
                self._file.note(
                    f"line {row.line} is the first with an empty score. Those count as 0."
                )
                gaps_noted = True
            id_ = id_in(table, row, id_at)
            return self._messages.output(id_, model, scores, fields, pointed.values(row))

        return read

    def _class_columns(self, headings: list[str]) -> dict[int, str]:
        """Numbers are positions only where no class goes by its name, so `1` may be a quarter."""
        paths = (
            usual_path(cell, self._policy.names) if len(cell) < _LONGEST_PATH else ""
            for cell in headings
        )
        named = {at: cell for at, cell in enumerate(paths) if self._is_class(cell)}
        if not all(cell.isdigit() for cell in named.values()):
            return named
        bare = (
            named.get(at) or cell.removeprefix(self._prefix) for at, cell in enumerate(headings)
        )
        return {at: cell for at, cell in enumerate(bare) if at in named or cell in self._positions}

    def _is_class(self, cell: str) -> bool:
        name = cell.removeprefix(self._prefix)
        return name != "" and (
            cell in self._listed
            or self._policy.names.find(name) is not None
            or fold(name) in self._names  # ambiguous: its rows are rejected with the candidates
        )

    def _model_column(self, table: Table, classes: dict[int, str]) -> int | None:
        field, named = self._messages.layout.model, table.one_named("model")
        if field is not None and named is None:
            named = field_column(table.headings, field, "model")
        likely = [
            at
            for at, cell in enumerate(table.headings)
            if at not in classes and _MODEL_HEADING.fullmatch(heading(cell))
        ]
        if field is None:
            remedy = "To tell models apart, set `input.model: /model` in the policy"
            if named is not None:
                raise table.refusal(f"--model-column has no effect. {remedy}.")
            if several := [at for at in likely if len(set(table.values(at))) > 1]:
                self._file.note(f"{table.describe(several)} is not read as a model. {remedy}.")
        elif named is None and likely:
            raise table.refusal(
                f"the column {table.describe(likely[:1])} may name the model. Say so with "
                f"{table.option('model', likely[0])}, or else {table.option('ignore', *likely)}."
            )
        return named

    def _refuse_unread_scores(
        self, table: Table, others: dict[int, str], classes: dict[int, str]
    ) -> None:
        """A few columns that are classes must not hide that the scores are in the others."""
        bare = (cell.removeprefix(self._prefix) for cell in table.headings)
        numbered = list(filter(str.isdigit, bare))
        is_vector = self._widths and len(numbered) > 1 and _are_positions(numbered)
        if (
            is_vector
            and len(numbered) not in self._widths
            and not any(map(self._is_class, numbered))
        ):
            raise table.refusal(
                f"there are {len(numbered)} numbered columns for {max(self._widths)} classes. "
                "Make `classes` match the model."
            )
        numeric = [at for at in others if any(number(x) is not None for x in table.values(at)[:9])]
        affixes = {at: found for at in numeric[:1000] if (found := self._affixes(others[at]))}
        if affixed := self._rivals_of_scores(table, affixes, classes):
            advice = self._advice_on_affixes([others[at] for at in affixed])
            raise table.refusal(
                f"{advice} If they are no scores: {table.option('ignore', *affixed)}"
            )
        if not classes:
            raise table.refusal("no column is left for the scores", ". ", *self.needs([]))

    def _rivals_of_scores(
        self, table: Table, affixes: dict[int, tuple[str, str]], classes: dict[int, str]
    ) -> list[int]:
        """`rank_Web` only accompanies `Web`, unless that is all 0 and 1, as a true class is."""
        if len(affixes) < len(classes):
            return []
        if all(number(cell) in (0, 1) for at in classes for cell in table.values(at)):
            return list(affixes)
        read = set(map(fold, classes.values()))
        rivals = [
            at
            for at, (before, after) in affixes.items()
            if fold(table.headings[at].removeprefix(before).removesuffix(after)) not in read
        ]
        return rivals if len(rivals) >= len(classes) else []

    def _affixes(self, cell: str) -> tuple[str, str] | None:
        """What stands before and after a class in a heading such as `prob_Web` or `P(Web)`."""
        edges = [match.start() for match in _WORD_EDGE.finditer(cell[:200])][:12]
        for start in (0, *edges):
            for end in (len(cell), *reversed(edges)):
                name = cell[start:end]
                if name == name.strip() and (self._is_class(name) or name in self._positions):
                    return (cell[:start], cell[end:]) if name != cell else None
        return None

    def _advice_on_affixes(self, headings: list[str]) -> str:
        found = {cell: affixes for cell in headings[:100] if (affixes := self._affixes(cell))}
        if not found:
            return ""
        [((prefix, suffix), _)] = Counter(found.values()).most_common(1)
        cells = [cell for cell, affixes in found.items() if affixes == (prefix, suffix)]
        seen = f"The classes seem to be in {quoted(cells, 3)}."
        if not suffix:
            return f"{seen} Set `input.strip_prefix: {json.dumps(prefix)}` in the policy."
        name = cells[0].removeprefix(prefix).removesuffix(suffix)
        return f"{seen} Give each column its class alone for a heading, such as {name!r}."


def _are_positions(names: list[str]) -> bool:
    return bool(names) and names == list(map(str, range(len(names))))


def _score_keys(columns: dict[int, str], model: Model) -> dict[int, str]:
    """Columns numbered from 0, as a data frame's are, are positions even where classes are too."""
    order, names = model.classes, list(columns.values())
    if isinstance(order, list) and len(names) == len(order) and _are_positions(names):
        return dict(zip(columns, order, strict=True))
    return columns


def _refuse_stray_numbers(table: Table, fields: dict[str, str], kind: str) -> None:
    if stray := {name for name, cell in fields.items() if number(cell) is not None}:
        columns = [at for at, name in enumerate(table.headings) if name in stray]
        raise table.refusal(
            f"the column {table.describe(columns[:1])} holds numbers but is no class of the "
            f"policy. With `kind: {kind}` a score changes all the others, so list a class in "
            f"`input.classes`, or leave out what is no score: {table.option('ignore', *columns)}"
        )
