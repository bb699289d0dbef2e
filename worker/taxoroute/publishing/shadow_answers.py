"""Which ids only shadow models have answered, so that their tickets would reach no topic.

An id's answers may lie far apart, on any partitions. So a lone shadow answer is excused where its
live answer may have come before the records that were read, or may be still to come.
"""

from collections import defaultdict
from contextlib import suppress
from math import inf
from typing import NamedTuple

import numpy as np

from taxoroute.messages import Records, read_outputs
from taxoroute.messages.ids import id_text, read_id
from taxoroute.messages.layout import layout_of
from taxoroute.messages.rejects import BadMessageError
from taxoroute.policy import Policy
from taxoroute.publishing.shares import canary_behind, shadow_answers

_RECENT = 24 * 3600 * 1000
_EDGE = 0.1
"""The share of the time read, at its old end, in which an id's answers may have been parted."""


class Unrouted(NamedTuple):
    ids: int
    ids_read: int
    models: list[str]
    newest_id: str
    newest_at: int
    certain: bool
    """False if a model may only be trailing the live one by more than all that was read."""
    canary: str | None = None
    """The model that has a `share`, if that is what makes some of the answers shadows."""


class Horizon(NamedTuple):
    """The times, in milliseconds, before which some partition's records are unknown."""

    unread: float = -inf
    deleted: float = -inf


class Answers:
    """When each id was first answered: by each shadow model, and in a way that reaches a topic."""

    def __init__(self, policy: Policy) -> None:
        self.newest_live = -inf
        self._policy = policy
        self._oldest, self._newest = inf, -inf
        self.models: dict[str, int] = {}
        """Each one that has answered, with the time when it first did."""
        self._live: dict[str, int] = {}
        self._shadow: defaultdict[str, dict[str, int]] = defaultdict(dict)

    def add(self, records: Records, timestamps: list[int], *, only_live: bool = False) -> None:
        outputs = read_outputs(self._policy, records)
        # A dead letter is no silent loss, so it counts as a live answer does.
        live = [(self._rejected_id(records, each.row), each.row) for each in outputs.rejects]
        shadows = shadow_answers(self._policy, outputs.models, outputs.ids).tolist()
        columns = outputs.ids, outputs.models, outputs.rows.tolist(), shadows
        for id_, name, row, is_shadow in zip(*columns, strict=True):
            self.models[name] = min(timestamps[row], self.models.get(name, timestamps[row]))
            if not is_shadow:
                live.append((id_, row))
            elif not only_live:
                self._shadow[name].setdefault(id_, timestamps[row])
        for id_, row in live:
            self._live.setdefault(id_, timestamps[row])
            self.newest_live = max(self.newest_live, timestamps[row])
        if not only_live:
            self._oldest = min(self._oldest, *timestamps)
            self._newest = max(self._newest, *timestamps)

    def has_lone_ids(self) -> bool:
        return any(not answers.keys() <= self._live.keys() for answers in self._shadow.values())

    def unrouted(self, horizon: Horizon, present: float) -> Unrouted | None:
        """`present` is the time up to which the live models' answers have come."""
        lone: dict[str, int] = {}
        excused: set[str] = set()
        certain = horizon.unread == -inf
        for name, answers in self._shadow.items():
            delays = [self._live[id_] - at for id_, at in answers.items() if id_ in self._live]
            first, last = self._judged_period(delays, horizon, present)
            first = max(first, self._canary_began(name))
            for id_ in answers.keys() - self._live.keys():
                if first <= answers[id_] <= last:
                    lone[id_] = answers[id_]
                    certain = certain or bool(delays)
                else:
                    excused.add(id_)
        if not (ids := lone.keys() - excused):
            return None
        models = sorted(name for name, own in self._shadow.items() if not ids.isdisjoint(own))
        newest_at, newest_id = max((lone[id_], id_) for id_ in ids)
        read = len(set(self._live).union(*self._shadow.values()) - {""})
        canary = canary_behind(self._policy, models)
        return Unrouted(len(ids), read, models, newest_id, newest_at, certain, canary)

    def _canary_began(self, model: str) -> float:
        """A canary with a share need not have answered the ids that came before it was started."""
        canary = self._policy.judge.canary
        if canary is None or model == canary[0] or self._policy.model(model).shadow:
            return -inf
        return self.models.get(canary[0], -inf)

    def _judged_period(
        self, delays: list[int], horizon: Horizon, present: float
    ) -> tuple[float, float]:
        """When a model's answers would have met their live ones, going by those that did."""
        # One clock that runs ahead must not make every other record look old.
        recent = min(self._newest, present) - _RECENT
        if not delays:
            return max(recent, horizon.unread), inf
        before, after = 1.5 * np.quantile(delays, [0.01, 0.99])
        # An idle partition may begin late without having lost anything of late.
        start = max(horizon.unread, min(horizon.deleted, (self._oldest + self._newest) / 2))
        if start > -inf:
            start += max(-before, 0) + _EDGE * (self._newest - start)
        return max(recent, start), present - max(after, 0)

    def _rejected_id(self, records: Records, row: int) -> str:
        """Empty if it has none that can be read."""
        value, key, headers = records.values[row], records.keys[row], records.headers[row]
        document = None
        with suppress(BadMessageError):
            document = records.decoder.value(value, headers)
        with suppress(BadMessageError):
            return id_text(
                read_id(layout_of(self._policy, records.decoder).id, document, key, headers)
            )
        return ""
