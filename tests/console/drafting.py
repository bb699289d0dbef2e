"""Edits made without a broker, and a publisher's session with the policy's pages."""

import html
import json
import re

from taxoroute.policy import Policy, destinations
from taxoroute.policy.edits.edited_policy import apply_edits
from taxoroute.settings import Settings

PLAN = Settings().topic_plan


def applied(document, *edits, in_force=None):
    base = Policy(document)
    return apply_edits(base, edits, Policy(in_force) if in_force else base, PLAN)


def edited(document, *edits, in_force=None):
    return applied(document, *edits, in_force=in_force).policy


def topic_of(policy, name):
    return destinations(policy, PLAN)[policy.names.require(name)]


def thresholds(policy, model="default"):
    by_place = policy.model(model).thresholds
    return {key: by_place[node] for key, node in policy.tree.nodes.items() if node}


class Form:
    """The hidden fields of a page's form, as a tab that was opened at that moment holds them."""

    def __init__(self, visitor, response, action):
        forms = re.findall(r'<form method="post" action="([^"]*)"(.*?)</form>', response.text, re.S)
        self.path, body = next(each for each in forms if each[0].startswith(action))
        self.visitor, self.fields = visitor, {}
        for name, value in re.findall(r'type="hidden" name="([^"]*)" value="([^"]*)"', body):
            self.fields.setdefault(html.unescape(name), []).append(html.unescape(value))

    def send(self, **fields):
        return self.visitor.post(html.unescape(self.path), **self.fields | fields)


def node_form(visitor, node, action):
    return Form(visitor, visitor.get("/policy", node=node, do=action), "/policy/edit")


def plan_form(visitor, **query):
    return Form(visitor, visitor.get("/policy/plan", ready=1, **query), "/policy/plan")


def published(system):
    """Each record of the config topic, as its author, its note and its document."""
    return [
        (*(headers.get(f"taxoroute.{name}", b"").decode() for name in ("author", "note")), document)
        for record in system.read("config")
        for headers, document in [(dict(record.headers() or ()), json.loads(record.value()))]
    ]


def publish_as(system, author, document, note=""):
    headers = {"taxoroute.author": author, "taxoroute.note": note}
    system.produce("config", [document], headers=headers)
