import os
import pty
import re
import signal
import socket
import sys
from contextlib import suppress
from itertools import islice

import orjson
import pytest

from taxoroute.demo.help_desk import BOLDER, CAUTIOUS, HELD, mixed_up, tickets
from taxoroute.evaluation import tally_decisions
from taxoroute.messages import Records, decide_outputs
from tests.demo.running import running_demo
from tests.support.system import TAXOROUTE

# In two seconds, as many tickets as the demo sends by default, from an install without the extra.
HURRIED = """
import sys
sys.modules.update(dict.fromkeys(["authlib", "flask", "requests", "waitress"]))
from taxoroute.cli.main import main
from taxoroute.demo import show
show._RATE *= 7
main()
"""


def evaluate(policy, some):
    """What the library makes of these tickets, with no broker and no scorer."""
    values = [orjson.dumps({"id": 1, "probabilities": each.probabilities}) for each in some]
    decided = decide_outputs(policy, Records(values, [None] * len(some), [None] * len(some)))
    labels = (some[row].label for row in decided.rows)
    truths = [policy.judge.truth(label) if label else None for label in labels]
    return tally_decisions(policy.tree, decided.place.tolist(), truths).report()


def test_the_seed_fixes_the_tickets():
    first, again, other = (list(islice(tickets(seed), 50)) for seed in (1, 1, 2))
    assert first == again != other


def test_the_second_policy_routes_more_and_deeper_within_the_budget():
    some = list(islice(tickets(seed=7), 5000))
    cautious, bolder = evaluate(CAUTIOUS, some), evaluate(BOLDER, some)
    assert cautious["coverage"] < bolder["coverage"]
    assert cautious["leaf_rate"] < bolder["leaf_rate"]
    assert cautious["routed_error"] < bolder["routed_error"] < BOLDER.spec.budget.max_error


def test_the_error_comes_back_and_triage_falls_by_true_figures_touching_nothing_else(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        port = str(bystander.getsockname()[1])
        stray = {
            "TAXOROUTE_BOOTSTRAP_SERVERS": f"127.0.0.1:{port}",
            "TAXOROUTE_KAFKA_METADATA_BROKER_LIST": f"127.0.0.1:{port}",
            "TAXOROUTE_KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
            "TAXOROUTE_HTTP_PORT": port,
            "TAXOROUTE_STATE_DIR": str(tmp_path / "real-state"),
            "TAXOROUTE_LABEL_WAIT": "not a duration",
        }
        program = (sys.executable, "-c", HURRIED)
        with running_demo(program, "--seconds", "2", folder=tmp_path, **stray) as demo:
            printed, complaints = demo.communicate(timeout=200)
        bystander.setblocking(False)
        with pytest.raises(BlockingIOError):
            bystander.accept()

    assert (demo.returncode, complaints) == (0, "")
    assert list(tmp_path.iterdir()) == []
    assert "simulated" in printed.splitlines()[0]
    assert "\x1b" not in printed
    assert "pip install 'taxoroute[console]'" in printed.splitlines()[-1]
    story = (CAUTIOUS.id, HELD.id, "drift:", "by the tuner. Raised", "let the tuner learn")
    story += ("by the tuner. Learned", "Summary", "The tuner: Raised")
    assert sorted(story, key=printed.index) == list(story)
    sent = list(map(mixed_up, islice(tickets(seed=1), 2520)))
    calm = evaluate(CAUTIOUS, sent[:1260]), evaluate(HELD, sent[1260:])
    rows = {}
    for name in ("accuracy", "coverage", "routed_error", "leaf_rate"):
        row = re.search(rf"^{name.replace('_', ' ')}((?: +\S+%){{6}})", printed, re.MULTILINE)
        rows[name] = row[1].split()
        assert rows[name][:2] == [f"{stage[name]:.1%}" for stage in calm]
    _, bolder, drift, after, _, learned = (float(each[:-1]) for each in rows["routed_error"])
    assert max(bolder, after, learned) < 5 < drift
    said = " ".join(printed.split())
    assert f"It came back to {after}% with no command" in said
    *_, then, _, now = (100 - float(each[:-1]) for each in rows["coverage"])
    assert now < 0.6 * then
    assert f"Triage fell from {then:.1f}% to {now:.1f}% by itself" in said


def test_on_a_terminal_it_draws_a_live_picture_and_runs_on_until_ctrl_c(tmp_path):
    screen, terminal = pty.openpty()
    arguments, drawn = ("--seconds", "1", "--keep-running"), b""
    with running_demo(
        TAXOROUTE, *arguments, folder=tmp_path, stdout=terminal, TERM="xterm"
    ) as demo:
        os.close(terminal)
        while b" 2 s, until Ctrl-C" not in drawn:
            drawn += os.read(screen, 65536)
        demo.send_signal(signal.SIGINT)
        with suppress(OSError):  # The demo has closed the terminal.
            while more := os.read(screen, 65536):
                drawn += more
        assert demo.wait(60) == 0
    os.close(screen)

    shown = (
        "simulated",
        "/sign-in?token=",
        "demo.dept.network",
        "demo.triage",
        "3 levels",
        "triage lately",
        "routed error",
        "Summary",
    )
    assert [text for text in shown if text.encode() not in drawn] == []
    assert drawn.rindex(b"\x1b[?25h") > drawn.rindex(b"\x1b[?25l"), "the cursor stays hidden"
    assert list(tmp_path.iterdir()) == []
