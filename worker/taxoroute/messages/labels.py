"""Reading labels. Their classes are judged later, under the policy that made the decision."""

import reprlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from typing import Any

from msgspec import Struct, structs

from taxoroute.hierarchy import ROOT, AmbiguousNameError
from taxoroute.hierarchy.paths import join_path
from taxoroute.messages import debezium
from taxoroute.messages.encodings import JSON_ONLY, Decoder
from taxoroute.messages.fields import MISSING, Location, Pointer, position_reader, whole
from taxoroute.messages.framing import Headers
from taxoroute.messages.ids import checked_id, id_text, read_id
from taxoroute.messages.provenance import (
    CHANGE_STREAM,
    Provenance,
    Rank,
    read_provenance,
    source_name,
)
from taxoroute.messages.records import Records
from taxoroute.messages.rejects import BadMessageError, Reason, Reject
from taxoroute.messages.score_forms import POSITION_PREFIX
from taxoroute.messages.typed_fields import sifted, without
from taxoroute.messages.typed_labels import TypedLabels
from taxoroute.policy import DEFAULT_MODEL, Policy
from taxoroute.policy.forms import MAX_NAME_LENGTH
from taxoroute.policy.layout_spec import LabelsSpec

PLAIN_LABEL_HEADER = ("taxoroute.layout", b"plain")
"""Marks a label that is read as plain JSON, whatever the policy's layout is."""


class Label(Struct, frozen=True, gc=False):
    row: int
    id: str
    name: str | None
    """None withdraws the id's label."""
    complaint: bool
    rank: Rank = Rank.TRUSTED
    source: str = ""

    @property
    def feeds_figures(self) -> bool:
        return not self.complaint and self.rank is not Rank.TRIAGE


def read_labels(policy: Policy, records: Records) -> tuple[list[Label], list[Reject]]:
    """A record that gives neither a label nor a reject is one that the policy skips."""
    usual, plain = _compile(policy, records.decoder)
    labels, left = usual.read_typed(records)
    rejects = []
    for row in left:
        headers = records.headers[row]
        layout = plain if _is_marked_plain(headers) else usual
        try:
            labels += layout.read(row, records.values[row], records.keys[row], headers)
        except BadMessageError as error:
            if error.reason != Reason.EMPTY or not layout.skips_empty:
                rejects.append(error.at(row))
    return sorted(labels, key=attrgetter("row")) if left else labels, rejects


def _is_marked_plain(headers: Headers | None) -> bool:
    return headers is not None and PLAIN_LABEL_HEADER in headers


@lru_cache(maxsize=4)
def _compile(policy: Policy, decoder: Decoder) -> tuple["_LabelLayout", "_LabelLayout"]:
    """The policy's layout, and the plain one."""
    usual = _ChangeLayout if policy.spec.labels.preset else _LabelLayout
    return usual(policy, decoder), _LabelLayout(policy, JSON_ONLY, plain=True)


class _LabelLayout:
    unnamed = ""
    """The source of a label that names none."""

    def __init__(self, policy: Policy, decoder: Decoder, *, plain: bool = False) -> None:
        spec = LabelsSpec() if plain else policy.spec.labels
        self.skips_empty, self._trust = spec.skips_empty, policy.spec.labels.trust
        self._decoder = decoder
        self._id, self._source = self._locate(spec.id), self._locate(spec.source)
        self._label = Pointer(self._locate(spec.label).text)
        self._judge, self._names = policy.judge, policy.names
        self._prefix = "" if plain else policy.spec.input.strip_prefix
        order = None if plain else spec.classes or policy.model(DEFAULT_MODEL).classes
        self._order = order if isinstance(order, list) else None
        # Only `labels.classes` says that labels are indices. Else a class named "1" is that class.
        listed = () if spec.classes else self._order or ()
        self._listed = {name.removeprefix(self._prefix) for name in listed}
        self._as_position = position_reader(self._names.exact if order else (), self._listed)
        self._typed = None if spec.preset else TypedLabels.at(self._id, self._label, self._source)

    def read_typed(self, records: Records) -> tuple[list[Label], Sequence[int]]:
        """The fast path. It gives the rows that it leaves to `read`."""
        every_row = range(len(records.values))
        if not self._typed or any(map(_is_marked_plain, filter(None, records.headers))):
            return [], every_row
        rows, ids, classes, sources = self._typed.read(records)
        distinct = list(set(classes))
        meanings, refused = sifted(self._class_name, distinct)
        names = dict(zip(without(distinct, refused), meanings, strict=True))
        provenances = {source: read_provenance(source, self._trust) for source in set(sources)}
        labels = [
            Label(row, id_, names[given], *provenances[source])
            for row, id_, given, source in zip(rows, ids, classes, sources, strict=True)
            if given in names
        ]
        if len(labels) == len(every_row):
            return labels, ()
        return labels, without(every_row, [label.row for label in labels])

    def read(
        self, row: int, value: bytes | None, key: bytes | None, headers: Headers | None
    ) -> tuple[Label, ...]:
        document = self._decoder.value(value, headers)
        try:
            id_ = id_text(read_id(self._id, document, key, headers, "labels"))
            name = self._class_name(self._label.get(document))
            return (Label(row, id_, name, *self._provenance(document, key, headers)),)
        except BadMessageError as error:
            if not debezium.is_event(document):
                raise
            detail = f"{error}. This is a change event, so first set `labels.preset: debezium`"
            raise BadMessageError(error.reason, detail) from None

    def _locate(self, text: str) -> Location:
        return Location(text, self._decoder)

    def _provenance(self, document: Any, key: bytes | None, headers: Headers | None) -> Provenance:
        return read_provenance(self._source.get(document, key, headers), self._trust, self.unnamed)

    def _class_name(self, given: Any) -> str | None:
        if given is None or (type(given) is str and given in self._names.exact):
            return given
        name = self._path(given) if isinstance(given, list) else self._one_class(given)
        try:
            self._names.refuse_ambiguous(name, folded=True)
        except AmbiguousNameError as error:
            if self._judge.truth(name) is None:
                detail = f"the label {error}, or choose one for it in `aliases`"
                raise BadMessageError(Reason.AMBIGUOUS_CLASS, detail) from None
        bare = name.rstrip(".,;")  # as a person ends a line
        is_meant = bare != name and self._judge.truth(name) is None
        return bare if is_meant and self._judge.truth(bare) is not None else name

    def _one_class(self, given: Any) -> str:
        text = self._text(given)
        name = text.removeprefix(self._prefix) if type(given) is str else text
        if name not in self._names.exact:
            name = id_text(name)  # pandas writes 2 as 2.0 in a column with gaps
        numeric = type(given) is not str or self._as_position(name) is not None
        is_position = self._prefix == POSITION_PREFIX and text.startswith(POSITION_PREFIX)
        if self._order and numeric and (is_position or name not in self._listed):
            return self._at_index(int(name), self._order)
        return name

    def _path(self, given: list[Any]) -> str:
        """A path of names, ids or aliases. Levels that were not filled in may follow it."""
        steps = list(given)
        while steps and steps[-1] in (None, ""):
            steps.pop()
        if len(steps) == 1:
            name = self._one_class(steps[0])
            from_root = join_path([self._names.tree.name(ROOT), name])
            shared = self._names.find(name) is None and self._names.find(from_root) is not None
            return from_root if shared else name
        names = [self._text(step).removeprefix(self._prefix) for step in steps]
        if self._names.find(path := join_path(names)) is not None:
            return path
        nodes = [node for node in map(self._names.find, names) if node is not None]
        lineage = self._names.tree.lineage
        descends = (above in lineage(below) for above, below in pairwise(nodes))
        if names and len(nodes) == len(names) and all(descends):
            return names[-1]
        if not any(type(step) is str for step in steps) or len(path) > MAX_NAME_LENGTH:
            raise self._no_class(given)
        return path  # An earlier policy's tree may have it.

    def _text(self, given: Any) -> str:
        given = whole(given)
        if type(given) not in (str, int) or not 0 < len(str(given).strip()) <= MAX_NAME_LENGTH:
            raise self._no_class(given)
        return str(given).strip()

    def _no_class(self, given: Any) -> BadMessageError:
        found = "nothing" if given is MISSING else reprlib.repr(given)
        return BadMessageError(
            Reason.INVALID_LABEL,
            f"found {found} at {self._label}. Send one class, its path as a list, or null to "
            "withdraw a label, or say where it is with `labels.label`",
        )

    def _at_index(self, index: int, order: list[str]) -> str:
        if 0 <= index < len(order):
            return order[index].removeprefix(self._prefix)
        if self._names.find(str(index)) is not None:
            return str(index)
        raise BadMessageError(
            Reason.INVALID_LABEL,
            f"the label {index} is no index into the {len(order)} classes. "
            "Send the class's name, or give the labels' order in `labels.classes`",
        )


class _KeyColumns:
    """The key of a change event, without the envelope of Kafka Connect."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder

    def key(self, data: bytes, headers: Headers | None) -> Any:
        return debezium.payload(self._decoder.key(data, headers))

    def whole_key(self, data: bytes, headers: Headers | None) -> Any:
        return self._decoder.whole_key(data, headers)


class _ChangeLayout(_LabelLayout):
    """`preset: debezium`. A label is a row of a table, and lasts as long as the row says so."""

    unnamed = CHANGE_STREAM

    def read(
        self, row: int, value: bytes | None, key: bytes | None, headers: Headers | None
    ) -> tuple[Label, ...]:
        change = debezium.read_change(self._decoder.value(value, headers))
        if change is None:
            return ()
        before, after = change
        if after is None:
            return self._withdrawals(self._of_old_row(row, before, key, headers))
        if (given := self._label.get(after)) in debezium.UNCHANGED:
            return ()
        name, id_ = self._class_name(given), self._id.get(after, key, headers)
        label = self._of_row(row, id_, after, name, key, headers)
        if self._label.get(before) not in (MISSING, None, ""):
            with suppress(BadMessageError):  # A row without an id never gave a label.
                old = self._of_old_row(row, before, key, headers)
                if (old.id, old.complaint, old.rank) != (label.id, label.complaint, label.rank):
                    return old, label
        return (label,)

    def _withdrawals(self, deleted: Label) -> tuple[Label, ...]:
        """A delete that holds only the key does not say whether its row's source was trusted."""
        if deleted.source != CHANGE_STREAM or deleted.rank.is_fair or not self._trust:
            return (deleted,)
        trusted = structs.replace(deleted, rank=Rank.TRUSTED, source=source_name(self._trust[0]))
        return trusted, deleted

    def _locate(self, text: str) -> Location:
        return Location(debezium.in_row(text), _KeyColumns(self._decoder))

    def _of_old_row(
        self, row: int, columns: Any, key: bytes | None, headers: Headers | None
    ) -> Label:
        """Its withdrawal. A zero is the id only if the key says so."""
        id_ = self._id.get(columns, key, headers)
        if self._id.pointer and debezium.is_left_out(id_):
            id_ = None
        return self._of_row(row, id_, columns, None, key, headers)

    def _of_row(
        self,
        row: int,
        id_: Any,
        columns: Any,
        name: str | None,
        key: bytes | None,
        headers: Headers | None,
    ) -> Label:
        if key and (id_ is None or self._id.text == "key"):
            id_ = self._id_in_key(key, headers)
        if id_ is None:
            raise BadMessageError(
                Reason.NO_ID,
                f"neither the row nor its key has an id at {self._id.text}. Name the column in "
                "`labels.id`. A delete holds only the primary key, and null, 0 or '' in the other "
                "columns, unless the table has REPLICA IDENTITY FULL",
            )
        text = id_text(checked_id(debezium.id_in(id_), self._id, "labels"))
        return Label(row, text, name, *self._provenance(columns, key, headers))

    def _id_in_key(self, key: bytes, headers: Headers | None) -> Any:
        """The key holds the primary key's columns, of which only the named one is the id."""
        try:
            columns = self._id.keys.key(key, headers)
        except BadMessageError:
            columns = self._id.keys.whole_key(key, headers)
        if self._id.text != "key":
            return self._id.get(columns, None, None)
        if isinstance(columns, dict) and len(columns) == 1:
            return next(iter(columns.values()))
        return columns
