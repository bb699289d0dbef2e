"""Checks the newest versions of the policy before the history page is asked for them."""

from itertools import islice
from threading import Event

from taxoroute.kafka.live_config import LiveConfig

_CHECKED_AHEAD = 200


def check_ahead(config: LiveConfig, stop: Event) -> None:
    """A job that readies the first pages of the history. Later ones are checked as they come."""
    while not (config.history.versions or stop.wait(0.25)):
        pass
    for newest, *_ in islice(config.history.runs(), _CHECKED_AHEAD):
        if not newest.refusal and newest.policy_id and stop.wait(0.01):
            return
    stop.wait()
