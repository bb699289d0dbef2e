"""Nobody gets in without signing in, and nobody does more than their role allows."""

import json
import re
import uuid
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from taxoroute.console.pages import access, create_app
from taxoroute.console.settings import ConsoleSettings
from taxoroute.console.users import Role
from taxoroute.settings import Settings
from tests.console.desk import LIKELY_SOFTWARE, POLICY, moves, send
from tests.console.drafting import publish_as
from tests.console.looks import assert_usable, wait_until_read
from tests.router.samples import start_router
from tests.support.console import TOKEN, Console, Visitor, words
from tests.support.identity_provider import OpenIdProvider, RolesInAccessToken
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
    "/sign-out",
    "/signed-out",
}
ROLES = "{leads: publisher, support: reviewer, hardware: [Hardware], staff: viewer}"
LOGIN_PAGE = """<!doctype html><form method="post"><input name="username">
<textarea name="claims"></textarea><button>Go</button></form>"""


def site(**given):
    environ = {f"TAXOROUTE_CONSOLE_{name.upper()}": text for name, text in given.items()}
    options = ConsoleSettings.load(Settings(), {}, environ)
    workspace = SimpleNamespace(options=options, settings=Settings(), review_indexers=[])
    workspace.sessions = SimpleNamespace(has_ended=lambda _: False)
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
            query_string={"token": TOKEN, "name": "first", "next": target},
        )
        assert answer.location == "/console/"
    attributes = answer.headers["Set-Cookie"].split("; ")
    assert {"Secure", "HttpOnly", "SameSite=Lax", "Path=/console"} <= set(attributes)
    assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
    bare = client.get(
        "?period=1h", "http://inside:9465/console", environ_overrides={"PATH_INFO": ""}
    )
    assert bare.location == "/console/?period=1h"


def test_the_printed_link_signs_in_and_no_other_site_can_post(system, open_page):
    system.install(POLICY)
    console = Console(system, console_token="")
    link = wait_for(lambda: re.search(r"The console is at (\S+)", console.log))[1]
    assert link.startswith(f"{console.url}/sign-in?token=")

    page = open_page(f"{console.url}/review/audit")
    page.get_by_label("Token").fill(TOKEN)
    page.get_by_label("Your name").fill("first")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert").last).to_contain_text("not this console's token")
    assert_usable(page, "sign-in")
    page.get_by_label("Token").fill(link.partition("token=")[2])
    page.get_by_label("Your name").fill("first")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("No tickets are being audited")
    expect(page.locator(".who")).to_contain_text("first publisher")

    visitor = Visitor(console.url)
    assert "token" not in visitor.session.get(f"{link}&name=second", timeout=60).url
    for method, path, role in routes():
        if role:
            assert (
                Visitor(console.url).session.request(method, console.url + path).status_code == 401
            )
        if method == "POST" and path != "/sign-in":
            assert visitor.post(path, form_token="guessed").status_code == 403
    visitor.session.headers["Sec-Fetch-Site"] = "same-site"
    assert visitor.post("/sign-out").status_code == 403
    assert visitor.post("/sign-in", token=link.partition("token=")[2]).status_code == 403

    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("You are signed out")
    assert_usable(page, "signed-out")
    page.goto(console.url)
    expect(page.locator("h1")).to_have_text("Sign in")
    assert console.stop() == 0


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    folder = tmp_path_factory.mktemp("provider")
    (folder / "login.html").write_text(LOGIN_PAGE)
    config = {"interactiveLogin": True, "loginPagePath": str(folder / "login.html")}
    with OpenIdProvider(folder, config) as running:
        yield running


def team_console(system, issuer, roles, **settings):
    """A console under a path, and its address."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/desk"
    client = {"console_oidc_client_id": "console", "console_oidc_client_secret": "a secret"}
    settings |= {"console_port": port, "console_url": url, "console_roles": roles, **client}
    return Console(system, console_oidc_issuer=issuer, **settings), url


def log_in(page, name, **claims):
    page.locator("[name=username]").fill(name)
    page.locator("[name=claims]").fill(json.dumps(claims))
    page.get_by_role("button").click()
    expect(page.locator("#top")).to_be_visible()
    return page


def test_a_real_providers_groups_give_roles_under_a_path_prefix(system, open_page, provider):
    override = {"name": "long", "when": {"/text": {"exists": True}}, "max_depth": 1}
    system.install(POLICY | {"overrides": [override]})
    start_router(system)
    routed = [output(name, name, text="Long") for name in ("Network", "OS", "Web")]
    send(system, [*routed, unsure("hardware"), unsure("software", LIKELY_SOFTWARE, text="Secret")])
    _, url = team_console(system, provider.issuer("people"), ROLES)

    def signed_in(name, *groups):
        page = log_in(open_page(f"{url}/review/triage"), name, groups=groups)
        visitor = Visitor(url)
        for cookie in page.context.cookies(url):
            visitor.session.cookies.set(cookie["name"], cookie["value"])
        return page, visitor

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
            if least:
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
    wait_for(lambda: ",Hardware,1," in limited.get("/report.csv").text)
    assert "Software" not in limited.get("/report").text + limited.get("/report.csv").text
    assert limited.get("/report.csv", department="Software").status_code == 403
    expect(page.locator("#open")).to_have_text("1 open")
    assert limited.get("/review/triage", id="software").status_code == 403
    assert limited.get("/review/triage", after="software", did="settled").status_code == 403
    assert "Secret" not in limited.get("/review/triage", department="Software").text
    assert limited.act("triage", "settle", "software", node="Web").status_code == 403
    wait_until_read(page)
    page.keyboard.type("web\n")
    expect(page.locator("#last")).to_contain_text("Sent.")
    assert page.url.startswith(f"{url}/review/triage")
    for text, found in (("hardware", ["hardware"]), ("secret", []), ("software", [])):
        page.goto(f"{url}/tickets?q={text}")
        expect(page.locator("#rows .summary a")).to_have_text(found)
    page.get_by_role("link", name="See what became of it").click()
    expect(page.locator("#text")).to_contain_text("Only those who review its department")
    assert not people[Role.REVIEWER].act("triage", "undo", "hardware").ok
    assert people[Role.REVIEWER].act("triage", "settle", "software", node="OS").ok
    wait_until_routed(system)
    assert moves(system) == [("hardware", "Web", "specialist"), ("software", "OS", "agent")]


TEAM = """{leads: publisher, hardware: [Hardware, Hardwre], software: [Software],
lead@example.com: publisher, '@example.com': reviewer, '*': viewer}"""


def test_tabs_sign_in_together_and_no_redirect_names_a_scheme(system, open_page, provider):
    system.install(POLICY)
    _, url = team_console(system, provider.issuer("people"), TEAM)
    first = open_page("about:blank")
    tabs = {"/policy": first, "/review/audit": first.context.new_page()}
    for path, tab in tabs.items():
        tab.goto(url + path)
    for path, tab in tabs.items():
        assert log_in(tab, "lead", groups=["leads"]).url == url + path

    arrival = tab.goto(f"{url}?period=1h").request.redirected_from.response()
    assert arrival.headers["location"] == "/desk/?period=1h"

    for _ in range(30):  # Attempts that nobody finishes must not outgrow a proxy's headers.
        tab.request.get(f"{url}/sign-in?next=/{'x' * 300}", max_redirects=0)
    assert sum(len(each["name"] + each["value"]) for each in tab.context.cookies()) < 5000

    first.get_by_role("button", name="Sign out").click()  # Its form is from before the other's.
    expect(first.locator("h1")).to_have_text("You are signed out")


def test_keycloak_entra_and_google_admit_whom_they_should_and_say_why(system, open_page, provider):
    system.install(POLICY)
    console, url = team_console(system, provider.issuer("people"), TEAM)
    page = open_page("about:blank")
    main, ids = page.locator("main"), [str(uuid.UUID(int=7**n % 2**128)) for n in range(50, 250)]
    lead, verified = {"email": "lead@example.com"}, {"email_verified": True}
    rows = {
        "keycloak": ({"groups": ["/leads"]}, "publisher", "/leads"),
        "keycloak-subgroup": ({"groups": ["/<b>other/leads"]}, "viewer", "/<b>other/leads"),
        "keycloak-no-mapper": ({}, None, "The provider sent no groups for you"),
        "entra-overage": ({"_claim_names": {"groups": "src1"}}, None, "more groups than the"),
        "entra-ids": ({"groups": ids}, "viewer", "sent the ids of your groups"),
        "google-outsider": ({"email": "a@other.example"} | verified, None, "a@other.example"),
        "google-private": ({"email": "a@example.com"} | verified, None, "a@example.com"),
        "google-unverified": (lead | {"email_verified": False}, None, "has not verified"),
        "google-staff": ({"hd": "example.com"}, "reviewer", "@example.com"),
        "google-lead": (lead | verified, "publisher", "lead@example.com: publisher"),
        "misspelt": ({"groups": ["hardware"]}, "reviewer", "“Hardwre”, which is no department"),
    }
    for name, (claims, role, told) in rows.items():
        page.context.clear_cookies()
        page.goto(f"{url}/account")
        log_in(page, name, **claims)
        assert page.request.get(f"{url}/pulse").status == (200 if role else 401), name
        expect(main).to_contain_text(f", a {role}" if role else "in no group that has a role")
        expect(main).to_contain_text(told)
        if name in ("entra-ids", "keycloak-no-mapper", "misspelt"):
            assert_usable(page, f"access-{name}")

    page.goto(f"{url}/review/triage")
    expect(page.locator("#roles")).to_contain_text("a department that the policy does not have")
    publish_as(system, "lead", json.loads(json.dumps(POLICY).replace("Software", "Apps")))
    wait_for(lambda: console.log.count("a role names no department") == 2)
    assert re.findall(r"(Hardwre|Software).*no department", console.log) == ["Hardwre", "Software"]


def test_keycloaks_realm_roles_are_found_in_a_short_lived_access_token(system, open_page, provider):
    system.install(POLICY)
    with RolesInAccessToken(provider, ["offline_access", "leads"]) as realm:
        _, url = team_console(
            system, realm.issuer, TEAM, console_oidc_groups_claim="realm_access.roles"
        )
        page = log_in(open_page(url), "lead")
    expect(page.locator(".who")).to_contain_text("lead publisher")
