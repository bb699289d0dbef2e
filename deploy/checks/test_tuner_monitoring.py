"""A real Prometheus scrapes a tuner that acts, and the tuner's queries and rules run against it."""

import pytest

from deploy.checks.servers import prometheus, run
from deploy.checks.test_monitoring import PANELS, TUNERS_SELECTORS, Above, filled, total
from deploy.grafana.tuner_row import TUNER_ROW
from tests.support.waiting import wait_for, wait_until_equal
from tests.tuner.rehearsal import held, traffic


def test_the_tuners_row_and_alerts_follow_a_real_tuner(system):
    system.settings |= {"tuner_interval": "0.5s"}
    system.install(held(departments={"Hardware": 0.001}))
    # Hardware errs whatever its scores, so no threshold holds its budget.
    outputs, labels = traffic("bad hardware").messages(1500, seed=0)
    workers = [system.start_worker("--role", role) for role in ("router", "scorer")]
    system.produce("model-outputs", outputs)
    system.produce("labels", labels)
    tuner = system.start_worker("--role", "tuner", start=None)

    with prometheus(system.folder, [*workers, tuner]) as server:

        def shown(title):
            [panel] = (each for each in PANELS if each["title"] == title)
            return [total(server, filled(each["expr"])) for each in panel["targets"]]

        def row():
            [model] = tuner.status()["stages"]["tuner"]["models"].values()
            groups = [each for each in model["groups"] if each["error"] is not None]
            [rest] = (each for each in groups if each["department"] == "(rest)")
            errors = sum(each["error"] + sum(each["interval"]) for each in groups)
            return {panel.title: shown(panel.title) for panel in TUNER_ROW} == {
                "Held error against budget": [pytest.approx(errors), pytest.approx(0.051)],
                "Thresholds in force": [pytest.approx(2 + rest["threshold"])],
                "Tuners acting": [1],
                "Audit labels in use": [1500],
                "Age of the newest audit label": [Above(0)],
                "Since the last action": [Above(0)],
            }

        wait_for(lambda: server.query("taxoroute_tuner_threshold == 2"))
        wait_for(row)
        assert run("promtool", "check", "metrics", input=tuner.get("/metrics")[1]) == ""
        wait_until_equal(lambda: [each for each in TUNERS_SELECTORS if not server.query(each)], [])

        over = 'ALERTS{alertname="TaxorouteHeldErrorOverBudget"}'
        wait_until_equal(lambda: [at["department"] for at, _ in server.query(over)], ["Hardware"])
        wait_for(lambda: "BudgetUnreachable" in server.raised())
        wait_for(lambda: not server.raised() & {"ErrorOverBudget", "TunerNotActing"})

        system.produce("model-outputs", traffic("calm").messages(60, seed=1)[0])
        wait_for(lambda: "TunerLabelsStopped" in server.raised())
        tuner.kill()
        wait_for(lambda: "TunerNotActing" in server.raised())
        assert shown("Tuners acting") == [0]
