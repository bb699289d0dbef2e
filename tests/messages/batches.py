import json

from taxoroute.messages import RoutedEncoder, decide_outputs
from taxoroute.policy import Policy
from tests.support.messages import records

EDGES = {"IT": ["Hardware", "Software"], "Hardware": ["Network", "Printer"], "Software": ["Web"]}
CLASSES = ["Web", "Printer", "Network"]


def policy(**keys):
    return Policy({"taxonomy": {"root": "IT", "edges": EDGES}, "thresholds": 0.6} | keys)


def route(policy, values, key=None, headers=None):
    """The routed messages as bytes, and the rejects."""
    decided = decide_outputs(policy, records(values, key, headers))
    sources = [b'{"line":%d}' % row for row in range(len(values))]
    return RoutedEncoder(policy).encode(decided, sources), decided.rejects


def routed(policy, values, key=None, headers=None):
    messages, rejects = route(policy, values, key, headers)
    assert rejects == []
    return [json.loads(message) for message in messages]
