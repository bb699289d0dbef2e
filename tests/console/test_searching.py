"""Who finds what, on a real broker and with a real provider's groups."""

import re

from tests.console.desk import AUDITED, LIKELY_SOFTWARE, POLICY, digests, send
from tests.router.samples import policy_in_force, start_router
from tests.support.console import words
from tests.support.messages import output, unsure
from tests.support.team import Team
from tests.support.waiting import wait_for, wait_until_equal

ROLES = "{support: reviewer, hardware: [Hardware], staff: viewer}"
LIST, BATCH = "/review/triage/list", "/review/triage/batch"


def listed(visitor, path="/tickets", **query):
    return sorted(re.findall(r'id="id-\w+"><bdi>([^<]+)', visitor.get(path, **query).text))


def test_each_person_finds_what_they_may_read_and_any_routed_id(system, tmp_path):
    system.install(POLICY)
    router = start_router(system)
    text = {"text": "the outage", "salary": "secret"}
    undecided = [unsure("printer", **text), unsure("web", LIKELY_SOFTWARE, **text)]
    send(system, [*undecided, output("routed", **text)])
    before = policy_in_force(router)
    system.produce("config", [AUDITED], key="policy")
    wait_for(lambda: policy_in_force(router) != before)
    send(system, [output("sampled", "OS", **text), unsure("both", LIKELY_SOFTWARE, **text)])
    with Team(tmp_path) as team:
        console = team.console(system, ROLES, console_fields="/text")
        agent, limited, viewer = (
            team.visitor(console, name, name) for name in ("support", "hardware", "staff")
        )

    wait_until_equal(lambda: listed(agent, q="outage"), ["both", "printer", "sampled", "web"])
    assert words(agent.get("/tickets", q="outage")).count("Awaits its audit") == 2
    assert listed(agent, q="secret") == listed(agent, q="outage absent") == []
    assert listed(agent, q="outage web") == ["web"]
    assert listed(agent, LIST, department="Hardware", q="outage") == ["both", "printer"]
    assert listed(agent, "/review/audit/list") == ["both", "sampled"]
    for page in (agent.get("/review/audit/list"), agent.get("/tickets", q="both")):
        assert not re.search("Software|Hardware|%|checkbox", page.text.partition("<main")[2])
    assert "Software › Web 45.0%" in words(agent.get(LIST, q="web"))
    assert "45.0%" not in words(agent.get(LIST, q="both"))
    assert "up to 50 words" in words(agent.get(LIST, q="outage" * 1000))
    assert listed(agent, LIST, page="9" * 50) == listed(agent, LIST, page="x") != []

    like = re.search(r"\?like=(\w+)", agent.get(LIST, q="web").text)[1]
    assert "web" in listed(agent, LIST, like=like)
    assert listed(limited, LIST, like=like) == listed(agent, LIST, like="gone") == []
    assert listed(limited, LIST) == listed(limited, LIST, q="outage") == ["printer"]
    assert listed(limited, LIST, department="Software") == []
    own, other = (digests(system)[id_] for id_ in ("printer", "web"))
    for path in (BATCH, f"{BATCH}/k/send"):
        assert limited.post(path, message=[own, other], node="OS").status_code == 403
    moved = limited.post("/tickets/move", ticket=b"web".hex(), message=other, node="OS")
    assert (moved.status_code, system.read("reassignments")) == (403, [])
    assert limited.act("triage", "settle", "printer", node="Printer").ok
    assert listed(limited, LIST, q="outage") == []
    assert listed(limited, q="outage") == ["printer"]
    assert "hardware moved it to Hardware › Printer" in words(limited.get("/tickets", q="outage"))

    assert listed(viewer, q="outage") == []
    for visitor in (agent, limited, viewer):
        wait_for(lambda v=visitor: "has the id routed" in words(v.get("/tickets", q=" routed ")))
    assert "outage" not in words(limited.get("/tickets", q="web"))
