"""A real console process, and a person's session with it that needs no browser."""

import html
import re

import requests

from tests.support.ports import free_port
from tests.support.system import TAXOROUTE
from tests.support.worker import Worker

TOKEN = "a-token-for-the-tests"


class Console(Worker):
    def __init__(self, system, *arguments, wait=True, program=TAXOROUTE, **settings):
        """`settings` are as for `System.start_worker`: `console_fields=…` is a variable."""
        name, port = f"console-{len(system.workers) + 1}", settings.get("console_port", free_port())
        self.state_dir = system.folder / f"{name}-state"
        own = {"console_port": port, "http_port": port, "state_dir": self.state_dir}
        if "console_oidc_issuer" not in settings:
            own["console_token"] = TOKEN
        environment = system.environment(**own | settings)
        log_file, forked = system.folder / f"{name}.log", not system.fresh_processes
        command = [*program, "console", *arguments]
        super().__init__(name, command, environment, log_file, forked=forked)
        system.workers.append(self)
        if wait:
            self.wait_until_ready()

    def metrics(self):
        return []

    def link(self, name="first", path="/"):
        query = requests.compat.urlencode({"token": TOKEN, "name": name, "next": path})
        return f"{self.url}/sign-in?{query}"

    def visitor(self, name="first"):
        visitor = Visitor(self.url)
        visitor.session.get(self.link(name), timeout=60).raise_for_status()
        return visitor


class Visitor:
    def __init__(self, url):
        self.url = url
        self.session = requests.Session()
        self.session.trust_env = False
        self._form_token = None

    def get(self, path, /, **query):
        return self.session.get(self.url + path, params=query, timeout=60)

    def post(self, path, files=None, **fields):
        return self.session.post(self.url + path, self._form(fields), files=files, timeout=60)

    def submit(self, path, **fields):
        """Post a form, and give the address of the page that follows, without loading it."""
        sent = self.session.post(
            self.url + path, self._form(fields), allow_redirects=False, timeout=60
        )
        assert sent.is_redirect, words(sent)
        return sent.headers["Location"]

    def _form(self, fields):
        if self._form_token is None:
            self._form_token = re.search(r'"form_token" value="([^"]+)', self.get("/").text)[1]
        return {"form_token": self._form_token, **fields}

    def open_tickets(self):
        return self.get("/pulse").json()["open"]

    def act(self, queue, action, id_, **fields):
        return self.post(f"/review/{queue}/{action}", ticket=str(id_).encode().hex(), **fields)


def words(response):
    """What a page says, without its markup."""
    main = response.text.partition("<main")[2].partition(">")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", main)).split())
