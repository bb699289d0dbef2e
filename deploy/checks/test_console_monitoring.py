"""A real Prometheus scrapes a console, and the queries and rules about triage run against it."""

from deploy.checks.servers import prometheus, run
from deploy.checks.test_monitoring import CONSOLES_SELECTORS, Above, filled, total
from deploy.grafana.triage_row import TRIAGE_ROW
from tests.console.desk import POLICY, send
from tests.router.samples import start_router
from tests.support.console import Console
from tests.support.messages import unsure
from tests.support.waiting import wait_until_equal


def test_the_triage_row_and_its_alerts_follow_a_real_console(system):
    system.install(POLICY, partitions=1)
    console = Console(system, wait=False)
    start_router(system)
    send(system, [unsure("a"), unsure("b")])
    with prometheus(system.folder, [console]) as server:
        queries = [filled(each) for panel in TRIAGE_ROW for each in panel.queries.values()]
        wait_until_equal(lambda: [total(server, e) for e in queries], [2, Above(0), Above(0)])
        assert [each for each in CONSOLES_SELECTORS if not server.query(each)] == []
    assert run("promtool", "check", "metrics", input=console.get("/metrics")[1]) == ""
