"""Turn a sheet's rows into an outline: by their paths, or by their parent column."""

import shlex
from collections import Counter
from collections.abc import Hashable, Iterator

from taxoroute.errors import TaxorouteError
from taxoroute.files.cells import is_blank, without_point_zero
from taxoroute.files.input_file import InputFile
from taxoroute.policy import Policy
from taxoroute.problems import Option, Part, Problem
from taxoroute.prose import quoted
from taxoroute.sheets.outline import TOP, NodeKey, NodeRow, Outline, SheetNode, folded, means_top
from taxoroute.sheets.rows import read_node_rows

DEEPEST = 1000

_FAULTS_SHOWN = 20
_NAMELESS = "empty in the columns that were read"


def read_outline(file: InputFile, base: Policy | None = None, *, dag: bool = False) -> Outline:
    """Raise a `TaxorouteError` that lists the rows at fault, unless they describe a taxonomy.

    A sheet that updates a graph, `base`, is read as a graph in which its namesakes stay apart.
    """
    namesakes: set[str] = set()
    if base and base.spec.taxonomy.dag:
        uses = Counter(folded(base.tree.name(node)) for node in base.tree.nodes.values())
        dag, namesakes = True, {name for name, count in uses.items() if count > 1}
    outline = Outline()
    rows = _telling_rows(read_node_rows(file, outline), outline)
    if "parent" in outline.roles:
        _by_parent(rows, outline)
    else:
        _by_path(rows, outline, namesakes, dag=dag)
    _refuse_null_words(file, outline, base)
    outline.check_shape(dag=dag)
    if outline.faults:
        raise TaxorouteError(Problem(f"{file.name} was not imported", ":", *_lines(outline.faults)))
    if len(outline.nodes) < 2:
        raise TaxorouteError(f"{file.name} needs at least two nodes under its header.")
    if 2 * outline.dropped[_NAMELESS] > outline.rows_read:
        cause = (
            f"{file.name}: {outline.dropped[_NAMELESS]:,} of {outline.rows_read:,} rows have "
            "nothing in the columns that were read"
        )
        advice = (
            ". Name the right ones, as with ",
            Option("level-column"),
            ", or remove those rows.",
        )
        raise TaxorouteError(Problem(cause, *advice))
    outline.choose_spellings()
    _note_footer(outline)
    return outline


def _refuse_null_words(file: InputFile, outline: Outline, base: Policy | None) -> None:
    """R writes NA for an empty cell, and a database NULL. But NA may be North America."""
    words = {
        word: node.line
        for node in reversed(outline.nodes.values())
        for word in (node.name, node.id)
        if word and is_blank(word) and not (base and base.names.knows(word))
    }
    if words and file.choices.na_values is None:
        cause = (
            f"{file.name}, row {min(words.values())}: {quoted(sorted(words))} may be a name, or "
            "stand for an empty cell. If it stands for one, clear those cells"
        )
        spelt = ",".join(sorted(words))
        empty = Option("na-values", (spelt,), f"--na-values={shlex.quote(spelt)}")
        names = Option("na-values", (",",), "--na-values=''")  # A form cannot give an empty text.
        raise TaxorouteError(Problem(cause, " or give ", empty, ". If not, give ", names, "."))


def _lines(faults: list[str | Problem]) -> Iterator[Part]:
    for fault in faults[:_FAULTS_SHOWN]:
        yield "\n  "
        yield from [fault] if isinstance(fault, str) else [fault.cause, *fault.advice]
    if more := len(faults[_FAULTS_SHOWN:]):
        yield f"\n  and {more} more."


def _telling_rows(rows: list[NodeRow], outline: Outline) -> list[NodeRow]:
    """Leave out, and count, the rows that add nothing."""
    telling: dict[Hashable, NodeRow] = {}
    for row in rows:
        said = (*row.path, row.id, row.name, row.parent, row.topic)
        if not any(said) and row.threshold is None:
            outline.dropped[_NAMELESS] += 1
        elif telling.setdefault((said, row.threshold, row.shared), row) is not row:
            outline.dropped["the same as an earlier row"] += 1
    return list(telling.values())


def _note_footer(outline: Outline) -> None:
    """A total or a remark under the table looks like a top node with nothing beneath it."""
    *others, last = outline.children[TOP]
    node = outline.nodes[last]
    in_last_row = node.line == max(other.line for other in outline.nodes.values())
    if in_last_row and last not in outline.children and set(others) <= outline.children.keys():
        outline.notes.append(
            f"row {node.line}: {node.name!r} is now a department. If it is a remark, remove it."
        )


def _by_path(rows: list[NodeRow], outline: Outline, namesakes: set[str], *, dag: bool) -> None:
    identified: dict[tuple[str, ...], NodeRow] = {}
    for row in filter(lambda row: row.id, rows):
        first = identified.setdefault(tuple(map(folded, row.path)), row)
        if first.id != row.id:
            outline.faults.append(
                f"rows {first.line} and {row.line}: {' > '.join(first.path)!r} has the ids "
                f"{first.id!r} and {row.id!r}. Keep one."
            )
    shared = {folded(name) for one in rows if one.shared for name in one.path[-1:]}
    for row in rows:
        if not row.path or "" in row.path:
            outline.faults.append(f"row {row.line}: a name is missing. Fill it in.")
            continue
        if len(row.path) > DEEPEST:
            outline.faults.append(f"row {row.line}: a path may have {DEEPEST} names. Shorten it.")
            continue
        parent, steps = TOP, tuple(map(folded, row.path))
        for depth, (name, step) in enumerate(zip(row.path, steps, strict=True), 1):
            id_ = identified[steps[:depth]].id if steps[:depth] in identified else None
            # Without an id, a name means one node throughout a graph, but not throughout a tree.
            is_one_node = step in shared or (dag and step not in namesakes)
            key = id_ or (TOP if is_one_node else parent, step)
            node = outline.declare(key, name, id_, row.line)
            outline.link(parent, key, row.line)
            parent = key
        _take_settings(node, row, outline)


def _by_parent(rows: list[NodeRow], outline: Outline) -> None:
    keyed: list[tuple[NodeKey, NodeRow]] = []
    by_name: dict[str, set[NodeKey]] = {}
    for row in rows:
        name = row.name or "".join(row.path[-1:]) or row.id
        if not name:
            outline.faults.append(f"row {row.line}: a name is missing. Fill it in.")
            continue
        key: NodeKey = row.id or (TOP, folded(name))
        id_ = row.id if row.id not in ("", name) else None
        _take_settings(outline.declare(key, name, id_, row.line), row, outline)
        by_name.setdefault(folded(name), set()).add(key)
        keyed.append((key, row))

    # A bare list of parents and children gives its top nodes no rows of their own.
    tops_are_implied = "id" not in outline.roles and not any(means_top(row.parent) for row in rows)
    for key, row in keyed:
        text, line = row.parent, row.line
        id_ = text if text in outline.nodes else without_point_zero(text)
        found = {id_} if id_ in outline.nodes else by_name.get(folded(text), set())
        if found == {key} or (not found and means_top(text)):
            outline.link(TOP, key, line)
        elif len(found) == 1:
            outline.link(next(iter(found)), key, line)
        elif found:
            outline.faults.append(f"row {line}: several rows are named {text!r}. Give the id.")
        elif tops_are_implied:
            top = (TOP, folded(text))
            outline.declare(top, text, None, line)
            outline.link(TOP, top, line)
            outline.link(top, key, line)
            by_name[folded(text)] = {top}
        else:
            outline.faults.append(
                f"row {line}: the parent {text!r} has no row. Add it, or correct the parent."
            )
    for key, row in keyed:
        _compare_with_path(outline.nodes[key], row, outline)


def _compare_with_path(node: SheetNode, row: NodeRow, outline: Outline) -> None:
    """Where a sheet has both forms, the parent column rules, and a disagreement is reported."""
    above = list(row.path)
    if not above or not node.parents:
        return
    if folded(above[-1]) == folded(node.name):
        above.pop()
    parents = [outline.nodes[key].name for key in node.parents if key is not TOP]
    agree = folded(above[-1]) in map(folded, parents) if above else not parents
    if not agree:
        outline.notes.append(
            f"row {row.line}: {node.name!r} (id {row.id or 'none'}) is under "
            f"{_under(parents)} by its parent, but under {_under(above[-1:])} by its path. "
            "The parent was used."
        )


def _under(names: list[str]) -> str:
    return " and ".join(map(repr, names)) or "the top"


def _take_settings(node: SheetNode, row: NodeRow, outline: Outline) -> None:
    node.shared |= row.shared
    if row.threshold is not None:
        outline.assign(node, "threshold", row.threshold, row.line)
    if row.topic:
        outline.assign(node, "topic", row.topic, row.line)
