"""What an id adds to the totals. To change its state, take the old one out and put the new in."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Literal, cast

import numpy as np
from msgspec import structs

from taxoroute.evaluation import Verdict
from taxoroute.evaluation.reliability import BINS
from taxoroute.figures.complaints import complained_of
from taxoroute.figures.key_cache import KeyCache
from taxoroute.figures.keys import MILLION, LabelsKey, SourceKey
from taxoroute.figures.running_totals import Amounts
from taxoroute.figures.series import follow_up_marks, is_by_rule
from taxoroute.figures.sources import second_opinions
from taxoroute.figures.windows import DAY, MINUTE
from taxoroute.hierarchy import ROOT
from taxoroute.hierarchy.arrays import Ints
from taxoroute.ledger import DecisionRecord, LedgerError
from taxoroute.ledger.join import (
    Decision,
    HeldLabel,
    JoinState,
    Lifetimes,
    OverridePositions,
    overrides_in,
)
from taxoroute.messages import Rank
from taxoroute.policy import OTHER_MODEL

Sign = Literal[1, -1]
Translated = dict[str, Verdict] | None
Confused = dict[str, bytes] | None

# Short, because a rebuild cannot tell an expired label from one whose decision Kafka has deleted.
EXPIRED_LABELS_SHOWN = DAY

LIVE_ANSWER_WAIT = MINUTE
"""How long after a shadow model a live one may answer, before the id counts as unrouted."""

_TRUSTED = Rank.TRUSTED
_MATCHED, _UNKNOWN = LabelsKey("matched").encode(), LabelsKey("unknown").encode()
_WAITING, _UNMATCHED = LabelsKey("waiting").encode(), LabelsKey("unmatched").encode()


class Contributions:
    """Every method raises `UnknownPolicyError` for a policy that the history lacks."""

    def __init__(
        self, keys: KeyCache, lifetimes: Lifetimes, between: Callable[[int, int], Amounts]
    ) -> None:
        """`between` gives the amounts for what happens at one time and expires at another."""
        self._keys = keys
        self._horizon, self._wait = lifetimes
        self._between = between

    def chances(self, record: DecisionRecord) -> Ints:
        """Each decision's chance of being right, in millionths."""
        judge, rows = self._keys.history.judge(record.policy), record.rows
        places, confidences = rows["place"], rows["confidence"].astype(np.float64)
        fits = ((places < judge.tree.size) & (confidences >= 0) & (confidences <= 1)).all()
        if (winners := record.overrides) is not None:
            fits &= (winners.view(winners.dtype[0]) <= len(judge.overrides)).all()
        if not fits:
            raise LedgerError(f"a damaged ledger record: it does not fit policy {record.policy}")
        chances = np.where(places == ROOT, 1, judge.chance_right(record.model, confidences))
        return cast(Ints, np.rint(chances * MILLION).astype(np.intp))

    def record(self, record: DecisionRecord, first: Decision, chances: list[int]) -> None:
        """Count a record's decisions, which are all shadows if its first is, or else none."""
        places = record.rows["place"].tolist()
        if record.overrides is None:
            self.decisions(first, places, chances, 1)
            return
        alike: defaultdict[OverridePositions | None, list[int]] = defaultdict(list)
        for row, winners in enumerate(overrides_in(record)):
            alike[winners].append(row)
        for winners, rows in alike.items():
            like = structs.replace(first, overrides=winners)
            self.decisions(like, [places[row] for row in rows], [chances[row] for row in rows], 1)

    def decisions(self, like: Decision, places: list[int], chances: list[int], sign: Sign) -> None:
        """Count decisions that share the series, policy and time of `like`."""
        keys, amounts = self._keys, self._between(like.at, like.at + self._horizon)
        family, expected_wrong = keys.family(like.policy), MILLION * len(chances) - sum(chances)
        for series in keys.series(family, like):
            for place, count in Counter(places).items():
                decided, at_node, _ = keys.place(family, series, place)
                amounts[decided] += sign * count
                amounts[at_node] += sign * count
            amounts[keys.model(series).expected_wrong] += sign * expected_wrong

    def decision(self, decision: Decision, amount: int) -> None:
        """Count this many like one decision, apart from their chance of being wrong."""
        family = self._keys.family(decision.policy)
        amounts = self._between(decision.at, decision.at + self._horizon)
        for series in self._keys.series(family, decision):
            decided, at_node, _ = self._keys.place(family, series, decision.place)
            amounts[decided] += amount
            amounts[at_node] += amount

    def repeat(self, new: Decision, earlier: tuple[Decision, ...]) -> None:
        """Count a decision as a repeat, if its model made any of its id's earlier ones."""
        keys, family = self._keys, self._keys.family(new.policy)
        series = family.series(new.model)
        departments = {
            keys.department(keys.family(each.policy), each.place)
            for each in earlier
            if family.series(each.model) == series
        }
        if departments:
            own, is_same = keys.model(series), keys.department(family, new.place) in departments
            key = own.repeated if is_same else own.repeated_elsewhere
            self._between(new.at, new.at + self._horizon)[key] += 1

    def routed_twice(self, new: Decision, earlier: tuple[Decision, ...]) -> None:
        """Count an id if, under a share, this is the second model to route it."""
        judge, is_live = self._keys.history.judge, self._keys.is_live
        routed = [each for each in earlier if not each.is_shadow and is_live(each.policy)]
        if new.is_shadow or not routed or any(each.model == new.model for each in routed):
            return
        if is_live(new.policy) and any(judge(each.policy).canary for each in (new, *routed)):
            key = self._keys.model(self._keys.family(new.policy).series(new.model)).routed_twice
            self._between(new.at, new.at + self._horizon)[key] += 1

    def copies(self, record: DecisionRecord, kept: DecisionRecord, at: int) -> None:
        """Count as repeats the decisions of a record that its own newer ones have displaced."""
        family, amounts = self._keys.family(record.policy), self._between(at, at + self._horizon)
        for each, sign in ((record, 1), (kept, -1)):
            by_model = Counter(each.models) if each.models else {each.model: len(each.ids)}
            for model, count in by_model.items():
                amounts[self._keys.model(family.series(model)).repeated] += sign * count

    def shadow_only(self, model: str, at: int, amount: int) -> None:
        """Count ids whose first answer came from this shadow model at this time."""
        keys, wait = self._keys.model(model), min(LIVE_ANSWER_WAIT, self._wait, self._horizon)
        self._between(at, at + self._horizon)[keys.shadow_only] += amount
        self._between(at, at + wait)[keys.recently_shadow_only] += amount

    def labels(
        self, state: JoinState, sign: Sign, translated: Translated = None, confused: Confused = None
    ) -> tuple[Translated, Confused]:
        """Count all that an id's label adds to its decisions.

        To take it out again, pass what this gave when it was put in.
        """
        label = state.label
        if label and label.name is not None:
            if state.decisions:
                translated, confused = self.matched(
                    state.decisions, label, sign, translated, confused
                )
                self.compared(state.decisions, label, second_opinions(state), sign, confused)
            else:
                self.waiting(label.at, sign)
        return translated, confused

    def complaint(self, state: JoinState, sign: Sign) -> None:
        """To take it out again, pass the same state, with the decisions that have since expired."""
        if complaint := state.complaint:
            for each in complained_of(state, self._keys.history):
                family = self._keys.family(each.policy)
                amounts = self._between(max(each.at, complaint.at), each.at + self._horizon)
                for series in self._keys.series(family, each):
                    amounts[self._keys.place(family, series, each.place).complained] += sign

    def compared(
        self,
        decisions: tuple[Decision, ...],
        blind: HeldLabel,
        others: tuple[HeldLabel, ...],
        amount: int,
        confused: Confused,
    ) -> None:
        """Count whether other sources name the class that the blind label does."""
        keys = self._keys
        for other in others:
            families = keys.family(blind.policy), keys.family(other.policy)
            # Both are read in one tree, where it knows them, so a change of tree is no quarrel.
            true, named = (keys.labelled(families[0], e.name, families[1]) for e in (blind, other))
            for each in decisions:
                if not (each.is_shadow or is_by_rule(each.overrides)):
                    key = SourceKey(other.source, each.key in (confused or ()), true == named)
                    since = max(each.at, blind.at, other.at)
                    self._between(since, each.at + self._horizon)[key.encode()] += amount

    def waiting(self, at: int, amount: int) -> None:
        """Count labels of this time that have no decision."""
        self._between(at, at + self._wait)[_WAITING] += amount
        self._between(at, at + self._wait + EXPIRED_LABELS_SHOWN)[_UNMATCHED] += amount

    def matched(
        self,
        decisions: tuple[Decision, ...],
        label: HeldLabel,
        amount: int,
        translated: Translated = None,
        confused: Confused = None,
    ) -> tuple[Translated, Confused]:
        """As `labels`, for this many ids alike whose label names a class."""
        keys, name, rank = self._keys, label.name, label.rank
        labelling, raised = keys.family(label.policy), label.source if rank is _TRUSTED else ""
        for each in decisions:  # This runs for every label, so it spells out `max` and `series`.
            at, place, chance = each.at, each.place, each.chance
            amounts = self._between(label.at if label.at > at else at, at + self._horizon)
            family = labelling if each.policy == label.policy else keys.family(each.policy)
            if each.overrides:
                counting = keys.series(family, each)
            else:
                counting = (each.model if each.model in family.models else OTHER_MODEL,)
            for series in counting:
                if amount > 0:
                    found = keys.verdict(family, series, place, name, labelling, rank, raised)
                elif translated and each.key in translated:
                    stored, source = translated[each.key], labelling.in_keys(raised)
                    found = keys.stored_verdict(family, series, place, stored, rank, source)
                else:
                    found = keys.plain_verdict(family, series, place, name, labelling, rank, raised)
                if not found:
                    source = labelling.in_keys(raised)
                    for key in keys.unknown(family, series, place, name, rank, source):
                        amounts[key] += amount
                    continue
                scored, at_node, bins, true_chance, verdict, confusion = found
                if verdict:
                    translated = {**(translated or {}), each.key: verdict}
                if confusion:
                    confused = {**(confused or {}), each.key: confusion}
                amounts[scored] += amount
                amounts[at_node] += amount
                if bins:
                    key = bins[(chance * BINS - 1) // MILLION if chance else 0]
                    amounts[key] += amount * (chance - true_chance)
            if confused and (confusion := confused.get(each.key)):
                amounts[confusion] += amount
        # The label itself counts once, with the decision that it will expire with.
        amounts[_MATCHED if found else _UNKNOWN] += amount
        first = decisions[0]
        if first is not each and (
            first.model == each.model or len(decisions) > 2 or each.overrides
        ):
            self._followed(decisions, label, labelling.in_keys(raised), amount)
        return translated, confused

    def _followed(
        self, decisions: tuple[Decision, ...], label: HeldLabel, source: str, amount: int
    ) -> None:
        keys, oldest_first = self._keys, sorted(decisions, key=lambda each: (each.at, each.order))
        placed = [(keys.family(each.policy), each) for each in oldest_first]
        marks = follow_up_marks(
            oldest_first,
            [keys.series(family, each) for family, each in placed],
            [keys.department(family, e.place) if e.place != ROOT else None for family, e in placed],
        )
        for (family, each), by_series in zip(placed, marks, strict=True):
            for series, mark in by_series.items():
                amounts = self._between(max(each.at, label.at), each.at + self._horizon)
                for key in keys.followed(family, series, each.place, mark, label.rank, source):
                    amounts[key] += amount
