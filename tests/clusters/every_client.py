"""A worker that has every kind of client, and a check that each of them still works."""

import time

from tests.router.samples import POLICY, ids_on, policy_in_force, route
from tests.support.messages import output

HELD = POLICY | {"audit_rate": 1, "budget": {"max_error": 0.05, "hold": True}}


def tuner_acts(worker):
    return worker.status()["stages"]["tuner"]["state"] == "acting"


def outlive(system, expiries):
    """Wait until all the tokens that were given so far have expired."""
    last = max(expiries)
    system.wait_for(lambda: time.time() > last)


def use_every_client(system, worker, number):
    """Publish, route and score for the `number`th time."""
    before = policy_in_force(worker)
    system.produce("config", [HELD | {"thresholds": 0.6 + number / 100}])
    system.wait_for(lambda: policy_in_force(worker) != before)
    system.produce("labels", [{"id": number, "label": "Network"}])
    route(system, [output(number)])
    assert ids_on(system, "dept.hardware") == list(range(1, number + 1))
    system.wait_for(lambda: worker.metrics().sum("scored", window="all") == number)
    system.wait_for(lambda: tuner_acts(worker))
