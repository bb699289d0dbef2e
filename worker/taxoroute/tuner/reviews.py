"""What the tuner found for one model, as data and in plain words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from taxoroute.evaluation import Ratio
from taxoroute.evaluation.departments import wilson_interval
from taxoroute.hierarchy.thresholds import as_written, threshold_text
from taxoroute.messages import Rank
from taxoroute.policy import DEFAULT_MODEL
from taxoroute.policy.budgets import ALL, REST, BudgetGroup
from taxoroute.policy.override_spec import override_of
from taxoroute.prose import counted, listed, percent, quoted, stated_percent
from taxoroute.tuner.cautions import Caution
from taxoroute.tuner.learning_review import LearningReview, NewCalibration
from taxoroute.tuning.holding.brake import Alarm
from taxoroute.tuning.holding.controller import LEAST_LABELS, Advice, MoveReason
from taxoroute.tuning.label_ranks import UntrustedSources

_MOST_GROUPS_NAMED, _MOST_LABELS_NAMED = 6, 3
_SAME_FIGURE = 0.003


_CAUTIONS = {
    Caution.NO_AUDIT: "The policy has no `audit_rate`, so there are no labels to go by.",
    Caution.FEW_LABELS: f"It waits until it has {LEAST_LABELS} new labels of audited outputs.",
    Caution.EARLY: "It loosens nothing until the slower labels have had time to arrive.",
    Caution.STALE: "The labels are old, so it loosens nothing.",
    Caution.LABELS_STOPPED: "Labels have stopped, so the budget is not being held.",
    Caution.TRIAGE_UNLABELLED: "Audited triage seldom gets a fair label, so it loosens nothing.",
    Caution.SAW_ROUTE: f"It loosens nothing until it has {LEAST_LABELS} new, fair labels.",
}


@dataclass(frozen=True)
class ModelReview:
    series: str
    groups: list[BudgetGroup]
    thresholds: list[float]
    wanted: list[float]
    advice: list[Advice]
    """These four go together. The brake may want more than the labels advise."""
    alarm: Alarm | None
    caution: Caution | None
    has_traffic: bool
    """False for a model that has sent nothing, which is not worth a word. One model always is."""
    labels: int
    rank: Rank
    """The worst among them."""
    untrusted: UntrustedSources
    unknown_labels: Counter[str]
    """Those that name no class of today's tree, by name."""
    shallow_labels: int
    """They name a node above the model's best guess, and cannot say whether that is right."""
    label_age: int | None
    """Of the newest, in the ledger's unit of time."""
    recovered_since: int | None
    """When it last raised a threshold, if the decisions since have kept every budget."""
    coverage: tuple[float, float]
    """Among the labelled outputs, under the thresholds in force and under those wanted."""
    min_coverage: float | None
    unheld_overrides: list[str]
    """Those with thresholds and no budget, whose tickets count in a model's but cannot be moved."""
    may_recalibrate: bool
    """Whether its labels would let new thresholds go out with a new calibration."""
    drifted_at: int | None
    """When the error changed among its labels, or else when it last had to tighten."""
    trust: float
    labels_saved: int
    """How far triage answers count as evidence, and how many audit labels they are worth."""
    learning: LearningReview | None = None
    new_calibration: NewCalibration | None = None
    """Its own thresholds go out with it, in place of those wanted."""

    @property
    def moves(self) -> bool:
        return self.wanted != self.thresholds or self.new_calibration is not None

    @property
    def unreachable(self) -> bool:
        return any(each.unreachable for each in self.advice)

    def note(self) -> str:
        """What is to move, and the evidence."""
        if self.new_calibration:
            return self._about_model(" ".join(self._recalibration(self.new_calibration)))
        rows = zip(self.groups, self.thresholds, self.wanted, self.advice, strict=True)
        moves = [self._move(*row) for row in rows if row[1] != row[2]]
        sentences = [_shift(self.alarm)] if self.alarm else []
        sentences += moves[:_MOST_GROUPS_NAMED]
        if more := moves[_MOST_GROUPS_NAMED:]:
            sentences.append(f"Moved {counted(len(more), 'other department')}.")
        if not self.alarm:
            before, after = self.coverage
            sentences.append(f"Coverage goes from about {percent(before)} to {percent(after)}.")
        return self._about_model(" ".join([*sentences, *self._limit(), *self._unknown()]))

    def summary(self) -> str:
        """How things stand."""
        return self._about_model(" ".join(self._standing()))

    def to_data(self) -> dict[str, Any]:
        """With times taken to be milliseconds."""
        groups = zip(self.groups, self.thresholds, self.advice, strict=True)
        return {
            "summary": self.summary(),
            "caution": self.caution,
            "unreachable": self.unreachable,
            "labels": self.labels,
            "label_rank": int(self.rank),
            "label_age_seconds": None if self.label_age is None else self.label_age / 1000,
            "recovered_since": self.recovered_since and self.recovered_since / 1000,
            **({"learning": self.learning.to_data()} if self.learning else {}),
            "groups": [
                {
                    "department": group.name,
                    "max_error": group.max_error,
                    "threshold": as_written(threshold),
                    "error": advice.error,
                    "interval": wilson_interval(
                        Ratio((advice.error or 0) * advice.size, advice.size)
                    ),
                    "labels": advice.judged,
                    "leans": advice.leans,
                }
                for group, threshold, advice in groups
            ],
        }

    def _about_model(self, text: str) -> str:
        if name := override_of(self.series):
            return f"Override {name}: {text}"
        return text if self.series == DEFAULT_MODEL else f"Model {self.series}: {text}"

    def _move(self, group: BudgetGroup, old: float, new: float, advice: Advice) -> str:
        verb, whose = "Raised" if new > old else "Lowered", _whose(group)
        move = f"{verb} the threshold{whose} from {threshold_text(old)} to {threshold_text(new)}"
        if new != advice.threshold:
            return f"{move}, until labels say more."
        if advice.reason == MoveReason.UNDER_MIN_COVERAGE:
            return f"{move}, to route at least {stated_percent(self.min_coverage or 0)}."
        if advice.error is None:
            return f"{move}: {counted(self.labels, 'audit label')} show that it holds the budget."
        return f"{move}: {_evidence(group, old, advice, several=bool(self.groups[1:]))}."

    def _recalibration(self, new: NewCalibration) -> Iterator[str]:
        yield new.news
        own = new.advice[self.series]
        yield from self._worst("Out of fold,", [each.threshold for each in own], own)
        if overrides := [name for name in map(override_of, new.advice) if name]:
            yield f"It chose the thresholds of {quoted(overrides)} anew."
        before, after = percent(1 - self.coverage[0]), percent(new.learned.triage)
        yield f"Triage goes from about {before} to {after}."
        yield from self._unknown()

    def _worst(self, lead: str, thresholds: list[float], advice: list[Advice]) -> Iterator[str]:
        """Nothing if no labelled output is routed."""
        every = zip(self.groups, thresholds, advice, strict=True)
        if rows := [row for row in every if row[2].judged]:
            group, threshold, worst = max(rows, key=lambda r: (r[2].error or 0) - r[0].max_error)
            name = "the other departments" if group.name == REST else group.name
            where = f"It stands worst in {name}:" if self.groups[1:] else lead
            yield f"{where} {_evidence(group, threshold, worst, several=bool(self.groups[1:]))}."

    def _standing(self) -> Iterator[str]:
        if self.labels >= LEAST_LABELS:
            yield from self._worst("Of late,", self.thresholds, self.advice)
            if not (self.unreachable or any(each.judged for each in self.advice)):
                yield f"Nothing is routed of the last {counted(self.labels, 'labelled output')}."
            if leaning := [
                g.name for g, a in zip(self.groups, self.advice, strict=True) if a.leans
            ]:
                yield f"With few labels of their own, these lean on the pooled: {listed(leaning)}."
                yield "That can tighten them, and only their own labels can loosen them."
        yield from self._limit()
        yield from self._unknown()
        if self.shallow_labels > self.labels / 2:
            yield (
                f"{counted(self.shallow_labels, 'label')} of {self.labels:,} are too shallow to "
                "judge a leaf, which overstates the error. If labels name only departments, give "
                "the budget `error: department`."
            )
        if not self.rank.is_fair:
            yield f"The real error may be higher, as {self.untrusted.fault}."
        if self.caution == Caution.LABELS_STOPPED and not self.rank.is_fair:
            yield "Fair labels are overdue, so it loosens nothing and the budget is not being held."
        elif self.caution:
            yield _CAUTIONS[self.caution]
        if not self.rank.is_fair:
            yield f"To mend that, {self.untrusted.remedy}."
        if self.unheld_overrides and not override_of(self.series):
            yield (
                f"It does not hold the tickets of {quoted(self.unheld_overrides)}, which have "
                "thresholds of their own and no budget, and can still break this one."
            )
        if self.learning:
            yield from self.learning.sentences()

    def _unknown(self) -> Iterator[str]:
        if count := self.unknown_labels.total():
            names = quoted((n for n, _ in self.unknown_labels.most_common()), _MOST_LABELS_NAMED)
            yield (
                f"Labels that fit no class count as mistakes, and are {count:,} of "
                f"{self.labels:,}: {names}. Give each a new node or an alias, or list it under "
                "`out_of_scope`."
            )

    def _limit(self) -> Iterator[str]:
        failing = [g for g, a in zip(self.groups, self.advice, strict=True) if a.unreachable]
        where = f" of {listed(each.name for each in failing)}" if self.groups[1:] else ""
        if failing and self.min_coverage:
            least = stated_percent(self.min_coverage)
            yield f"The budget{where} cannot be held while at least {least} is routed."
        elif failing:
            yield f"No threshold holds the budget{where}, so those tickets all go to triage."


def _whose(group: BudgetGroup) -> str:
    return {ALL: "", REST: " of the other departments"}.get(group.name, f" of {group.name}")


def _evidence(group: BudgetGroup, threshold: float, advice: Advice, *, several: bool) -> str:
    budget = f"against a budget of {stated_percent(group.max_error)}"
    routed = counted(advice.judged, "audited output")
    own = f"a threshold of {threshold_text(threshold)} routes {routed}"
    own += f", {advice.wrong:,} of them wrongly"
    plain = Ratio(advice.wrong, advice.judged).value
    if advice.leans or plain is None or abs(plain - (advice.error or 0)) > _SAME_FIGURE:
        others = "the pooled labels" if several else "the triage answers"
        return f"{own}. With {others}, that suggests {percent(advice.error)}, {budget}"
    return f"{own} ({percent(plain)}), {budget}"


def _shift(alarm: Alarm) -> str:
    return (
        f"The scores shifted: {percent(alarm.recent_share)} of the last {alarm.outputs:,} "
        f"outputs had no department above {alarm.below:g}, "
        f"against {percent(alarm.usual_share)} before."
    )
