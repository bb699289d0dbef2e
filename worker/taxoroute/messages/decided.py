"""The step that the worker and the file commands share: records in, decisions out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from taxoroute.hierarchy import ROOT, UNKNOWN, Probabilities, Scores
from taxoroute.hierarchy.arrays import Bools, Floats, Ints
from taxoroute.hierarchy.candidates import CANDIDATES, top_leaves
from taxoroute.hierarchy.level_choices import LevelChoices, choices_of, uncertainties
from taxoroute.hierarchy.packed_scores import pack_scores
from taxoroute.messages.ids import Id, audited_by_hash, id_hashes
from taxoroute.messages.outputs import Outputs, read_outputs
from taxoroute.messages.records import Records
from taxoroute.messages.rejects import Reject
from taxoroute.policy import Model, Policy
from taxoroute.policy.override_decisions import choose_with_overrides
from taxoroute.policy.overrides import WINNERS, Winners

_T = TypeVar("_T")
_LISTS = ("given_ids", "ids", "models", "bodies")
_ARRAYS = ("rows", "place", "confidence", "next_place", "next_confidence", "shadow", "series")
_ARRAYS_FOR_PEOPLE = ("audit", "candidates", "candidate_confidence")


@dataclass(frozen=True)
class Decided:
    """The columns of `Outputs` and of `Decisions`, with an entry for each decision."""

    rows: Ints
    given_ids: list[Id]
    ids: list[str]
    models: list[str]
    bodies: list[bytes]
    place: Ints
    confidence: Floats
    next_place: Ints
    next_confidence: Floats
    shadow: Bools
    """To be scored, but never routed."""
    series: Ints
    """Which of `series_names` is the model's."""
    audit: Bools
    """In the audit sample."""
    candidates: Ints
    candidate_confidence: Floats
    """A row of the best leaves for each decision in triage or in the sample. The rest is 0."""

    series_names: list[str]
    """The models' names in metrics, where all that the policy does not declare are one."""
    rejects: list[Reject]
    skipped: int
    unknown_classes: Counter[tuple[str, str]]
    """By (model series, class)."""
    unplaced_mass: dict[str, float]
    """By model series, the probability of classes that the taxonomy lacks."""
    uncertainties: dict[str, Floats] = field(default_factory=dict)
    """For each series that a tuner holds, a column in which its own decisions are filled in."""
    choices: list[LevelChoices] = field(default_factory=list)
    """The level choices of those series' audited decisions."""
    own_scores: dict[int, bytes] = field(default_factory=dict)
    """By position, the packed scores of the audited and triaged decisions of models that learn."""
    overrides: Winners | None = None
    """Which override set each decision's node, limits and topic. None if the policy has none."""
    matches: Bools | None = None
    """A column for each override: whether all of its conditions are met, `probability` too."""

    @cached_property
    def hashes(self) -> NDArray[np.uint32]:
        return id_hashes(self.ids)

    def select(self, mask: Bools) -> Self:
        """Keep some of the decisions."""
        if mask.all():
            return self
        keep = mask.tolist()
        columns = {name: getattr(self, name)[mask] for name in _ARRAYS + _ARRAYS_FOR_PEOPLE}
        columns |= {name: list(compress(getattr(self, name), keep)) for name in _LISTS}
        if self.overrides is not None and self.matches is not None:
            columns |= {"overrides": self.overrides[mask], "matches": self.matches[mask]}
        held = {series: column[mask] for series, column in self.uncertainties.items()}
        choices = [choices_of(each, np.flatnonzero(mask)) for each in self.choices]
        moved_to = (mask.cumsum() - 1).tolist() if self.own_scores else []
        own_scores = {moved_to[at]: row for at, row in self.own_scores.items() if keep[at]}
        return replace(self, **columns, uncertainties=held, choices=choices, own_scores=own_scores)

    def own(self, column: Sequence[_T]) -> Sequence[_T]:
        """Each decision's entry in a column that has one for each record."""
        if len(column) == len(self.rows) and self._one_for_each_record:
            return column
        return list(map(column.__getitem__, self.rows.tolist()))

    @cached_property
    def _one_for_each_record(self) -> bool:
        return bool((self.rows == np.arange(len(self.rows))).all())

    @cached_property
    def by_series(self) -> dict[str, Ints]:
        """The positions of each series' decisions."""
        return {
            name: positions
            for number, name in enumerate(self.series_names)
            if len(positions := np.flatnonzero(self.series == number))
        }


def decide_outputs(policy: Policy, records: Records, *, with_bodies: bool = True) -> Decided:
    return decide_all(policy, read_outputs(policy, records, with_bodies=with_bodies))


def decide_all(policy: Policy, outputs: Outputs, *, all_candidates: bool = False) -> Decided:
    count = len(outputs.rows)
    decided = Decided(
        **{name: getattr(outputs, name) for name in ("rows", *_LISTS)},
        place=np.empty(count, np.intp),
        confidence=np.empty(count),
        next_place=np.empty(count, np.intp),
        next_confidence=np.empty(count),
        shadow=np.empty(count, np.bool_),
        series=np.empty(count, np.intp),
        audit=np.zeros(count, np.bool_),
        candidates=np.zeros((count, CANDIDATES), np.intp),
        candidate_confidence=np.zeros((count, CANDIDATES)),
        series_names=[],
        rejects=outputs.rejects,
        skipped=outputs.skipped,
        unknown_classes=outputs.unknown_classes,
        unplaced_mass=defaultdict(float),
    )
    if policy.overrides:
        if outputs.matches is None:
            raise ValueError("these outputs were read under a policy without overrides")
        winners, matches = np.zeros(count, WINNERS), outputs.matches.copy()
        decided = replace(decided, overrides=winners, matches=matches)
    if rate := policy.spec.audit_rate:
        decided.audit[:] = audited_by_hash(decided.hashes, rate)
    for positions, name, scores in outputs.series_groups:
        model = policy.model(name)
        for first, part in model.in_parts(scores):
            own = positions[first : first + len(part.rows)]
            _decide(decided, own, policy, model, part, all_candidates)
        if model.held or policy.held_overrides:
            _add_level_choices(decided, positions, policy, model, scores)
        if model.learns:
            _add_own_scores(decided, positions, model, scores)
        decided.shadow[positions] = model.shadow
        if policy.judge.canary and not model.shadow:
            decided.shadow[positions] = policy.judge.shadowed(name, decided.hashes[positions])
        if model.series not in decided.series_names:
            decided.series_names.append(model.series)
        decided.series[positions] = decided.series_names.index(model.series)
        if outputs.unknown_classes:
            unplaced = scores.values.sum(where=scores.nodes == UNKNOWN)
            decided.unplaced_mass[model.series] += float(unplaced)
    return decided


def _decide(
    decided: Decided,
    positions: Ints,
    policy: Policy,
    model: Model,
    part: Probabilities,
    all_candidates: bool,
) -> None:
    if decided.overrides is None or decided.matches is None:
        found = model.choose(part)
    else:
        matches = decided.matches.take(positions, axis=0)
        matches = decided.matches[positions] = policy.override_table.with_probabilities(
            matches, part, is_stopped=model.is_stopped
        )
        found, decided.overrides[positions] = choose_with_overrides(policy, model, part, matches)
    for column, values in found._asdict().items():
        getattr(decided, column)[positions] = values
    if model.held or policy.held_overrides:
        own = decided.uncertainties.setdefault(model.series, np.empty(len(decided.ids)))
        own[positions] = uncertainties(part)
    seen_by_people = (found.place == ROOT) | decided.audit[positions]
    if len(rows := part.rows if all_candidates else np.flatnonzero(seen_by_people)):
        at, best = positions[rows], top_leaves(part, rows, found.place[rows])
        decided.candidates[at], decided.candidate_confidence[at] = best


def _add_level_choices(
    decided: Decided, positions: Ints, policy: Policy, model: Model, scores: Scores
) -> None:
    """What the tuner needs to know of the audited decisions, under the `max_depth` in effect."""
    audited = np.flatnonzero(decided.audit[positions])
    depths = np.zeros(len(audited), np.intp)
    if decided.overrides is not None:
        depths = policy.override_table.depths(model)[
            decided.overrides["limits"][positions[audited]]
        ]
    for depth in np.unique(depths).tolist():
        rows = audited[depths == depth]
        max_depth = model.max_depth if decided.overrides is None else depth
        choices = model.level_choices_to(max_depth, scores.take(rows))
        choices["row"] = positions[rows][choices["row"]]
        decided.choices.append(choices)


def _add_own_scores(decided: Decided, positions: Ints, model: Model, scores: Scores) -> None:
    """What the tuner needs to learn from the outputs that people will label."""
    rows = np.flatnonzero((decided.place[positions] == ROOT) | decided.audit[positions])
    packed = pack_scores(scores.take(rows))
    decided.own_scores.update(zip(positions[rows].tolist(), packed, strict=True))
