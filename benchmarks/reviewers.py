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
_LIST = "/review/triage/list"
_LIKE, _TICK = re.compile(r"\?like=(\w+)"), re.compile(r'name="message" value="(\w+)')
_SUBJECT = re.compile(r'<b dir="auto">([^<]+)')
_SEND, _MEMBER = re.compile(r'action="([^"]+/send)"'), re.compile(r'/tickets\?id=([^"]+)')
# No ticket is over a day old, so that filter has to look through all of them.
_AGES = ("", "", "day", "over-day")
LOADING = "<progress"
IN_EVERY_TICKET = "portal"


class Reviewer:
    PAGES = ("filter", "search", "overview", "policy")

    def __init__(self, sign_in, number, node_names):
        """`sign_in` takes a name and a group, which is `all` or has `one` department."""
        self.name = f"{type(self).__name__.lower()}-{number}"
        self.moved = []
        """The id and the node of each ticket that the console said was sent."""
        self.seconds = defaultdict(list)
        self._visitor, self._names = sign_in(self.name, "all"), node_names
        self._chance = random.Random(number)
        self._others = islice(cycle(self.PAGES), number, None)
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
        if ">Sent.</b>" in answer.text:
            self.moved.append((id_, node))
        else:
            assert "was first with" in answer.text, answer.text
        return answer

    def _filters(self):
        choice = self._chance.choice
        return {"department": choice(self._departments), "age": choice(_AGES)}

    def _filter(self):
        answer = self._visitor.get("/review/triage", **self._filters())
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


class Searcher(Reviewer):
    """Between reviews it lists and searches, also in a session that has only one department."""

    PAGES = ("list", "words", "everywhere", "filtered", "limited", "like", "settled")

    def __init__(self, sign_in, number, node_names):
        super().__init__(sign_in, number, node_names)
        self._as_limited = sign_in(self.name, "one")
        rows = self._visitor.get(_LIST).text
        self._digests = _LIKE.findall(rows)
        self._subjects = [html.unescape(each).split() for each in _SUBJECT.findall(rows)]

    def send_together(self, word):
        """Those that hold a word, from the confirmation to the page that says that they went."""
        digests = _TICK.findall(self._visitor.get(_LIST, q=word).text)
        fields = {"message": digests, "node": self._names[0], "form_token": self._token}
        began = time.perf_counter()
        asked = self._visitor.post("/review/triage/batch", **fields)
        answer = self._visitor.post(_SEND.search(asked.text)[1], **fields)
        seconds, ids = time.perf_counter() - began, _MEMBER.findall(answer.text)
        self.moved += [(id_, fields["node"]) for id_ in ids]
        return len(ids), seconds

    def _list(self):
        filters = self._chance.choice(({}, self._filters()))
        return self._visitor.get(_LIST, page=self._chance.randint(1, 10), **filters)

    def _words(self):
        return self._visitor.get(_LIST, q=" ".join(self._chance.choice(self._subjects)[:3]))

    def _everywhere(self):
        return _with_rows(self._visitor.get(_LIST, q=IN_EVERY_TICKET))

    def _filtered(self):
        return self._visitor.get(_LIST, q=IN_EVERY_TICKET, **self._filters())

    def _limited(self):
        return self._as_limited.get(_LIST, q=self._chance.choice(("", IN_EVERY_TICKET)))

    def _like(self):
        return self._visitor.get(_LIST, like=self._chance.choice(self._digests))

    def _settled(self):
        return _with_rows(self._visitor.get("/tickets", q=IN_EVERY_TICKET))


def _with_rows(answer):
    assert 'id="rows"' in answer.text, f"{answer.url} found nothing"
    return answer
