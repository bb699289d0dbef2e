"""One record of the config topic. It is parsed only when asked about."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from taxoroute.errors import PolicyError
from taxoroute.policy.destinations import TopicPlan
from taxoroute.policy.document import Document
from taxoroute.policy.policy import Policy
from taxoroute.policy.stored import StoredPolicy

TUNER = "tuner"
"""The author of the versions that a tuner publishes."""


@dataclass(frozen=True)
class Version:
    partition: int
    offset: int
    timestamp: int  # Milliseconds since the epoch.
    author: str
    note: str
    stored: StoredPolicy = field(repr=False)
    plan: TopicPlan = field(repr=False)
    lost: bool = False
    """Its publisher had not seen the version before it, so it never took effect."""
    echo: bool = False
    """A copy of the winner of a race, for readers that simply take the newest record."""

    @property
    def policy_id(self) -> str | None:
        return self.stored.id

    @property
    def address(self) -> str:
        """The time tells it from a version at the same offset of a topic that was replaced."""
        return f"{self.offset}-{self.timestamp}"

    def document(self) -> Document:
        """Valid or not, and empty unless it is a JSON object. It must not be changed."""
        try:
            return self.stored.document()
        except PolicyError:
            return {}

    @property
    def policy(self) -> Policy:
        """Raises `PolicyError` if it is refused. This is costly, where the rest is not."""
        return _loaded(self.stored, self.plan)

    @cached_property
    def refusal(self) -> str | None:
        try:
            self.untuned()
        except PolicyError as error:
            return str(error)
        return None

    @property
    def is_accepted(self) -> bool:
        """Whether it took effect."""
        return not (self.lost or self.refusal)

    @property
    def shadow(self) -> bool:
        return not self.refusal and self.document().get("shadow") is True

    @cached_property
    def by_tuner(self) -> bool:
        """A person may go by that name too, so the policy must also be one that says `hold`."""
        if self.author != TUNER or self.refusal:
            return False
        document = self.document()
        others = *document.get("models", {}).values(), *(document.get("overrides") or ())
        return any((section.get("budget") or {}).get("hold") for section in (document, *others))

    def untuned(self) -> Policy:
        """A stand-in with the policy's tree, models and topics. Raises `PolicyError` if refused."""
        return self.stored.check(self.plan)


_loaded = lru_cache(16)(StoredPolicy.load)
