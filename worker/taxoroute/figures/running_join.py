"""Joins ledger records with what is known of their ids, and counts what that changes.

The scorer and the console's overview both count by this, each into a store of its own.
"""

from collections import Counter, defaultdict
from typing import Protocol

from taxoroute.figures.contributions import Contributions
from taxoroute.figures.key_cache import KeyCache
from taxoroute.figures.running_totals import Pending
from taxoroute.figures.states import (
    ShadowOnly,
    StoredState,
    decode_state,
    encode,
    first_states,
    id_in,
    state_keys,
)
from taxoroute.figures.windows import tick_length
from taxoroute.hierarchy.arrays import Ints
from taxoroute.ledger import DecisionRecord, LabelRecord, LedgerRecord
from taxoroute.ledger.join import (
    Decision,
    HeldLabel,
    JoinState,
    LabelArrival,
    Lifetimes,
    newest_decisions,
    newest_labels,
    no_later_than,
    part_of,
)
from taxoroute.messages import Rank

_NOTHING, _TRIAGE = StoredState(), Rank.TRIAGE


class States(Protocol):
    def encoded_states(self, keys: list[bytes]) -> list[bytes | None]:
        """None where there is none."""

    def replace_examples(self, id_: str, old: StoredState, new: StoredState) -> None:
        """Is called for each change of a state that is, or was, confused."""


class RunningJoin:
    """The changes gather in its attributes. Whoever saves them empties those.

    Nearly every id gets one decision and at most one label, so those take a short way. For all
    else, `_replace` takes the old state out of the counts and puts the new one in.
    """

    def __init__(
        self, store: States, keys: KeyCache, lifetimes: Lifetimes, pending: Pending | None = None
    ) -> None:
        self._store, self._lifetimes, self._tick = store, lifetimes, tick_length(lifetimes)
        self.pending = pending or Pending(self._tick)
        self.unsaved: dict[bytes, bytes] = {}
        """Encoded states, by their keys."""
        self.expiries: defaultdict[int, list[str]] = defaultdict(list)
        """Ids by the tick at which they expire, unless a later record says otherwise."""
        self._count = Contributions(keys, lifetimes, self.pending.between)
        self._node_of, self._judge = keys.history.node, keys.history.judge
        self._is_live = keys.is_live
        self._delays: list[int] = []

    def add(self, record: LedgerRecord, at: int) -> list[int]:
        """Join a record of this ledger time. After a `LedgerError` nothing has changed.

        Gives the time from decision to label for each id that now has both for the first time.
        """
        self._delays = []
        if isinstance(record, DecisionRecord):
            self._add_decisions(newest := newest_decisions(record), at)
            if newest is not record:
                self._count.copies(record, newest, at)
        else:
            self._add_labels(record, at)
        return self._delays

    def _add_decisions(self, record: DecisionRecord, at: int) -> None:
        chances = self._count.chances(record)
        shadows = self._judge(record.policy).shadowed_if_live(record.model, record.ids)
        if shadows.any() and not shadows.all():
            for is_shadow in (False, True):
                rows = (shadows == is_shadow).nonzero()[0].tolist()
                self._add_alike(part_of(record, rows), at, chances[rows], is_shadow=is_shadow)
        elif record.ids:
            self._add_alike(record, at, chances, is_shadow=bool(shadows[0]))

    def _add_alike(
        self, record: DecisionRecord, at: int, chances: Ints, *, is_shadow: bool
    ) -> None:
        ids = record.ids
        shadow_only = (record.model, at) if is_shadow and self._is_live(record.policy) else None
        keys = state_keys(ids)
        firsts = first_states(record, at, chances, shadow_only, is_shadow=is_shadow)
        like = decode_state(firsts[0])
        self._count.record(record, like.decisions[0], chances.tolist())
        unsaved, saved = self.unsaved, self._store.encoded_states(keys)
        expiring, rejoined = self.expiries[self.expiry_tick(like)], 0
        waited_since: list[int] = []
        for id_, key, first, stored in zip(ids, keys, firsts, saved, strict=True):
            if not (found := unsaved.get(key, stored)):
                unsaved[key] = first
                expiring.append(id_)
                continue
            known, decisions = decode_state(found), decode_state(first).decisions
            if not shadow_only and (label := known.only_label(at, self._lifetimes)):
                waited_since.append(label.at)
                self._match(key, decisions, label, None)
                expiring.append(id_)
            else:
                self._rejoin(key, known, decisions[0], shadow_only)
            rejoined += 1
        for since, count in Counter(waited_since).items():
            self._count.waiting(since, -count)
        if shadow_only:
            self._count.shadow_only(*shadow_only, len(ids) - rejoined)

    def _add_labels(self, record: LabelRecord, at: int) -> None:
        labels, policy = newest_labels(record), record.policy
        topic, topic_hash = record.topic, record.topic_hash
        keys = state_keys([each.id for each in labels])
        unsaved, saved, waiting = self.unsaved, self._store.encoded_states(keys), []
        expired_until = at - self._lifetimes.horizon
        for sent, key, stored in zip(labels, keys, saved, strict=True):
            known = decode_state(found) if (found := unsaved.get(key, stored)) else _NOTHING
            name, rank, order = sent.name, sent.rank, sent.order
            if order[0] > at:
                order = no_later_than(at, order)
            label = HeldLabel(
                name, policy, at, order, topic, topic_hash, rank, sent.source, sent.move is not None
            )
            names_a_class = name is not None and not sent.complaint and rank is not _TRIAGE
            if names_a_class and not found:
                unsaved[key] = encode(StoredState((), label))
                waiting.append(sent.id)
            elif names_a_class and known.is_unlabelled(expired_until):
                self._match(key, known.decisions, label, known.shadow_only)
            else:
                self._relabel(key, known, LabelArrival(label, sent))
        if waiting:
            self._count.waiting(at, len(waiting))
            self.expiries[self.expiry_tick(JoinState((), label))] += waiting

    def _match(
        self, key: bytes, decisions: tuple[Decision, ...], label: HeldLabel, shadow_only: ShadowOnly
    ) -> None:
        """Join decisions, which have been counted, with their first label."""
        translated, confused = self._count.matched(decisions, label, 1)
        state = StoredState(decisions, label, None, (), translated, shadow_only, confused)
        self.unsaved[key] = encode(state)
        self._delays.append(delay if (delay := label.at - decisions[0].at) > 0 else 0)
        if confused:
            self._store.replace_examples(id_in(key), _NOTHING, state)

    def _rejoin(
        self, key: bytes, known: StoredState, decision: Decision, shadow_only: ShadowOnly
    ) -> None:
        """Join a decision, which has been counted, with what is known of its id."""
        before = known.alive_at(decision.at, self._lifetimes)
        after = before.with_decision(decision, self._node_of)
        self._count.repeat(decision, before.decisions)
        self._count.routed_twice(decision, before.decisions)
        if loser := before.displaced_by(decision, self._node_of):
            self._count.decisions(loser, [loser.place], [loser.chance], -1)
        if not before.decisions:
            self._delays += [0] if before.label else []
            if shadow_only:
                self._count.shadow_only(*shadow_only, 1)
        elif shadow_only:
            shadow_only = known.shadow_only
        elif known.shadow_only:
            self._count.shadow_only(*known.shadow_only, -1)
        self._replace(key, known, before, after, shadow_only)

    def _relabel(self, key: bytes, known: StoredState, label: LabelArrival) -> None:
        before = known.alive_at(label.at, self._lifetimes)
        after = before.with_label(label)
        if before.decisions and after.label and not before.label:
            self._delays.append(max(label.at - before.decisions[0].at, 0))
        if (shadow_only := known.shadow_only) and label.sent.move:  # A person has delivered it.
            self._count.shadow_only(*shadow_only, -1)
            shadow_only = None
        self._replace(key, known, before, after, shadow_only)

    def _replace(
        self,
        key: bytes,
        known: StoredState,
        before: JoinState,
        after: JoinState,
        shadow_only: ShadowOnly,
    ) -> None:
        """Put `after` in the place of `before`, which is what is still alive of `known`."""
        if after is known and shadow_only is known.shadow_only:
            return
        translated = confused = None
        if before.label:
            self._count.labels(before, -1, known.translated, known.confused)
        if after.label:
            translated, confused = self._count.labels(after, 1)
        self._count.complaint(known, -1)
        self._count.complaint(after, 1)
        joined = after.decisions, after.label, after.complaint, after.other_labels
        state = StoredState(*joined, translated, shadow_only, confused)
        self.unsaved[key] = encode(state)
        if confused or known.confused:
            self._store.replace_examples(id_in(key), known, state)
        if after.decisions and after.decisions is before.decisions:
            return  # Only its decisions say when such an id expires.
        if (tick := self.expiry_tick(after)) != self.expiry_tick(before):
            self.expiries[tick].append(id_in(key))

    def expiry_tick(self, state: JoinState) -> int:
        return -(-state.expires(self._lifetimes) // self._tick)
