"""The one account of a ticket, from what the ledger holds about its id. All of it is pure."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

from taxoroute.hierarchy import ROOT
from taxoroute.ledger import Move
from taxoroute.ledger.join import Decision, HeldLabel, JoinState
from taxoroute.messages.ids import audited, id_text
from taxoroute.policy.destinations import TopicMap
from taxoroute.policy.history import History
from taxoroute.policy.judge import Judge

MOST_MOVES = 100
_EFFECTS = ("node", "limits", "topic")


class HeldMove(NamedTuple):
    """A move as the ledger holds it."""

    at: int
    policy: str
    name: str | None
    move: Move


class TicketFacts(NamedTuple):
    """What the ledger holds about an id, from the topic itself or from an index of it."""

    id: str
    state: JoinState
    decisions: Sequence[Decision]
    """Those of `state`, and any others that are to be shown, in the ledger's order."""
    moves: Sequence[HeldMove]
    """The latest, oldest first."""
    expired_until: int
    """A decision of this time or before is past the label horizon."""
    decisions_left_out: int = 0
    moves_left_out: int = 0


class TicketOverride(NamedTuple):
    """One that took effect."""

    name: str
    effects: list[str]
    """Which of `node`, `limits` and `topic` it set."""


class TicketShare(NamedTuple):
    model: str
    share: float
    has_id: bool
    """Whether the id is in the share, so that this model routes it."""


class TicketDecision(NamedTuple):
    """A decision, read by the policy that made it. What needs a policy that is gone is None."""

    held: Decision
    path: list[str] | None
    """From the root."""
    topic: str | None
    is_shadow: bool | None
    is_audited: bool
    standing: Literal["counts", "replaced", "expired"]
    outcome: str | None
    """An `Outcome`'s value, or `unknown` for a label that names no class. None if not judged."""
    overrides: Sequence[TicketOverride] = ()
    """In the policy's order."""
    share: TicketShare | None = None


class TicketMove(NamedTuple):
    """A move, read by the policy that it was delivered under. Without that, `node` is left."""

    at: int
    policy: str
    origin: list[str]
    node: str
    path: list[str] | None
    topic: str | None
    by: str | None
    note: str | None
    override: str | None = None
    """The one that set its topic."""


class TicketAccount(NamedTuple):
    id: str
    """As the ledger spells it."""
    decisions: list[TicketDecision]
    """Oldest first, like `moves`."""
    decisions_left_out: int
    deciding: TicketDecision | None
    """The one that delivered the ticket last. If none delivered it, the last shadow one."""
    moves: list[TicketMove]
    moves_left_out: int
    current_move: TicketMove | None
    """The last move, unless the ticket has been delivered anew since."""
    label: HeldLabel | None
    other_labels: list[HeldLabel]
    """The newest of each other rank, the best first. They do not count."""
    complaint: HeldLabel | None

    @property
    def delivered_elsewhere(self) -> list[list[str]]:
        """Where its other messages went, beside that of `deciding`."""
        own = self.deciding and self.deciding.path
        sent = (e.path for e in self.decisions if e.standing == "counts" and not e.is_shadow)
        return [path for path in sent if path and path != own]

    @property
    def is_undelivered(self) -> bool:
        """Whether all that is known of it are shadow answers."""
        return bool(self.deciding and self.deciding.is_shadow) and not self.moves

    @property
    def complaint_is_a_move(self) -> bool:
        """The ledger hears of each move as a complaint too."""
        made = self.complaint and (self.complaint.at, self.complaint.name)
        return any((each.at, each.node) == made for each in self.moves)


def find_account(
    typed: str, facts_about: Callable[[str], TicketFacts], history: History
) -> TicketAccount | None:
    """By an id as a person gives it. Of its spellings, one that has a decision is preferred."""
    # A pasted id brings spaces with it, but an id may have its own. Old records have 7.0 for 7.
    spellings = (each for text in (typed, typed.strip()) for each in (id_text(text), text))
    found = None
    for facts in map(facts_about, dict.fromkeys(spellings)):
        if facts.decisions:
            return account_of(facts, history)
        if facts.moves or facts.state.labels or facts.state.complaint:
            found = found or facts
    return account_of(found, history) if found else None


def account_of(facts: TicketFacts, history: History) -> TicketAccount:
    read = {each: _decision(each, facts, history) for each in facts.decisions}
    decisions = [read[each] for each in _as_they_came(facts.decisions)]
    # Those that count go first, so that the choice is the same where only they are known.
    newest_first = [read[each] for each in _as_they_came(facts.state.decisions)][::-1]
    newest_first += decisions[::-1]
    delivered = next((each for each in newest_first if not each.is_shadow), None)
    moves = [_move(each, history) for each in facts.moves]
    is_moved = bool(moves) and (delivered is None or moves[-1].at >= delivered.held.at)
    return TicketAccount(
        id=facts.id,
        decisions=decisions,
        decisions_left_out=facts.decisions_left_out,
        deciding=delivered or next(iter(newest_first), None),
        moves=moves,
        moves_left_out=facts.moves_left_out,
        current_move=moves[-1] if is_moved else None,
        label=facts.state.label,
        other_labels=[each for each in facts.state.newest_by_rank() if each != facts.state.label],
        complaint=facts.state.complaint,
    )


def _as_they_came(decisions: Sequence[Decision]) -> list[Decision]:
    """The ledger sorts a batch by model, so those of each input partition are put back in order."""
    source = attrgetter("topic", "partition")
    queues: dict[object, deque[Decision]] = defaultdict(deque)
    for decision in sorted(decisions, key=attrgetter("offset")):
        queues[source(decision)].append(decision)
    return [queues[source(decision)].popleft() for decision in decisions]


def _decision(held: Decision, facts: TicketFacts, history: History) -> TicketDecision:
    winners = held.overrides or (0, 0, 0)
    path, topic = _path_and_topic(history, held.policy, held.place, winners[-1])
    document, is_newest = history.document(held.policy), held in facts.state.decisions
    is_shadow = outcome = share = None
    overrides = []
    if path:
        judge = history.judge(held.policy)
        is_shadow = bool(document.get("shadow")) or judge.is_shadowed(held.model, facts.id)
        overrides, share = _overrides(judge, winners), _share(judge, facts.id)
        outcome = _outcome(held, facts.state.label, history) if is_newest else None
    is_expired = held.at <= facts.expired_until
    return TicketDecision(
        held=held,
        path=path,
        topic=topic,
        is_shadow=is_shadow,
        is_audited=bool(audited([facts.id], document.get("audit_rate") or 0)[0]),
        standing="expired" if is_expired else "counts" if is_newest else "replaced",
        outcome=outcome,
        overrides=overrides,
        share=share,
    )


def _overrides(judge: Judge, winners: tuple[int, int, int]) -> list[TicketOverride]:
    by_effect = dict(zip(_EFFECTS, winners, strict=True))
    return [
        TicketOverride(name, [effect for effect, at in by_effect.items() if at == position])
        for position, name in enumerate(judge.overrides, 1)
        if position in winners
    ]


def _share(judge: Judge, id_: str) -> TicketShare | None:
    if judge.canary is None:
        return None
    model, share = judge.canary
    return TicketShare(model, share, not judge.shadowed_if_live(model, [id_])[0])


def _outcome(held: Decision, label: HeldLabel | None, history: History) -> str | None:
    """By the scorer's own rule. A label whose policy is gone is read by the one that decided."""
    if label is None or label.name is None:
        return None
    label_policy = label.policy if history.knows(label.policy) else held.policy
    verdict = history.verdict(held.policy, held.place, label.name, label_policy)
    return verdict.outcome.value if verdict else "unknown"


def _move(held: HeldMove, history: History) -> TicketMove:
    move, node = held.move, held.name or ""
    path, topic = _path_and_topic(history, held.policy, move.place, move.override)
    override = (
        history.judge(held.policy).overrides[move.override - 1] if path and move.override else None
    )
    if move.place == ROOT:
        path = path or [node]  # Triage is the same place in every tree.
    return TicketMove(
        held.at, held.policy, move.origin, node, path, topic, move.by, move.note, override
    )


def _path_and_topic(
    history: History, policy_id: str, place: int, override: int
) -> tuple[list[str] | None, str | None]:
    """A policy that is refused here, as a later release's may be, still gives the path."""
    version = history.version(policy_id)
    tree = history.judge(policy_id).tree if history.knows(policy_id) else None
    if version is None or tree is None or place >= tree.size:
        return None, None
    topics = None if version.refusal else TopicMap(version.untuned(), version.plan)
    return tree.path(place), topics.topic(place, override) if topics else None
