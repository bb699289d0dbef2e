"""Nobody gets in without signing in, and nobody does more than their role allows."""

import json
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from taxoroute.console.pages import access, create_app
from taxoroute.console.settings import ConsoleSettings
from taxoroute.console.users import Role
from taxoroute.settings import Settings
from tests.console.desk import LIKELY_SOFTWARE, POLICY, moves, send
from tests.console.looks import assert_usable, wait_until_read
from tests.router.samples import start_router
from tests.support.console import TOKEN, Console, Visitor, words
from tests.support.identity_provider import OpenIdProvider
from tests.support.messages import output, unsure
from tests.support.offsets import wait_until_routed
from tests.support.ports import free_port
from tests.support.waiting import wait_for

OPEN_TO_ALL = {
    "/healthz",
    "/metrics",
    "/readyz",
    "/static/x",
    "/sign-in",
    "/sign-in/return",
    "/signed-out",
}
ROLES = "{leads: publisher, support: reviewer, hardware: [Hardware], staff: viewer}"
LOGIN_PAGE = """<!doctype html><form method="post"><input name="username">
<textarea name="claims"></textarea><button>Go</button></form>"""


def site(**given):
    environ = {f"TAXOROUTE_CONSOLE_{name.upper()}": text for name, text in given.items()}
    options = ConsoleSettings.load(Settings(), {}, environ)
    workspace = SimpleNamespace(options=options, settings=Settings(), review_indexers=[])
    return create_app(workspace, TOKEN, b"key")


def routes():
    """Each route's method, an example of its path, and its rule."""
    app = site()
    for route in app.url_map.iter_rules():
        path = re.sub("<[^>]*>", "x", re.sub(r"<any\((\w+)[^>]*>", r"\1", route.rule))
        for method in route.methods - {"HEAD", "OPTIONS"}:
            yield method, path, access.rule_of(app.view_functions[route.endpoint])


def test_a_route_without_a_rule_is_refused():
    app = site()
    app.add_url_rule("/new", "new", lambda: "")
    with pytest.raises(AssertionError, match="no rule: new"):
        access.require_rules(app)


def test_only_the_way_in_is_open_and_a_viewer_can_change_nothing():
    assert {path for _, path, role in routes() if role is None} == OPEN_TO_ALL
    posts = {path: role for method, path, role in routes() if method != "GET"}
    assert {path for path, role in posts.items() if role in (None, Role.VIEWER)} == {
        "/sign-in",
        "/sign-out",
    }
    assert {role for path, role in posts.items() if path.startswith("/policy")} <= {Role.PUBLISHER}


def test_under_https_and_a_prefix_the_cookie_is_safe_and_no_link_leads_away():
    client = site(url="https://desk.example/console").test_client()
    for target in ("//other.example", "/\\other.example", "https://other.example", "/\t/other"):
        answer = client.get(
            "/sign-in",
            "https://desk.example/console",
            query_string={"token": TOKEN, "next": target},
        )
        assert answer.location == "/console/"
    attributes = answer.headers["Set-Cookie"].split("; ")
    assert {"Secure", "HttpOnly", "SameSite=Lax", "Path=/console"} <= set(attributes)
    assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


def test_the_printed_link_signs_in_and_no_other_site_can_post(system, open_page):
    system.install(POLICY)
    console = Console(system, console_token="")
    link = wait_for(lambda: re.search(r"The console is at (\S+)", console.log))[1]
    assert link.startswith(f"{console.url}/sign-in?token=")

    page = open_page(f"{console.url}/review/audit")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert").last).to_contain_text("not this console's token")
    assert_usable(page, "sign-in")
    page.get_by_label("Token").fill(link.partition("token=")[2])
    page.get_by_label("Your name").fill("first")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("No tickets are being audited")
    expect(page.locator(".who")).to_contain_text("first publisher")

    visitor = Visitor(console.url)
    assert "token" not in visitor.session.get(link, timeout=60).url
    for method, path, role in routes():
        if role:
            assert (
                Visitor(console.url).session.request(method, console.url + path).status_code == 401
            )
        if method == "POST":
            assert visitor.post(path, form_token="guessed").status_code == 403
    visitor.session.headers["Sec-Fetch-Site"] = "same-site"
    assert visitor.post("/sign-out").status_code == 403

    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("You are signed out")
    page.goto(console.url)
    expect(page.locator("h1")).to_have_text("Sign in")
    assert console.stop() == 0


def test_a_real_providers_groups_give_roles_under_a_path_prefix(system, open_page, tmp_path):
    (tmp_path / "login.html").write_text(LOGIN_PAGE)
    config = {"interactiveLogin": True, "loginPagePath": str(tmp_path / "login.html")}
    override = {"name": "long", "when": {"/text": {"exists": True}}, "max_depth": 1}
    system.install(POLICY | {"overrides": [override]})
    start_router(system)
    routed = [output(name, name, text="Long") for name in ("Network", "OS", "Web")]
    send(system, [*routed, unsure("hardware"), unsure("software", LIKELY_SOFTWARE, text="Secret")])
    port = free_port()
    url = f"http://127.0.0.1:{port}/desk"

    def signed_in(name, *groups):
        page = open_page(f"{url}/review/triage")
        page.locator("[name=username]").fill(name)
        page.locator("[name=claims]").fill(json.dumps({"groups": groups}))
        page.get_by_role("button").click()
        expect(page.locator("#top")).to_be_visible()
        visitor = Visitor(url)
        for cookie in page.context.cookies(url):
            visitor.session.cookies.set(cookie["name"], cookie["value"])
        return page, visitor

    with OpenIdProvider(tmp_path, config) as provider:
        Console(
            system,
            console_port=port,
            console_url=url,
            console_oidc_issuer=provider.issuer("people"),
            console_oidc_client_id="console",
            console_oidc_client_secret="a secret",
            console_roles=ROLES,
        )
        page, stranger = signed_in("stranger", "sales")
        expect(page.locator("main")).to_contain_text("stranger is in no group that has a role")
        assert_usable(page, "refused")
        assert stranger.get("/pulse").status_code == 401
        assert stranger.get("/sign-in/return", code="x", state="y").status_code == 401
        stranger.session.get(f"{url}/sign-in?token=", allow_redirects=False)
        assert stranger.get("/pulse").status_code == 401

        people = {
            Role.VIEWER: signed_in("onlooker", "staff")[1],
            Role.REVIEWER: signed_in("agent", "staff", "support")[1],
            Role.PUBLISHER: signed_in("lead", "leads")[1],
        }
        page, limited = signed_in("specialist", "hardware")

    for method, path, least in routes():
        for role, visitor in people.items():
            if least and path != "/sign-out":
                answer = visitor.get(path) if method == "GET" else visitor.post(path)
                assert (answer.status_code == 403) == (role < least), (role, path)
                assert answer.status_code != 500, (role, path)

    for visitor, may_read in zip(
        (*people.values(), limited), (False, True, True, False), strict=True
    ):
        wait_for(lambda v=visitor: "It went to" in v.get("/tickets", id="software").text)
        assert ("Secret" in visitor.get("/tickets", id="software", full=1).text) == may_read

    for visitor, row in ((people[Role.VIEWER], "long 4 75.0%"), (limited, "long 1 –")):
        wait_for(lambda v=visitor, row=row: row in words(v.get("/overview/overrides")))
    expect(page.locator("#open")).to_have_text("1 open")
    assert limited.get("/review/triage", id="software").status_code == 403
    assert limited.get("/review/triage", after="software", did="settled").status_code == 403
    assert "Secret" not in limited.get("/review/triage", department="Software").text
    assert limited.act("triage", "settle", "software", node="Web").status_code == 403
    wait_until_read(page)
    page.keyboard.type("web\n")
    expect(page.locator("#last")).to_contain_text("Sent.")
    assert page.url.startswith(f"{url}/review/triage")
    assert not people[Role.REVIEWER].act("triage", "undo", "hardware").ok
    assert people[Role.REVIEWER].act("triage", "settle", "software", node="OS").ok
    wait_until_routed(system)
    assert moves(system) == [("hardware", "Web", "specialist"), ("software", "OS", "agent")]
