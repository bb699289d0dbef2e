"""The one view of the config topic: what is in force, what came before, and how each one judges.

Kafka has no compare-and-set, so the order of the log settles races between publishers. A record
says in a header which offset was the newest that its publisher had seen. It *loses* if a record
that did not lose lies between that offset and its own.
"""

import heapq
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, dropwhile, groupby, islice, takewhile
from operator import attrgetter
from threading import Event, Lock
from typing import NamedTuple, Self

from taxoroute.errors import PolicyError, TaxorouteError
from taxoroute.evaluation import Verdict
from taxoroute.policy.calibrations import learning_models, with_calibration
from taxoroute.policy.destinations import TopicPlan
from taxoroute.policy.document import Document
from taxoroute.policy.judge import Judge
from taxoroute.policy.model import DEFAULT_MODEL
from taxoroute.policy.stored import PolicyStore
from taxoroute.policy.translation import Translation
from taxoroute.policy.version import TUNER, Version
from taxoroute.policy.vocabulary import Vocabulary, VocabularyKey, vocabulary_key, vocabulary_of

AUTHOR, NOTE, BASE, ECHO = (f"taxoroute.{name}" for name in ("author", "note", "base", "echo"))

MOST_CHANGES_FOLLOWED = 32
"""Between a decision and its label. The oldest of any more are taken as one change."""

_JUDGES_KEPT = 64
_CHECKED_AHEAD = 200


class UnknownPolicyError(TaxorouteError):
    """The ledger names a policy that cannot be judged by, yet."""

    def __init__(self, policy: str, cause: str) -> None:
        super().__init__(f"the ledger names policy {policy}, {cause}")
        self.policy = policy


class ConfigRecord(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    value: bytes
    headers: Mapping[str, bytes | None]


class History:
    """One thread adds to it, and any may ask.

    To check a version takes a millisecond, and a tuner adds thousands. So every question checks
    as few as it can, and goes by the author where that will do.
    """

    def __init__(self, plan: TopicPlan) -> None:
        self.versions: list[Version] = []
        """Oldest first, with those that were refused or lost. It is replaced, never changed."""
        self._plan, self._store = plan, PolicyStore()
        self._seen: list[Version] = []  # With those of topics that were replaced. It only grows.
        self._by_id: dict[str | None, Version] = {}
        self._unindexed: list[Version] = []  # An id takes time to work out, and few are wanted.
        self._changes: list[tuple[VocabularyKey, Version]] = []
        """Each accepted version whose vocabulary differs from that before it."""
        self._first_change: dict[VocabularyKey, int] = {}
        self._compared = 0
        self._lock = Lock()
        self.judge = lru_cache(_JUDGES_KEPT)(self._load_judge)
        """By a policy's id. Raises `UnknownPolicyError`, as `verdict` does."""
        self._translation = lru_cache(_JUDGES_KEPT)(self._translate)

    def add(self, topic_id: str, records: Iterable[ConfigRecord], *, anew: bool = False) -> None:
        """Take the next records, or with `anew` all of another topic. An error changes nothing."""
        known = [] if anew else self.versions
        store = self._store.for_another_topic() if anew else self._store
        added = list(self._read(topic_id, records, known, store))
        seen = set(self._seen) if anew else set()
        self._store = store
        self._keep([*known, *added], [each for each in added if each not in seen])

    def append(self, value: bytes, at: int, author: str = "", note: str = "") -> None:
        """For a history that is simulated, and has no topic."""
        headers = {AUTHOR: author.encode(), NOTE: note.encode()}
        self.add("", [ConfigRecord(0, len(self.versions), at, value, headers)])

    def copy(self) -> Self:
        """One that stands still while this one grows."""
        twin, versions = type(self)(self._plan), self.versions
        twin._store = self._store
        twin._keep(versions, self._seen)
        return twin

    @property
    def next_offsets(self) -> dict[int, int]:
        """By partition. Publishers write only to the first."""
        return {each.partition: each.offset + 1 for each in self.versions}

    @property
    def newest(self) -> Version | None:
        """The newest version that workers act on, whether they accept or refuse it."""
        return next((each for each in reversed(self.versions) if not each.lost), None)

    @property
    def ruling(self) -> Version | None:
        """The version in force."""
        return next(self.accepted(), None)

    @property
    def persons_version(self) -> Version | None:
        """The last change by a person. It differs from `ruling` only in what a tuner changes."""
        if (ruling := self.ruling) is None or not ruling.by_tuner:
            return ruling
        # Where retention has taken every person's version, the oldest that is left stands in.
        oldest = (each for each in self.versions if each.is_accepted)
        found = next(self.by_people(), None) or next(oldest)
        return found if same_but_tuning(found.document(), ruling.document()) else ruling

    def accepted(self, before: Version | None = None) -> Iterator[Version]:
        """The versions that have been in force, newest first."""
        older: Iterator[Version] = reversed(self.versions)
        if before:
            older = islice(dropwhile(lambda each: each is not before, older), 1, None)
        return (each for each in older if each.is_accepted)

    def by_people(self) -> Iterator[Version]:
        """As `accepted`, without the tuner's."""
        return (v for v in reversed(self.versions) if v.author != TUNER and v.is_accepted)

    def by_people_since(self, version: Version) -> list[Version]:
        """Oldest first."""
        newer = takewhile(lambda each: each is not version, reversed(self.versions))
        return [each for each in newer if each.author != TUNER and each.is_accepted][::-1]

    def accepted_with_id(self, policy_id: str) -> Version | None:
        """When it last took effect. People's are searched first, since there are few of them."""
        versions = chain(self.by_people(), reversed(self.versions))
        return next((v for v in versions if v.policy_id == policy_id and v.is_accepted), None)

    def runs(self, start: Version | None = None, *, fold: bool = True) -> Iterator[list[Version]]:
        """Newest first, without losers. Each is alone, but `fold` joins the tuner's in a row."""
        older = dropwhile(lambda each: start and each is not start, reversed(self.versions))
        winners = (each for each in older if not each.lost)
        for named_tuner, group in groupby(winners, lambda each: each.author == TUNER):
            run = list(group)
            if fold and named_tuner and run[0].by_tuner and run[-1].by_tuner:
                yield run
            else:
                yield from ([each] for each in run)

    def check_ahead(self, stop: Event) -> None:
        """A job that checks the newest `runs` before a page asks for them."""
        while not (self.versions or stop.wait(0.25)):
            pass
        for newest, *_ in islice(self.runs(), _CHECKED_AHEAD):
            if not newest.refusal and newest.policy_id and stop.wait(0.01):
                return
        stop.wait()

    def before(self, version: Version) -> Version | None:
        """What was in force when it was published."""
        return next(self.accepted(before=version), None)

    def at(self, address: str) -> Version | None:
        offset = address.partition("-")[0]
        there = (each for each in self.versions if str(each.offset) == offset)
        return next((each for each in there if each.address == address), None)

    def version(self, policy_id: str) -> Version | None:
        """One that published this policy, even if it lost, or its topic has been replaced."""
        with self._lock:
            while policy_id not in self._by_id and self._unindexed:
                version = self._unindexed.pop()
                self._by_id.setdefault(version.policy_id, version)
            return self._by_id.get(policy_id)

    def holder(self, digest: str) -> Version | None:
        """The newest record that has this calibration in full, even if it lost or was refused."""
        return next((each for each in reversed(self.versions) if each.stored.holds(digest)), None)

    def document(self, policy_id: str) -> Document:
        """Empty if there is no such policy."""
        version = self.version(policy_id)
        return version.document() if version else {}

    def knows(self, policy_id: str) -> bool:
        """Whether it can be judged by."""
        try:
            self.judge(policy_id)
        except UnknownPolicyError:
            return False
        return True

    def node(self, policy_id: str, place: int) -> Hashable:
        """Equal for the same path in any policy. Without the policy, the place is like no other."""
        tree = self.judge(policy_id).tree if self.knows(policy_id) else None
        if tree is None or place >= tree.size:
            return policy_id, place
        return tuple(tree.path(place)[1:]), place in tree.namesakes and tree.key(place)

    def verdict(self, policy: str, place: int, label: str, label_policy: str) -> Verdict | None:
        """Judge a decision by a label that was read under `label_policy`. None if it is unknown."""
        deciding, labelling = self.judge(policy), self.judge(label_policy)
        if deciding.vocabulary is labelling.vocabulary:
            return deciding.verdict(place, label)
        return self._translation(deciding.vocabulary, labelling.vocabulary).verdict(place, label)

    def _read(
        self,
        topic_id: str,
        records: Iterable[ConfigRecord],
        known: list[Version],
        store: PolicyStore,
    ) -> Iterator[Version]:
        # In a mirrored or restored topic the offsets are others, and the topic's id tells.
        own_base = re.compile(re.escape(topic_id.encode()) + rb"@(-1|\d{1,19})")
        winners = {each.partition: each.offset for each in known if not each.lost}
        for partition, offset, timestamp, value, headers in records:
            base = own_base.fullmatch(headers.get(BASE) or b"")
            lost = bool(base and int(base[1]) < winners.get(partition, -1))
            if not lost:
                winners[partition] = offset
            author, note = (
                (headers.get(n) or b"").decode(errors="replace") for n in (AUTHOR, NOTE)
            )
            stored, is_echo = store.add(value), ECHO in headers
            yield Version(
                partition, offset, timestamp, author, note, stored, self._plan, lost, is_echo
            )

    def _keep(self, versions: list[Version], unseen: list[Version]) -> None:
        """It takes no lock, so that a long search cannot hold up a new policy."""
        unseen = _in_order(unseen)
        self._seen.extend(unseen)
        # People's are few and the most asked for, so they are looked at first.
        self._unindexed.extend(sorted(unseen, key=lambda each: each.author != TUNER))
        self.versions = _in_order(versions)

    def _load_judge(self, policy_id: str) -> Judge:
        if not (document := self.document(policy_id)):
            remedy = "which is not on the config topic: publish that same document again"
            raise UnknownPolicyError(policy_id, remedy)
        try:
            return Judge(document)
        except PolicyError as error:
            cause = f"which this release cannot read: {error}"
            raise UnknownPolicyError(policy_id, cause) from None

    def _translate(self, deciding: Vocabulary, labelling: Vocabulary) -> Translation:
        """By way of what lies between the two as first published, which no later version alters."""
        with self._lock:
            older, newer = sorted((deciding, labelling), key=self._first_published)
            between = self._changes[self._first_published(older) + 1 : self._first_published(newer)]
        documents = (version.document() for _, version in between[1 - MOST_CHANGES_FOLLOWED :])
        return Translation(deciding, labelling, [older, *map(vocabulary_of, documents), newer])

    def _first_published(self, vocabulary: Vocabulary) -> int:
        """Its position in `_changes`. Versions are parsed once, and no further than need be."""
        while vocabulary.key not in self._first_change and self._compared < len(self._seen):
            version = self._seen[self._compared]
            self._compared += 1
            try:
                key = vocabulary_key(version.document())
            except TypeError:
                continue
            if not (self._changes and key == self._changes[-1][0]) and version.is_accepted:
                self._first_change.setdefault(key, len(self._changes))
                self._changes.append((key, version))
        return self._first_change.get(vocabulary.key, len(self._changes))


def same_but_tuning(one: Document, other: Document) -> bool:
    """Whether a tuner could have made one valid policy of the other.

    It changes thresholds, and the calibration and reliability of a model that says `learn`.
    """

    def rest(section: Document) -> Document:
        return {key: value for key, value in section.items() if key != "thresholds"}

    def untuned(document: Document) -> Document:
        for series in learning_models(document):
            document = with_calibration(document, series, None, None)
        models = {DEFAULT_MODEL: {}} | document.get("models", {})
        return rest(document) | {
            "models": {name: rest(own) for name, own in models.items()},
            "overrides": [
                rest(e) if e.get("budget") else e for e in document.get("overrides") or ()
            ],
        }

    return untuned(one) == untuned(other)


def _in_order(versions: list[Version]) -> list[Version]:
    """Offsets give the order. Across partitions, which should not be, only the clock can."""
    if len({each.partition for each in versions}) < 2:
        return list(versions)
    queues: dict[int, list[Version]] = {}
    for each in versions:
        queues.setdefault(each.partition, []).append(each)
    return list(heapq.merge(*queues.values(), key=attrgetter("timestamp")))
