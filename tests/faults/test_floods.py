from tests.faults.policies import POLICY
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_until_equal

FLOOD = 20_000


def send_unknowns(system, numbers):
    """Per number: an unknown class beside a known one, one alone, a model, and a label."""
    outputs = [
        output
        for n in numbers
        for output in (
            {"id": f"routed-{n}", "probabilities": {"Web": 0.9, f"class-{n}": 0.1}},
            {"id": f"dead-{n}", "probabilities": {f"lone-{n}": 1}},
            {"id": f"other-{n}", "probabilities": {"Web": 1}, "model": f"model-{n}"},
        )
    ]
    system.produce("model-outputs", outputs)
    system.produce("labels", [{"id": f"routed-{n}", "label": f"label-{n}"} for n in numbers])
    wait_until_routed(system)
    wait_until_equal(lambda: system.metrics().sum("labels", state="unknown"), numbers.stop)


def label_values(worker):
    """Every value that a series' label has, but for partition numbers, which come with time."""
    labels = (label for sample in worker.metrics() for label in sample.labels.items())
    return {(name, value) for name, value in labels if name not in ("partition", "topic")}


def test_a_flood_of_unknown_names_adds_no_series_and_few_log_lines(system):
    system.install(POLICY | {"input": {"model": "/model"}})
    worker = system.start_worker()
    send_unknowns(system, range(1))
    values, log = label_values(worker), worker.log

    send_unknowns(system, range(1, FLOOD))

    assert worker.metrics().sum("decisions_total") == 2 * FLOOD
    assert worker.metrics().sum("dead_letters_total", reason="no_known_class") == FLOOD
    assert label_values(worker) == values
    assert len(worker.log) - len(log) < 5000
    assert len(worker.get("/status.json")[1]) < 20_000
