"""Dirichlet calibration (Kull et al. 2019): a linear map and a softmax over the log scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from taxoroute.calibration.calibrator import Calibrator
from taxoroute.calibration.class_scores import ClassScores
from taxoroute.calibration.examples import Examples, Flags, Floats, Ints, Singles, rounded
from taxoroute.calibration.learned import Learned
from taxoroute.calibration.linear_map import NO_INPUT, LinearMap
from taxoroute.calibration.penalty_search import FOLDS, MOST_RANK, search_penalty
from taxoroute.calibration.softmax_regression import LabelSets, softmax

MOST_CLASSES = 1000
"""The most leaves that a Dirichlet calibration maps to."""
_LOWEST_FLOOR = 1e-30


@dataclass(eq=False)  # Pydantic compares what a model has cached, and arrays give no plain answer.
class _Layer:
    matrix: Singles
    bias: Singles


class Dirichlet(Calibrator):
    """Gives each leaf's chance from all of an output's scores, so it can change the top class."""

    method: ClassVar[str] = "dirichlet"
    classes: tuple[str, ...] = Field(min_length=1)
    leaves: tuple[str, ...] | None = Field(None, min_length=1)
    """What it maps to, where that is not `classes`."""
    reads_other: bool = False
    """Whether the mass on other classes is one more input. If not, that mass goes nowhere."""
    out_of_scope: bool = False
    """Whether "none of these" is one more output, which `apply` leaves out."""
    floor: float = Field(ge=_LOWEST_FLOOR, le=1)
    """Scores count as at least this."""
    least_mass: float = Field(gt=0, le=1)
    """It has seen no output whose scores sum to less, and trusts one less in proportion."""
    rank: int | None = Field(None, ge=1, le=MOST_RANK)
    learned: Learned | None = None
    weights: str = Field(repr=False)

    @model_validator(mode="after")
    def _weights_fit(self) -> Self:
        if len(set(self.outputs)) < len(self.outputs):
            raise ValueError("a leaf is listed twice")
        self.linear_map()
        return self

    @property
    def outputs(self) -> tuple[str, ...]:
        """The columns of what `apply` gives."""
        return self.leaves or self.classes

    @classmethod
    def fit(
        cls,
        scores: ArrayLike,
        labels: ArrayLike,
        classes: Sequence[object],
        *,
        leaves: Sequence[object] | None = None,
    ) -> Self:
        """Map `classes` to `leaves`, or to themselves. Any other label means "none of these"."""
        if leaves is None:
            return cls.fit_examples(Examples.of(scores, labels, classes))
        # The scores and the labels have columns of their own, so each is checked apart.
        given = Examples.of(scores, np.ones(np.shape(scores), np.bool_), classes)
        true = Examples.of(np.zeros((given.rows[-1] + 1, len(leaves))), labels, leaves)
        return cls._fit(given, true)

    @classmethod
    def fit_examples(cls, examples: Examples) -> Self:
        """A row with no hit is taken for "none of these"."""
        return cls._fit(examples, examples)

    @classmethod
    def _fit(cls, given: Examples, true: Examples) -> Self:
        classes, leaves = given.classes, true.classes
        if (count := max(len(classes), len(leaves))) > MOST_CLASSES:
            raise ValueError(
                f"dirichlet calibration takes up to {MOST_CLASSES:,} classes, and these are "
                f"{count:,}. Use another method"
            )
        table, hits = ClassScores.of_examples(given), _hits(true)
        _, firsts, of_row = np.unique(
            np.packbits(hits, axis=1), axis=0, return_index=True, return_inverse=True
        )
        targets = LabelSets(np.column_stack([hits[firsts], ~hits[firsts].any(axis=1)]), of_row)
        columns = {name: column for column, name in enumerate(classes)}
        own = np.array([columns.get(leaf, NO_INPUT) for leaf in leaves])
        folds = np.random.default_rng(0).permutation(len(hits)) % FOLDS
        return cls.cross_fit(table, targets, classes, leaves, own=own, folds=folds)[0]

    @classmethod
    def cross_fit(
        cls,
        table: ClassScores,
        targets: LabelSets,
        classes: tuple[str, ...],
        leaves: tuple[str, ...],
        *,
        own: Ints,
        folds: Ints,
    ) -> tuple[Self, Floats]:
        """The fit on all rows, and each row's chances from the fit that left its fold out.

        `targets` has a last column for "none of these". `own` is each leaf's column in `table`.
        """
        mass = table.listed + table.other
        reads_other = bool(table.other.any())
        out_of_scope = reads_other or bool(targets.sets[targets.of_row, -1].any())
        if out_of_scope:
            own = np.append(own, len(classes) if reads_other else NO_INPUT)
        floor = _floor(table.scores)
        logs = table.logs(floor, with_other=reads_other)
        targets = targets._replace(sets=targets.sets[:, : len(own)])
        found, held_out = search_penalty(logs, targets, own, folds)
        calibrator = cls(
            classes=classes,
            leaves=None if leaves == classes else leaves,
            reads_other=reads_other,
            out_of_scope=out_of_scope,
            floor=floor,
            least_mass=rounded(max(0.9 * mass.min(initial=1, where=mass > 0), _LOWEST_FLOOR)),
            rank=len(found.factors[1]) if found.factors[1:] else None,
            weights=found.to_text(logs.mean(axis=0)),
        )
        return calibrator, held_out[:, : len(leaves)] * (mass > 0).astype(np.float64)[:, None]

    def apply(
        self, scores: ArrayLike, columns: ArrayLike | None = None, *, normalise: bool = True
    ) -> Floats:
        """The chance of each of `outputs`, whichever `columns` the scores have.

        A row's sum is under 1 by the chance of "none of these". A row of zeros stays so.
        """
        if not normalise:
            raise ValueError("dirichlet calibration weighs a row's scores together: normalise them")
        table = ClassScores.of(*self._checked(scores, columns), len(self.classes))
        if self.reads_other:
            return self.chances(self.logs(table), table.listed + table.other, 0.0)
        return self.chances(self.logs(table), table.listed, table.other)

    def logs(self, table: ClassScores) -> Singles:
        return table.logs(self.floor, with_other=self.reads_other)

    def chances(self, logs: Singles, read: Floats, unread: Floats | float) -> Floats:
        """`read` is each row's mass in `logs`. The `unread` mass is not shared out."""
        logits = logs @ self._layer.matrix
        logits += self._layer.bias
        trust = np.maximum(np.minimum(read / self.least_mass, 1 - unread), 0)
        return softmax(logits, trust)[:, : len(self.outputs)].astype(np.float64)

    def linear_map(self) -> LinearMap:
        inputs = len(self.classes) + self.reads_other
        outputs = len(self.outputs) + self.out_of_scope
        return LinearMap.from_text(self.weights, inputs, outputs, self.rank)

    @cached_property
    def _layer(self) -> _Layer:
        found = self.linear_map()
        return _Layer(found.matrix(), found.bias)


def _hits(examples: Examples) -> Flags:
    if not examples.exclusive:
        raise ValueError("dirichlet calibration needs one label a row, and not a matrix of them")
    count = len(examples.classes)
    present, rows = np.unique(examples.rows, return_inverse=True)
    hits = np.zeros((len(present), count + 1), bool)  # Column -1 is the spare last one.
    hits[rows[examples.hits], examples.columns[examples.hits]] = True
    return hits[:, :count]


def _floor(scores: Singles) -> float:
    """Just under nearly all scores, so that an exact zero is no outlier."""
    some = scores[:: 1 + scores.size // 500_000]
    if not (some > 0).any():
        return 1.0
    return rounded(max(float(np.quantile(some[some > 0], 0.001)) / 2, _LOWEST_FLOOR))
