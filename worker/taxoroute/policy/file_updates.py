"""Change a policy file so that its comments stay, and so that it is never half written."""

import io
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, CommentToken, ScalarNode
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import CommentMark
from ruamel.yaml.resolver import VersionedResolver

from taxoroute.errors import PolicyError
from taxoroute.policy.document import Document
from taxoroute.policy.yaml_text import read_yaml, write_yaml

_NARROWEST_LINE = 100
# Where ruamel.yaml keeps the comments of a map's entry.
_ABOVE, _BESIDE = 1, 2


def update_policy_file(
    path: Path, before: Document, after: Document, like: Path | None = None
) -> None:
    """Write `after` to `path`, with the comments of `like`, or else of the file that is there.

    `before` is what that file holds, and is empty if there is none. JSON is written afresh.
    """
    if before == after and like is None:
        return
    if path.suffix.lower() == ".json":
        text = json.dumps(after, ensure_ascii=False, indent=1) + "\n"
    elif before:
        text = _edited((like or path).read_text(encoding="utf-8-sig"), before, after)
    else:
        text = write_yaml(after)
    with _replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Yield a draft that takes the place of the file once it is whole."""
    if path.exists() and not path.is_file():  # such as /dev/stdout
        yield path
        return
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as folder:
            draft = Path(folder, path.name)
            if target.exists():
                shutil.copy(target, draft)  # for its permissions, which may forbid the writing
            yield draft
            draft.replace(target)
    except OSError as error:
        raise PolicyError(
            f"{path}: cannot write the policy: {error.strerror}. Check the path"
        ) from None


class _TextResolver(VersionedResolver):
    """Leaves every value as it was typed, so that a class named 1.10 or True is not respelled."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is ScalarNode and value:
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)


def _edited(text: str, before: Document, after: Document) -> str:
    yaml = YAML()
    yaml.Resolver = _TextResolver
    yaml.preserve_quotes = True
    yaml.width = max(_NARROWEST_LINE, *map(len, text.splitlines()))
    # ruamel.yaml drops what stands above a `---`.
    above, mark, below = f"\n{text}".rpartition("\n---\n")
    opening = (above + mark)[1:]
    written = yaml.load(below if mark else text)
    _indent_like(yaml, written)
    closing = _cut_lines_below(written, list(written)[-1])
    stream = io.StringIO()
    yaml.dump(_update(written, yaml.load(write_yaml(after)), before, after), stream)
    edited = opening + stream.getvalue() + closing
    # The policy matters more than its comments, should a layout ever defeat the round trip.
    with suppress(PolicyError):
        if read_yaml(edited) == after:
            return edited
    return write_yaml(after)


def _indent_like(yaml: YAML, written: CommentedMap) -> None:
    """ruamel.yaml has one indent for all maps and one for all lists: take the file's own."""
    parents = [written]
    for parent in parents:
        for child in filter(_is_block, parent.values()):
            step = max(child.lc.col - parent.lc.col, 0)
            if isinstance(child, CommentedMap):
                yaml.indent(mapping=step)
                parents.append(child)
            else:
                yaml.indent(sequence=step + 2, offset=step)


def _update(written: Any, fresh: Any, before: Any, after: Any) -> Any:
    """Give `written`, which means `before`, changed as little as it takes to mean `after`."""
    if before == after:
        return written
    # A value with an anchor stands in other places too, so it cannot be changed where it is.
    if type(written) is not type(fresh) or not _is_collection(written) or written.anchor.value:
        return fresh
    if not (before and after):
        return fresh
    if isinstance(written, CommentedSeq):
        remarks = {repr(before[at]): remark for at, remark in written.ca.items.items()}
        fresh.fa.set_block_style() if _is_block(written) else fresh.fa.set_flow_style()
        fresh.ca.comment = written.ca.comment
        for at, item in enumerate(map(repr, after)):
            if item in remarks:
                fresh.ca.items[at] = remarks[item]
        return fresh
    for key, following in pairwise(written):
        if lines := _cut_lines_below(written, key):
            slots = written.ca.items.setdefault(following, [None] * 4)
            slots[_ABOVE] = [CommentToken(lines, CommentMark(0)), *(slots[_ABOVE] or ())]
    for key in before.keys() - after.keys():
        del written[key]
    for key in after:
        if key not in before:
            written[key] = fresh[key]
        elif before[key] != after[key]:
            if _is_collection(written[key]) != _is_collection(fresh[key]):
                # What was said of a map's entries does not hold for one value, nor the reverse.
                written.ca.items.get(key, [None] * 4)[_BESIDE:] = None, None
            written[key] = _update(written[key], fresh[key], before[key], after[key])
    return written


def _cut_lines_below(parent: Any, key: Any) -> str:
    """Take out the comment lines after an entry.

    They speak of what follows, but ruamel.yaml hangs them on the entry's last value, with which
    they would be lost.
    """
    while _is_block(child := parent[key]):
        parent, key = child, len(child) - 1 if isinstance(child, list) else list(child)[-1]
    slots = parent.ca.items.get(key, [None] * 4)
    if (comment := slots[0 if isinstance(parent, list) else _BESIDE]) is None:
        return ""
    beside, _, lines = comment.value.partition("\n")
    comment.value = f"{beside}\n"
    return str(lines)


def _is_collection(value: Any) -> bool:
    return isinstance(value, CommentedMap | CommentedSeq)


def _is_block(value: Any) -> bool:
    return _is_collection(value) and len(value) > 0 and not value.fa.flow_style()
