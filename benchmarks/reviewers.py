"""Simulated reviewers, who use a console over HTTP as a browser would, and time each answer."""

import html
import random
import re
import time
from collections import defaultdict
from itertools import cycle, islice

_TICKET = re.compile(r'id="ticket-id"><bdi>([^<]+)')
_CANDIDATE = re.compile(r'<button [^>]*name="node" value="([^"]+)')
_DEPARTMENTS = re.compile(r'id="filter-department">(.*?)</select>', re.DOTALL)
# No ticket is over a day old, so that filter has to look through all of them.
_AGES = ("", "", "day", "over-day")
LOADING = "<progress"
OTHER_PAGES = ("filter", "search", "overview", "policy")


class Reviewer:
    def __init__(self, console, number, node_names):
        self.name = f"reviewer-{number}"
        self.moved = []
        """The id and the node of each ticket that the console said was sent."""
        self.seconds = defaultdict(list)
        self._visitor, self._names = console.visitor(self.name), node_names
        self._chance = random.Random(number)
        self._others = islice(cycle(OTHER_PAGES), number, None)
        self._page = self._visitor.get("/review/triage").text
        self._token = re.search(r'"form_token" value="([^"]+)', self._page)[1]
        self._departments = re.findall(r'value="([^"]+)', _DEPARTMENTS.search(self._page)[1])

    def work(self, tickets, pause):
        """Settle this many, and after each load one other kind of page. `pause` is an average."""
        self.seconds.clear()
        for _ in range(tickets):
            for kind in ("review", next(self._others)):
                time.sleep(pause * self._chance.uniform(0.5, 1.5))
                began = time.perf_counter()
                answer = getattr(self, f"_{kind}")()
                self.seconds[kind].append(time.perf_counter() - began)
                assert answer.status_code == 200, f"{answer.url}: {answer.text[-2000:]}"
                assert LOADING not in answer.text, f"{answer.url} was not whole"

    def _review(self):
        """The post, and the page with the next ticket that it leads to."""
        id_ = _TICKET.search(self._page)[1]
        # A ticket that awaits its audit has no suggestions.
        suggested = list(map(html.unescape, _CANDIDATE.findall(self._page)))
        node = self._chance.choice(suggested or self._names)
        answer = self._visitor.act("triage", "settle", id_, node=node, form_token=self._token)
        self._page = answer.text
        if "<b>Sent.</b>" in answer.text:
            self.moved.append((id_, node))
        else:
            assert "was first with" in answer.text, answer.text
        return answer

    def _filter(self):
        department, age = self._chance.choice(self._departments), self._chance.choice(_AGES)
        answer = self._visitor.get("/review/triage", department=department, age=age)
        if _TICKET.search(answer.text):
            self._page = answer.text
        return answer

    def _search(self):
        """What has been typed so far, which at first fits every node."""
        name = self._chance.choice(self._names)
        answer = self._visitor.get("/review/nodes", q=name[: self._chance.randint(1, len(name))])
        assert answer.json()
        return answer

    def _overview(self):
        return self._visitor.get("/")

    def _policy(self):
        return self._visitor.get("/policy")
