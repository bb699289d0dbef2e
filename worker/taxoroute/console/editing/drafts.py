"""Each person's draft: what it amounts to, and the ways in which it changes."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from taxoroute.console.editing.edits import Draft, Edit, Handle, Step, with_handles
from taxoroute.console.editing.performing import Sketch
from taxoroute.console.editing.sketch import EditError
from taxoroute.console.editing.versions import Standing, accepted_with_id, standing_in
from taxoroute.console.editing.writing import written
from taxoroute.console.journal import UNREADABLE, Entry, Journal
from taxoroute.console.journal_writer import Change, JournalWriter
from taxoroute.console.users import User
from taxoroute.errors import TaxorouteError
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.kafka.topics import refuse_reserved_routes
from taxoroute.policy import Policy, TopicPlan
from taxoroute.policy.history import History

MOST_EDITS = 5000
MOST_STEPS = 200
_SPENT_KEPT = 2 * MOST_STEPS

_decode = msgspec.json.Decoder(Draft).decode


class Outcome(NamedTuple):
    """What some steps make of a policy. Many requests share it, so it must not be changed."""

    sketch: Sketch
    policy: Policy
    keys: dict[Handle, str]
    sentences: dict[str, list[str]]
    """What each step does, by its id."""


class Desk(NamedTuple):
    """A person's draft, beside the policy in force."""

    draft: Draft
    revision: int
    standing: Standing
    outcome: Outcome
    broken: str | None = None
    """Why the draft cannot be used. `outcome` is then the policy in force."""

    @property
    def is_behind(self) -> bool:
        """Whether another change was published after the draft was begun."""
        return self.outcome.sketch.base.id != self.standing.base.id


@lru_cache(16)
def outcome_of(base: Policy, steps: tuple[Step, ...], in_force: Policy, plan: TopicPlan) -> Outcome:
    sketch, sentences = _performed(base, steps)
    if not steps:
        return Outcome(sketch, in_force, {node: node for node in sketch.names}, sentences)
    return Outcome(sketch, *written(sketch, in_force, plan), sentences)


@lru_cache(16)
def _performed(base: Policy, steps: tuple[Step, ...]) -> tuple[Sketch, dict[str, list[str]]]:
    sketch = Sketch(base)
    return sketch, {step.id: [sketch.perform(edit) for edit in step.edits] for step in steps}


class Drafts:
    """Each change is worked out from the journal's newest entry, in this console's turn to write.

    So tabs and consoles add to one draft, and none of them overwrites it.
    """

    def __init__(self, journal: Journal, writer: JournalWriter, config: LiveConfig) -> None:
        self._journal, self._writer, self._config = journal, writer, config
        self._settings = config.settings

    def desk(self, user: User | None, history: History) -> Desk | None:
        """None while no policy is in force. Without a user there is no draft."""
        if (standing := standing_in(history)) is None:
            return None
        entry = self._journal.get(_subject(user)) if user else None
        draft, revision = Draft(), entry.at if entry else 0
        try:
            draft = _draft_in(entry)
            return Desk(draft, revision, standing, self.outcome(draft, history))
        except TaxorouteError as error:
            return Desk(draft, revision, standing, self.outcome(Draft(), history), str(error))

    def outcome(self, draft: Draft, history: History) -> Outcome:
        """Raises `TaxorouteError` unless the draft makes a policy that could be published."""
        standing = standing_in(history)
        assert standing is not None
        base, in_force = standing.base, standing.in_force
        if draft.steps and draft.base != base.id:
            if (version := accepted_with_id(history, draft.base)) is None:
                raise EditError("The policy that it was begun on is no longer in the history.")
            base = in_force = version.policy
        found = outcome_of(base, draft.steps, in_force, self._settings.topic_plan)
        if draft.steps:
            refuse_reserved_routes(self._settings, found.policy)
        return found

    def take_step(self, user: User, step: Step, base: str) -> None:
        """`base` is the policy that the form was drawn from, by whose keys it names the nodes."""

        def change(draft: Draft) -> Draft:
            if step.id in draft.spent:
                return draft
            if draft.steps and draft.base != base:
                raise EditError("This page is older than your draft. Reload it, and try again.")
            steps = (*draft.steps, step)
            if len(steps) > MOST_STEPS or sum(len(each.edits) for each in steps) > MOST_EDITS:
                raise EditError(
                    f"A draft can hold {MOST_STEPS} steps and {MOST_EDITS:,} changes. "
                    "Publish a part, and then go on."
                )
            return Draft(base, steps, (*draft.spent, step.id)[-_SPENT_KEPT:])

        self._change(user, change)

    def take_back(self, user: User, step_id: str) -> None:
        def change(draft: Draft) -> Draft:
            rest = _with_steps(draft, [step for step in draft.steps if step.id != step_id])
            try:
                self.outcome(rest, self._config.history)
            except TaxorouteError as error:
                raise EditError(
                    f"A later step relies on this one, so take that back first. {error}"
                ) from None
            return rest

        self._change(user, change)

    def discard(self, user: User, revision: int) -> None:
        """Only the draft that the user saw. It need not be one that can be read."""

        def compose(entry: Entry | None) -> Change:
            try:
                draft = _draft_in(entry)
            except EditError:
                draft = Draft()
            if entry and entry.at != revision and draft.steps:
                raise EditError("Your draft has changed in another tab. Reload to see it.")
            return Change(_with_steps(draft, ()))

        self._writer.write(_subject(user), user.name, compose)

    def replace(self, user: User, seen: Draft, base: str, steps: Sequence[Step]) -> None:
        """Put steps on a newer policy in the place of those that the user saw."""

        def change(draft: Draft) -> Draft:
            if draft != seen:
                raise EditError("Your draft has changed in another tab. Reload to see it.")
            return Draft(base, tuple(steps), draft.spent)

        self._change(user, change)

    def close(self, user: User, published: Collection[str], outcome: Outcome | None) -> None:
        """Drop the steps that were published. One that another tab has added since stays."""

        def rekeyed(edit: Edit) -> Edit:
            return (
                with_handles(edit, lambda node: outcome.keys.get(node, node)) if outcome else edit
            )

        def compose(entry: Entry | None) -> Change:
            draft = _draft_in(entry)
            rest = [step for step in draft.steps if step.id not in published]
            if len(rest) == len(draft.steps) or (rest and not outcome):
                return Change(draft)
            steps = (Step(step.id, tuple(map(rekeyed, step.edits))) for step in rest)
            return Change(Draft(outcome.policy.id if outcome else "", tuple(steps), draft.spent))

        self._writer.write(_subject(user), user.name, compose)

    def _change(self, user: User, change: Callable[[Draft], Draft]) -> None:
        def compose(entry: Entry | None) -> Change:
            draft = change(_draft_in(entry))
            self.outcome(draft, self._config.history)
            return Change(draft)

        # Once ahead, to fill the caches: reviewers wait while the writer's thread is at work.
        compose(self._journal.get(_subject(user)))
        self._writer.write(_subject(user), user.name, compose)


def _subject(user: User) -> str:
    return f"draft/{user.id}"


def _draft_in(entry: Entry | None) -> Draft:
    try:
        return _decode(entry.body) if entry else Draft()
    except UNREADABLE:
        raise EditError("The draft was saved in a form that this console cannot read.") from None


def _with_steps(draft: Draft, steps: Sequence[Step]) -> Draft:
    return Draft(draft.base, tuple(steps), draft.spent)
