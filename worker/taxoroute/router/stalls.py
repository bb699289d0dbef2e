"""When a router that cannot route leaves its partitions to its peers, and for how long."""

import time

_PATIENCE_SECONDS = 10
# A fault that only a transaction shows costs the peers a rebalance at each return.
_REST_SECONDS = (0, 5, 10, 20, 30)
_FORGIVEN_SECONDS = 120


class Stall:
    def __init__(self) -> None:
        self._since = time.monotonic()
        self._returned = -float(_FORGIVEN_SECONDS)
        self._relapses = 0

    @property
    def is_too_long(self) -> bool:
        return time.monotonic() - self._since >= _PATIENCE_SECONDS

    def end(self) -> None:
        """Call after each turn that went well."""
        self._since = time.monotonic()

    def rest(self) -> float:
        """The router has left its group. Say how long it is to stay out, at least."""
        now = time.monotonic()
        self._relapses = self._relapses + 1 if now - self._returned < _FORGIVEN_SECONDS else 0
        seconds = _REST_SECONDS[min(self._relapses, len(_REST_SECONDS) - 1)]
        self._since = self._returned = now + seconds
        return seconds
