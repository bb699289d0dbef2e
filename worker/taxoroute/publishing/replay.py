"""Decide the same outputs under two policies, and count what would go elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import zip_longest
from typing import Any, NamedTuple

from taxoroute.evaluation import Truth, tally_pairs
from taxoroute.hierarchy import UNKNOWN
from taxoroute.messages import Records, decide_outputs
from taxoroute.policy import Policy, destinations
from taxoroute.policy.counterparts import counterparts
from taxoroute.prose import quoted
from taxoroute.settings import Settings
from taxoroute.traffic import Join, RecordedBatch, Traffic
from taxoroute.traffic.intake import Dropped, Intake, omissions

NOT_ROUTED = "(not routed)"


class Replay(NamedTuple):
    report: dict[str, Any]
    """The moves, and each side's figures by model. Those that need labels may be None."""
    outputs: Intake
    labels: Intake | None
    omissions: list[str]
    cautions: list[str]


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
    return Replay(report, outputs, labels, found, list(_cautions(before, after)) if labels else [])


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

    def add(self, batches: Iterable[Records]) -> "Moves":
        for records in batches:
            for old, new in zip(*(side.of(records) for side in self._sides), strict=True):
                # A rejected record takes all its outputs with it.
                rest = min(old, new, key=len)[-1:] or [_Destination()]
                self._counts.update(zip_longest(old, new, fillvalue=rest[0]))
        return self

    def report(self) -> dict[str, Any]:
        moves: Counter[tuple[str, str]] = Counter()
        other_node = rejected = 0
        for (old, new), count in self._counts.items():
            if old.queue != new.queue:
                moves[old.queue, new.queue] += count
            elif self._pairs.get(old.node) != new.node:
                other_node += count
            elif new.queue == self._dead_letters:
                rejected += count
        return {
            "outputs": self._counts.total(),
            "change_queue": moves.total(),
            "change_node_only": other_node,
            "rejected_by_both": rejected,
            "as_if_live": self._as_if_live,
            "moves": [{"from": a, "to": b, "count": n} for (a, b), n in moves.most_common()],
        }


class _Side:
    """Where one of the two policies sends outputs."""

    def __init__(self, policy: Policy, settings: Settings) -> None:
        self._policy = policy
        topics = destinations(policy, settings.topic_plan)
        self._by_place = list(map(_Destination, topics, policy.tree.node.tolist()))
        self._rejected = _Destination(NOT_ROUTED if policy.shadow else settings.dead_letters_topic)

    def of(self, records: Records) -> list[list[_Destination]]:
        """For each record, where each of its outputs goes."""
        decided = decide_outputs(self._policy, records)
        found: list[list[_Destination]] = [[] for _ in records.values]
        columns = (column.tolist() for column in (decided.rows, decided.place, decided.shadow))
        for row, place, shadow in zip(*columns, strict=True):
            found[row].append(_Destination() if shadow else self._by_place[place])
        for reject in decided.rejects:
            found[reject.row].append(self._rejected)
        return found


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
