"""Which ids are worth asking the registry for, when records name many that it does not have.

Garbage that begins with a zero byte names another id in every record. Asking for each would flood
the registry, and waiting for each would hold up the good records behind them. So once misses have
used up an allowance, only an id that looks real is asked for.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable
from enum import Enum, auto
from math import inf

from taxoroute.messages.framing import SchemaId

BURST, PER_SECOND = 25, 2
_TRUSTED_SECONDS = 5  # A schema that is registered after a miss is found this much later at most.
_WORTH_WAITING_FOR = 50  # Ids this little above one that is known.
_REMEMBERED, _RECENT = 10_000, 200


class LookUpAdvice(Enum):
    ASK = auto()
    MISSING = auto()
    """The registry has said so."""
    PRESUMED_MISSING = auto()


class _Allowance:
    """A token bucket."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._full_at = clock()

    @property
    def wait(self) -> float:
        return max(0, self._full_at - self._clock() - (BURST - 1) / PER_SECOND)

    def spend(self) -> None:
        self._full_at = max(self._full_at, self._clock()) + 1 / PER_SECOND


class Misses:
    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._clock, self._sleep = clock, sleep
        self._for_any, self._for_likely = _Allowance(clock), _Allowance(clock)
        self._paying = self._for_any
        self._missed: OrderedDict[SchemaId, float] = OrderedDict()
        self._passed_over: OrderedDict[SchemaId, None] = OrderedDict()

    def advise(self, schema: SchemaId, known: Iterable[SchemaId]) -> LookUpAdvice:
        missed_at = self._missed.get(schema)
        if missed_at is not None and self._clock() - missed_at < _TRUSTED_SECONDS:
            return LookUpAdvice.MISSING
        self._paying = self._for_likely if self._for_any.wait else self._for_any
        if self._paying is self._for_any:
            return LookUpAdvice.ASK
        if missed_at is not None:
            return LookUpAdvice.MISSING
        gap = self._gap(schema, known)
        likely = gap < inf or schema in self._passed_over
        if gap <= _WORTH_WAITING_FOR or (likely and not self._for_likely.wait):
            return LookUpAdvice.ASK
        self._passed_over[schema] = None
        _trim(self._passed_over, _REMEMBERED)
        return LookUpAdvice.PRESUMED_MISSING

    def await_turn(self) -> None:
        """Call before asking."""
        self._sleep(self._paying.wait)

    def note(self, schema: SchemaId) -> None:
        """The registry does not have it. Only this uses up the allowance."""
        self._paying.spend()
        self._missed[schema] = self._clock()
        self._missed.move_to_end(schema)
        _trim(self._missed, _RECENT)

    def _gap(self, schema: SchemaId, known: Iterable[SchemaId]) -> float:
        """How far it lies above a known id. Ids count upwards, so past a missing one is endless."""
        if not isinstance(schema, int):
            return inf
        below = max((each for each in known if isinstance(each, int) and each < schema), default=0)
        beyond = any(isinstance(each, int) and below < each < schema for each in self._missed)
        return inf if beyond else schema - below


def _trim(
    remembered: OrderedDict[SchemaId, float] | OrderedDict[SchemaId, None], size: int
) -> None:
    if len(remembered) > size:
        remembered.popitem(last=False)
