"""A console whose people sign in at a real provider, without a browser."""

import json

from tests.support.console import Console, Visitor
from tests.support.identity_provider import OpenIdProvider
from tests.support.ports import free_port


class Team(OpenIdProvider):
    def __init__(self, folder):
        super().__init__(folder, {"interactiveLogin": True})

    def console(self, system, roles, **settings):
        port = free_port()
        return Console(
            system,
            console_port=port,
            console_url=f"http://127.0.0.1:{port}",
            console_oidc_issuer=self.issuer("people"),
            console_oidc_client_id="console",
            console_oidc_client_secret="a secret",
            console_roles=roles,
            **settings,
        )

    def visitor(self, console, name, group):
        visitor = Visitor(console.url)
        login = visitor.get("/sign-in")
        form = {"username": name, "claims": json.dumps({"groups": [group]})}
        visitor.session.post(login.url, form, timeout=60).raise_for_status()
        return visitor
