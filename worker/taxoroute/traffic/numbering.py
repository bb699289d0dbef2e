"""Columns of a few distinct values, as numbers, so that each value is looked at only once."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

import numpy as np

from taxoroute.hierarchy.arrays import Ints

_T = TypeVar("_T", bound=Hashable)


class Numbering(dict[_T, int]):
    """Numbers values from 0, as they are first asked for."""

    def __init__(self) -> None:
        self.distinct: list[_T] = []

    def __missing__(self, value: _T) -> int:
        self[value] = len(self.distinct)
        self.distinct.append(value)
        return self[value]

    def numbers(self, values: Iterable[_T]) -> Ints:
        return np.fromiter(map(self.__getitem__, values), np.intp)
