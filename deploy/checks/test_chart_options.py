"""What the chart adds for a company's cluster reaches the pods that need it, and no others."""

import json
import re

import pytest
from ruamel.yaml import YAML

from deploy.checks.servers import DEPLOY
from deploy.checks.test_chart import CHART, COMPANY, EVERYTHING, helm, pods, rendered


@pytest.fixture(scope="module")
def objects():
    topics = {"outputs-topic": "mail,chat", "labels-topic": "audits,desk.labels"}
    settings = EVERYTHING["settings"] | topics
    strimzi = EVERYTHING["strimzi"] | {"apiVersion": "v1beta2"}
    return rendered(EVERYTHING | COMPANY | {"settings": settings, "strimzi": strimzi})


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def test_the_released_values_add_nothing_even_without_the_newer_defaults():
    """`helm upgrade --reuse-values` brings none of the newer keys."""
    strimzi = EVERYTHING["strimzi"] | {"apiVersion": None}
    objects = rendered(EVERYTHING | dict.fromkeys(COMPANY) | {"strimzi": strimzi})
    assert objects == rendered(EVERYTHING)
    for added in (
        "serviceAccountName",
        "checksum",
        "initContainers",
        "REGISTRY",
        "v1beta2",
        "-console",
    ):
        assert added not in json.dumps(objects)


def test_every_pod_has_the_account_and_a_sidecar_that_lets_a_job_finish(objects):
    [account] = of_kind(objects, "ServiceAccount")
    assert account["metadata"]["annotations"] == COMPANY["serviceAccount"]["annotations"]
    kinds = [each["kind"] for each in objects]  # Helm renders in the order in which it installs.
    assert kinds.index("ServiceAccount") < min(map(kinds.index, ("Deployment", "Job")))
    assert "helm.sh/hook" not in json.dumps(objects), "a hook would run before the account exists"

    assert set(pods(objects)) == {"router", "scorer", "tuner", "console", "first-policy", "tune"}
    for pod in pods(objects).values():
        spec, [container] = pod["spec"], pod["spec"]["containers"]
        assert spec["serviceAccountName"] == account["metadata"]["name"]
        assert spec["automountServiceAccountToken"] is False
        assert spec["initContainers"] == [
            COMPANY["extraContainers"][0] | {"restartPolicy": "Always"}
        ]
        assert COMPANY["extraVolumes"][0] in spec["volumes"]
        assert COMPANY["extraVolumeMounts"][0] in container["volumeMounts"]
        assert COMPANY["extraEnv"][0] in container["env"]
        assert COMPANY["podLabels"].items() <= pod["metadata"]["labels"].items()


def test_a_new_role_makes_new_pods(objects):
    account = {"create": True, "annotations": {"eks.amazonaws.com/role-arn": "another"}}
    changed = pods(rendered(EVERYTHING | COMPANY | {"serviceAccount": account}))
    for component, pod in pods(objects).items():
        assert pod["metadata"] != changed[component]["metadata"]


def test_an_account_that_exists_is_used_and_not_made():
    objects = rendered({"serviceAccount": {"name": "ours", "automountToken": True}})
    assert not of_kind(objects, "ServiceAccount")
    assert {
        (pod["spec"]["serviceAccountName"], pod["spec"]["automountServiceAccountToken"])
        for pod in pods(objects).values()
    } == {("ours", True)}


def test_the_registrys_secrets_reach_only_the_pods_that_decode_as_files(objects):
    for component, pod in pods(objects).items():
        if component in ("scorer", "tuner"):
            assert "registry" not in json.dumps(pod).lower()
            continue
        files = {
            f"/etc/taxoroute/{item['path']}": item["key"]
            for source in pod["spec"]["volumes"][-1]["projected"]["sources"]
            for item in source.get("secret", {}).get("items", [])
        }
        variables = {
            each["name"].removeprefix("TAXOROUTE_SCHEMA_REGISTRY_"): each["value"]
            for each in pod["spec"]["containers"][0]["env"]
            if "SCHEMA_REGISTRY" in each["name"]
        }
        assert {name: files.get(value, value) for name, value in variables.items()} == {
            "URL": "https://registry.events.svc",
            "USERNAME": "desk",
            "FORBIDDEN": "dead_letter",
            "PASSWORD_FILE": "password",
            "TOKEN_FILE": "token",
            "SSL_CA_LOCATION": "ssl-ca",
            "SSL_CERTIFICATE_LOCATION": "ssl-certificate",
            "SSL_KEY_LOCATION": "ssl-key",
            "SSL_KEY_PASSWORD_FILE": "ssl-key-password",
        }


def test_each_input_topic_has_its_acl_and_each_outputs_topic_its_trigger(objects):
    [scaler] = of_kind(objects, "ScaledObject")
    assert [
        (trigger["metadata"]["topic"], trigger["authenticationRef"]["name"])
        for trigger in scaler["spec"]["triggers"]
    ] == [("mail", "login"), ("chat", "login")]

    inputs = {"mail", "chat", "audits", "desk.labels"}
    users = {each["metadata"]["name"]: each["spec"] for each in of_kind(objects, "KafkaUser")}
    for user, readable in (("worker", inputs), ("publisher", inputs), ("tuner", ())):
        acls = users[f"desk-taxoroute-{user}"]["authorization"]["acls"]
        rights = {acl["resource"]["name"]: acl["operations"] for acl in acls}
        assert {name: rights[name] for name in inputs & rights.keys()} == {
            name: ["Read"] for name in readable
        }

    made = {each["spec"]["topicName"] for each in of_kind(objects, "KafkaTopic")}
    assert {name for name in made if not name.startswith("desk.")} == set()
    assert made & {"desk.labels", "desk.model-outputs"} == {"desk.labels"}
    strimzi = {each["apiVersion"] for each in objects if "strimzi" in each["apiVersion"]}
    assert strimzi == {"kafka.strimzi.io/v1beta2"}


@pytest.mark.parametrize("page", ["connect.md", "operations.md"])
def test_the_values_that_the_docs_offer_to_copy_change_the_pods(page):
    text, plain = (DEPLOY.parent / "docs" / page).read_text(), pods(rendered({}))
    blocks = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    assert blocks
    for block in blocks:
        assert pods(rendered(YAML(typ="safe").load(block))) != plain, block


@pytest.mark.parametrize(
    ("values", "remedy"),
    [
        ({"serviceAccount": {"annotations": {"a": "b"}}}, "set serviceAccount.create"),
        ({"schemaRegistry": {"username": "desk"}}, "set schemaRegistry.url"),
        ({"extraContainers": COMPANY["extraContainers"]}, "needs Kubernetes 1.29"),
        ({"settings": {"outputs-topic": "mail,,chat"}}, "outputs-topic"),
        ({"settings": {"triage-topic": "one,two"}}, "triage-topic"),
    ],
)
def test_values_that_could_not_work_are_refused(values, remedy):
    with pytest.raises(AssertionError, match=remedy):
        helm("template", "desk", CHART, "--kube-version", "1.28.9-eks-1", values=values)


@pytest.mark.parametrize(
    ("servers", "given", "region"),
    [
        ("b-1.desk.a1b2c3.c2.kafka.eu-west-1.amazonaws.com:9098", None, "eu-west-1"),
        ("boot-a1.c2.kafka-serverless.us-gov-west-1.amazonaws.com:9098", "", "us-gov-west-1"),
        ("kafka.example.com:9098", "eu-north-1", "eu-north-1"),
        ("kafka.events.svc:9092", "", None),
    ],
)
def test_keda_is_told_the_region_of_msk(servers, given, region):
    keda = {"enabled": True, "awsRegion": given}
    objects = rendered({"kafka": {"bootstrapServers": servers}, "keda": keda})
    [scaled] = of_kind(objects, "ScaledObject")
    assert [each["metadata"].get("awsRegion") for each in scaled["spec"]["triggers"]] == [region]
