"""Which column of a table of outputs holds what."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache, partial

from taxoroute.files.cells import heading, is_blank, number, plain_numbers, usual_path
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
from taxoroute.files.unread import Doubt, settle_columns
from taxoroute.hierarchy.names import fold
from taxoroute.hierarchy.scores import Kind, Scale
from taxoroute.policy import DEFAULT_MODEL, Model, Policy
from taxoroute.problems import PolicyKey
from taxoroute.prose import quoted

_LONGEST_PATH = 10_000
_LARGEST_LOGIT = 1000
_ROUNDING = 0.02
_ROWS_COMPARED = 50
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
        # R writes `Double charge` as `Double.charge`, and `2FA` as `X2FA`.
        leaves = (node for node in policy.tree.nodes.values() if policy.tree.is_leaf[node])
        self._mangled = {
            re.sub(r"^(?=\d)", "x", heading(policy.tree.name(at))): at for at in leaves
        }
        self._affixes = cache(self._find_affixes)

    def header_score(self, cells: list[str]) -> int:
        if any(0 < (number(cell) or 0) < 1 and not self._is_class(cell) for cell in cells):
            return 0  # a class and its score, as in `7,Web,0.9`
        classes = len(set(self._class_columns(cells).values()))
        return classes + any(map(is_id_heading, cells)) if classes and len(cells) > 1 else 0

    def needs(self, headings: list[str]) -> list[str]:
        if advice := self._advice_on_affixes(headings):
            return [f"{advice[0].upper()}{advice[1:]}."]
        if {"0", "1"} <= {cell.removeprefix(self._prefix) for cell in headings}:
            return ["For numbered columns, list the classes in their order under `input.classes`."]
        return ["It needs an id column, then a column for each class, named as in the policy."]

    def reader(self, table: Table) -> Callable[[Row], Record]:
        """Choose the columns and say so, or refuse. Give the function that reads a row."""
        headings, find = table.headings, self._policy.names.find
        classes = self._class_columns(headings)
        layout, model_at = self._messages.layout, table.one_named("model")
        if layout.model is None and model_at is not None:
            raise table.refusal("--model-column has no effect. Set `input.model: /model` first.")
        if layout.model is not None and model_at is None:
            model_at = field_column(headings, layout.model, "model")
        id_at, rival_ids = find_id_column(table, layout.id, {*classes, model_at}, "id", model_at)
        classes = {at: name for at, name in classes.items() if at not in (id_at, model_at)}
        uses = Counter((fold(cell), find(cell)) for cell in headings if cell)
        for cell in (headings[at] for at in (id_at, *classes)):
            if uses[fold(cell), find(cell)] > 1:
                raise table.refusal(f"two columns are named {cell!r}. Remove one.")
        self._refuse_other_width(table, classes)
        others = {
            at: cell
            for at, cell in enumerate(headings)
            if at not in classes
            and at not in (id_at, model_at)
            and not PANDAS_INDEX.fullmatch(cell)
        }
        pointed = OverrideColumns(table, self._policy, layout, list(others))
        others = {at: name for at, name in others.items() if at not in pointed.taken}
        settle_columns(
            table,
            {"ids": [id_at], "scores": classes, "model": [model_at], "overrides": pointed.taken},
            partial(self._unread_scores, table, classes, model_at),
            rival_ids,
            partial(self._unread_model, table, model_at),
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
            fields = {name: cells[at] for at, name in others.items() if at < len(cells)}
            scores = _scores(cells, keys, kind)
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

    def _refuse_other_width(self, table: Table, classes: dict[int, str]) -> None:
        bare = (cell.removeprefix(self._prefix) for cell in table.headings)
        numbered = list(filter(str.isdigit, bare))
        is_vector = self._widths and len(numbered) > 1 and _are_positions(numbered)
        is_named = any(map(self._is_class, numbered))
        if is_vector and len(numbered) not in self._widths and not is_named:
            raise table.refusal(
                f"there are {len(numbered)} numbered columns for {max(self._widths)} classes. "
                "Make `classes` match the model."
            )
        if not classes:
            raise table.refusal("no column is left for the scores", ". ", *self.needs([]))

    def _unread_model(self, table: Table, model_at: int | None, at: int) -> Doubt | None:
        cell = table.headings[at]
        if model_at is not None or not _MODEL_HEADING.fullmatch(heading(cell)):
            return None
        if self._messages.layout.model is not None:
            return Doubt("may name the model", table.option("model", at))
        remedy = "set ", PolicyKey(f"input.model: /{cell}"), " in the policy"
        return Doubt("may name several models", remedy) if len(set(table.values(at))) > 1 else None

    def _unread_scores(
        self, table: Table, classes: dict[int, str], model_at: int | None, at: int
    ) -> Doubt | None:
        cell, names = table.headings[at], self._policy.names
        rows = [row for row in table.sample if not is_blank(row.cell(at))]
        if not rows or (at == 0 and PANDAS_INDEX.fullmatch(cell)):
            return None
        scale = self._policy.model(rows[0].cell(model_at) or DEFAULT_MODEL).scale
        twin = self._mangled.get(heading(cell)) if heading(cell) else None
        is_twin = twin is not None and twin not in map(names.find, classes.values())
        # Beside `p_Web`, a `Web` that is all 0 and 1 may be the truth.
        is_truth = (
            self._affixes(cell) and _are_flags(table, classes) and not _are_flags(table, [at])
        )
        if not _may_be_scores(rows, at, () if is_twin or is_truth else classes, scale):
            return None
        if twin is not None and is_twin:
            alias = json.dumps({cell: names.tree.key(twin)}, ensure_ascii=False)
            remedy = "set ", PolicyKey(f"aliases: {alias}"), " in the policy"
            return Doubt(f"may hold the scores of {names.tree.name(twin)!r}", remedy)
        if self._affixes(cell):
            unread = [name for column, name in enumerate(table.headings) if column not in classes]
            return Doubt("may hold scores", (self._advice_on_affixes(unread),))
        advice = "add it to the taxonomy or to `aliases`, or list it in `input.classes`"
        return Doubt("may hold scores, for no class of the policy", (advice,))

    def _find_affixes(self, cell: str) -> tuple[str, str] | None:
        """What stands before and after a class in a heading such as `prob_Web` or `P(Web)`."""
        edges = [match.start() for match in _WORD_EDGE.finditer(cell[:200])][:12]
        for start in (0, *edges):
            for end in (len(cell), *reversed(edges)):
                name = cell[start:end]
                if name == name.strip() and (self._is_class(name) or name in self._positions):
                    return (cell[:start], cell[end:]) if name != cell else None
        return None

    def _advice_on_affixes(self, headings: list[str]) -> str:
        found = {cell: affixes for cell in headings[:1000] if (affixes := self._affixes(cell))}
        if not found:
            return ""
        [((prefix, suffix), _)] = Counter(found.values()).most_common(1)
        cells = [cell for cell, affixes in found.items() if affixes == (prefix, suffix)]
        seen = f"as the classes seem to be in {quoted(cells, 3)},"
        if not suffix:
            return f"{seen} set `input.strip_prefix: {json.dumps(prefix)}` in the policy"
        name = cells[0].removeprefix(prefix).removesuffix(suffix)
        return f"{seen} give each column its class alone for a heading, such as {name!r}"


def _scores(cells: list[str], keys: dict[int, str], kind: Kind) -> dict[str, float | str]:
    """Text that is no number is passed on, so that its row is rejected with the cause."""
    with suppress(IndexError):  # A row may end before its header does.
        if numbers := plain_numbers(list(map(cells.__getitem__, keys))):
            return dict(zip(keys.values(), numbers, strict=True))
    return {
        keys[at]: cell if (score := number(cell, percent=kind == "percent")) is None else score
        for at, cell in enumerate(cells)
        if at in keys and (cell or kind == "logits")
    }


def _may_be_scores(rows: list[Row], at: int, beside: Collection[int], scale: Scale) -> bool:
    """Numbers are harmless if they are out of range, or the scores `beside` leave no room."""

    def scores(row: Row, columns: Collection[int]) -> list[float]:
        cells = (number(row.cell(column), percent=scale.kind == "percent") for column in columns)
        return [scale.probability(score) for score in cells if score is not None]

    own = [(row, score) for row in rows for score in scores(row, [at])]
    low, high = (-_LARGEST_LOGIT, _LARGEST_LOGIT) if scale.kind == "logits" else (0, 1 + _ROUNDING)
    if 2 * len(own) <= len(rows) or not all(low <= score <= high for _, score in own):
        return False
    if not beside or scale.kind in ("logits", "independent") or scale.every_node:
        return True
    large = [(row, score) for row, score in own if score > _ROUNDING][:_ROWS_COMPARED]
    fitting = sum(score + sum(scores(row, beside)) <= 1 + _ROUNDING for row, score in large)
    return 2 * fitting > len(large)


def _are_flags(table: Table, columns: Collection[int]) -> bool:
    return all(number(cell) in (0, 1) for at in columns for cell in table.values(at))


def _are_positions(names: list[str]) -> bool:
    return bool(names) and names == list(map(str, range(len(names))))


def _score_keys(columns: dict[int, str], model: Model) -> dict[int, str]:
    """Columns numbered from 0, as a data frame's are, are positions even where classes are too."""
    order, names = model.classes, list(columns.values())
    if isinstance(order, list) and len(names) == len(order) and _are_positions(names):
        return dict(zip(columns, order, strict=True))
    return columns
