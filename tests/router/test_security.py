"""SASL/SCRAM over TLS, and the least ACLs."""

from tests.doctor.patient import section
from tests.router import secure
from tests.router.samples import POLICY, ids_on, route, unready_because
from tests.support.messages import output


def test_a_worker_says_what_its_login_lacks_and_works_with_the_least_acls(
    secure_broker, secure_system, tmp_path
):
    server, system = secure_broker, secure_system
    system.install(POLICY | {"audit_rate": 1})
    wrong = system.cli("run", **secure.login(server, tmp_path, "not-the-secret"), status=1)
    assert "refused the login" in wrong.stderr
    assert "not-the-secret" not in wrong.stderr

    worker = system.start_worker(wait=False, **secure.login(server, tmp_path))
    system.wait_for(lambda: unready_because(worker, "config is forbidden"))
    secure.grant_topics(server, system)
    system.wait_for(lambda: unready_because(worker, "Group authorization failed"))
    secure.grant_groups(server, system)
    system.wait_for(lambda: unready_because(worker, "cannot start transactions as"))
    secure.grant_transactions(server, system)
    worker.wait_until_ready()

    system.produce("labels", [{"id": 1, "label": "Network"}])
    route(system, [output(1), b"bad"])
    assert ids_on(system, "dept.hardware") == [1]
    assert len(system.read("dead-letters")) == 1
    system.wait_for(lambda: worker.metrics().sum("scored", window="all") == 1)

    # So far it has had only the rights that release 0.1.0 asked for.
    assert worker.metrics().sum("audit_copies_total", result="topic_unavailable") == 1
    lacks = section(system, "Audit and reassignments", **secure.login(server, tmp_path))
    assert "warning: may not write audit" in lacks
    assert "warning: may not read reassignments" in lacks
    system.cli("reassign", 1, "Web")
    secure.grant_peoples_topics(server, system)
    system.wait_for(lambda: ids_on(system, "dept.software") == [1])
    system.wait_for(lambda: not worker.status()["stages"]["router"]["audit_obstacle"])
    route(system, [output(2)])
    assert ids_on(system, "audit") == [2]
    assert server.password not in worker.log + worker.get("/status.json")[1]
