"""Outputs of any width as one table, with a column for each of the model's classes."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from taxoroute.calibration.examples import Examples, Floats, Ints, Singles


class ClassScores(NamedTuple):
    scores: Singles
    """The classes that an output does not list share what it leaves of 1."""
    listed: Floats
    """Each output's mass on the classes that have a column."""
    other: Floats
    """Its mass on all others."""

    @classmethod
    def of(cls, scores: Floats, columns: Ints, width: int) -> Self:
        """`columns` places each column or single score, with -1 for another class."""
        count, total = len(scores), np.einsum("ij->i", scores)
        if columns.ndim == 1 and np.array_equal(np.sort(columns), in_order := np.arange(width)):
            table = scores.astype(np.float32)
            if not np.array_equal(columns, in_order):
                table = table.take(np.argsort(columns), axis=1)
            return cls(table, total, np.zeros(count))
        cells = (np.arange(count)[:, None] * (width + 1) + columns % (width + 1)).ravel()
        unlisted = np.ones((count, width + 1), bool)
        unlisted.ravel()[cells] = unlisted[:, width] = False
        left = np.maximum(1 - total, 0) / np.maximum(unlisted.sum(axis=1), 1)
        table = unlisted * left.astype(np.float32)[:, None]
        np.add.at(table.ravel(), cells, scores.astype(np.float32).ravel())
        other = np.einsum("ij->i", scores * (columns < 0))
        return cls(table[:, :width], total - other, other)

    @classmethod
    def of_examples(cls, examples: Examples) -> Self:
        order = np.argsort(examples.rows, kind="stable")
        _, firsts, widths = np.unique(examples.rows[order], return_index=True, return_counts=True)
        steps = np.arange(widths.max())
        real = steps < widths[:, None]
        entries = order[firsts[:, None] + steps * real]
        columns = np.where(real, examples.columns[entries], -1)
        alike = (columns == columns[0]).all()
        scores = examples.scores[entries] * real
        return cls.of(scores, columns[0] if alike else columns, len(examples.classes))

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*tables, strict=True))) if tables[1:] else tables[0]

    def logs(self, floor: float, *, with_other: bool) -> Singles:
        """A new matrix. The mass on other classes is its last column, if it is asked for."""
        scores = self.scores
        if with_other:
            scores = np.column_stack([scores, self.other.astype(np.float32)])
        logs: Singles = np.maximum(scores, np.float32(floor))
        return np.log(logs, out=logs)
