"""A small policy, and ways to vary it."""

import json

from taxoroute.policy import Policy
from taxoroute.settings import Settings

SETTINGS = Settings(app_id="it")
PLAN = SETTINGS.topic_plan
DEPARTMENTS = {"Hardware": ["Network", "Printer"], "Software": ["Database", "OS", "Web"]}
RENAMED = {"Devices": DEPARTMENTS["Hardware"], "Software": DEPARTMENTS["Software"]}
VPN_IS_DOWN = {"Network": 0.45, "Printer": 0.18, "Web": 0.22}


def document(departments=DEPARTMENTS, deeper=None, **keys):
    edges = {"IT": list(departments), **departments, **(deeper or {})}
    return {"taxonomy": {"root": "IT", "edges": edges}, "thresholds": 0.6} | keys


def policy(*arguments, **keys):
    return Policy(document(*arguments, **keys))


def write_lines(path, messages):
    path.write_text("".join(json.dumps(each) + "\n" for each in messages))
    return path
