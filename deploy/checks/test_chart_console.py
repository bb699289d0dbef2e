"""What the chart renders for the console is what the console itself asks for."""

import json

import pytest

from deploy.checks.test_chart import CONSOLE, EVERYTHING, pods, rendered
from deploy.checks.test_chart_options import of_kind
from taxoroute.console.settings import ConsoleSettings
from taxoroute.console.users import Grant, Role
from taxoroute.settings import Settings

SECRETS = {name: {"name": "sign-in", "key": name} for name in ("secret", "oidc-client-secret")}
OIDC = {"issuer": "https://login.example", "clientId": "desk", "groupsClaim": "realm.roles"}
ROLES = {"leads": "publisher", "R&D: tier 2": ["Hardware", "Network"], "*": "viewer"}
TEAM = CONSOLE | {
    "replicas": 2,
    "secrets": {"sasl.password": {"name": "own", "key": "password"}},
    "signIn": {"secrets": SECRETS, "oidc": OIDC, "roles": ROLES},
}


@pytest.fixture(scope="module")
def objects():
    settings = EVERYTHING["settings"] | {"labels-topic": "audits,desk.labels"}
    return rendered(EVERYTHING | {"console": TEAM, "settings": settings})


def named(objects, kind):
    [found] = (each for each in of_kind(objects, kind) if "console" in each["metadata"]["name"])
    return found["spec"]


def test_the_console_accepts_its_variables_and_only_it_has_its_secrets(objects, tmp_path):
    others = pods(objects)
    pod = others.pop("console")["spec"]
    for secret in (each["secret"] for each in pod["volumes"][-1]["projected"]["sources"]):
        [item] = secret["items"]
        (tmp_path / item["path"]).write_text(f"the {item['key']} of {secret['name']}")
    environ = {
        each["name"]: each["value"].replace("/etc/taxoroute", str(tmp_path))
        for each in pod["containers"][0]["env"]
    }
    settings = Settings.load({}, [], environ)
    options = ConsoleSettings.load(settings, {}, environ)

    assert (options.host, options.url) == ("0.0.0.0", "https://tools.example/desk")
    assert (options.fields, options.warnings) == ({"Title": "/subject"}, ())
    assert settings.kafka["sasl.password"] == "the password of own"
    assert options.secret == "the secret of sign-in"
    assert options.provider.client_secret == "the oidc-client-secret of sign-in"
    assert options.provider.groups_claim == "realm.roles"
    assert options.provider.grants["R&D: tier 2"] == Grant(Role.REVIEWER, {"Hardware", "Network"})
    unaided = ConsoleSettings.load(settings, {}, {})
    assert (options.topic, options.labels_topic) == (unaided.topic, unaided.labels_topic)
    assert [port["containerPort"] for port in pod["containers"][0]["ports"]] == [options.port]
    for private in ("sign-in", '"own"', "CONSOLE"):
        assert private not in json.dumps(others)


def test_the_ingress_and_prometheus_lead_to_the_console(objects):
    ingress, service = named(objects, "Ingress"), named(objects, "Service")
    assert ingress["tls"] == [{"hosts": ["tools.example"], "secretName": "tools"}]
    [path], [port] = ingress["rules"][0]["http"]["paths"], service["ports"]
    assert path["path"] == "/desk"
    assert path["backend"]["service"]["port"]["name"] == port["name"]
    console = pods(objects)["console"]
    assert port["targetPort"] == console["spec"]["containers"][0]["ports"][0]["name"]

    [monitor] = of_kind(objects, "ServiceMonitor")
    assert port["name"] in [each["port"] for each in monitor["spec"]["endpoints"]]
    for each in of_kind(objects, "Service"):
        selected = each["spec"]["selector"].items() <= console["metadata"]["labels"].items()
        assert selected == (each["spec"] == service)


def test_strimzi_makes_its_topic_and_a_user_that_writes_nothing_else(objects):
    topics = {each["spec"]["topicName"]: each["spec"] for each in of_kind(objects, "KafkaTopic")}
    own, ledger = topics["desk.console"], topics["desk.ledger"]
    assert (own["partitions"], own["config"]["cleanup.policy"]) == (1, "delete")
    assert own["config"]["retention.ms"] == ledger["config"]["retention.ms"]
    assert topics["desk.console-open"]["config"]["cleanup.policy"] == "compact"
    acls = named(objects, "KafkaUser")["authorization"]["acls"]
    written = {acl["resource"]["name"] for acl in acls if "Write" in acl["operations"]}
    names = ("labels", "reassignments", "config", "console", "console-open", "console.journal")
    assert written == {f"desk.{name}" for name in names}


@pytest.mark.parametrize(
    ("console", "remedy"),
    [
        ({"ingress": {"enabled": True}}, "set console.ingress.host"),
        ({"ingress": CONSOLE["ingress"] | {"tls": False}}, "set console.ingress.tls to true"),
        ({"replicas": 2}, "set console.signIn.secrets.secret"),
        ({"labelsTopic": "unread"}, "add it to settings.labels-topic"),
        ({"signIn": {"roles": ROLES}}, "set console.signIn.oidc.issuer"),
        ({"signIn": {"oidc": OIDC}}, "console.signIn.roles"),
        ({"signIn": TEAM["signIn"]}, "set console.url or console.ingress"),
        (TEAM | {"signIn": TEAM["signIn"] | CONSOLE["signIn"]}, "two sign-ins"),
    ],
)
def test_values_that_could_not_work_are_refused(console, remedy):
    with pytest.raises(AssertionError, match=remedy):
        rendered({"console": {"enabled": True} | console})
