"""What became of one ticket. The index tells that at once. Kafka tells why, and what it says."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import BoundedSemaphore
from typing import Any, NamedTuple

from taxoroute.console.overview.indexing import LedgerIndex, Moved
from taxoroute.hierarchy.thresholds import threshold_text
from taxoroute.kafka.clients import BrokerError
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.ledger.join import Decision, HeldLabel
from taxoroute.messages.ids import audited, id_text
from taxoroute.policy.history import History
from taxoroute.prose import counted
from taxoroute.tickets.explanation import judged, under_its_policy
from taxoroute.tickets.moves import MOST_MOVES, past_move
from taxoroute.tickets.routed import Ticket, ticket_of
from taxoroute.tickets.steps import Step

_READERS = 3
_PATIENCE_SECONDS = 20


class Answer(NamedTuple):
    """One model's newest decision."""

    decision: Decision
    path: list[str] | None
    """From the root. None if its policy has left the config topic."""
    is_shadow: bool
    is_audited: bool
    outcome: str | None


class Story(NamedTuple):
    id: str
    answers: list[Answer]
    """The one that was delivered last comes first, and those of shadow models after all others."""
    label: HeldLabel | None
    complaint: HeldLabel | None
    """Unless it comes from a move."""
    moves: list[tuple[Moved, list[str]]]
    """The latest, oldest first, each with the path that it led to."""
    has_more_moves: bool

    @property
    def last_move(self) -> tuple[Moved, list[str]] | None:
        """Unless the ticket has been routed anew since."""
        routed = max((each.decision.at for each in self.answers if not each.is_shadow), default=0)
        return self.moves[-1] if self.moves and self.moves[-1][0].at >= routed else None


class Why(NamedTuple):
    sentence: str
    steps: list[Step]
    no_steps: str | None


class Stories:
    def __init__(self, config: LiveConfig, ledger: LedgerIndex) -> None:
        self._config, self._ledger = config, ledger
        self._readers = BoundedSemaphore(_READERS)

    def story(self, typed: str) -> Story | None:
        spellings = dict.fromkeys([id_text(typed), typed, id_text(typed.strip())])
        return next(filter(None, map(self._story, spellings)), None)

    def why(self, story: Story, answer: Answer) -> Why:
        """It reads the model's output again from Kafka."""
        with self._reading() as config:
            found = under_its_policy(config, story.id, answer.decision)
        return Why(
            reason(found, answer.decision.confidence), found["steps"] or [], found["no_steps"]
        )

    def record(self, story: Story) -> Ticket:
        """The routed message. Raises `TaxorouteError` if Kafka no longer gives it."""
        with self._reading() as config:
            moves = [past_move(config, *moved) for moved, _ in story.moves[-1:]]
            decisions = [each.decision for each in story.answers[:1]]
            return ticket_of(config, story.id, decisions, moves, quickly=True)

    @contextmanager
    def _reading(self) -> Iterator[ConfigTopic]:
        """For one of the few who may read topics at once."""
        if not self._readers.acquire(timeout=_PATIENCE_SECONDS):
            raise BrokerError("the console is busy reading other tickets. Try again")
        try:
            yield self._config.as_read()
        finally:
            self._readers.release()

    def _story(self, id_: str) -> Story | None:
        ledger, history = self._ledger, self._ledger.history
        with ledger.index.transaction():
            state, moves = ledger.state(id_), ledger.moves(id_, MOST_MOVES + 1)
            answers = [
                self._answer(id_, each, judged(history, each, state)["outcome"])
                for each in reversed(state.decisions)
            ]
            led = [(m, _path(history, m.policy, m.move.place) or [m.name or ""] * 2) for m in moves]
        if not (answers or moves or state.label or state.complaint):
            return None
        complaint = state.complaint
        if complaint and (not complaint.name or any(each.at == complaint.at for each in moves)):
            complaint = None
        answers.sort(key=lambda each: each.is_shadow)
        return Story(id_, answers, state.label, complaint, led[-MOST_MOVES:], len(led) > MOST_MOVES)

    def _answer(self, id_: str, decision: Decision, outcome: str | None) -> Answer:
        history, document = self._ledger.history, self._config.history.document(decision.policy)
        path = _path(history, decision.policy, decision.place)
        is_shadow = bool(document.get("shadow")) or bool(
            path and history.judge(decision.policy).is_shadowed(decision.model)
        )
        is_audited = bool(audited([id_], document.get("audit_rate") or 0)[0])
        return Answer(decision, path, is_shadow, is_audited, outcome)


def _path(history: History, policy: str, place: int) -> list[str] | None:
    tree = history.judge(policy).tree if history.knows(policy) else None
    return tree.path(place) if tree and place < tree.size else None


def compared(share: float, threshold: float) -> tuple[str, str]:
    """Both as percentages, with enough digits to tell them apart."""
    needed = threshold_text(threshold) if threshold > 1 else f"{100 * threshold:.6g}%"
    texts = (f"{100 * share:.{digits}f}" for digits in range(6))
    for text in texts:
        same_side = (float(text) >= round(100 * threshold, 6)) == (share >= threshold - 1e-7)
        if same_side and (float(text) < 100 or share >= 1):
            break
    return f"{text}%", needed


def reason(found: dict[str, Any], confidence: float) -> str:
    """In plain words, from what `under_its_policy` found."""
    if (path := found["path"]) is None:
        return "The policy that decided it can no longer be read."
    sentences, depth = [], len(path) - 1
    if depth:
        sure, needed = compared(confidence, found["threshold"])
        sentences.append(f"The model was {sure} sure of {path[-1]}, and {needed} is enough.")
    untaken = next((step for step in found["steps"] or () if not step["taken"]), None)
    if found["max_depth"] == 0:
        sentences.append("The policy sends all of this model's tickets to triage.")
    elif untaken and depth == found["max_depth"]:
        sentences.append(f"The policy lets it go no more than {counted(depth, 'level')} deep.")
    elif untaken:
        sentences.append(_not_taken(untaken, found["rule"], is_first=not depth))
    elif not depth:
        sentences.append("The model was not sure enough of any department.")
    return " ".join(sentences)


def _not_taken(step: Step, rule: str, *, is_first: bool) -> str:
    sure, needed = compared(step["confidence"], step["threshold"])
    if not step["confidence"]:
        return f"The model named no {'department' if is_first else 'place beneath it'}."
    guess = "The model's best guess was" if is_first else "Beneath it, the best guess was"
    if step["threshold"] > 1:
        return f"{guess} {step['node']}, at {sure}, but the policy sends nothing there."
    if step["clears"]:
        return f"{guess} {step['node']}, at {sure}, which the policy's rule “{rule}” passed over."
    return f"{guess} {step['node']}, but it was only {sure} sure, and that takes {needed}."
