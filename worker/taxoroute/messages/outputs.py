"""A batch of outputs as matrices of probabilities. A record is taken whole or rejected whole."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate, chain, compress
from typing import Any, NamedTuple

import numpy as np

from taxoroute.hierarchy import UNKNOWN, AmbiguousNameError, Scores
from taxoroute.hierarchy.arrays import Bools, Ints
from taxoroute.messages import remedies
from taxoroute.messages.encodings import Decoder
from taxoroute.messages.ids import Id, id_texts
from taxoroute.messages.layout import Layout, Predictions, all_alike, layout_of
from taxoroute.messages.records import Records
from taxoroute.messages.rejects import Reason, Reject
from taxoroute.messages.typed_layout import TypedLayout
from taxoroute.policy import Model, Policy


class Group(NamedTuple):
    """One model's outputs of one width."""

    positions: Ints
    model: str
    scores: Scores
    """Probabilities, not yet calibrated."""


@dataclass
class Outputs:
    """Columns with an entry for each output, in input order."""

    rows: Ints
    """The record that holds it."""
    given_ids: list[Id]
    ids: list[str]
    models: list[str]
    bodies: list[bytes]
    """The JSON that its routed message carries."""
    series_groups: list[Group]
    """As `groups`, but undeclared models share theirs, under the name of one of them."""
    rejects: list[Reject]
    skipped: int
    """Records that are no outputs and no fault either, such as a logger's request events."""
    unknown_classes: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How many outputs listed each class that the taxonomy lacks, by (model series, class)."""
    matches: Bools | None = None
    """A column for each override: whether its conditions on fields are met. None without any."""

    @cached_property
    def groups(self) -> list[Group]:
        """The scores by model and width."""
        if self.models and all_alike(self.models):
            return [each._replace(model=self.models[0]) for each in self.series_groups]
        groups = []
        for positions, _, scores in self.series_groups:
            rows_by_model = defaultdict(list)
            for row, position in enumerate(positions.tolist()):
                rows_by_model[self.models[position]].append(row)
            for model, rows in rows_by_model.items():
                own = scores if len(rows) == len(positions) else scores.take(np.array(rows))
                groups.append(Group(positions[rows], model, own))
        return groups


def read_outputs(policy: Policy, records: Records, *, with_bodies: bool = True) -> Outputs:
    """Without bodies, that column holds nothing of use."""
    layout, typed = _compile(policy, records.decoder)
    texts = records.decoder.json_values(records.values, records.headers)
    parts, left = typed.read(records, texts, with_bodies=with_bodies)
    rejects, skipped = list[Reject](), 0
    if left:
        rest, rejects, skipped = layout.read(records, texts, left)
        parts += [rest] if rest.rows else []

    groups = []
    unknown_classes: Counter[tuple[str, str]] = Counter()
    for found, offset in zip(
        parts, accumulate((len(p.rows) for p in parts), initial=0), strict=False
    ):
        for name, positions, given in found.stacks(policy):
            model = policy.model(name)
            values, valid = model.scale.to_probabilities(given.values)
            rejects += (_bad_scores(found, at, model) for at in positions[~valid].tolist())
            if (unknown := given.nodes == UNKNOWN).any() and valid.any():
                sound, unknown = positions[valid], unknown if unknown.ndim == 1 else unknown[valid]
                counts = _count_unknown(found, sound, unknown)
                rejects += _bad_classes(found, sound, unknown, counts, model)
                unknown_classes.update({(model.series, k): n for k, n in counts.items() if n > 0})
            groups.append(Group(positions + offset, name, Scores(values, given.nodes)))

    rows, given_ids, models, bodies = (
        _joined([getattr(each, name) for each in parts])
        for name in ("rows", "ids", "models", "bodies")
    )
    outputs = Outputs(
        np.arange(len(rows)) if isinstance(rows, range) else np.array(rows, np.intp),
        given_ids,
        id_texts(given_ids),
        models,
        bodies,
        groups,
        sorted({reject.row: reject for reject in reversed(rejects)}.values()),
        skipped,
        unknown_classes,
    )
    if policy.overrides:
        pointed = map(_joined, map(list, zip(*(each.pointed for each in parts), strict=True)))
        keys, headers = _at(records.keys, rows), _at(records.headers, rows)
        outputs.matches = (
            layout.matcher.matches(pointed, keys, headers)
            if parts
            else np.empty((0, len(policy.overrides)), np.bool_)
        )
    if rejects or parts[1:]:
        _settle(outputs)
    return outputs


@lru_cache(maxsize=4)
def _compile(policy: Policy, decoder: Decoder) -> tuple[Layout, TypedLayout]:
    layout = layout_of(policy, decoder)
    return layout, TypedLayout(layout)


def _joined(columns: list[Any]) -> Any:
    return columns[0] if len(columns) == 1 else list(chain.from_iterable(columns))


def _at(column: list[Any], rows: Sequence[int]) -> list[Any]:
    return column if rows == range(len(column)) else list(map(column.__getitem__, rows))


def _settle(outputs: Outputs) -> None:
    """Drop the outputs of rejected records, and put the rest in input order."""
    kept = np.flatnonzero(~np.isin(outputs.rows, [reject.row for reject in outputs.rejects]))
    order = kept[np.argsort(outputs.rows[kept], kind="stable")]
    moved_to = np.full(len(outputs.rows), -1)
    moved_to[order] = np.arange(len(order))
    outputs.rows = outputs.rows[order]
    if outputs.matches is not None:
        outputs.matches = outputs.matches[order]
    positions = order.tolist()
    for name in ("given_ids", "ids", "models", "bodies"):
        setattr(outputs, name, list(map(getattr(outputs, name).__getitem__, positions)))
    outputs.series_groups = [
        Group(moved_to[group.positions[stays]], group.model, group.scores.take(stays))
        for group in outputs.series_groups
        if (stays := moved_to[group.positions] >= 0).any()
    ]


def _bad_scores(found: Predictions, position: int, model: Model) -> Reject:
    given = found.values[position]
    values = given.tolist() if isinstance(given, np.ndarray) else given
    return Reject(
        found.rows[position], *remedies.bad_scores(found.classes[position], values, model)
    )


def _count_unknown(found: Predictions, positions: Ints, unknown: Bools) -> Counter[str]:
    if isinstance(found.values, np.ndarray):  # All rows have the same classes.
        names = compress(found.classes[0], unknown)
        return Counter(dict.fromkeys(names, len(positions)))
    unknown = np.broadcast_to(unknown, (len(positions), unknown.shape[-1]))
    some = unknown.any(axis=1)
    listed = chain.from_iterable(map(found.classes.__getitem__, positions[some].tolist()))
    return Counter(compress(listed, unknown[some].ravel().tolist()))


def _ambiguous(names: Iterable[str], model: Model, *, folded: bool) -> dict[str, str]:
    """Those of these names that several nodes have, each with the detail of its reject."""
    details = {}
    for name in names:
        try:
            model.names.refuse_ambiguous(name, folded=folded)
        except AmbiguousNameError as error:
            details[name] = f"the class {error}, or choose one for it in `aliases`"
    return details


def _bad_classes(
    found: Predictions, positions: Ints, unknown: Bools, counts: Counter[str], model: Model
) -> list[Reject]:
    """Take the classes that are rejected as ambiguous off `counts`, since none of them is lacking.

    One that is ambiguous only in another case, as `other` may be, does not spoil its neighbours.
    """
    rejects: list[Reject] = []
    loosely = _ambiguous(counts, model, folded=True)
    exactly = _ambiguous(loosely, model, folded=False)

    def reject_ambiguous(position: int, details: dict[str, str]) -> bool:
        names = [name for name in found.classes[position] if name in details]
        counts.subtract(names)
        row = found.rows[position]
        rejects.extend(Reject(row, Reason.AMBIGUOUS_CLASS, details[name]) for name in names)
        return bool(names)

    spoilt = {at for at in positions.tolist() if reject_ambiguous(at, exactly)} if exactly else ()
    if model.spec.input.no_known_class == "dead_letter":
        for position in positions[np.broadcast_to(unknown.all(axis=-1), len(positions))].tolist():
            if position not in spoilt and not reject_ambiguous(position, loosely):
                detail = remedies.no_known_class(found.classes[position], model)
                rejects.append(Reject(found.rows[position], Reason.NO_KNOWN_CLASS, detail))
    return rejects
