import io
import re
import time

from rich.console import Console

from taxoroute.cli.views.findings import print_findings
from taxoroute.inquiry.doctor import Finding, Level, labels
from tests.doctor.patient import POLICY, install, output, section
from tests.support.messages import label


def test_a_wrong_layout_is_a_problem_and_a_candidate_policy_can_be_tried_on_it(system):
    install(system)
    system.produce("model-outputs", [{"id": n, "scores": {"Network": 0.9}} for n in range(30)])
    report = section(system, "Recent outputs")
    assert re.match("problem: .* 30 of 30, as no_scores -> .*input.scores", report)
    assert "-> Set `input.scores: /scores`. Tried on 30 of them, that reads 30" in report

    mended = system.policy_file(POLICY | {"input": {"scores": "/scores"}})
    assert "30 outputs decided, 100.0%" in system.cli("doctor", "--policy", mended).stdout


def test_outputs_that_route_badly_are_warned_of(system):
    install(system, POLICY | {"input": {"model": "/model"}})
    unsure = output("same", Network=0.3, Printers=0.7) | {"model": "v9"}
    system.produce("model-outputs", [*[unsure] * 40, b"{"])

    report = section(system, "Recent outputs")

    for finding in (
        "warning: .* 1 of 41, as invalid_json",
        "warning: nearly all goes to triage",
        r"warning: classes .* 'Printers' \(near 'Printer'\). They take 70.0% .* -> .*aliases",
        "warning: undeclared models .* 'v9'",
        "warning: 40 outputs share 1 id",
    ):
        assert re.search(finding, report), report


def test_traffic_from_shadow_models_alone_is_warned_of(system):
    install(system, POLICY | {"input": {"model": "/model"}, "models": {"v2": {"shadow": True}}})
    system.produce("model-outputs", [output(1) | {"model": "v2"}])
    assert "warning: all are from shadow models" in section(system, "Recent outputs")
    system.produce("model-outputs", [output(1)])
    assert "warning" not in section(system, "Recent outputs")


def test_labels_whose_ids_meet_no_output_are_shown_beside_an_outputs_id(system):
    install(system)
    system.produce("model-outputs", [output("TICKET-1")])
    system.produce("labels", [label(1, "Network"), label(2, "Netwrok"), {"id": 3}])

    report = section(system, "Recent labels")

    assert re.search("problem: 0 of 2 ids match .* '1', .* 'TICKET-1' -> .*labels.id", report)
    assert "warning: 1 of 2 name an unknown class: 'Netwrok' (near 'Network')" in report
    assert "1 of 3, as invalid_label" in report


def test_the_search_goes_back_past_recent_outputs_and_says_when_it_gave_up(system, monkeypatch):
    install(system)
    system.produce("model-outputs", [output(number) for number in range(5000)])
    system.produce("labels", [label(0, "Network", source="complaint")])
    report = section(system, "Recent labels")
    assert "ok: 1 of 1 id match" in report
    assert "warning: all are complaints" in report

    monkeypatch.setattr(labels, "_SEARCH_SECONDS", 0)
    assert re.search("warning: 0 of 1 .* could be searched", section(system, "Recent labels"))


def test_names_from_messages_are_printed_as_text():
    printed = io.StringIO()
    finding = Finding(Level.WARNING, "[bold]x[/oops] :smile: \x1b[2J\nok")
    print_findings([("Title", iter([finding]))], Console(file=printed))
    assert r"warning  [bold]x[/oops] :smile: \x1b[2J\nok" in printed.getvalue()


def test_a_candidate_that_stops_a_canary_is_warned_of_the_ids_that_no_model_would_route(system):
    live = POLICY | {"input": {"model": "/model"}, "models": {"v1": {}, "v2": {}}}
    install(system, live)
    answers = [output(n) | {"model": "v1" if n % 10 else "v2"} for n in range(50)]
    system.produce("model-outputs", answers, timestamp=int((time.time() - 3600) * 1000))

    def tried(**v2):
        candidate = system.policy_file(live | {"models": {"v1": {}, "v2": v2}})
        return system.cli("doctor", "--policy", candidate).stdout

    warning = "warning +5 of 50 recent ids would be routed by no model.*\n +fix: .*`max_depth: 0`"
    assert re.search(warning, tried(shadow=True))
    assert "routed by no model" not in tried(max_depth=0)


def test_a_topic_keyed_by_customer_is_told_of_in_the_preview_and_by_doctor(system):
    install(system)
    for customer in range(3):
        tickets = [{"ticket_id": f"T-{customer}-{n}"} for n in range(2 if customer else 1)]
        scores = {"probabilities": {"Network": 0.9}}
        system.produce("model-outputs", [each | scores for each in tickets], key=f"c{customer}")
    words = "ids come from the record's key, and repeat: 5 recent tickets share 3 ids.* /ticket_id"

    assert re.search(f"problem: {words}", section(system, "Recent outputs"))
    shown = system.cli("policy", "publish", system.policy_file(POLICY | {"thresholds": 0.7}))
    assert re.search(words, " ".join((shown.stdout + shown.stderr).split()))

    system.produce("config", [POLICY | {"input": {"id": "/ticket_id"}}])
    assert "problem" not in section(system, "Recent outputs")


def test_labels_are_counted_by_rank_and_it_is_said_when_none_is_fair(system):
    install(system)
    system.produce("model-outputs", [output(number) for number in range(3)])
    sources = ("agent", "agent", "triage")
    system.produce("labels", [label(n, "Network", source=each) for n, each in enumerate(sources)])
    counts = "2 from someone who saw the route, 1 from triage"
    assert re.search(
        f'warning: by rank: {counts}.*trust: ."agent"', section(system, "Recent labels")
    )

    system.produce("labels", [label(0, "Network", source="audit"), label(1, "Network")])
    assert f"ok: by rank: 1 blind, 1 trusted, {counts}" in section(system, "Recent labels")


def test_ids_that_kserve_made_up_meet_no_label_and_the_header_is_named(system):
    install(system, POLICY | {"input": {"preset": "kserve-logger", "scores": "/probabilities"}})
    system.produce("model-outputs", [output("t-1")], headers={"ce_id": "0b6f3c1e-made-up"})
    system.produce("labels", [label("t-1", "Network")])
    assert re.search("problem: 0 of 1 id .* -> .*`Ce-Id`", section(system, "Recent labels"))
