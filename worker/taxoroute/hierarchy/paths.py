"""Paths written as `Hardware > Network`."""

from collections import Counter
from collections.abc import Iterable, Mapping

SEPARATOR = " > "

NamePath = tuple[str, ...]


def split_path(text: str) -> NamePath:
    return tuple(map(str.strip, text.split(SEPARATOR.strip())))


def join_path(names: Iterable[str]) -> str:
    return SEPARATOR.join(names)


def key_paths(
    root: str, entries: Iterable[str | Mapping[str, str]], *, dag: bool
) -> dict[NamePath, str]:
    """Give the key of the node at each path and at each of its beginnings, parents first.

    An entry is a path, or `{"path": …, "id": …}`. A node's key is its id, else its name if no other
    node has it, else its path. In a graph, one name is one node unless ids tell them apart.
    """
    listed = [_read_entry(entry) for entry in entries]
    if all(path[0] == root for path, _ in listed):
        listed = [(path[1:], id_) for path, id_ in listed]
    ids: dict[NamePath, str | None] = {(): root}
    for path, id_ in listed:
        known = len(path)
        while path[:known] not in ids:
            known -= 1
        for length in range(known + 1, len(path) + 1):
            ids[path[:length]] = None
        if path and id_ is not None:
            if ids[path] not in (None, id_):
                raise ValueError(
                    f"{join_path(path)!r} has the ids {ids[path]!r} and {id_!r}. Keep one"
                )
            ids[path] = id_
    uses = Counter([root, *(path[-1] for path in ids if path)])
    taken = set(ids.values())

    def key_without_id(path: NamePath) -> str:
        if (dag or uses[path[-1]] == 1) and path[-1] not in taken:
            return path[-1]
        return join_path(path if len(path) > 1 else (root, *path))

    return {path: id_ or key_without_id(path) for path, id_ in ids.items()}


def _read_entry(entry: str | Mapping[str, str]) -> tuple[NamePath, str | None]:
    text, id_ = (entry, None) if isinstance(entry, str) else (entry["path"], entry.get("id"))
    path = split_path(text)
    if not all(path):
        raise ValueError(f"the path {text!r} has an empty name. Write it as 'Parent > Child'")
    return path, id_
