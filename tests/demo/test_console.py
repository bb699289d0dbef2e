"""People at work in the demo's console, which runs on the embedded broker."""

import os
import pty
import re
import signal
import socket
import sys
from contextlib import suppress
from itertools import islice

from taxoroute.demo.colleagues import MOST_LEFT
from taxoroute.demo.help_desk import tickets
from tests.demo.running import running_demo, sign_in
from tests.support.console import words
from tests.support.system import TAXOROUTE
from tests.support.waiting import wait_for

# In the simulator's stead, a person publishes by the console's plan and apply: a tree without Email
# and with a new department, and no budget.
OVERRULED = r"""
from taxoroute.cli.main import main
from taxoroute.demo import help_desk, simulator as s
from taxoroute.publishing.plan import Risk

def publish(self):
    paths = [path for path in help_desk._WEIGHTS if "Email" not in path] + ["Facilities"]
    taxonomy = {"root": s.ROOT_NAME, "paths": paths}
    policy = help_desk.Policy({"taxonomy": taxonomy, "thresholds": 0.9})
    planned = s.plan(s.ConfigTopic(self._settings, self._cluster), policy, accepted=list(Risk))
    s.apply(planned, author="first", note="tidied\x1b[2J")

s.Simulator.change_policy = publish
main()
"""


def shown_ticket(visitor, queue, **query):
    page = visitor.get(f"/review/{queue}", **query)
    return re.search(r'id="ticket-id"><bdi>([^<]+)', page.text)[1], words(page)


def unlabelled_audit_tickets(visitor):
    """Those that the simulator will never label, and so is never first with."""
    id_ = None
    while True:
        id_, _ = shown_ticket(visitor, "audit", after=id_)
        number = int(id_.rpartition("-")[2])
        if next(islice(tickets(seed=1), number - 1, None)).label is None:
            yield id_


def test_people_work_both_queues_and_the_summary_stays_true(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        arguments = ("--seconds", "2", "--keep-running", "--console-port", port)
        with running_demo(TAXOROUTE, *arguments, folder=tmp_path) as demo:
            *_, link, remark = islice(demo.stdout, 4)
            assert f"Port {port} is not free" in remark
            visitor = sign_in(link)
            assert any(re.match(r" +2 s +\S+ decisions", line) for line in demo.stdout)
            wait_for(lambda: visitor.open_tickets().get("triage") == MOST_LEFT)

            id_, page = shown_ticket(visitor, "triage")
            assert "Simulated text" in page
            assert "Sent." in words(visitor.act("triage", "settle", id_, node="VPN"))
            visitor.act("triage", "undo", id_)
            wait_for(lambda: "sent this ticket back" in shown_ticket(visitor, "triage", id=id_)[1])

            wait_for(lambda: "No ticket is waiting" in words(visitor.get("/")))
            assert "the demo's built-in broker does not tell" in words(visitor.get("/"))
            kept, undone = islice(unlabelled_audit_tickets(visitor), 2)
            for each in (kept, undone):
                assert "Sent." in words(visitor.act("audit", "settle", each, node="VPN"))
            wait_for(lambda: "It is labelled" in words(visitor.get("/tickets", id=kept)))
            assert "How sure" in words(visitor.get("/tickets", id=kept, full=1))
            assert "Undone." in words(visitor.act("audit", "undo", undone))

            demo.send_signal(signal.SIGINT)
            printed, complaints = demo.communicate(timeout=200)

    assert (demo.returncode, complaints) == (0, "")
    summary = " ".join(printed.partition("Summary")[2].split())
    counts = re.findall(r"\d+", summary.replace(",", ""))
    outputs, decisions, dead_letters, labelled = map(int, counts[:4])
    sent = list(islice(tickets(seed=1), outputs))
    assert decisions == outputs - dead_letters == sum(not each.broken for each in sent)
    assert labelled == sum(bool(each.label) for each in sent) + 1
    assert "gave or withdrew a label 5 times" in summary


def test_it_goes_on_under_a_persons_policy_and_claims_nothing_for_the_tuner(tmp_path):
    program = (sys.executable, "-c", OVERRULED)
    with running_demo(program, "--seconds", "1", folder=tmp_path) as demo:
        printed, complaints = demo.communicate(timeout=200)

    assert (demo.returncode, complaints) == (0, "")
    assert r"by first. tidied\x1b[2J" in printed
    summary = " ".join(printed.partition("Summary")[2].split())
    assert "600 outputs became" in summary
    assert "Someone published a policy" in summary
    assert "budget" not in summary


def test_at_a_terminal_the_console_outlasts_the_summary_and_its_link_comes_last(tmp_path):
    screen, terminal = pty.openpty()
    ends, drawn = {"stdin": terminal, "stdout": terminal}, b""
    with running_demo(TAXOROUTE, "--seconds", "1", folder=tmp_path, TERM="xterm", **ends) as demo:
        os.close(terminal)
        while not re.search(rb"Summary.*token=.*\n$", drawn, re.DOTALL):
            drawn += os.read(screen, 65536)
        visitor = sign_in(drawn.decode().splitlines()[-1])
        # The stages sent 600, and half of all tickets are audited.
        pages = [f"/review/audit?id=simulated-demo-{number}" for number in range(601, 607)]
        wait_for(lambda: any("Simulated text" in visitor.get(page).text for page in pages))
        demo.send_signal(signal.SIGINT)
        with suppress(OSError):  # The demo has closed the terminal.
            while os.read(screen, 65536):
                pass
        assert (demo.wait(60), demo.stderr.read()) == (0, "")
    os.close(screen)
    assert list(tmp_path.iterdir()) == []
