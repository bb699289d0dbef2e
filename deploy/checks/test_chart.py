"""The chart installs on a real API server, and what it renders drives the real program.

DEPLOY_CHECK_CRDS may name a folder with the operators' own CRDs, to validate against those.
"""

import json
import os
import subprocess
from itertools import islice
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from deploy.checks.servers import DEPLOY, kubernetes, run
from taxoroute.demo.help_desk import BOLDER, tickets
from taxoroute.kafka.topics import planned_topics
from taxoroute.policy import Policy
from taxoroute.settings import Settings, parse_duration
from tests.console.desk import moves, send
from tests.router.test_new_topics import departments
from tests.support.console import TOKEN, Console, Visitor, words
from tests.support.offsets import wait_until_routed
from tests.support.secure_broker import SecureBroker
from tests.support.system import System
from tests.support.waiting import wait_for

CHART = DEPLOY / "helm/taxoroute"
PLANNED = planned_topics(Settings(app_id="desk", label_horizon=parse_duration("8w")), BOLDER, 2)
EVERYTHING = {
    "kafka": {
        "properties": {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "SCRAM-SHA-512",
            "sasl.username": SecureBroker.user,
            "batch.size": 1_000_000,
        },
        "secrets": {
            "sasl.password": {"name": "login", "key": "password"},
            "ssl.ca.pem": {"name": "authority", "key": "ca.crt"},
        },
    },
    "settings": {"app-id": "desk", "label-horizon": "8w", "tuner-interval": "1s"},
    "policy": json.dumps(BOLDER.document),
    "partitions": 2,
    "router": {"start": "earliest"},
    "tuner": {"enabled": True},
    "tune": {"enabled": True, "settle": "1s", "extraArgs": ["--calibration", "none"]},
    "monitoring": {"serviceMonitor": True, "rules": True, "dashboard": True},
    "keda": {"enabled": True, "authentication": "login"},
    "strimzi": {
        "cluster": "events",
        "topics": True,
        "users": True,
        "destinations": [topic.name for topic in PLANNED if ".dept." in topic.name],
    },
}
REGISTRY_SECRETS = ("password", "token", "ssl-ca", "ssl-certificate", "ssl-key", "ssl-key-password")
CONSOLE = {
    "enabled": True,
    "fields": "Title=/subject",
    "signIn": {"secrets": {"token": {"name": "console", "key": "token"}}},
    "ingress": {"enabled": True, "host": "tools.example", "path": "/desk/", "tlsSecret": "tools"},
}
COMPANY = {
    "console": CONSOLE,
    "schemaRegistry": {
        "url": "https://registry.events.svc",
        "username": "desk",
        "forbidden": "dead_letter",
        "secrets": {name: {"name": "registry", "key": name} for name in REGISTRY_SECRETS},
    },
    "serviceAccount": {"create": True, "annotations": {"eks.amazonaws.com/role-arn": "desk"}},
    "podLabels": {"azure.workload.identity/use": "true"},
    "extraContainers": [
        {
            "name": "token-server",
            "image": "token-server:1",
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
            },
        }
    ],
    "extraVolumes": [{"name": "trust", "configMap": {"name": "trust"}}],
    "extraVolumeMounts": [{"name": "trust", "mountPath": "/etc/trust"}],
    "extraEnv": [{"name": "AWS_REGION", "value": "eu-west-1"}],
}


def helm(*arguments, values):
    return run("helm", *arguments, "--values", "-", input=json.dumps(values))


def rendered(values):
    return list(YAML(typ="safe").load_all(helm("template", "desk", CHART, values=values)))


def pods(objects):
    """Each workload's pod template, by component."""
    specs = (each["spec"].get("jobTemplate", each)["spec"] for each in objects if "spec" in each)
    found = (spec["template"] for spec in specs if "template" in spec)
    return {pod["metadata"]["labels"]["app.kubernetes.io/component"]: pod for pod in found}


def custom_resources(objects):
    """Definitions that accept any fields, unless real ones are given."""
    if folder := os.environ.get("DEPLOY_CHECK_CRDS"):
        yield from map(YAML(typ="safe").load, Path(folder).glob("*.yaml"))
        return
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    for api, kind in {(o["apiVersion"], o["kind"]) for o in objects if "." in o["apiVersion"]}:
        (group, name), plural = api.split("/"), f"{kind.lower()}s"
        version = {"name": name, "served": True, "storage": True}
        yield {
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [version | {"schema": {"openAPIV3Schema": anything}}],
            },
        }


@pytest.mark.parametrize("values", [{}, EVERYTHING | COMPANY], ids=["defaults", "everything"])
def test_the_chart_lints(values):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values)


@pytest.mark.parametrize("values", [{"routers": {}}, {"settings": {"label-wait": "soon"}}])
def test_the_schema_refuses_a_mistake(values):
    with pytest.raises(AssertionError, match="schema"):
        rendered(values)


def test_workers_can_listen_on_ipv6():
    objects = rendered({"settings": {"http-host": "::"}})
    [router] = (each for each in objects if each["kind"] == "Deployment")
    [container] = router["spec"]["template"]["spec"]["containers"]
    assert {"name": "TAXOROUTE_HTTP_HOST", "value": "::"} in container["env"]


@pytest.mark.parametrize("tuner", [{}, None], ids=["by default", "with an older chart's values"])
def test_there_is_no_tuner(tuner):
    objects = rendered({"tuner": tuner, "strimzi": EVERYTHING["strimzi"]})
    assert not [each for each in objects if "tuner" in each["metadata"]["name"]]


def test_the_tuner_is_scraped_and_is_the_only_worker_with_its_login():
    login = {
        "properties": {"sasl.username": "own"},
        "secrets": {"sasl.password": {"name": "own", "key": "p"}},
    }
    objects = rendered(EVERYTHING | {"tuner": {"enabled": True} | login})
    [tuner] = (each for each in objects if '"own"' in json.dumps(each))
    assert tuner["metadata"]["name"] == "desk-taxoroute-tuner"
    pod = tuner["spec"]["template"]
    assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["files"]
    [service] = (each for each in objects if each["kind"] == "Service")
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    publishers = {
        user["metadata"]["name"].removeprefix("desk-taxoroute-")
        for user in objects
        if user["kind"] == "KafkaUser"
        for acl in user["spec"]["authorization"]["acls"]
        if acl["resource"]["name"] == "desk.config" and "Write" in acl["operations"]
    }
    assert publishers == {"publisher", "tuner"}


def test_the_chart_installs_and_upgrades_under_the_strictest_pod_security(tmp_path):
    with kubernetes(tmp_path) as api:
        labels = {"pod-security.kubernetes.io/warn": "restricted"}
        api.request("/api/v1/namespaces", {"metadata": {"name": "desk", "labels": labels}})
        for crd in custom_resources(rendered(EVERYTHING)):
            api.request("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd)
            spec = crd["spec"]
            path = f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
            wait_for(lambda path=path: api.answers(path))

        target = ["desk", CHART, "--namespace", "desk", "--kubeconfig", tmp_path / "kubeconfig"]
        first = {"policy": (DEPLOY.parent / "config/policy.yaml").read_text()}
        for verb, values in (("install", first), ("upgrade", EVERYTHING | COMPANY)):
            command = ["helm", verb, *target, "--values", "-"]
            done = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert "warning" not in done.stderr.lower()

        stateful = json.loads(api.request("/apis/apps/v1/namespaces/desk/statefulsets"))["items"]
        assert len(stateful) == 3
        for each in stateful:
            assert each["spec"]["template"]["spec"]["enableServiceLinks"] is False
        for api_group, kind in (("batch", "jobs"), ("networking.k8s.io", "ingresses")):
            found = api.request(f"/apis/{api_group}/v1/namespaces/desk/{kind}")
            assert len(json.loads(found)["items"]) == 1


def test_strimzi_topics_are_the_ones_that_the_worker_plans():
    topics = [each["spec"] for each in rendered(EVERYTHING) if each["kind"] == "KafkaTopic"]
    assert {t["topicName"]: (t["partitions"], t["config"]) for t in topics} == {
        topic.name: (topic.partitions, dict(topic.config)) for topic in PLANNED
    }


def test_an_overrides_topics_get_the_settings_that_the_worker_plans_and_its_rights():
    german = {"name": "german", "when": {"/lang": "de"}, "topic": "desk.de"}
    settings = Settings(app_id="desk", label_horizon=parse_duration("8w"))
    planned = planned_topics(settings, Policy(BOLDER.document | {"overrides": [german]}), 2)
    strimzi = EVERYTHING["strimzi"] | {"triageDestinations": ["desk.de"]}
    objects = rendered(EVERYTHING | {"strimzi": strimzi})
    topics = [each["spec"] for each in objects if each["kind"] == "KafkaTopic"]
    assert {t["topicName"]: (t["partitions"], t["config"]) for t in topics} == {
        topic.name: (topic.partitions, dict(topic.config)) for topic in planned
    }
    [worker] = (
        each["spec"]["authorization"]["acls"]
        for each in objects
        if each["kind"] == "KafkaUser" and each["metadata"]["name"].endswith("-worker")
    )
    assert any(a["resource"]["name"] == "desk.de" and "Write" in a["operations"] for a in worker)


@pytest.mark.parametrize("retention", [-1, 97 * 86_400_000])
def test_strimzi_topics_can_be_given_what_a_longer_and_larger_input_needs(retention):
    more = {"ticketRetentionMs": retention, "ticketBytes": 22 << 20}
    objects = rendered(EVERYTHING | {"console": CONSOLE, "strimzi": EVERYTHING["strimzi"] | more})
    topics = [each["spec"] for each in objects if each["kind"] == "KafkaTopic"]
    configs = {topic["topicName"].removeprefix("desk."): topic["config"] for topic in topics}
    for name in ("triage", "audit", "reassignments", "dead-letters"):
        assert configs[name]["retention.ms"] == str(retention)
        assert configs[name]["max.message.bytes"] == str(22 << 20)
    assert configs["console"]["retention.ms"] == str(retention)
    assert configs["dept.hardware"] == {"max.message.bytes": str(22 << 20)}


@pytest.mark.parametrize(
    ("values", "chosen"), [({}, None), ({"partitions": 4}, 4), ({"exactPartitions": True}, 6)]
)
def test_many_departments_get_the_partitions_that_the_worker_plans(values, chosen):
    planned = planned_topics(Settings(), Policy(departments(50)), chosen)
    names = [topic.name for topic in planned if ".dept." in topic.name]
    strimzi = {"cluster": "events", "topics": True, "destinations": names}
    given = {"kafka": EVERYTHING["kafka"], "policy": EVERYTHING["policy"], "strimzi": strimzi}
    objects = rendered(given | values)
    topics = [each["spec"] for each in objects if each["kind"] == "KafkaTopic"]
    assert {t["topicName"]: t["partitions"] for t in topics} == {
        topic.name: topic.partitions for topic in planned
    }
    [job] = (each["spec"]["template"]["spec"] for each in objects if each["kind"] == "Job")
    arguments = job["containers"][0]["args"]
    flags = arguments[arguments.index("helm") + 1 :]
    assert flags == (["--partitions", str(chosen)] if chosen else [])


class Release:
    """Does with the rendered objects what Kubernetes and Strimzi would do."""

    def __init__(self, broker, folder):
        kafka = EVERYTHING["kafka"] | {"bootstrapServers": broker.secure_bootstrap}
        self.objects = rendered(EVERYTHING | {"kafka": kafka, "console": CONSOLE})
        self.broker, self.folder = broker, folder
        self.secrets = {"login": broker.password, "authority": broker.ca_file.read_text()}
        self.secrets["console"] = TOKEN

    def find(self, kind, name=""):
        return [o for o in self.objects if o["kind"] == kind and name in o["metadata"]["name"]]

    def acls(self, user, change):
        for acl in self.find("KafkaUser", user)[0]["spec"]["authorization"]["acls"]:
            resource = acl["resource"]
            kind = resource["type"].replace("Id", "_id")
            for operation in acl["operations"]:
                prefixed = resource["patternType"] == "prefix"
                change(
                    operation.replace("Configs", "_configs"),
                    kind,
                    resource["name"],
                    prefixed=prefixed,
                )

    def container(self, kind, name=""):
        """Its arguments and settings, with its mounted files written into the folder."""
        spec = self.find(kind, name)[0]["spec"]
        pod = spec.get("jobTemplate", {"spec": spec})["spec"]["template"]["spec"]
        for source in pod["volumes"][-1]["projected"]["sources"]:
            if secret := source.get("secret"):
                files = {secret["items"][0]["path"]: self.secrets[secret["name"]]}
            else:
                files = self.find("ConfigMap", source["configMap"]["name"])[0]["data"]
            for name, text in files.items():
                (self.folder / name).write_text(text)
        container = json.loads(
            json.dumps(pod["containers"][0]).replace("/etc/taxoroute", str(self.folder))
        )
        settings = {
            each["name"].removeprefix("TAXOROUTE_").lower(): each.get("value", f"{kind}-0")
            for each in container["env"]
        }
        return container, settings


def test_each_workload_runs_with_only_its_users_rights(tmp_path):
    with SecureBroker(tmp_path / "kafka") as broker, System(broker.bootstrap, tmp_path) as system:
        system.app_id = "desk"
        release = Release(broker, tmp_path)
        for topic in (each["spec"] for each in release.find("KafkaTopic")):
            system.create_topic(topic["topicName"], topic["partitions"], topic["config"])
        sample = list(enumerate(islice(tickets(1), 2000)))
        outputs = [{"id": n, "probabilities": ticket.probabilities} for n, ticket in sample]
        system.produce("model-outputs", outputs)
        system.produce("labels", [{"id": n, "label": t.label} for n, t in sample if t.label])

        def run_job(kind):
            container, settings = release.container(kind)
            system.cli(*container["args"], **settings)
            return len(system.read("config"))

        release.acls("publisher", broker.allow)
        assert run_job("Job") == 1
        assert run_job("CronJob") == 2
        assert run_job("Job") == 2, "the first policy must not undo the tuned one"

        release.acls("publisher", broker.revoke)
        release.acls("worker", broker.allow)
        for kind, name in (("Deployment", "router"), ("StatefulSet", "scorer")):
            container, settings = release.container(kind, name)
            assert container["args"][0] == "run"
            worker = system.start_worker(*container["args"][1:], start=None, **settings)
            for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
                assert worker.get(container[probe]["httpGet"]["path"])[0] == 200
        wait_for(lambda: worker.metrics().sum("scored", window="all") > 1000)
        assert system.metrics().sum("dead_letters_total", reason="topic_unavailable") == 0

        held = {"audit_rate": 1, "budget": {"max_error": 0.001, "hold": True}}
        system.produce("config", [BOLDER.document | held])
        wait_for(lambda: system.metrics().sum("hold") == 2)
        system.produce("model-outputs", outputs)
        system.produce("labels", [{"id": n, "label": t.label} for n, t in sample if t.label])
        wait_until_routed(system)
        for worker in system.workers:
            worker.kill()
        release.acls("worker", broker.revoke)
        release.acls("tuner", broker.allow)
        container, settings = release.container("StatefulSet", "tuner")
        tuner = system.start_worker(*container["args"][1:], start=None, **settings)
        wait_for(lambda: tuner.metrics().sum("tuner_policies"))
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            assert tuner.get(container[probe]["httpGet"]["path"])[0] == 200

        tuner.kill()
        release.acls("tuner", broker.revoke)
        release.acls("console", broker.allow)
        review_and_publish(system, *release.container("StatefulSet", "console"))


def review_and_publish(system, container, settings):
    """As the Ingress would have it: under its path, and with TLS ending before the console."""
    system.start_worker("--role", "router", app_id="desk")  # On the listener that needs no rights.
    send(system, [{"id": "t", "subject": "No signal", "probabilities": {"VPN": 0.5, "Email": 0.5}}])
    local = {"console_host": "127.0.0.1", "console_token": ""}
    console = Console(system, *container["args"][1:], **settings | local)
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert container[probe]["httpGet"]["path"] == "/healthz"
    assert console.healthy()

    visitor = Visitor(f"{console.url}/desk")
    answer = visitor.session.get(
        f"{visitor.url}/sign-in?token={TOKEN}&name=first", allow_redirects=False
    )
    [cookie] = visitor.session.cookies
    assert (answer.status_code, cookie.path, cookie.secure) == (303, "/desk", True)
    cookie.secure = False
    assert "TitleNo signal" in words(visitor.get("/review/triage", id="t"))
    for queue in ("audit", "triage"):
        assert "Sent." in words(visitor.act(queue, "settle", "t", node="VPN"))
    wait_until_routed(system)
    assert [move[:2] for move in moves(system)] == [("t", "VPN")]

    # By the plan and apply that the console calls.
    stricter = system.policy_file(BOLDER.document | {"thresholds": 0.9})
    published = system.cli("policy", "publish", stricter, **settings)
    assert "not checked" not in published.stdout + published.stderr
    assert json.loads(system.read("config")[-1].value())["thresholds"] == 0.9
