"""Annotation tools keep a label that a person turned down, and say so in another field."""

import re

from taxoroute.errors import TaxorouteError
from taxoroute.files.cells import heading
from taxoroute.files.input_file import InputFile
from taxoroute.problems import Option

_TURNED_DOWN = "reject|ignor|discard|skip|declin|denied|invalid|incorrect|wrong"
_REJECTED = re.compile(f"({_TURNED_DOWN})(e|ed|ped)?")
_STATUS = re.compile(r".*(status|state|answer|verdict|review|decision|result|outcome|action|qa)")
_YES_REJECTS = re.compile(rf"(is|was|label)?{_REJECTED.pattern}|wascancell?ed|(is)?deleted")
_NO_REJECTS = re.compile("(is|was|label)?(accept|accepted|approved|valid|verified|confirmed)")
_SIGNS = (*_TURNED_DOWN.encode().split(b"|"), b"true", b"false")
_FIELD = re.compile(rb'"([\w .-]{1,40})"\s*:\s*"?(\w{1,10})"?\s*[,}]')

SUSPICION = "may say that a label was rejected"


def is_rejection(name: str, value: str) -> bool:
    """Whether a field of this name turns its label down by this value."""
    name, value = heading(name), value.lower()
    if value in ("true", "yes", "y", "1", "1.0"):
        return bool(_YES_REJECTS.fullmatch(name))
    if value in ("false", "no", "n", "0", "0.0"):
        return bool(_NO_REJECTS.fullmatch(name))
    return bool(_REJECTED.fullmatch(value) and _STATUS.fullmatch(name))


def refuse_rejections(file: InputFile, lines: dict[int, bytes], label_field: str) -> None:
    """As for a table's column, for the fields of messages."""
    text = b"\0".join(lines.values())
    if not any(map(text.lower().__contains__, _SIGNS)):
        return
    read = {label_field, *file.choices.columns.get("ignore", ())}
    for name, value in dict.fromkeys(_FIELD.findall(text)):
        if (field := name.decode()) not in read and is_rejection(field, value.decode()):
            line = next(at for at in lines if (name, value) in _FIELD.findall(lines[at]))
            raise TaxorouteError(
                f"{file.name}, line {line}: {field!r} {SUSPICION}, as it is {value.decode()!r}. "
                f"If so, remove such lines. If not, give {Option('ignore-column', (field,))}."
            )
