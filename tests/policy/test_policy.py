import hashlib
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taxoroute.errors import PolicyError
from taxoroute.evaluation import Outcome
from taxoroute.policy import (
    Judge,
    Policy,
    TopicPlan,
    department_slug,
    destinations,
    load_policy,
    save_policy,
)
from taxoroute.policy.translation import Translation

EDGES = {"IT": ["Hardware", "Software"], "Hardware": ["Network", "Printer"], "Software": ["Web"]}
BASE = {"taxonomy": {"root": "IT", "edges": EDGES}, "thresholds": 0.6}
PLAN = TopicPlan("app.dept.", "app.triage", frozenset({"app.ledger", "app.labels"}))
EXAMPLE = Path(__file__).parents[2] / "config/policy.yaml"


def edges(**more):
    return {"taxonomy": {"root": "IT", "edges": EDGES | more}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (edges(Web=["IT"]), "taxonomy: there is a cycle: IT > Software > Web > IT"),
        (edges(Lost=["X"]), "taxonomy: 'Lost' is unreachable"),
        (edges(web=["X"]), "Write it as 'Web'"),
        (edges(Web=["Network"]), "taxonomy: 'Network' has a second parent"),
        (edges(Web=["A", "A"]), "taxonomy: 'A' is listed twice"),
        (edges(Web="A"), "taxonomy.edges.Web: found 'A', but expected a list"),
        (edges(Web=[" "]), "taxonomy.edges.Web.0: a name is empty"),
        (edges(Web=["A\x1b[2J"]), "Web.0: 'A\\x1b[2J' holds the control character '\\x1b'"),
        (edges(**{"A\nB": []}), "taxonomy.edges.'A\\nB': 'A\\nB' holds the control character"),
        ({"taxonomy": {"root": "IT", "paths": ["A > B\0"]}}, "paths.0: 'B\\x00' holds the control"),
        ({"taxonomy": {"root": "IT", "paths": ["A > " + "B" * 1025]}}, "over 1,024 characters"),
        (edges(IT=[*EDGES["IT"], "hardware!"]), "'Hardware' and 'hardware!' would share"),
        (edges(IT=[*EDGES["IT"], "???"]), "'???' would get the illegal topic name"),
        ({"taxonomy": {"root": "IT"}}, "taxonomy: give either `edges` or `paths`"),
        ({"taxonomy": {"root": "IT", "paths": ["A > > B"]}}, "has an empty name"),
        ({"thresholds": 60}, "thresholds: 60 is outside 0–1"),
        ({"thresholds": True}, "thresholds: found True, but expected a number"),
        ({"thresholds": {"default": 0.5, "Web": -1}}, "thresholds.Web: -1 is outside 0–1"),
        ({"thresholds": {"Web": 0.5}}, "thresholds: the map has no 'default'"),
        ({"thresholds": {"default": 0.5, "Webb": 0.9}}, "thresholds: unknown node 'Webb'"),
        ({"thresholds": {"default": 0.5, "Web": 0.9, "web": 0.8}}, "are the same node"),
        ({"routes": {"Nope": "x"}}, "routes: unknown node 'Nope'"),
        ({"routes": {"Web": "web tickets"}}, "routes: 'web tickets', for 'Web', is an illegal"),
        ({"routes": {"Web": "app.ledger"}}, "one of the worker's own topics"),
        ({"routes": {"Web": "app_dept_hardware"}}, "Kafka cannot hold both"),
        ({"aliases": {"WWW": "Nope"}}, "aliases: unknown node 'Nope'"),
        ({"aliases": {"Web": "Network"}}, "aliases: 'Web' is a node itself"),
        ({"treshold": 0.5}, "treshold: unknown key. Did you mean 'thresholds'?"),
        ({"input": {"scores": "scores"}}, "input.scores: 'scores' is no JSON Pointer"),
        ({"input": {"classes": ["A", "A"]}}, "input.classes: 'A' is listed twice"),
        ({"input": {"kind": "logits", "combiner": "multiply"}}, "input.kind: a combiner needs"),
        ({"models": {"v2": {"thresholds": {"default": 0, "X": 1}}}}, "models.v2.thresholds: unk"),
        ({"calibration": {}}, "calibration"),
        ({"calibration": {"method": "magic"}}, "calibration"),
    ],
)
def test_a_bad_policy_is_refused_with_place_and_cause(change, message):
    with pytest.raises(PolicyError, match=re.escape(message)):
        destinations(Policy(BASE | change), PLAN)


def test_the_id_is_the_hash_of_the_canonical_document_without_defaults():
    text = b'{"thresholds": 1.0, "taxonomy": {"root": "R", "edges": {"R": ["\\u00e9"]}}}'
    canonical = '{"taxonomy":{"edges":{"R":["é"]},"root":"R"},"thresholds":1}'.encode()
    policy = Policy.parse(text)
    assert policy.id == hashlib.sha256(canonical).hexdigest()[:12]
    assert Policy.parse(policy.published()).id == policy.id


def test_a_whole_number_may_have_a_decimal_point():
    assert Policy(BASE | {"max_depth": 1.0}).spec.max_depth == 1


def test_routes_are_inherited_by_the_subtree():
    policy = Policy(
        BASE | edges(Network=["VPN"]) | {"routes": {"Network": "noc", "Software": "noc"}}
    )
    topics = dict(zip(policy.tree.nodes, destinations(policy, PLAN), strict=True))
    assert topics == {
        "IT": "app.triage",
        **dict.fromkeys(["Hardware", "Printer"], "app.dept.hardware"),
        **dict.fromkeys(["Software", "Web", "Network", "VPN"], "noc"),
    }


def test_names_in_any_script_get_distinct_topics():
    def digest(name):
        return hashlib.sha256(name.encode()).hexdigest()[:8]

    assert department_slug(" R&D / Labs ") == "r-d-labs"
    assert department_slug("Cafe\u0301") == department_slug("Café") == f"caf-{digest('Café')}"
    assert department_slug("会計") == digest("会計")


def test_names_in_yaml_stay_text(tmp_path):
    names = ["007", "1.10", "No", "on", "true", "null", "2024-01-01"]
    path = tmp_path / "policy.yaml"
    path.write_text(
        f"taxonomy: {{root: root, dag: false, edges: {{root: [{', '.join(names)}]}}}}\n"
        "thresholds: {default: .5, 007: 0.9, root: 0}\n"
    )
    policy = load_policy(path)
    assert list(policy.tree.nodes) == ["root", *names]
    assert policy.thresholds[1] == 0.9
    for copy in (tmp_path / "copy.yaml", tmp_path / "copy.json"):
        save_policy(policy.document, copy)
        assert load_policy(copy).id == policy.id


def test_a_file_saved_on_windows_is_the_same_policy(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text(EXAMPLE.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_policy(path).id == load_policy(EXAMPLE).id


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.yaml", b"a:\n\tb: 1", "line 2: not valid YAML"),
        ("p.yaml", b"thresholds: 1\nthresholds: 0", "'thresholds' stands twice"),
        ("p.json", b'{"a": 1, "a": 2}', "'a' stands twice"),
        ("p.json", b'{"a": 1,\n}', "line 2, column 1: not valid JSON"),
        ("p.json", b"[" * 100_000, "nested too deeply"),
        ("p.yaml", b"a: &a [*a]", "nested too deeply"),
        ("p.yaml", "a: é".encode("cp1252"), "line 1: the text is not UTF-8"),
        ("p.yaml", b"\n", "the policy is empty"),
        ("p.yaml", b"- a", "must be a map"),
        ("p.json", b" " * 16_000_001, "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(PolicyError, match=f"{name}: .*{message}"):
        load_policy(tmp_path / name)


json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(["IT", "Web", ""]),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["root", "edges", "id"]), inner)
    ),
    max_leaves=6,
)
one_key_changed = st.builds(
    lambda key, value: json.dumps(BASE | {key: value}).encode(),
    st.sampled_from(sorted(Policy(BASE).spec.model_dump())),
    json_values,
)


@given(st.binary() | one_key_changed)
def test_any_bytes_give_a_policy_or_a_refusal(value):
    try:
        policy = Policy.parse(value)
    except PolicyError as error:
        refusal = str(error)
        assert "\n" not in refusal
    else:
        assert Policy.parse(policy.published()).id == policy.id


def test_a_judge_ignores_keys_that_it_does_not_need():
    judge = Judge(BASE | {"rule": "from the future", "novel": 1, "models": {"v2": {"novel": 1}}})
    assert judge.verdict(1, "Network").outcome == Outcome.CORRECT
    assert (judge.series("v2"), judge.series("v3")) == ("v2", "(other)")


@pytest.mark.parametrize(
    ("decision", "label", "expected"),
    [
        ("Network", "VPN", (Outcome.CORRECT, 2, 2, 3, 3)),
        ("Network", "Scanner", (Outcome.WRONG_WITHIN, 1, 2, 2, -1)),
        ("Hardware", "Payroll", (Outcome.WRONG_DEPARTMENT, 0, 1, 2, -1)),
        ("IT", "Payroll", (Outcome.CORRECT, 0, 0, 2, 2)),
        ("Hardware", "Printer", (Outcome.CORRECT, 1, 1, 2, 2)),
        ("IT", " SPAM", (Outcome.CORRECT, 0, 0, 0, -1)),
        ("Web", "spam", (Outcome.WRONG_DEPARTMENT, 0, 2, 0, -1)),
        ("Web", "stranger", None),
    ],
)
def test_a_later_policy_places_only_what_the_deciding_one_lacks(decision, label, expected):
    changed = edges(
        IT=["Hardware", "Software", "HR"],
        Hardware=["Network", "Scanner"],
        Software=["Web", "Printer"],
        Network=["VPN"],
        HR=["Payroll"],
    )
    deciding, later = Judge(BASE), Judge(changed | {"out_of_scope": ["spam"]})
    vocabularies = deciding.vocabulary, later.vocabulary
    translation = Translation(*vocabularies, vocabularies)
    assert translation.verdict(deciding.names.find(decision), label) == expected
