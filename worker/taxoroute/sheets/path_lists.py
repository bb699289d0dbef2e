"""A list with a path a line and no header, as Google and Shopify publish their taxonomies."""

import re

from taxoroute.errors import TaxorouteError
from taxoroute.files.cells import tidy
from taxoroute.files.input_file import InputFile
from taxoroute.files.rows import HEADER_WITHIN, HeaderScore, Row
from taxoroute.problems import Problem
from taxoroute.sheets.columns import NEEDS
from taxoroute.sheets.outline import NodeRow, Outline
from taxoroute.sheets.separators import find_separator, has_clear_mark, has_mark, split_paths

# `12 - A > B`, `12,A > B` and `gid://shop/Category/ab : A > B`
_ID_THEN_PATH = re.compile(
    r'(?:(?=[^\s,;>]{0,200}\d)([^\s,;>]++)(?: [-–] | *+[\t,;])|([^\s,;>]++) ++: )\s*+"?(.+?)"?'
)


def is_path_list(file: InputFile, rows: list[Row], score: HeaderScore) -> bool:
    """Whether there are paths or names, and no header. Below a path, a lone `Domain` is a node."""
    if file.choices.columns.keys() - {"ignore"} or not rows:
        return False
    texts = [_text(row) for row in rows]
    for at, row in enumerate(rows[:HEADER_WITHIN]):
        if found := score(row.cells):
            # The word Path is the remedy for a title that looks like a path.
            is_word = found == 1 and texts[at].casefold() != "path" and len(row.cells) == 1
            if not (is_word and any(_starts_alike(above, texts[at:]) for above in texts[:at])):
                return False
    if file.choices.separator or any(map(has_clear_mark, texts)):
        return True
    wide = [any(mark in text for mark in ",;\t") for text in texts]
    is_list = 2 * sum(map(has_mark, texts)) >= len(texts) or 2 * sum(wide) < len(texts)
    return is_list and not all(wide[:HEADER_WITHIN])


def read_path_list(file: InputFile, rows: list[Row], outline: Outline) -> list[NodeRow]:
    """Either every line starts with an id, or none does."""
    texts = {row.line: text for row in rows if not _is_comment(text := _text(row))}
    outline.dropped["marked as a comment"] += len(rows) - len(texts)
    if not texts:
        raise TaxorouteError(f"{file.name} holds nothing but comments.")
    ids = cut_ids(file, texts)
    separator = find_separator(file, texts.values())
    paths = dict(zip(texts, split_paths(file, list(texts.values()), separator), strict=True))
    marks = ",;\t" if file.suffix == ".csv" else "\t"
    for line, path in paths.items():
        if any(mark in name for name in path for mark in marks):
            cause = (
                f"{file.name}, row {line} may have several columns, but no header says what they "
                "hold"
            )
            advice = ". If each line is one path, end the file's name in .txt. Else add a header. "
            raise TaxorouteError(Problem(cause, advice, *NEEDS))
    (line, first), *others = paths.items()
    stands_apart = (
        all(path[:1] != first for _, path in others) if separator else line + 1 not in paths
    )
    if not ids and len(first) == 1 and (stands_apart or first[0].endswith(":")):
        raise TaxorouteError(
            f"{file.name}, row {line}: {first[0]!r} may be a title or a node. Put a line "
            "with the word Path directly above the first node."
        )
    each = "an id and a path" if ids else "a path"
    file.note(f"there is no header; each line is {each}; separator: {separator or 'none'!r}.")
    return [NodeRow(line, path, id=ids.get(line, "")) for line, path in paths.items()]


def _text(row: Row) -> str:
    return "\t".join(map(tidy, filter(None, row.cells)))


def _starts_alike(above: str, below: list[str]) -> bool:
    """Whether a line above a possible header is a path like those below it, and so no title."""
    if has_clear_mark(above):
        return True
    return any(
        mark in above and any(text.startswith(below[0] + mark) for text in below)
        for mark in ("/", " / ", " - ")
    )


def _is_comment(text: str) -> bool:
    return text.startswith("#") and not (text[1:2].isalnum() and has_clear_mark(text))


def cut_ids(file: InputFile, texts: dict[int, str]) -> dict[int, str]:
    """Take the ids off the front of `texts`, if that is what stands there."""
    matches = (_ID_THEN_PATH.fullmatch(text.replace("\xa0", " ")) for text in texts.values())
    found = {line: match for line, match in zip(texts, matches, strict=True) if match}
    ids = {line: match[1] or match[2] for line, match in found.items()}
    has_paths = any(has_clear_mark(match[3]) for match in found.values())
    # In `2FA - Reset` and `2FA - Setup`, what looks like an id is a department.
    are_ids = 2 * len(set(ids.values())) > len(texts) and len(set(ids.values())) == len(ids)
    # So it is in `1 - Garden > Tools` and `1 - Garden > Seeds`.
    tops = {(ids[line], re.split(">|::", match[3])[0].strip()) for line, match in found.items()}
    are_names = len(tops) == len(dict(tops)) == len({top for _, top in tops}) < len(ids)
    if are_names or not (are_ids or (has_paths and len(found) == len(texts))):
        return {}
    if odd := next((line for line, text in texts.items() if text and line not in found), None):
        raise TaxorouteError(
            f"{file.name}, row {odd}: {texts[odd]!r} has no id, as the other lines have. "
            "Give it one, or put # before it if it is a remark."
        )
    texts.update({line: match[3] for line, match in found.items()})
    return ids
