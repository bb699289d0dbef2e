"""`explain` reads the ledger topic, and a ticket's page reads an index. They must say the same."""

import json
import re

from tests.router.samples import POLICY, route, start_router
from tests.support.console import Console, words
from tests.support.messages import output
from tests.support.offsets import wait_until_routed
from tests.support.waiting import wait_until_equal

MODELS = POLICY | {"input": {"model": "/model"}, "models": {"v2": {"shadow": True}}}
IDS = ("models", "shadow ", "7.0")
VERDICTS = {"correct": "right.", "wrong_department": "for the wrong department."}


def place(path):
    return " › ".join(path[1:]) or "triage"


def from_explain(system, id_):
    told = json.loads(system.cli("explain", id_, "--json").stdout)
    counting = [each for each in told["decisions"] if each["standing"] == "counts"]
    return {
        "decisions": sorted(
            (bool(each["shadow"]), place(each["path"]) if each["path"] else "a place")
            for each in counting
        ),
        "verdicts": sorted(VERDICTS[each["outcome"]] for each in counting if each["outcome"]),
        "moves": [(each["by"], each["to"][-1].replace("IT", "triage")) for each in told["moves"]],
        "label": told["label"] and (told["label"]["label"] or "withdrawn"),
    }


def from_the_page(visitor, id_):
    said = words(visitor.get("/tickets", id=id_))
    sent = re.findall(r"(would have )?(?:gone|went|sent it) to (a place|\w+(?: › \w+)?)", said)
    label = re.search(r"(?:It is labelled \w+ ›|Its label was) (\w+)", said)
    return {
        "decisions": sorted((bool(is_shadow), where) for is_shadow, where in sent),
        "verdicts": sorted(re.findall(r"(?:The decision|That) was ([^.]+\.)", said)),
        "moves": re.findall(r"(\w+) moved it from [^.]+ (\w+)\.", said),
        "label": label and label[1],
    }


def test_explain_and_the_page_give_one_account_of_untidy_tickets(system):
    def move(id_, node):
        said = system.cli("reassign", id_, node, "--by", "a").stdout
        wait_until_routed(system)
        return said

    def agreed():
        told = [from_explain(system, id_) for id_ in IDS]
        wait_until_equal(lambda: [from_the_page(visitor, id_) for id_ in IDS], told)
        return told

    system.install(MODELS, partitions=1)
    router, console = start_router(system), Console(system)
    visitor = console.visitor()
    labels = [("models", "Web"), (7, "OS"), (7, None)]
    system.produce("labels", [{"id": id_, "label": name} for id_, name in labels])
    several = [("Network", "z"), ("Web", "z"), ("Printer", "a"), ("Web", "v2")]
    outputs = [output("models", leaf, model=model) for leaf, model in several]
    system.produce("labels", [{"id": "models", "label": "OS", "source": "agent"}])
    route(system, [*outputs, output("shadow", model="v2"), output(7)])
    move("shadow", "OS")
    route(system, [output("shadow", "Printer", model="v2")])
    assert "from Software > OS" in move("shadow", "Web")
    move("7", "triage")

    models, shadow, seven = agreed()
    assert models["verdicts"] == [*["for the wrong department."] * 2, "right.", "right."]
    told = json.loads(system.cli("explain", "models", "--json").stdout)
    sources = [(each["label"], each["source"]) for each in (told["label"], *told["other_labels"])]
    assert sources == [("Web", None), ("OS", "agent")]
    said = words(visitor.get("/tickets", id="models"))
    assert re.search("Another label says OS, .* source agent, by someone who saw the route", said)
    assert shadow["decisions"] == [(True, "Hardware › Network"), (True, "Hardware › Printer")]
    assert shadow["moves"] == [("a", "OS"), ("a", "Web")]
    assert (seven["label"], seven["moves"]) == ("withdrawn", [("a", "triage")])
    assert "is now in Software › Web" in words(visitor.get("/tickets", id="shadow"))
    assert "It went to Hardware › Printer" in words(visitor.get("/tickets", id="models"))
    moved = system.cli("reassign", "models", "OS", "--by", "a")
    assert "from Hardware > Printer" in moved.stdout
    assert "others, which went to Hardware > Network, Software > Web" in moved.stderr
    wait_until_routed(system)
    agreed()

    router.kill()
    console.kill()
    system.delete_topic("config")
    system.install(MODELS | {"thresholds": 0.7}, partitions=1)
    console.start().wait_until_ready()
    models, _, _ = agreed()
    assert (models["decisions"], models["verdicts"]) == ([(False, "a place")] * 4, [])
    said = words(visitor.get("/tickets", id="7", full=1))
    assert "is now in triage" in said
    assert "its policy is no longer on the config topic" in said
    assert "Whoever holds" in system.cli("reassign", "7", "OS", status=1).stderr
