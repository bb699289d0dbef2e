"""`tune --from-kafka`, on the real broker."""

import json
import re
import time
from datetime import timedelta
from itertools import compress

import pytest

from taxoroute.cli.tune_sources import LiveTopics
from taxoroute.errors import TaxorouteError
from taxoroute.policy import load_policy
from taxoroute.settings import Settings
from taxoroute.tuning import Goal, tune
from tests.tuning.simulated import DOCUMENT, POLICY, Traffic

TUNE = "tune", "--from-kafka", "--max-error", 0.05


def hours_ago(hours):
    return round((time.time() - hours * 3600) * 1000)


def send(system, traffic, count, seed, **record):
    outputs, labels = traffic.messages(count, seed)
    system.produce("model-outputs", outputs, **record)
    system.produce("labels", labels, **record)


def test_after_drift_a_published_tuning_brings_the_error_back_without_a_restart(system):
    steady, drifted = Traffic(power=1), Traffic(power=4, clarity=3)
    system.install(tune(POLICY, steady.sample(3000), Goal(0.05)).policy.document)
    worker = system.start_worker()
    seen = [0, 0, 0]

    def error_of(traffic, seed, **record):
        """The routed error that /metrics shows for this traffic alone."""
        send(system, traffic, 3000, seed, **record)
        system.wait_for(lambda: worker.metrics().sum("scored", window="all") == seen[2] + 3000)
        metrics = worker.metrics()
        now = [
            metrics.sum(f"routed_error_{part}", window="all")
            for part in ("numerator", "denominator")
        ]
        error = (now[0] - seen[0]) / (now[1] - seen[1])
        seen[:] = *now, seen[2] + 3000
        return error

    assert error_of(steady, seed=1, timestamp=hours_ago(24 * 10)) < 0.05
    budget = worker.metrics().sum("error_budget_ratio", model="default")
    assert error_of(drifted, seed=2, timestamp=hours_ago(48)) > 2 * budget == 0.1

    refused = system.cli(*TUNE, "--publish", "-o", "tuned.json", status=1)
    assert "--allow-coverage-drop" in refused.stderr
    assert len(system.read("config")) == 1

    system.cli(*TUNE, "--since", "7d", "--publish", "--allow-coverage-drop")
    tuned = load_policy(system.folder / "tuned.json")
    system.wait_for(lambda: worker.metrics().sum("policy_info", policy=tuned.id))
    assert 0.02 < error_of(drifted, seed=3) < budget
    assert worker.running


def test_only_settled_outputs_in_the_period_count_with_their_newest_labels(system):
    system.install(DOCUMENT, partitions=3)
    traffic = Traffic()
    send(system, traffic, 300, seed=1, timestamp=hours_ago(50))
    send(system, traffic, 200, seed=2, timestamp=hours_ago(1))
    outputs, labels = traffic.messages(1000, seed=3)
    system.produce("model-outputs", [*outputs, b"not JSON"], timestamp=hours_ago(10))
    system.produce("labels", labels, partition=2)
    # Written later, but stamped earlier: even before their outputs.
    withdrawn = [label | {"label": None} for label in labels]
    system.produce("labels", withdrawn, partition=0, timestamp=hours_ago(11))

    result = system.cli(*TUNE, "--since", "2d", "--settle", "2h", "-o", "live.json")
    assert "300 to fit, and 700 to certify" in result.stdout
    assert len(system.read("config")) == 1

    for name, messages in (("outputs", outputs), ("labels", labels)):
        (system.folder / name).write_text("\n".join(map(json.dumps, messages)))
    files = "outputs", "--labels", "labels", "--policy", system.policy_file(DOCUMENT)
    system.cli("tune", *files, "--max-error", 0.05, "-o", "files.json")
    assert len({load_policy(system.folder / f"{n}.json").id for n in ("live", "files")}) == 1


def test_todays_outputs_are_said_to_be_left_out_by_settle(system):
    system.install(DOCUMENT | {"audit_rate": 1, "budget": {"max_error": 0.05}}, partitions=1)
    send(system, Traffic(), 1000, seed=1, timestamp=hours_ago(1))
    for command in (
        TUNE,
        ("backtest", "--from-kafka"),
        ("evaluate", "--from-kafka", "--settle=1d"),
    ):
        said = system.cli(*command, status=1).stderr
        assert "--settle leaves out the outputs of the last 1 day" in said
        assert "Check its name" not in said
    assert "Certified" in system.cli(*TUNE, "--settle", "0").stdout

    send(system, Traffic(), 30, seed=2, timestamp=hours_ago(30))
    assert "1,000 of the 1,030 outputs" in system.cli(*TUNE, status=1).stderr


def test_a_policy_published_while_tuning_is_not_undone(system):
    settings, period = Settings(**system.settings), (timedelta(days=1), timedelta(0))
    system.create_topic("config")
    with pytest.raises(TaxorouteError, match="holds no policy to tune"):
        LiveTopics(settings, None, *period)
    system.produce("config", [DOCUMENT])
    live = LiveTopics(settings, None, *period)
    tuning = tune(live.policy, Traffic().sample(1000), Goal(0.05), calibration="none")
    system.produce("config", [DOCUMENT | {"audit_rate": 0.1}])
    with pytest.raises(TaxorouteError, match="changed the policy meanwhile"):
        live.publish(tuning, allow_coverage_drop=True)
    assert len(system.read("config")) == 2


def test_labels_that_leave_out_triage_publish_nothing(system):
    system.install(DOCUMENT, partitions=1)
    outputs, labels = Traffic(power=1).messages(1000)
    sure = [max(one["probabilities"].values()) > 0.8 for one in outputs]
    system.produce("model-outputs", outputs, timestamp=hours_ago(48))
    system.produce("labels", list(compress(labels, sure)))
    refused = system.cli(*TUNE, "--publish", status=1)
    assert "favour easy outputs" in refused.stderr
    assert "not published" in refused.stderr
    assert len(system.read("config")) == 1


def test_a_period_with_an_incident_is_refused_and_the_offered_since_leaves_it_out(system):
    system.install(DOCUMENT, partitions=2)
    calm, broken = Traffic(power=1), Traffic(power=4, clarity=2)
    send(system, calm, 800, seed=1, timestamp=hours_ago(120))
    send(system, broken, 400, seed=2, timestamp=hours_ago(90))
    send(system, calm, 1000, seed=3, timestamp=hours_ago(50))
    tuning = "tune", "--from-kafka", "--max-error", 0.1

    refused = system.cli(*tuning, "--publish", status=1)
    assert "Certified" not in refused.stdout
    assert len(system.read("config")) == 1
    since = re.search(r"the traffic changed.*repeat with --since (\w+)", refused.stderr)[1]

    assert "300 to fit, and 700 to certify" in system.cli(*tuning, "--since", since).stdout
    assert "warning: the traffic changed" in system.cli(*tuning, "--allow-shift").stderr
    unreachable = system.cli("tune", "--from-kafka", "--max-error", 0.0001, status=1)
    assert f"--since {since}" in unreachable.stderr
