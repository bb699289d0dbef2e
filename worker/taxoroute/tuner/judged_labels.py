"""One model's labels, as what they say of every threshold under one calibration."""

from collections import Counter

from msgspec.structs import replace

from taxoroute.ledger.join import HeldLabel
from taxoroute.tuner.audit_judge import AuditJudge, Choices
from taxoroute.tuner.store import AuditedDecision
from taxoroute.tuning.holding.controller import labels_remembered
from taxoroute.tuning.holding.evidence import Labelled, Spans
from taxoroute.tuning.label_ranks import UntrustedSources

_LONGEST_NAME = 80


class JudgedLabels:
    def __init__(self, judge: AuditJudge) -> None:
        self.capacity = labels_remembered(judge.thresholds.groups)
        """For each rank."""
        self.untrusted = UntrustedSources()
        self._judge, self._today = judge, judge.thresholds.policy
        self._spans = Spans.none()
        self._arrived: list[Labelled] = []
        self._unknown_names: dict[int, str] = {}
        """By key, the labels that name no class."""

    def add(
        self, id_: str, decision: AuditedDecision, label: HeldLabel, anew: Choices | None = None
    ) -> None:
        """`anew` stands in for the choices that the router made."""
        label = self._judge.ranked(label)
        labelled = self._judge.labelled(id_, decision, label, anew)
        self._unknown_names.pop(labelled.key, None)
        if label.name is not None and any(choice.unknown for choice in labelled.choices or ()):
            if self._today.judge.truth(label.name) is None:
                self._unknown_names[labelled.key] = label.name[:_LONGEST_NAME]
            else:  # A node or an alias was added since, which must mend the earlier labels too.
                label = replace(label, policy=self._today.id)
                labelled = self._judge.labelled(id_, decision, label, anew)
        self.untrusted.add(label.rank, label.source)
        self._arrived.append(labelled)
        if len(self._arrived) >= self.capacity:
            self._absorb()

    @property
    def spans(self) -> Spans:
        self._absorb()
        return self._spans

    def unknown_among(self, spans: Spans) -> Counter[str]:
        names = map(self._unknown_names.get, spans.key[spans.labels].tolist())
        return Counter(name for name in names if name is not None)

    def _absorb(self) -> None:
        if self._arrived:
            descend = self._today.spec.rule == "descend"
            self._spans = self._spans.updated(self._arrived, descend=descend, most=self.capacity)
            kept = set(self._spans.key[self._spans.unknown].tolist())
            self._unknown_names = {k: name for k, name in self._unknown_names.items() if k in kept}
            self._arrived = []
