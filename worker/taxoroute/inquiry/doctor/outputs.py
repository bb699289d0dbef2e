"""The policy against the newest outputs."""

import difflib
import math
import reprlib
from collections import Counter, deque
from collections.abc import Iterable
from itertools import combinations, compress

from confluent_kafka import Message

from taxoroute.hierarchy import ROOT
from taxoroute.inference.advice import layout_advice
from taxoroute.inquiry.doctor.findings import Finding, Findings, Level, by_topic, from_problem
from taxoroute.kafka.cluster import Cluster
from taxoroute.kafka.reading import as_records, read_topic
from taxoroute.messages import Decided, Records, Reject, decide_outputs
from taxoroute.policy import Policy
from taxoroute.prose import counted, listed, moment, percent, quoted
from taxoroute.publishing.key_ids import shared_keys
from taxoroute.publishing.override_hazards import hidden_hazards
from taxoroute.publishing.recent_fields import mismatches
from taxoroute.publishing.shares import shadow_answers
from taxoroute.publishing.unrouted import may_leave_unrouted, search_unrouted

_SAMPLE, _SAMPLE_BYTES = 2000, 10 << 20
_SUGGESTIONS, _MOST_MISMATCHES = 20, 5
_MOST_REJECTED = 0.05  # Above this share it is the layout that is wrong, not a stray message.
_MOST_TRIAGE = _MOST_UNPLACED = 0.9
_MOST_SKIPPED = 0.6  # A logger's requests, or a tombstone after each delete, make up half.


def check_outputs(cluster: Cluster, policy: Policy, *, is_candidate: bool = False) -> Findings:
    """Each topic must be readable by the policy. What is decided is judged over all of them."""
    samples: dict[str, tuple[Records, Decided]] = {}

    def check_layout(name: str) -> Findings:
        records = recent_records(cluster, name, policy)
        if records is None:
            yield Finding(Level.SKIPPED, f"{name} cannot be read")
        elif not records.values:
            remedy = "point the model at it, or try `taxoroute send outputs FILE`"
            yield Finding(Level.WARNING, f"{name} is empty", remedy)
        else:
            decided = decide_outputs(policy, records)
            samples[name] = records, decided
            yield from report_rejects(decided.rejects, len(records.values))
            if advice := layout_advice(policy, records):
                yield from_problem(Level.WARNING, advice)
            yield from report_intake(records, decided.rejects, decided.skipped, "input", policy)

    yield from by_topic(cluster.settings.outputs_topics, check_layout)
    if not samples:
        return
    (records, decided), *others = samples.values()
    if others:
        records = sum((more for more, _ in others), records)
        decided = decide_outputs(policy, records)
        yield from _check_copies({name: own for name, (_, own) in samples.items()})
    if decided.ids:
        yield from _check_decisions(decided, policy)
        yield from _check_ids(records, decided, policy)
        yield from _check_overrides(records, decided, policy)
    # Not for the policy in force: older outputs may have been routed under the one before.
    if is_candidate and may_leave_unrouted(policy):
        yield from _check_unrouted(cluster, policy, records)


def recent_records(cluster: Cluster, name: str, policy: Policy | None = None) -> Records | None:
    """The end of each partition, or None for a topic that is missing or forbidden."""
    topic = cluster.topic(name)
    if not topic.readable:
        return None
    kept, size = deque[Message](), 0
    for batch in read_topic(
        cluster, name, last=math.ceil(_SAMPLE / topic.partitions), policy=policy
    ):
        kept += batch
        size += sum(map(len, batch))
        while size > _SAMPLE_BYTES and len(kept) > 1:
            size -= len(kept.popleft())
    return as_records(kept, cluster.decoder)


def report_intake(
    records: Records, rejects: list[Reject], skipped: int, section: str, policy: Policy
) -> Findings:
    """What became of the records that were read. `section` is the policy's that lays them out."""
    total = len(records.values)
    if len(rejects) == total:
        return  # The findings on dead letters count them all.
    used = total - len(rejects) - skipped
    text = (
        f"{counted(total, 'record')} read: {used:,} used, {len(rejects):,} rejected, "
        f"{skipped:,} skipped by the policy's `{section}`"
    )
    if skipped <= _MOST_SKIPPED * total:
        yield Finding(Level.OK, text)
    elif 2 * sum(not value for value in records.values) > skipped:
        remedy = "they are tombstones or empty: check that this is the right topic, and its sender"
        yield Finding(Level.PROBLEM, text, remedy)
    else:
        preset = getattr(policy.spec, section).preset
        sent = "row changes are captured" if section == "labels" else "responses are logged"
        yield Finding(Level.PROBLEM, text, f"check `{section}.preset: {preset}`, and that {sent}")


def report_rejects(rejects: list[Reject], total: int) -> Findings:
    """One finding for each reason, with the newest example's remedy."""
    level = Level.PROBLEM if len(rejects) > _MOST_REJECTED * total else Level.WARNING
    examples = {reject.reason: reject.detail for reject in rejects}
    for reason, count in Counter(reject.reason for reject in rejects).most_common():
        text = f"dead letters under this policy: {count:,} of {total:,}, as {reason}"
        yield Finding(level, text, examples[reason])


def suggest(unknown: Iterable[str], policy: Policy) -> str:
    """The unknown classes, each with the node that it resembles."""
    names = list(unknown)
    described = [reprlib.repr(name) for name in names]
    for index, name in enumerate(names[:_SUGGESTIONS]):
        for near in difflib.get_close_matches(name, policy.names.exact, n=1, cutoff=0.75):
            described[index] += f" (near {near!r})"
    return listed(described)


def _check_unrouted(cluster: Cluster, policy: Policy, sample: Records) -> Findings:
    if found := search_unrouted(cluster, policy, sample).unrouted:
        models = listed(found.models)
        text = (
            f"{found.ids:,} of {counted(found.ids_read, 'recent id')} would be routed by no model, "
            f"being answered only by {models} in shadow "
            f"(the newest is {reprlib.repr(found.newest_id)}, at {moment(found.newest_at)})"
        )
        remedy = (
            f"first send all traffic to a live model, or give {models} `max_depth: 0` in place of "
            "`shadow: true`, which sends those tickets to triage"
        )
        if found.canary:
            remedy = f"under `share`, have both {found.canary} and the old model answer every id"
        yield Finding(Level.WARNING, text, remedy)


def _check_overrides(records: Records, decided: Decided, policy: Policy) -> Findings:
    yield from (from_problem(Level.WARNING, each) for each in hidden_hazards(policy))
    is_ticket = ~shadow_answers(policy, decided.models, decided.ids)
    if decided.matches is None or not is_ticket.any():
        return
    names = list(compress(policy.judge.overrides, decided.matches[is_ticket].sum(axis=0) == 0))
    for each in mismatches(policy, names[:_MOST_MISMATCHES], records):
        text = f"override {each.name!r} matches none of these outputs. {' '.join(each.sentences)}"
        yield Finding(Level.WARNING, text, "unless its tickets are rare, mend its `when`")
    if others := names[_MOST_MISMATCHES:]:
        yield Finding(Level.WARNING, f"nor do these overrides match any: {quoted(others)}")


def _check_copies(decided: dict[str, Decided]) -> Findings:
    answers = {name: set(zip(own.ids, own.models, strict=True)) for name, own in decided.items()}
    for one, other in combinations(answers, 2):
        if both := answers[one] & answers[other]:
            text = (
                f"{one} and {other} share {counted(len(both), 'id')} of one model, such as "
                f"{reprlib.repr(min(both)[0])}: both outputs are decided, as one ticket's"
            )
            remedy = "make ids unique over all topics, or tell the models apart with `input.model`"
            yield Finding(Level.WARNING, text, remedy)


def _check_decisions(decided: Decided, policy: Policy) -> Findings:
    count, routed = len(decided.ids), (decided.place != ROOT).mean()
    text = f"{counted(count, 'output')} decided, {percent(routed)} of them below the root"
    unplaced = sum(decided.unplaced_mass.values())
    if 1 - routed > _MOST_TRIAGE:
        remedy = "check `input.kind` and `thresholds`; `taxoroute tune` chooses them from labels"
        if 2 * unplaced > count:
            remedy = "add the unknown classes below to the taxonomy, or to `aliases`"
        elif all(policy.model(name).max_depth == 0 for name in set(decided.models)):
            remedy = "raise or remove `max_depth: 0`, once the model is trusted"
        yield Finding(Level.WARNING, f"nearly all goes to triage: {text}", remedy)
    else:
        yield Finding(Level.OK, text)
    if decided.shadow.all() and not policy.shadow:
        text = "all are from shadow models, so none is routed"
        mend = "remove `share`" if policy.judge.canary else "take `shadow: true` off one of them"
        yield Finding(Level.WARNING, text, f"under `models`, {mend}")
    if decided.unknown_classes:
        classes = dict.fromkeys(name for (_, name), _ in decided.unknown_classes.most_common())
        text = f"classes that the taxonomy lacks: {suggest(classes, policy)}"
        if unplaced:
            text += f". They take {percent(unplaced / count)} of the probability"
        level = Level.PROBLEM if unplaced > _MOST_UNPLACED * count else Level.WARNING
        yield Finding(level, text, "add them to the taxonomy, or to `aliases`")
    if undeclared := sorted(set(decided.models) - policy.models.keys()):
        text = f"undeclared models are routed uncalibrated: {listed(map(reprlib.repr, undeclared))}"
        yield Finding(Level.WARNING, text, "declare each under `models`")


def _check_ids(records: Records, decided: Decided, policy: Policy) -> Findings:
    count, distinct = len(decided.ids), len(set(zip(decided.ids, decided.models, strict=True)))
    if shared := shared_keys(policy, records):
        yield from_problem(Level.PROBLEM, shared)
    elif 2 * distinct < count:
        text = f"{count:,} outputs share {counted(distinct, 'id')}: each id is taken for one ticket"
        yield Finding(Level.WARNING, text, "point `input.id` at a field that is unique")
