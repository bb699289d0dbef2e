"""Which column of a taxonomy sheet holds what, by its heading or by a flag."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from taxoroute.files.cells import heading, level_ranks
from taxoroute.files.rows import Row
from taxoroute.files.tables import columns_named
from taxoroute.problems import Option, Part

NEEDS: Sequence[Part] = (
    "It needs a column Path, or columns Level 1, Level 2 and so on, or columns Id, Parent and "
    "Name. For other headings, give ",
    Option("path-column"),
    ", or ",
    Option("level-column"),
    " for each level, or ",
    Option("name-column"),
    " and ",
    Option("parent-column"),
    ".",
)

_HEADINGS = {
    "parent": r"parent(unique|node|category)?(id|code|key|name)?|broader",
    "id": r"(unique|node|category|class|child|iab)?(id|code|key)|gid",
    "name": r"(node|category|class|child|display)?name|label|title|node|child|iabcategory",
    "path": r"(full|node|category|class|taxonomy)?paths?|breadcrumbs?|hierarchy|taxonomy",
    "depth": r"tier|level|depth",
    "threshold": r"(confidence|min)?thresholds?(percent)?|min(imum)?confidence",
    "topic": r"(kafka|destination)?topics?(name)?|routes?",
    "shared": r"shared",
}
_LIST_HEADING = re.compile(
    r"((class|category).?)?(name|label)s?|classes|categories|intents|topics?"
)
_STRUCTURE = ("path", "level", "parent", "depth")


@dataclass(frozen=True)
class TaxonomyColumns:
    found: dict[str, list[int]]
    """The columns of each role. Only `level` may have several, from the top of the tree down."""

    @property
    def levels(self) -> list[int]:
        return self.found.get("level", [])

    @property
    def used(self) -> set[int]:
        return {at for columns in self.found.values() for at in columns}

    def at(self, role: str) -> int | None:
        return self.found[role][0] if role in self.found else None

    def cell(self, row: Row, role: str) -> str:
        return row.cell(self.at(role))


@dataclass(frozen=True)
class TaxonomySheet:
    """Recognises the header of a taxonomy."""

    named: Mapping[str, Sequence[str]]

    def header_score(self, cells: list[str]) -> int:
        if any(">" in cell or "::" in cell for cell in cells):
            return 0
        columns = self.columns(cells)
        roles = columns.found.keys()
        if "parent" in roles:
            return len(columns.used) if roles & {"id", "name"} else 0
        return len(columns.used) if roles & set(_STRUCTURE) else 0

    def needs(self, headings: list[str]) -> Sequence[Part]:
        is_list = len(headings) == 1  # with a name such as `Domain`, which may be its heading
        return ["Put a line with the word Path above the first name."] if is_list else NEEDS

    def columns(self, header: list[str]) -> TaxonomyColumns:
        """A flag has the last word, and one that gives the tree's shape has the only word."""
        named = {
            role: [at for name in names for at in columns_named(header, name)]
            for role, names in self.named.items()
            if role != "ignore"
        }
        claimed = {at for columns in named.values() for at in columns}
        free = ["" if at in claimed else cell for at, cell in enumerate(header)]
        found = _by_heading(free, named)
        if not named.keys().isdisjoint(_STRUCTURE):
            found = {role: columns for role, columns in found.items() if role not in _STRUCTURE}
        found = {role: columns for role, columns in (found | named).items() if columns}
        if "name" not in found or found.keys() & {"path", "level", "parent"}:
            found.pop("depth", None)
        return TaxonomyColumns(found)


def _by_heading(header: list[str], named: dict[str, list[int]]) -> dict[str, list[int]]:
    headings = list(map(heading, header))
    if len(header) == 1 and _LIST_HEADING.fullmatch(header[0].lower()):
        return {"path": [0]}
    found = {
        role: [at for at, text in enumerate(headings) if re.fullmatch(pattern, text)]
        for role, pattern in _HEADINGS.items()
    }
    # Beside `Parent Id`, a `Parent Name` is only a reading aid.
    if by_id := [at for at in found["parent"] if "name" not in headings[at]]:
        found["parent"] = by_id
    levels = list(level_ranks(header))
    alone = len(levels) == 1 and not any(map(str.isdigit, headings[levels[0]]))
    if alone and not (found["name"] or found["path"] or "name" in named):
        has_parents = found["parent"] or "parent" in named or "depth" in named
        found["name" if has_parents else "path"] = levels
    else:
        found["level"] = levels
    is_zendesk = "value" in headings and ("tag" in headings or "id" in named)
    if is_zendesk and not any(map(found.get, _STRUCTURE)):  # a drop-down field's export
        found["path"] = [headings.index("value")]
        found["id"] = found["id"] or [at for at, text in enumerate(headings) if text == "tag"]
    return found
