"""Which series the router and the scorer show at zero. Their speed is in the benchmark."""

from types import SimpleNamespace

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.windows import DAY, HOUR
from taxoroute.policy import Policy
from taxoroute.router.metrics import PendingCounts, RouterMetrics
from taxoroute.scorer.gauges import ScoringCollector, ScoringSnapshot
from taxoroute.settings import Settings
from taxoroute.web.losses import losses
from tests.support.messages import label, scored
from tests.support.waiting import wait_until_equal
from tests.support.wide_desk import WideDesk
from tests.support.worker import Metrics

BY_DEPARTMENT = ("decisions_total", "reassignments_total", "decided", "scored", "complaints")


def flat(departments, name="D"):
    """With triage, it implies one series of decisions more than it has departments."""
    edges = {"IT": [f"{name}{number}" for number in range(departments)]}
    return Policy({"taxonomy": {"root": "IT", "edges": edges}, "thresholds": 0.6})


SMALL, LARGE = flat(399), flat(400)


class Port:
    """A router's and a scorer's series in one registry."""

    def __init__(self, scoring):
        self.registry = CollectorRegistry()
        self.router = RouterMetrics(self.registry, Settings())
        self.registry.register(
            ScoringCollector(
                lambda: ScoringSnapshot({}, TotalsSummary(scoring.totals()), self.policy)
            )
        )

    def adopt(self, policy):
        self.policy = policy
        self.router.adopt(policy)

    def route(self, department):
        place = self.policy.names.find(department)
        pending = PendingCounts(places={"default": [np.array([place])]})
        pending.moved_to[place] += 1
        self.router.committed(pending)

    def scrape(self):
        return Metrics(sample for family in self.registry.collect() for sample in family.samples)

    def shown(self, name, by="department", **labels):
        return {each.labels[by]: each.value for each in self.scrape().named(name, **labels)}


@pytest.fixture
def port(scoring):
    return Port(scoring)


@pytest.mark.parametrize("name", BY_DEPARTMENT)
def test_up_to_400_series_of_decisions_all_start_at_zero_and_beyond_that_none(port, name):
    port.adopt(SMALL)
    assert list(port.shown(name).values()) == [0] * 400
    port.adopt(LARGE)
    assert port.shown(name) == {}
    port.adopt(SMALL)
    assert list(port.shown(name).values()) == [0] * 400


def test_what_an_alert_takes_the_rate_of_starts_at_zero_under_any_policy(port):
    port.adopt(LARGE)
    assert port.shown("unknown_classes_total", "model") == {"default": 0}
    assert port.shown("unplaced_probability_total", "model") == {"default": 0}


@pytest.mark.parametrize("name", ["decisions_total", "reassignments_total"])
def test_earlier_policies_keep_their_counts_and_their_zeros_do_not_pile_up(port, name):
    port.adopt(flat(150, "A"))
    port.route("A7")
    port.adopt(flat(150, "B"))
    assert len(port.shown(name)) == 301
    port.adopt(flat(150, "C"))
    assert set(port.shown(name)) == {"(triage)", "A7", *(f"C{n}" for n in range(150))}
    port.adopt(LARGE)
    port.route("D1")
    assert port.shown(name) == {"A7": 1, "D1": 1}


def test_the_status_lists_every_department_and_depth_under_any_policy(port):
    port.adopt(LARGE)
    port.route("D1")
    totals = port.router.totals()
    assert (totals["decisions"], totals["by_depth"]) == (1, {"0": 0, "1": 1})
    assert sorted(totals["by_department"].values()) == [0] * 400 + [1]


def test_a_gauge_that_falls_back_to_zero_stays_while_the_policy_implies_it(port, scoring):
    port.adopt(LARGE)
    assert not port.scrape().named("accuracy_denominator")
    scoring.send(scored("a", D1=1), policy=LARGE)
    scoring.send(label("a", "D2"), label("a", "D2", source="complaint"), policy=LARGE)
    assert port.shown("scored", "outcome", window="all") == {"wrong_department": 1}
    assert port.shown("accuracy_numerator", "window") == {"1h": 0, "24h": 0, "all": 0}

    scoring.send(label("a", "D1"), policy=LARGE)
    assert port.shown("scored", "outcome", window="all") == {"wrong_department": 0, "correct": 1}
    scoring.wait(2 * HOUR)
    assert port.shown("decided", "window") == {"1h": 0, "24h": 1, "all": 1}

    scoring.wait(31 * DAY)
    assert scoring.totals() == []
    for name in ("decided", "scored", "complaints"):
        assert port.shown(name, window="all") == {"D1": 0}
    assert port.shown("accuracy_denominator", window="all", by="model") == {"default": 0}

    port.adopt(flat(400, "E"))
    assert port.shown("decided") == port.shown("scored") == port.shown("complaints") == {}


def test_a_removed_department_is_shown_until_its_decisions_expire(port, scoring):
    scoring.send(scored("a", D1=1), policy=LARGE)
    port.adopt(flat(400, "E"))
    assert port.shown("decided", window="all") == {"D1": 1}
    scoring.wait(31 * DAY)
    assert port.shown("decided") == {}


def test_the_status_does_not_scrape_the_scorers_process():
    class Elsewhere:
        def describe(self):
            return [SimpleNamespace(name="taxoroute_ledger_gaps", type="counter")]

        def collect(self):
            pytest.fail("the scorer was scraped")

    registry = CollectorRegistry()
    registry.register(Elsewhere())
    assert losses(registry, {"ledger_gaps": 2})["ledger_gaps"] == 2


def test_200_departments_and_20_models_stay_under_a_megabyte_with_every_outcome(system):
    desk = WideDesk()
    system.install(desk.policy, partitions=1)
    worker = system.start_worker(processes=2)

    def size():
        code, text = worker.get("/metrics")
        assert code == 200
        return len(text.encode())

    assert size() < 100_000

    outputs, labels, complaints = desk.traffic()
    system.produce("model-outputs", outputs)
    system.produce("labels", [*complaints, *labels])
    counts = {"decisions_total": len(outputs), "scored": 3 * len(labels)}
    counts["complaints"] = 3 * len(complaints)

    def counted():
        metrics = worker.metrics()
        return {name: metrics.sum(name) for name in counts}

    wait_until_equal(counted, counts, interval=0.5)
    assert size() < 1_000_000
    metrics = worker.metrics()
    assert all(each.value for name in BY_DEPARTMENT for each in metrics.named(name))
    # Each department has three outcomes as a whole and four at its leaves, and each model triage.
    assert len(metrics.named("scored", window="1h")) == 200 * (3 + 4) + 20
    assert worker.status()["stages"]["router"]["decisions"] == len(outputs)
    assert "Department 000" in worker.get("/?model=model-00")[1]
