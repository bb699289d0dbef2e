"""A complaint names an id, and not which of its messages went wrong."""

from collections import defaultdict

from taxoroute.evaluation import Truth, judge
from taxoroute.evaluation.outcomes import WRONG
from taxoroute.ledger.join import Decision, HeldLabel, JoinState
from taxoroute.policy.history import History

_AT_ITS_CLASS, _ELSEWHERE, _OFF_ITS_PATH = range(3)


def complained_of(state: JoinState, history: History) -> list[Decision]:
    """Of each model's decisions, those that are furthest from the class that the complaint names.

    Stored counts are taken out by this answer, so it must stay as it is.
    """
    complaint = state.complaint
    if complaint is None or complaint.name is None:
        return []
    by_model: defaultdict[str, list[Decision]] = defaultdict(list)
    for each in _charged(state.decisions, complaint):
        by_model[each.model].append(each)
    found: list[Decision] = []
    for own in by_model.values():
        distances = [_distance(each, complaint, history) for each in own] if own[1:] else [0]
        furthest = max(distances)
        found += (each for each, far in zip(own, distances, strict=True) if far == furthest)
    return found


def _charged(decisions: tuple[Decision, ...], complaint: HeldLabel) -> tuple[Decision, ...]:
    """A move that delivers an unrouted ticket finds no fault with its shadow answers."""
    delivered = tuple(each for each in decisions if not each.is_shadow)
    is_rescue = complaint.is_move and all(each.at > complaint.at for each in delivered)
    return delivered if is_rescue else decisions


def _distance(decision: Decision, complaint: HeldLabel, history: History) -> int:
    deciding, place = history.judge(decision.policy), decision.place
    truth = deciding.truth(complaint.name or "", history.judge(complaint.policy))
    if truth is None or place >= deciding.tree.size:
        return _ELSEWHERE
    if judge(deciding.tree, place, truth).outcome in WRONG:
        return _OFF_ITS_PATH
    return _AT_ITS_CLASS if truth == Truth(deciding.tree.node[place]) else _ELSEWHERE
