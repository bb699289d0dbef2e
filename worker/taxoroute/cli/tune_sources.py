"""Where commands read their policy and recorded traffic, and where `tune` writes."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import cast

from taxoroute.cli.publishing import accepted_risks, carry_out
from taxoroute.cli.tune_flags import DEFAULT_PERIOD, PERIOD_IS_FOR_TOPICS
from taxoroute.cli.views.file_notes import file_source
from taxoroute.cli.views.intake import warn
from taxoroute.errors import TaxorouteError
from taxoroute.files import TableChoices
from taxoroute.kafka.config_topic import ConfigTopic
from taxoroute.policy import Policy, load_document, load_policy
from taxoroute.policy.file_updates import update_policy_file
from taxoroute.prose import counted, percent, span
from taxoroute.publishing.plan import plan
from taxoroute.router.outage import recent_outputs
from taxoroute.settings import Settings
from taxoroute.traffic import RecordedBatch, Traffic
from taxoroute.traffic.progress import Progress, unwatched
from taxoroute.traffic.topics import Period, foreseen_outage, period_traffic
from taxoroute.tuning import Tuning

_LARGE_COVERAGE_DROP = 0.1


@dataclass(frozen=True)
class _SettledOutputs:
    """Says so when `--settle` leaves out most of the outputs."""

    period: Period
    settle: timedelta

    @property
    def name(self) -> str:
        return self.period.name

    def batches(self, policy: Policy) -> Iterator[RecordedBatch]:
        yield from self.period.batches(policy)
        within, later = self.period.seen["within"], self.period.seen["later"]
        if later <= within:
            return
        text = (
            f"--settle leaves out the outputs of the last {span(self.settle.total_seconds())}, "
            f"which are {later:,} of the {counted(within + later, 'output')} in {self.name}. "
            "If their labels have come, repeat with a shorter one, such as --settle 0"
        )
        if not within:
            raise TaxorouteError(text)
        warn(f"{text}.")


class LiveTopics:
    """The outputs from `since` ago to `settle` ago, and every label that may be theirs."""

    def __init__(
        self,
        settings: Settings,
        policy: Policy | None,
        since: timedelta,
        settle: timedelta,
        progress: Progress = unwatched,
    ) -> None:
        self._config = ConfigTopic(
            settings
        )  # Read once, so that the plan is against what was tuned.
        if policy is None and self._config.history.ruling is None:
            raise TaxorouteError(
                f"{settings.config_topic} holds no policy to tune or try. "
                "Publish one, or give --policy"
            )
        self.policy = policy or self._config.in_force()
        self.traffic = period_traffic(self._config.cluster, _ago(since), _ago(settle), progress)
        if settle:
            outputs = cast(Period, self.traffic.outputs)
            self.traffic = self.traffic._replace(outputs=_SettledOutputs(outputs, settle))

    def outage(self) -> str | None:
        """Says so if the policy does not route the newest outputs, or would not."""
        cluster, history = self._config.cluster, self._config.history
        if history.ruling and history.ruling.policy_id == self.policy.id:
            return recent_outputs(cluster).caveat
        return foreseen_outage(cluster, self.policy)

    def publish(
        self, tuning: Tuning, *, allow_coverage_drop: bool, allow_unrouted: bool = False
    ) -> None:
        before, after = tuning.before.report["coverage"], tuning.after.report["coverage"]
        if before - after > _LARGE_COVERAGE_DROP and not allow_coverage_drop:
            raise TaxorouteError(
                f"not published: coverage would fall from {percent(before)} to {percent(after)}, "
                "and the rest would go to triage. "
                "If it can take that, repeat with --allow-coverage-drop"
            )
        accepted = accepted_risks(unrouted=allow_unrouted)
        planned = plan(self._config, tuning.policy, accepted=accepted)
        carry_out(planned, note=f"tune: {tuning.note}", if_overtaken="Run tune again")


def recorded_traffic(
    settings: Settings,
    file: Path | None,
    labels: Path | None,
    policy: Path | None,
    period: tuple[timedelta, timedelta],
    table: TableChoices,
    *,
    enveloped: bool,
) -> tuple[Policy, Traffic, LiveTopics | None]:
    """From the files, if they are given, and else from the topics."""
    given = load_policy(policy) if policy else None
    if not (given and file and labels):
        live = LiveTopics(settings, given, *period)
        return live.policy, live.traffic, live
    if period != DEFAULT_PERIOD:
        warn(PERIOD_IS_FOR_TOPICS)
    outputs = file_source(file, "outputs", table, enveloped=enveloped)
    return given, Traffic(outputs, file_source(labels, "labels", table, enveloped=enveloped)), None


def write_policy(policy: Policy, path: Path, like: Path | None) -> None:
    """Keep the comments and layout of the file that the policy came from, if there is one."""
    if like and like.is_file() and like.suffix == path.suffix:
        update_policy_file(path, load_document(like), policy.document, like)
    else:
        update_policy_file(path, {}, policy.document)


def _ago(age: timedelta) -> int:
    """In milliseconds since the epoch, and never before it."""
    return max(round((time.time() - age.total_seconds()) * 1000), 1)
