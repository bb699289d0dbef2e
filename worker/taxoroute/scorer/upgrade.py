"""Bringing a store from release 0.1.0 to what a rebuild would give, while it goes on scoring.

That release translated no label and counted no confusion. Each state says what it added to the
totals, so taking it out and putting it in again corrects it, however often that is done.
"""

from taxoroute.ledger.join import JoinState
from taxoroute.logs import log
from taxoroute.policy.archive import UnknownPolicyError
from taxoroute.scorer.keys import KeyCache
from taxoroute.scorer.states import StoredState
from taxoroute.scorer.store import Checkpoint, Store


class Upgrade:
    """Goes through the ids in their order. How far it has come is part of the checkpoint."""

    def __init__(self, store: Store, checkpoint: Checkpoint, keys: KeyCache, tick: int) -> None:
        self._store = store
        self._checkpoint = checkpoint
        self._keys = keys
        self._tick = tick

    def is_due(self) -> bool:
        """It starts over once a policy that it lacked has been published again."""
        checkpoint = self._checkpoint
        if checkpoint.rejudge_from is None and checkpoint.unjudged:
            policy, expiry = checkpoint.unjudged
            if expiry <= checkpoint.clock * self._tick or self._keys.archive.knows(policy):
                checkpoint.rejudge_from, checkpoint.unjudged = "", None
        return checkpoint.rejudge_from is not None

    def take(self, most: int) -> tuple[list[tuple[str, StoredState]], str | None]:
        """The states to count again among the next ids, and the id that follows those."""
        found = self._store.states_from(self._checkpoint.rejudge_from or "", most + 1)
        following = found.pop()[0] if len(found) > most else None
        return [(id_, state) for id_, state in found if self._can_judge(state)], following

    def _can_judge(self, state: JoinState) -> bool:
        """Whether it has a label and a decision, under policies that can be read."""
        checkpoint = self._checkpoint
        if not (state.label and state.label.name is not None and state.decisions):
            return False
        try:
            for policy in {state.label.policy, *(each.policy for each in state.decisions)}:
                self._keys.family(policy)
        except UnknownPolicyError as error:
            if (expiry := state.expires(checkpoint.lifetimes)) > checkpoint.clock * self._tick:
                if checkpoint.unjudged is None:
                    log.warning("confusions from before the upgrade are left out", cause=str(error))
                latest = checkpoint.unjudged[1] if checkpoint.unjudged else 0
                checkpoint.unjudged = error.policy, max(expiry, latest)
            return False
        return True
