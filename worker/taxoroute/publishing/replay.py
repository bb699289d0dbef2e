"""Decide the same outputs under two policies, and count what would go elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import repeat, zip_longest
from typing import Any, NamedTuple

from taxoroute.evaluation import Truth, tally_pairs
from taxoroute.hierarchy import UNKNOWN
from taxoroute.messages import Decided, Records, decide_outputs
from taxoroute.policy import Policy
from taxoroute.policy.counterparts import counterparts
from taxoroute.policy.destinations import TopicMap
from taxoroute.prose import quoted
from taxoroute.publishing.recent_fields import Mismatch, mismatches
from taxoroute.publishing.shares import shadow_answers
from taxoroute.settings import Settings
from taxoroute.traffic import Join, RecordedBatch, Traffic
from taxoroute.traffic.intake import Dropped, Intake, omissions

NOT_ROUTED = "(not routed)"
_SAMPLE = 1000


class OverridePreview(NamedTuple):
    """What an override would do to some outputs. It holds nothing of their content."""

    name: str
    tickets: int
    """The outputs, less the shadow answers."""
    matches: int
    takes_effect: int
    """Of those that it matches. Other overrides win the rest, or its routes name other nodes."""
    matched_before: int | None
    """Under the other policy, if that has an override of this name."""
    moves: list[dict[str, Any]]
    """Of those in which it takes effect, as in the report of `Moves`."""


class Replay(NamedTuple):
    report: dict[str, Any]
    """The moves, and each side's figures by model. Those that need labels may be None."""
    outputs: Intake
    labels: Intake | None
    omissions: list[str]
    cautions: list[str]
    overrides: list[OverridePreview]
    mismatches: list[Mismatch]


def replay(before: Policy, after: Policy, settings: Settings, traffic: Traffic) -> Replay:
    moves = Moves(before, after, settings)
    with Join(before, traffic) as old, Join(after, traffic) as new:
        for batch in traffic.labels.batches(after) if traffic.labels else ():
            old.add_labels(_quiet(batch))
            new.add_labels(batch)
        for batch in traffic.outputs.batches(after):
            moves.add([batch.records])
            old.add_outputs(_quiet(batch))
            new.add_outputs(_quiet(batch))
        report: dict[str, Any] = moves.report() | {"before": _figures(old), "after": _figures(new)}
    # What only one of the policies cannot use shows in the comparison, and so is not ignored.
    better = max(new, old, key=lambda j: (j.labels.used, j.outputs.used, -j.outputs.unplaced_mass))
    rejected, skipped = report["rejected_by_both"], better.outputs.dropped[Dropped.SKIPPED]
    outputs = Intake(
        traffic.outputs.name,
        report["outputs"] - rejected,
        Counter({Dropped.REJECTED: rejected, Dropped.SKIPPED: skipped}),
    )
    labels = better.labels if traffic.labels else None
    report["rejected_labels"] = new.labels.dropped[Dropped.REJECTED]
    report["rows"] = {"outputs": outputs.to_data(), "labels": labels and labels.to_data()}
    found = omissions(better.outputs, better.labels, same_period=traffic.same_period)
    cautions = list(_cautions(before, after)) if labels else []
    return Replay(report, outputs, labels, found, cautions, moves.overrides(), moves.mismatches())


def _cautions(before: Policy, after: Policy) -> Iterator[str]:
    """A label does not say under which tree it was given, and each side reads it by its own."""
    nodes = counterparts(before.names, after.names)
    sides = ("before", before, after, nodes.merges), ("after", after, before, nodes.splits)
    for side, fine, coarse, wholes in sides:
        names = {coarse.tree.name(at): map(fine.tree.name, parts) for at, parts in wholes.items()}
        if kept := [name for name, parts in names.items() if name in parts]:
            yield (
                f"{quoted(kept)} covers less in policy {fine.id} than in {coarse.id}. Labels that "
                f"were given under {coarse.id} make the error {side!r} look higher than it is. "
                f"For that figure, use labels that follow {fine.id}"
            )


class _Destination(NamedTuple):
    queue: str = NOT_ROUTED
    node: int = UNKNOWN
    overrides: tuple[int, ...] = ()
    """The positions of those that took effect, or 0."""


class _Answer(NamedTuple):
    destination: _Destination = _Destination()
    id: str = ""


class Moves:
    """Two shadow policies are compared as if both were live, or nothing could ever differ."""

    def __init__(self, before: Policy, after: Policy, settings: Settings) -> None:
        self._as_if_live = before.shadow and after.shadow
        if self._as_if_live:
            before, after = (Policy(each.document | {"shadow": False}) for each in (before, after))
        self._sides = _Side(before, settings), _Side(after, settings)
        self._pairs = counterparts(before.names, after.names) | {UNKNOWN: UNKNOWN}
        self._dead_letters = settings.dead_letters_topic
        self._counts: Counter[tuple[_Destination, _Destination]] = Counter()
        self._has_share = bool(before.judge.canary or after.judge.canary)
        self._unpaired: dict[str, tuple[_Destination, _Destination]] = {}
        self._changing_model = 0
        self._sample: Records | None = None

    def add(self, batches: Iterable[Records]) -> "Moves":
        for records in batches:
            if self._sample is None or len(self._sample.values) < _SAMPLE:
                self._sample = records if self._sample is None else self._sample + records
            for old, new in zip(*(side.of(records) for side in self._sides), strict=True):
                # A rejected record takes all its outputs with it.
                rest = min(old, new, key=len)[-1:] or [_Answer()]
                for was, now in zip_longest(old, new, fillvalue=rest[0]):
                    self._count(now.id, was.destination, now.destination)
        return self

    def report(self) -> dict[str, Any]:
        moves: Counter[tuple[str, str]] = Counter()
        other_node = rejected = 0
        for (old, new), count in (+self._counts).items():
            if old.queue != new.queue:
                moves[old.queue, new.queue] += count
            elif self._pairs.get(old.node) != new.node:
                other_node += count
            elif new.queue == self._dead_letters:
                rejected += count
        of_shares = {"change_model": self._changing_model, "one_answer_seen": len(self._unpaired)}
        return {
            "outputs": self._counts.total(),
            "change_queue": moves.total(),
            "change_node_only": other_node,
            "rejected_by_both": rejected,
            "as_if_live": self._as_if_live,
            "moves": _listed(moves),
        } | (of_shares if self._has_share else {})

    def overrides(self) -> list[OverridePreview]:
        """Those of the second policy, in its order. Empty without tickets to try them on."""
        before, after = self._sides
        moves: defaultdict[int, Counter[tuple[str, str]]] = defaultdict(Counter)
        for (old, new), count in (+self._counts).items():
            # Where the node stays, only the override that sets the topic has moved the ticket.
            causes = new.overrides[-1:] if self._pairs.get(old.node) == new.node else new.overrides
            for position in set(causes) if old.queue != new.queue else ():
                moves[position][old.queue, new.queue] += count
        return [
            OverridePreview(
                each.name,
                after.tickets,
                after.matches[each.name],
                after.effects[each.name],
                before.matches.get(each.name),
                _listed(moves[each.position]),
            )
            for each in (after.policy.overrides if after.tickets else ())
        ]

    def mismatches(self) -> list[Mismatch]:
        """For each override that matches nothing, by the first outputs. It is ticket content."""
        names = [each.name for each in self.overrides() if not each.matches]
        return mismatches(self._sides[1].policy, names, self._sample) if self._sample else []

    def _count(self, id_: str, old: _Destination, new: _Destination) -> None:
        """An id that changes model moves from one answer's queue to the other's."""
        if self._has_share and id_ and (old.queue == NOT_ROUTED) != (new.queue == NOT_ROUTED):
            other = self._unpaired.get(id_)
            if other is None or (other[0].queue == NOT_ROUTED) == (old.queue == NOT_ROUTED):
                self._unpaired[id_] = old, new
            else:
                self._changing_model += 1
                self._counts[self._unpaired.pop(id_)] -= 1
                self._counts[other[0], new] += 1
                new = other[1]
        self._counts[old, new] += 1


def _listed(moves: Counter[tuple[str, str]]) -> list[dict[str, Any]]:
    return [{"from": a, "to": b, "count": n} for (a, b), n in moves.most_common()]


class _Side:
    """Where one of the two policies sends outputs."""

    def __init__(self, policy: Policy, settings: Settings) -> None:
        self.policy, self.tickets = policy, 0
        self.matches = dict.fromkeys(policy.judge.overrides, 0)
        self.effects = dict(self.matches)
        self._topics = TopicMap(policy, settings.topic_plan)
        rejected = NOT_ROUTED if policy.shadow else settings.dead_letters_topic
        self._rejected = _Answer(_Destination(rejected))

    def of(self, records: Records) -> list[list[_Answer]]:
        """For each record, where each of its outputs goes."""
        decided = decide_outputs(self.policy, records)
        self._count_overrides(decided)
        found: list[list[_Answer]] = [[] for _ in records.values]
        destinations = map(
            _Destination,
            self._topics.topics(decided.place, decided.overrides),
            self.policy.tree.node[decided.place].tolist(),
            repeat(()) if decided.overrides is None else decided.overrides.tolist(),
        )
        columns = decided.rows.tolist(), decided.ids, decided.shadow.tolist(), destinations
        for row, id_, shadow, destination in zip(*columns, strict=True):
            found[row].append(_Answer(_Destination() if shadow else destination, id_))
        for reject in decided.rejects:
            found[reject.row].append(self._rejected)
        return found

    def _count_overrides(self, decided: Decided) -> None:
        """Over the answers that are routed, or would be if the policy were live."""
        if decided.overrides is None or decided.matches is None:
            return
        is_ticket = ~shadow_answers(self.policy, decided.models, decided.ids)
        self.tickets += int(is_ticket.sum())
        winners = Counter(at for own in decided.overrides[is_ticket].tolist() for at in set(own))
        matches = decided.matches[is_ticket].sum(axis=0).tolist()
        for override, count in zip(self.policy.overrides, matches, strict=True):
            self.matches[override.name] += count
            self.effects[override.name] += winners[override.position]


def _figures(join: Join) -> dict[str, dict[str, Any]]:
    """Each model's figures, as `evaluate` gives them."""
    policy = join.policy
    truth_of = cache(lambda label: None if label is None else policy.judge.truth(label))
    pairs: defaultdict[str, Counter[tuple[int, Truth | None]]] = defaultdict(Counter)
    for group in join.counted():
        places = policy.model(group.model).decide(group.scores).place.tolist()
        pairs[group.model].update(zip(places, map(truth_of, group.labels), strict=True))
    return {model: tally_pairs(policy.tree, each).report() for model, each in pairs.items()}


def _quiet(batch: RecordedBatch) -> RecordedBatch:
    """What only one of the policies rejects is a move, and no fault of the file."""
    return RecordedBatch(batch.records, batch.origins, batch.arrivals)
