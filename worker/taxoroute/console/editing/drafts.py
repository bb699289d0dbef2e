"""Each person's draft: what it amounts to, and the ways in which it changes."""

from collections.abc import Callable, Collection, Iterable
from itertools import islice
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from taxoroute.console.journal import UNREADABLE, Journal, JournalEntry
from taxoroute.console.journal_writer import JournalWrite, JournalWriter
from taxoroute.console.problems import for_browser
from taxoroute.console.users import User
from taxoroute.errors import TaxorouteError
from taxoroute.kafka.live_config import LiveConfig
from taxoroute.kafka.topics import refuse_reserved_routes
from taxoroute.policy.edits.edited_policy import EditedPolicy, apply_edits
from taxoroute.policy.edits.kinds import Edit, with_refs
from taxoroute.policy.edits.tree_editor import EditError
from taxoroute.policy.history import History
from taxoroute.policy.version import Version

MOST_EDITS = 5000
MOST_STEPS = 200
_SPENT_KEPT = 2 * MOST_STEPS

_CHANGED_ELSEWHERE = "Your draft has changed in another tab. Reload to see it."

_T = TypeVar("_T")


class DraftStep(Struct, frozen=True):
    """What one form did. It is taken back as a whole."""

    id: str
    edits: tuple[Edit, ...]


class Draft(Struct, frozen=True):
    """This is a stored format (docs/formats.md)."""

    base: str = ""
    """The id of the policy that the steps start from. It means nothing while there are none."""
    steps: tuple[DraftStep, ...] = ()
    spent: tuple[str, ...] = ()
    """The ids of the newest steps ever taken, so that a form that comes again does nothing."""

    @property
    def edits(self) -> tuple[Edit, ...]:
        return tuple(edit for step in self.steps for edit in step.edits)

    def by_step(self, values: Iterable[_T]) -> dict[str, list[_T]]:
        """Group what is given for each of `edits` by the id of its step."""
        rest = iter(values)
        return {step.id: list(islice(rest, len(step.edits))) for step in self.steps}


_decode = msgspec.json.Decoder(Draft).decode


class OpenDraft(NamedTuple):
    """A person's draft and the policy that it makes, beside what is published."""

    stored: Draft
    revision: int
    edited: EditedPolicy
    ruling: Version
    persons_version: Version
    broken: TaxorouteError | None
    """Why the draft cannot be used. `edited` is then the policy in force."""

    @property
    def is_behind(self) -> bool:
        """Whether another change was published after the draft was begun."""
        return self.edited.base.id != self.persons_version.policy_id

    @property
    def is_current(self) -> bool:
        return not (self.broken or self.is_behind)

    @property
    def sentences(self) -> dict[str, list[str]]:
        """What each step does, by its id."""
        return {} if self.broken else self.stored.by_step(self.edited.editor.sentences)


class Drafts:
    """Each change is worked out from the journal's newest entry, in this console's turn to write.

    So tabs and consoles add to one draft, and none of them overwrites it.
    """

    def __init__(self, journal: Journal, writer: JournalWriter, config: LiveConfig) -> None:
        self._journal, self._writer, self._config = journal, writer, config
        self._settings = config.settings

    def open(self, user: User | None, history: History) -> OpenDraft | None:
        """None while no policy is in force. Without a user the draft is empty."""
        ruling, persons = history.ruling, history.persons_version
        if not (ruling and persons):
            return None
        entry = self._journal.get(_subject(user)) if user else None
        draft, broken = Draft(), None
        try:
            draft = _draft_in(entry)
            edited = self.edited(draft, history)
        except TaxorouteError as error:
            edited, broken = self.edited(Draft(), history), error
        return OpenDraft(draft, entry.at if entry else 0, edited, ruling, persons, broken)

    def edited(self, draft: Draft, history: History) -> EditedPolicy:
        """Raises `TaxorouteError` unless the draft makes a policy that could be published."""
        ruling, base = history.ruling, history.persons_version
        if base and draft.steps and draft.base != base.policy_id:
            ruling = base = history.accepted_with_id(draft.base)
        if not (ruling and base):
            raise EditError("The policy that it was begun on is no longer in the history.")
        found = apply_edits(base.policy, draft.edits, ruling.policy, self._settings.topic_plan)
        if draft.steps:
            refuse_reserved_routes(self._settings, found.policy)
        return found

    def take_step(self, user: User, step: DraftStep, base: str) -> None:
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
            rest = replace(draft, steps=tuple(step for step in draft.steps if step.id != step_id))
            try:
                self.edited(rest, self._config.history)
            except TaxorouteError as error:
                advice = "A later step relies on this one, so take that back first."
                raise EditError(f"{advice} {for_browser(error)}") from None
            return rest

        self._change(user, change)

    def discard(self, user: User, revision: int) -> None:
        """Only the draft that the user saw. It need not be one that can be read."""

        def compose(entry: JournalEntry | None) -> JournalWrite:
            try:
                draft = _draft_in(entry)
            except EditError:
                draft = Draft()
            if entry and entry.at != revision and draft.steps:
                raise EditError(_CHANGED_ELSEWHERE)
            return JournalWrite(replace(draft, steps=()))

        self._writer.write(_subject(user), user.name, compose)

    def carry_over(
        self, user: User, seen: Draft, base: str, rebased: Iterable[Edit | TaxorouteError]
    ) -> None:
        """Put the draft that the user saw on a newer policy, without the edits that collide."""
        steps = tuple(
            DraftStep(id_, kept)
            for id_, edits in seen.by_step(rebased).items()
            if (kept := tuple(each for each in edits if not isinstance(each, TaxorouteError)))
        )

        def change(draft: Draft) -> Draft:
            if draft != seen:
                raise EditError(_CHANGED_ELSEWHERE)
            return Draft(base, steps, draft.spent)

        self._change(user, change)

    def close(self, user: User, published: Collection[str], edited: EditedPolicy | None) -> None:
        """Drop the steps that were published. One that another tab has added since stays."""
        keys = edited.keys if edited else {}

        def rekeyed(edit: Edit) -> Edit:
            return with_refs(edit, lambda node: keys.get(node, node))

        def compose(entry: JournalEntry | None) -> JournalWrite:
            draft = _draft_in(entry)
            rest = [step for step in draft.steps if step.id not in published]
            if len(rest) == len(draft.steps) or (rest and not edited):
                return JournalWrite(draft)
            steps = (DraftStep(step.id, tuple(map(rekeyed, step.edits))) for step in rest)
            return JournalWrite(
                Draft(edited.policy.id if edited else "", tuple(steps), draft.spent)
            )

        self._writer.write(_subject(user), user.name, compose)

    def _change(self, user: User, change: Callable[[Draft], Draft]) -> None:
        def compose(entry: JournalEntry | None) -> JournalWrite:
            draft = change(_draft_in(entry))
            self.edited(draft, self._config.history)
            return JournalWrite(draft)

        # Once ahead, to fill the caches: reviewers wait while the writer's thread is at work.
        compose(self._journal.get(_subject(user)))
        self._writer.write(_subject(user), user.name, compose)


def _subject(user: User) -> str:
    return f"draft/{user.id}"


def _draft_in(entry: JournalEntry | None) -> Draft:
    try:
        return _decode(entry.body) if entry else Draft()
    except UNREADABLE:
        raise EditError("The draft was saved in a form that this console cannot read.") from None
