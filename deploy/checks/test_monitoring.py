"""A real Prometheus scrapes two real workers, and every query and rule is run against it."""

import json
import re
import time
from itertools import islice
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML

from deploy.checks.servers import DEPLOY, prometheus, run
from deploy.grafana.build import FILE, dashboard_json
from taxoroute.demo.help_desk import BOLDER, CAUTIOUS, tickets
from tests.support.figures import wait_until_scored
from tests.support.system import System
from tests.support.waiting import wait_for, wait_until_equal

DASHBOARD = json.loads(FILE.read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
RULES = YAML().load(DEPLOY / "prometheus/rules.yaml")["groups"][0]["rules"]
SELECTORS = {
    selector
    for rule in RULES
    for selector in re.findall(r"[\w:]*taxoroute_[\w:]+(?:\{.*?\})?", rule["expr"])
}
TUNERS_SELECTORS = {each for each in SELECTORS if re.search("taxoroute_tuner_", each)}
CONSOLES_SELECTORS = {each for each in SELECTORS if "taxoroute_console_" in each}
VARIABLES = {
    "$job": "taxoroute",
    "$model": ".*",
    "$department": ".*",
    "$window": "24h",
    "$__rate_interval": "10m",
}
BUDGET = 0.001
SHALLOW = {"name": "shallow", "when": {"/id": {"below": 1000}}, "max_depth": 1}
POLICY = BOLDER.document | {
    "budget": {"max_error": BUDGET},
    "audit_rate": 0.1,
    "overrides": [SHALLOW],
}


def filled(promql, **chosen):
    variables = VARIABLES | {f"${name}": value for name, value in chosen.items()}
    return re.sub(r"\$\w+", lambda name: variables[name[0]], promql)


@pytest.fixture(scope="module")
def live(broker, tmp_path_factory):
    """Simulated tickets, some broken and some with a stray class, under too tight a budget."""
    folder = tmp_path_factory.mktemp("monitoring")
    sample = list(enumerate(islice(tickets(1), 3000)))
    outputs = [{"id": n, "probabilities": t.probabilities | {"Fax": 0.01}} for n, t in sample]
    labels = [{"id": n, "label": t.label} for n, t in sample if t.label]
    for name, rows in (("outputs", outputs), ("labels", labels)):
        (folder / name).write_text("\n".join(map(json.dumps, rows)))

    with System(broker, folder) as system:
        system.install(CAUTIOUS.document, partitions=4)
        workers = [system.start_worker(wait=False) for _ in range(2)]
        policy = system.policy_file(POLICY)
        evaluate = ("evaluate", "outputs", "--labels", "labels", "--policy", policy, "--json")
        report = json.loads(system.cli(*evaluate, status=None).stdout)
        with prometheus(folder, workers) as server:
            # Counters must be seen at zero for their rates to be whole.
            counting = "group by (instance) (taxoroute_decisions_total)"
            halves = "sum by (instance) (taxoroute_scorer_partition_ready) == 2"
            wait_for(lambda: len(server.query(f"{counting} and {halves}")) == 2)
            system.produce("config", [POLICY, b"no policy"])
            wait_for(lambda: len(server.query("taxoroute_policy_refused == 1")) == 2)
            system.cli("send", "outputs", "outputs")
            system.cli("send", "labels", "labels")
            complaint = {"id": labels[0]["id"], "label": "Payroll", "source": "complaint"}
            system.produce("labels", [complaint])
            order = {"id": complaint["id"], "path": ["IT"], "message": {}, "to": None}
            system.produce("reassignments", [order])
            wait_until_scored(system, report)
            yield SimpleNamespace(server=server, report=report, workers=workers, labels=len(labels))


def total(server, promql):
    found = server.query(promql)
    return sum(value for _, value in found) if found else None


class Above:
    def __init__(self, least):
        self.least = least

    def __eq__(self, value):
        return value is not None and value > self.least


def test_the_dashboard_file_is_what_its_source_builds():
    assert FILE.read_text() == dashboard_json()
    ids = [panel["id"] for panel in DASHBOARD["panels"]]
    assert len(set(ids)) == len(ids)
    assert all(
        panel["description"] and panel["fieldConfig"]["defaults"]["unit"] for panel in PANELS
    )


def test_the_rules_pass_their_unit_tests():
    run("promtool", "test", "rules", DEPLOY / "prometheus/rules_test.yaml")
    run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")


def test_panels_are_true_where_a_series_appears_only_with_its_first_count(tmp_path):
    where = 'job="taxoroute",instance="a",model="m",department="D",depth="1"'
    series = {
        'build_info{job="taxoroute",instance="a"}': "1x20",
        f"decisions_total{{{where}}}": "_x15 300x5",
        f"reassignments_total{{{where}}}": "_x15 150x5",
        f'scored{{{where},window="24h",outcome="correct"}}': "9x20",
        # Prometheus meets this worker late, and its counts are old.
        'build_info{job="taxoroute",instance="b"}': "_x15 1x5",
        'decisions_total{job="taxoroute",instance="b",model="m",depth="1"}': "_x15 9000x5",
    }
    expected = {
        "Decisions": 0.5,
        "Decisions by depth": 0.5,
        "Tickets moved": 0.25,
        "Error by department": 0,
        "Error by depth": 0,
    }
    queries = {panel["title"]: filled(panel["targets"][0]["expr"]) for panel in PANELS}
    test = {
        "interval": "1m",
        "input_series": [{"series": f"taxoroute_{s}", "values": v} for s, v in series.items()],
        "promql_expr_test": [
            {"expr": f"sum({queries[title]})", "eval_time": "20m", "exp_samples": [{"value": n}]}
            for title, n in expected.items()
        ],
    }
    (tmp_path / "panels.json").write_text(json.dumps({"tests": [test]}))
    run("promtool", "test", "rules", tmp_path / "panels.json")


def test_each_alert_has_a_unit_test_and_a_runbook_entry():
    runbook = (DEPLOY.parent / "docs/runbook.md").read_text()
    unit_tests = (DEPLOY / "prometheus/rules_test.yaml").read_text()
    alerts = {rule["alert"]: rule["annotations"]["runbook"] for rule in RULES if "alert" in rule}
    assert re.findall("^## (Taxoroute.*)", runbook, re.M) == list(alerts)
    for alert, link in alerts.items():
        assert link == f"docs/runbook.md#{alert.lower()}"
        assert alert in unit_tests


def test_promtool_finds_no_fault_in_the_metrics(live):
    assert run("promtool", "check", "metrics", input=live.workers[0].get("/metrics")[1]) == ""


def test_every_dashboard_query_gives_what_evaluate_gives(live):
    report, some = live.report, Above(0)
    departments = report["by_department"].values()
    depths = [each for depth, each in report["by_predicted_depth"].items() if depth != "0"]
    expected = {
        "Decisions": [some],
        "Lag": [0],
        "Routing latency": [some, some],
        "Dead letters": [some],
        "Unrouted tickets": [0, 0],
        "Accuracy": [report["accuracy"]],
        "Coverage": [report["coverage"]],
        "Routed error": [report["routed_error"]],
        "Ledger scored": [1],
        "Real and expected error": [
            report[name] for name in ("routed_error", "department_error", "expected_error")
        ],
        "Verdict": [1],
        "Error against budget": [report["routed_error"], BUDGET],
        "Calibration error": [some],
        "Probability on unknown classes": [pytest.approx(0.01, rel=0.01)],
        "Held error against budget": [None, None],
        "Thresholds in force": [None],
        "Tuners acting": [None],
        "Audit labels in use": [None],
        "Age of the newest audit label": [None],
        "Since the last action": [None],
        "Decisions by depth": [some],
        "Specificity": [report[name] for name in ("leaf_rate", "mean_specificity", "hR")],
        "Error by depth": [sum(1 - each["accuracy"] for each in depths)],
        "Decisions by department": [report["count"]],
        "Error by department": [sum(each["routed_error"] for each in departments)],
        "Complaints": [1],
        "Decisions by override": [report["by_override"]["shallow"]["count"]],
        "Coverage by override": [report["by_override"]["shallow"]["coverage"]],
        "Error by override": [report["by_override"]["shallow"]["routed_error"]],
        "Tickets moved": [some],
        "Reassignments waiting": [0, 0],
        "Audit copies": [some],
        "Open tickets": [None],
        "Oldest ticket in triage": [None],
        "Wait in triage": [None],
        "Labels by state": [live.labels],
        "Labelled share": [live.labels / report["count"]],
        "Label delay": [some, some],
        "Ready stages": [8],
        "Policies in force": [2, 2, 0],
        "CPU": [some],
        "Memory": [Above(1e8)],
    }
    for values in expected.values():
        values[:] = [pytest.approx(v, abs=1e-6) if isinstance(v, float) else v for v in values]

    def shown():
        return {
            panel["title"]: [total(live.server, filled(each["expr"])) for each in panel["targets"]]
            for panel in PANELS
        }

    wait_until_equal(shown, expected, timeout=30, interval=1)


def test_the_variables_offer_choices_and_narrow_the_panels(live):
    choices = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            choices[label] = live.server.api(f"label/{label}/values", **{"match[]": filled(series)})
    assert (choices["job"], choices["model"]) == (["taxoroute"], ["default"])
    assert set(choices["department"]) == {"(triage)", *live.report["by_department"]}

    department, figures = next(iter(live.report["by_department"].items()))
    [panel] = (panel for panel in PANELS if panel["title"] == "Decisions by department")
    promql = filled(panel["targets"][0]["expr"], department=department)
    wait_until_equal(lambda: total(live.server, promql), figures["count"])


def test_a_policy_change_is_marked_once(live):
    [marker] = DASHBOARD["annotations"]["list"]
    # The workers have run for seconds, where Grafana steps by the minute.
    promql = filled(marker["expr"], __interval="1s")
    span = {"start": time.time() - 300, "end": time.time(), "step": 1}
    marks = live.server.api("query_range", query=promql, **span)["result"]
    assert [len(mark["values"]) for mark in marks] == [1, 1]


def test_every_series_that_a_rule_names_exists(live):
    selectors = SELECTORS - TUNERS_SELECTORS  # test_tuner_monitoring.py looks for those.
    # These two exist only for a budget that cannot be told. test_verdict_rules.py has such.
    selectors -= {each for each in selectors if "_unsure:" in each or ":best{" in each}
    selectors -= CONSOLES_SELECTORS  # So does test_console_monitoring.py.
    wait_until_equal(lambda: [each for each in selectors if not live.server.query(each)], [])


def test_the_recorded_ratios_equal_evaluate(live):
    names = ("accuracy", "coverage", "routed_error", "department_error", "expected_error")
    promql = 'job_model_window:taxoroute_%s:ratio{window="all"}'
    wait_until_equal(
        lambda: {name: total(live.server, promql % name) for name in names},
        pytest.approx({name: live.report[name] for name in names}, abs=1e-6),
    )


def test_exactly_the_alerts_with_a_cause_are_raised(live):
    raised = live.server.raised
    caused = {"DeadLetters", "UnknownClasses", "PolicyRefused", "ErrorOverBudget"}
    wait_until_equal(raised, caused, interval=1)
    live.workers[1].kill()
    wait_for(lambda: "ScorerPartitionsMissing" in raised())
    live.workers[0].kill()
    wait_for(lambda: "RouterStalled" in raised())
