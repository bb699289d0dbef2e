"""The scorer, the console, `mistakes` and `evaluate` give the same figures and the same verdict."""

import json
import re
from collections import Counter
from contextlib import closing
from random import Random

import pytest
from typer.testing import CliRunner

from taxoroute.cli.commands.evaluate import app
from taxoroute.console.overview.figures import read_figures
from taxoroute.console.overview.totals import Totals
from taxoroute.figures.counts import CountTree
from taxoroute.figures.scorer_status import ScorerWindow
from taxoroute.figures.summary import TotalsSummary
from taxoroute.figures.verdict import live_models
from taxoroute.figures.windows import MINUTE
from taxoroute.inquiry.mistakes.report import report
from taxoroute.policy import Policy
from taxoroute.policy.override_spec import override_series
from tests.figures.readers import WHOLE, Overview, count, render, scorer_status
from tests.scorer.books import DOCUMENT, LIFETIMES, fresh_scoring, search
from tests.support.messages import label, scored

DEPARTMENTS = {
    "Network": "Hardware",
    "Printer": "Hardware",
    "Database": "Software",
    "Web": "Software",
}
LEAVES = list(DEPARTMENTS)
BUDGETS = [
    None,
    {"max_error": 0.05},
    {"max_error": 0.03, "error": "department"},
    {"max_error": 0.06, "per_department": True},
    {"max_error": 0.2, "departments": {"Hardware": 0.04}},
    {"max_error": 0.04, "departments": {"Software": 0.2}},
]

OVERRIDES = [
    {"name": "torn", "when": {"probability": {"Network": 0.4}, "/lang": "fr"}, "to": "Network"},
    {"name": "secret", "when": {"/lang": "la"}, "to": None},
    {"name": "gold", "when": {"/tier": "gold"}, "thresholds": 0.4, "budget": {"max_error": 0.08}},
    {
        "name": "silver",
        "when": {"/tier": ["silver", "gold"], "/lang": "en"},
        "budget": {"max_error": 0.1, "departments": {"Software": 0.02}},
        "topic": "silver",
    },
    {"name": "shallow", "when": {"/lang": "de"}, "max_depth": 1},
    {"name": "french", "when": {"/lang": "fr"}, "routes": {"Hardware": "fr"}},
]


def with_overrides(random, policy):
    """Some of them in any order, and often a share."""
    more = {"overrides": random.sample(OVERRIDES, random.randint(4, len(OVERRIDES)))}
    if (share := random.choice([None, 0, 0.3, 0.3, 1])) is not None:
        more["models"] = {"v2": {"share": share}}
    return Policy(policy.document | more)


def with_fields(random, output):
    """An id's outputs mostly have the same ones."""
    own = Random(output["id"]) if random.random() < 0.8 else random
    [lang] = own.choices(["en", "fr", "de", "la"], [6, 3, 1, 0.3])
    return output | {"lang": lang, "tier": own.choice(["gold", "gold", "silver", None])}


def random_policy(random, budget):
    second = {"shadow": random.random() < 0.5}
    if budget and random.random() < 0.3:
        second["budget"] = {"max_error": 0.1}
    return Policy(DOCUMENT | {"models": {"v2": second}} | ({"budget": budget} if budget else {}))


def random_traffic(random):
    """With follow-ups, ranks, corrections, withdrawals, complaints, coarse and unknown labels."""
    models = random.choice([["default"], ["default", "v2"], ["default", "undeclared"]])
    errors = {
        (m, d): random.choice([0, 0, 0.02, 0.15]) for m in models for d in DEPARTMENTS.values()
    }
    weights, unknown = random.choice([(1, 1, 1, 1), (1, 1, 6, 6)]), random.choice([0, 0, 0.06])
    outputs, labels, truths = [], [], random.choices(LEAVES, weights, k=800)
    sources = random.choice([[""], ["audit", "", "agent"], ["agent"], ["audit"] * 4 + ["agent"]])
    for id_ in random.choices(range(800), k=420):
        true = truths[id_]
        for model in models:
            is_wrong = random.random() < errors[model, DEPARTMENTS[true]]
            first = random.choice(LEAVES) if is_wrong else true
            unsure = {first: 0.5, random.choice([each for each in LEAVES if each != first]): 0.5}
            outputs.append(scored(id_, model, **(unsure if random.random() < 0.1 else {first: 1})))
        [name] = random.choices(
            [true, DEPARTMENTS[true], None, "other", "Toaster"], [1, 0.04, 0.02, 0.003, unknown]
        )
        labels.append(label(id_, name, source=random.choice(sources)))
        if random.random() < 0.1:
            outputs.append(scored(id_, **random.choice([unsure, {true: 1}])))
            labels.append(label(id_, first, source=random.choice(["agent", "triage"])))
        if random.random() < 0.05:
            labels.append(label(id_, random.choice(LEAVES), source="complaint"))
    return outputs, labels


def evaluated(folder, policy, outputs, labels, *more):
    files = {"outputs.jsonl": outputs, "labels.jsonl": labels, "policy.json": [policy.document]}
    for name, rows in files.items():
        (folder / name).write_text("\n".join(map(json.dumps, rows)))
    outputs, labels, policy = (str(folder / name) for name in files)
    flags = ["--labels", labels, "--policy", policy, "--json", "--allow-partial", *more]
    result = CliRunner().invoke(app, ["evaluate", outputs, *flags], catch_exceptions=False)
    assert result.stdout, result.stderr
    return json.loads(result.stdout)


def figures(decided, routed_error, department_error, confusions):
    """`evaluate` lists ten confusions, and each reader breaks ties in its own way."""
    commonest = sorted(confusions.values(), reverse=True)[:10]
    clear = {pair: n for pair, n in confusions.items() if len(commonest) < 10 or n > commonest[-1]}
    return decided, routed_error, department_error, commonest, clear


def pairs(confusions):
    return {(each.decided, each.label): each.decisions for each in confusions}


def of_scorer(scoring, window, model):
    errors = (window.ratio(model, name).value for name in ("routed_error", "department_error"))
    confusions = pairs(search([scoring], "24h", model).commonest)
    return figures(window.by_model[model]["count"], *errors, confusions)


def of_console(ledger, model):
    totals = Totals(ledger.index, ledger.periods["24h"])
    whole = totals.nodes(model, ()).whole
    errors = (whole.error(kind).value for kind in ("node", "department"))
    return figures(whole.decided, *errors, pairs(totals.confusions(model, (), 100)))


def of_mistakes(data):
    confusions = {
        (tuple(row["decided_path"][1:]), tuple((row["label_path"] or ())[1:]) or row["label"]): row[
            "count"
        ]
        for row in data["confusions"]
    }
    return figures(data["decided"], data["routed_error"], data["department_error"], confusions)


def of_evaluate(data):
    confusions = {
        (tuple(row["decision"]), tuple(row["label"] or ()) or "other"): row["count"]
        for row in data["confusions"]
    }
    return figures(data["count"], data["routed_error"], data["department_error"], confusions)


def assert_the_same_overrides(policy, offline, window, ledger, live):
    """Their decisions, those of them in triage, and their errors."""
    totals, kinds = Totals(ledger.index, ledger.periods["24h"]), ("routed", "department")
    assert list(offline.get("by_override", ())) == policy.judge.overrides
    for name, own in offline.get("by_override", {}).items():
        errors = [own[f"{kind}_error"] for kind in kinds]
        expected = own["count"], own["count_by_depth"].get("0", 0), errors
        routed, decided = window.override_ratio(name, "coverage")
        errors = [window.override_ratio(name, f"{kind}_error").value for kind in kinds]
        assert (decided, decided - routed, errors) == expected
        whole = totals.overrides().get(override_series(name), CountTree()).whole
        errors = [whole.error(kind).value for kind in ("node", "department")]
        assert (whole.decided, whole[0], errors) == expected
        if listed := live["by_override"].get(name):
            errors = [listed[f"{kind}_error"] for kind in kinds]
            assert (listed["decided"], listed["triaged"], errors) == expected
        assert bool(listed) == bool(own["count"])


def test_every_reader_has_the_same_figures_and_the_same_verdict(tmp_path):
    states, reasons, misrouted = Counter(), [], 0
    for seed in range(30):
        random = Random(seed)
        policy = random_policy(random, BUDGETS[seed % len(BUDGETS)])
        outputs, labels = random_traffic(random)
        if seed >= 18:
            policy = with_overrides(random, policy)
            outputs = [with_fields(random, each) for each in outputs]
        offline = evaluated(tmp_path, policy, outputs, labels)
        with fresh_scoring() as scoring:
            for batch in random.sample([outputs, labels], 2):
                scoring.send(*batch, policy=policy)
                scoring.wait(MINUTE)
            totals, overview = scoring.totals(), Overview(scoring, LIFETIMES, tmp_path / str(seed))
            window = ScorerWindow(scorer_status(totals), "24h")
            verdict = window.verdict(policy).to_data()
            assert offline["verdict"] == verdict, seed
            on_page = re.findall(r'data-state="(\w+)"', render(policy, totals)) or ["none"]
            assert on_page == [verdict["state"]], seed
            with closing((ledger := overview.ledger).index):
                overview.catch_up()
                path = random.choice([(), ("Hardware",), ("Software", "Web")])
                shown = read_figures(ledger, "default", ledger.periods["24h"], path)
                [routing, *_] = live_models(policy, ())
                assert shown.verdict(policy, routing).to_data() == verdict, seed
                assert Totals(ledger.index, ledger.periods["24h"]).sources() == offline["sources"]
                for name, own in offline.get("by_model", {"default": offline}).items():
                    model = policy.model(name).series
                    live = report(count(scoring, model=model, policy=policy), WHOLE, policy, 100)
                    expected = of_scorer(scoring, window, model)
                    assert of_console(ledger, model) == expected, seed
                    assert of_mistakes(live) == expected, seed
                    assert of_evaluate(own) == expected, seed
                    assert live["verdict"] == verdict, seed
                    assert live["by_model"][model]["verdict"] == own["verdict"], seed
                    expected_error = window.ratio(model, "expected_error").value
                    assert expected_error == pytest.approx(own["expected_error"], abs=1e-5), seed
                whole = report(count(scoring, policy=policy), WHOLE, policy, 1)
                assert_the_same_overrides(policy, offline, window, ledger, whole)
            narrowed = count(scoring, node=random.choice([None, "Web"]), policy=policy)
            assert report(narrowed, WHOLE, policy, 1)["verdict"] == verdict, seed
            assert whole["sources"] == offline["sources"], seed
            in_scorer = sum(each["unrouted"] for each in window.by_model.values())
            assert whole["unrouted"]["count"] == in_scorer, seed
            assert TotalsSummary(totals).sources("24h") == offline["sources"], seed
        misrouted += sum(each["misrouted"] for each in offline["sources"])
        states[verdict["state"]] += 1
        reasons += verdict["reasons"]
    assert misrouted
    assert states.keys() == {"broken", "unsure", "holds", "none"}, states
    scopes = "In Hardware", "the other departments", "model v2", "too few"
    scopes += "In override gold", "Software of override silver", "under no override's budget"
    for words in (*scopes, "'Toaster'", "blind labels alone", "and trusted", "`labels.trust`"):
        assert any(words in reason for reason in reasons), words


@pytest.mark.parametrize("trust", [["Agent"], "all"])
def test_labels_fall_back_once_their_source_is_no_longer_trusted(tmp_path, trust):
    document = DOCUMENT | {"budget": BUDGETS[1]}
    trusting = Policy(document | {"labels": {"trust": trust}})
    with fresh_scoring() as scoring:
        scoring.send(*(scored(n, Printer=1) for n in range(100)), policy=trusting)
        scoring.send(*(label(n, "Printer", source="agent") for n in range(100)), policy=trusting)
        window = ScorerWindow(scorer_status(scoring.totals()), "24h")
        overview = Overview(scoring, LIFETIMES, tmp_path / "console")
        with closing((ledger := overview.ledger).index):
            overview.catch_up()
            shown = read_figures(ledger, "default", ledger.periods["24h"], ())
        for policy, state in ((trusting, "holds"), (Policy(document), "unsure")):
            assert window.verdict(policy).state == shown.verdict(policy, "default").state == state
            found = report(count(scoring, policy=trusting), WHOLE, policy, 1)
            assert found["verdict"]["state"] == state


@pytest.mark.parametrize("second", [{"Printer": 0.5, "Network": 0.5}, {"Web": 1}])
def test_a_label_counts_once_towards_the_minimum(tmp_path, second):
    policy = Policy(DOCUMENT | {"budget": {"max_error": 0.6}})
    outputs = [scored(n, **scores) for scores in ({"Printer": 1}, second) for n in range(55)]
    labels = [label(n, "Printer", source="audit") for n in range(55)]
    expected = {
        "state": "unsure",
        "reasons": ["In all, there are too few labels to tell: 55, where a verdict takes 100."],
    }
    assert evaluated(tmp_path, policy, outputs, labels)["verdict"] == expected
    with fresh_scoring() as scoring:
        for batch in (outputs[:55], labels, outputs[55:]):
            scoring.send(*batch, policy=policy)
        window = ScorerWindow(scorer_status(scoring.totals()), "24h")
        assert window.verdict(policy).to_data() == expected
