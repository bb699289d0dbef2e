"""What each id adds to the periods' totals, and to the lists of tickets."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import chain

import numpy as np
from msgspec import structs

from taxoroute.evaluation.examples import MOST_EXAMPLES, NewestIds
from taxoroute.figures.complaints import complained_of
from taxoroute.figures.contributions import LIVE_ANSWER_WAIT
from taxoroute.figures.identities import Identity
from taxoroute.figures.key_cache import KeyCache, PolicyFamily
from taxoroute.figures.series import is_by_rule
from taxoroute.figures.sources import second_opinions
from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.windows import Lookback
from taxoroute.hierarchy import ROOT
from taxoroute.inquiry.mistakes.nodes import ANSWERS_KEPT, NamedNode, NodeNames
from taxoroute.inquiry.mistakes.period_totals import MOST_NAMES, PeriodTotals
from taxoroute.ledger.join import Decision, HeldLabel, JoinState
from taxoroute.messages import Rank
from taxoroute.policy import OTHER_MODEL
from taxoroute.policy.history import History
from taxoroute.traffic.ledger_join import LedgerJoin
from taxoroute.traffic.progress import Progress, unwatched
from taxoroute.traffic.usual_ids import UsualIds

_MOST_MODELS = 50  # Their names come from messages, so there can be as many as there are ids.
_MOST_CASES = 50_000
_MOST_UNROUTED = 100_000

_Tickets = tuple[str, int]
"""An id, and how many that are alike it stands for."""


class TicketGroup:
    """The tickets that have something in common."""

    __slots__ = ("_newest", "before", "count", "examples", "nodes")

    def __init__(self) -> None:
        self.count = self.before = self._newest = 0
        self.examples = NewestIds()
        self.nodes: tuple[NamedNode, ...] = ()
        """As they were named for the newest ticket."""

    def add(self, window: Lookback, at: int, tickets: _Tickets, *nodes: NamedNode) -> None:
        id_, count = tickets
        if at <= window.start:
            self.before += count
            return
        self.count += count
        self.examples.add(at, id_)
        if at >= self._newest:
            self._newest, self.nodes = at, nodes


@dataclass(slots=True)
class _Case:
    """Ids that add the same to the totals. Most are like many others."""

    decisions: tuple[Decision, ...]
    label: HeldLabel | None
    others: tuple[HeldLabel, ...]
    ids: int


Groups = defaultdict[tuple[Identity, ...], TicketGroup]


class MistakeGroups:
    def __init__(
        self, history: History, window: Lookback, node: set[str] | None, model: str | None
    ) -> None:
        """`node` has the `spellings` of the node that was asked about."""
        self.names, self.window, self._model = NodeNames(history, node), window, model
        self._keys, self._previous_start = KeyCache(history, ANSWERS_KEPT), window.previous_start
        self._everything = PeriodTotals(self._keys, window)
        self._chosen = None if node is None and model is None else PeriodTotals(self._keys, window)
        self._cases: dict[tuple[object, ...], _Case] = {}
        self.confusions: Groups = defaultdict(TicketGroup)
        self.missed: Groups = defaultdict(TicketGroup)
        """The chosen node's own tickets that went elsewhere."""
        self.triage: Groups = defaultdict(TicketGroup)
        self.complaints: Groups = defaultdict(TicketGroup)
        self.unknown: Groups = defaultdict(TicketGroup)
        self.totals: Counter[str] = Counter()
        """Of `unknown` labels and of `complaints`, whose groups are limited, and `damaged` ones."""
        self.triaged = TicketGroup()
        self.unmatched = TicketGroup()
        """The labels that still wait for a decision."""
        self.unrouted_count = 0
        self.unrouted: list[tuple[int, str]] = []
        """A heap of the newest ids that have only shadow answers, each after its time."""
        self._once_routed: set[str] = set()
        self.models_seen: set[str] = set()
        self.has_model = False
        """Whether any decision is by the model that was asked about."""
        self.families: set[PolicyFamily] = set()

    def add_all(self, join: LedgerJoin, progress: Progress = unwatched) -> None:
        for usual in join.usual(progress):
            self._add_usual(usual)
        hooks = self._add_displaced, self._once_routed.add
        for id_, state in join.others(self._keys.history.node, progress, *hooks):
            self._add(id_, state)

    def _add_usual(self, usual: UsualIds) -> None:
        """Of ids that count alike, the newest are added as examples, and stand for the rest."""
        window, ids = self.window, usual.ids
        bounds = window.previous_start, window.start
        periods = (np.searchsorted(bounds, each) for each in (usual.at, usual.met_at))
        newness = [list(zip(each.tolist(), ids, strict=True)) for each in (usual.at, usual.met_at)]
        for rows in usual.alike(*periods, usual.are_alive(window)):
            shown = rows
            if len(rows) > MOST_EXAMPLES and not self._may_be_shadows(usual.state(rows[0])):
                newest = (sorted(rows, key=by.__getitem__)[-MOST_EXAMPLES:] for by in newness)
                shown = list(set(chain(*newest)))
            for turn, row in enumerate(shown):
                self._add(ids[row], usual.state(row), 1 if turn else 1 + len(rows) - len(shown))

    def _may_be_shadows(self, state: JoinState) -> bool:
        """Then it matters which ids they are."""
        [decision] = state.decisions
        has_canary = self._keys.history.judge(decision.policy).canary is not None
        return has_canary or self._is_shadow("", decision)

    def _add_displaced(self, id_: str, decision: Decision) -> None:
        """One that no longer counts may still have delivered its ticket."""
        if not self._keys.history.judge(decision.policy).is_shadowed(decision.model, id_):
            self._once_routed.add(id_)

    def _add(self, id_: str, state: JoinState, count: int = 1) -> None:
        state, tickets = self._with_shadows(id_, state), (id_, count)
        window, family_of = self.window, self._keys.family
        start, previous_start = window.start, self._previous_start
        complained = complained_of(state, self._keys.history)  # It may be of one that has expired.
        state = state.alive_at(window.clock, window.lifetimes)
        label = state.label if state.label and state.label.name is not None else None
        if label and not state.decisions and label.at > previous_start:
            self.unmatched.add(window, label.at, tickets)
        likeness: tuple[object, ...] = ()
        if label:
            labelling = family_of(label.policy)
            likeness = (
                label.name,
                label.rank,
                label.rank is Rank.TRUSTED and labelling.in_keys(label.source),
                labelling,
                label.at > start,
                label.at > previous_start,
            )
        for each in (others := second_opinions(state)):
            when = each.at > start, each.at > previous_start
            likeness += ((each.source, each.name, family_of(each.policy), *when),)
        unknown_at = None
        for decision in state.decisions:
            family, model, place, at = (
                family_of(decision.policy),
                decision.model,
                decision.place,
                decision.at,
            )
            likeness += family, model, place, at > start, at > previous_start
            likeness += decision.overrides, decision.is_shadow
            if not (label or state.complaint or place == ROOT):
                continue  # It is on no list.
            if self._model is not None and not self._is_by_model(family, model):
                continue
            if (node := self.names.place(family, place)) is None:
                continue
            is_the_models = not is_by_rule(decision.overrides)
            if is_the_models and place == ROOT and node.is_chosen and at > previous_start:
                self.triaged.add(window, at, tickets)
            if label:
                unknown_at = self._add_label(tickets, decision, family, node, label, labelling)
            if is_the_models and state.complaint and decision in complained:
                self._add_complaint(tickets, decision, family, node, state.complaint)
        if label and label.name and unknown_at:  # Once, however many models answered.
            lacked = self.names.unknown(label.name)
            self._add_limited("unknown", self.unknown, unknown_at, tickets, lacked)
        if case := self._cases.get(likeness):
            case.ids += count
        else:
            self._cases[likeness] = _Case(state.decisions, label, others, count)
            if len(self._cases) >= _MOST_CASES:
                self._count_cases()

    def summaries(self) -> tuple[TotalsSummary, TotalsSummary]:
        """Of what was asked about, and of everything. Call this before reading any attribute."""
        self._count_cases()
        everything = self._everything.summary()
        return self._chosen.summary() if self._chosen else everything, everything

    def _with_shadows(self, id_: str, state: JoinState) -> JoinState:
        """Mark its shadow answers, and list the id if it has no other."""
        window, is_live = self.window, self._keys.is_live
        if was_routed := id_ in self._once_routed:
            self._once_routed.remove(id_)
        shadows = [self._is_shadow(id_, each) for each in state.decisions]
        if not any(shadows):
            return state
        is_lost = all(shadows) and all(is_live(each.policy) for each in state.decisions)
        at, wait = state.decisions[0].at, min(LIVE_ANSWER_WAIT, *window.lifetimes)
        if is_lost and not was_routed and window.start < at <= window.clock - wait:
            self.unrouted_count += 1
            is_full = len(self.unrouted) >= _MOST_UNROUTED
            (heapq.heappushpop if is_full else heapq.heappush)(self.unrouted, (at, id_))
        pairs = zip(state.decisions, shadows, strict=True)
        marked = tuple(structs.replace(each, is_shadow=is_shadow) for each, is_shadow in pairs)
        return structs.replace(state, decisions=marked)

    def _is_shadow(self, id_: str, decision: Decision) -> bool:
        judge = self._keys.history.judge(decision.policy)
        if judge.canary is None and self._keys.is_live(decision.policy):  # The quick answer.
            return judge.is_shadowed(decision.model)
        return bool(judge.shadowed_if_live(decision.model, [id_])[0])

    def _count_cases(self) -> None:
        for case in self._cases.values():
            sound, chosen = [], []
            for decision in case.decisions:
                family = self._keys.family(decision.policy)
                if decision.at > self.window.start and len(self.models_seen) < _MOST_MODELS:
                    self.models_seen.add(decision.model)
                if (node := self.names.place(family, decision.place)) is None:
                    self.totals["damaged"] += case.ids
                    continue
                sound.append(decision)
                if self._model is None or self._is_by_model(family, decision.model):
                    self.has_model = True
                    chosen += [decision] if node.is_chosen else []
                    if node.is_chosen and decision.at > self._previous_start:
                        self.families.add(family)
            self._everything.add(tuple(sound), case.label, case.ids, case.others)
            if self._chosen:
                self._chosen.add(tuple(chosen), case.label, case.ids, case.others)
        self._cases.clear()
        for totals in filter(None, (self._everything, self._chosen)):
            totals.forget_rare_names()

    def _is_by_model(self, family: PolicyFamily, model: str) -> bool:
        return self._model == model or (self._model == OTHER_MODEL and model not in family.models)

    def _add_label(
        self,
        tickets: _Tickets,
        decision: Decision,
        family: PolicyFamily,
        decided: NamedNode,
        label: HeldLabel,
        labelling: PolicyFamily,
    ) -> int | None:
        """Gives the time at which the two met, if the label names no class."""
        if (at := max(decision.at, label.at)) <= self._previous_start:
            return None
        series = family.series(decision.model)
        found = self._keys.verdict(
            family, series, decision.place, label.name, labelling, label.rank
        )
        if found is None:
            return at if decided.is_chosen else None
        if is_by_rule(decision.overrides) or not (found.confusion or decision.place == ROOT):
            return None
        true = self.names.label(family, label.name, labelling)
        if not (decided.is_chosen or true.is_chosen):
            return None
        if found.confusion:
            groups = self.confusions if decided.is_chosen else self.missed
            groups[decided.identity, true.identity].add(self.window, at, tickets, decided, true)
        else:
            self.triage[true.identity,].add(self.window, at, tickets, true)
        return None

    def _add_complaint(
        self,
        tickets: _Tickets,
        decision: Decision,
        family: PolicyFamily,
        decided: NamedNode,
        complaint: HeldLabel,
    ) -> None:
        at = max(decision.at, complaint.at)
        if complaint.name is not None and at > self._previous_start:
            named = self.names.label(family, complaint.name, self._keys.family(complaint.policy))
            if decided.is_chosen or named.is_chosen:
                self._add_limited("complaints", self.complaints, at, tickets, decided, named)

    def _add_limited(
        self, total: str, groups: Groups, at: int, tickets: _Tickets, *nodes: NamedNode
    ) -> None:
        """The usual ids have few names and the rest come in no order, so common names get in."""
        self.totals[total] += tickets[1] * (at > self.window.start)
        key = tuple(node.identity for node in nodes)
        if key in groups or nodes[-1].path or len(groups) < MOST_NAMES:
            groups[key].add(self.window, at, tickets, *nodes)
