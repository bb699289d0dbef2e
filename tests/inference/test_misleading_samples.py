"""Samples and lists of classes that look like something else. `init` is right, or it asks."""

import csv
import json
import math
import random
import re
import shlex
from itertools import chain

import pytest

from taxoroute.errors import TaxorouteError
from taxoroute.files import InputFile
from taxoroute.inference.advice import layout_advice
from taxoroute.inference.class_lists import read_classes
from taxoroute.inference.first_policy import first_policy
from taxoroute.inference.questions import RivalReadingsError
from taxoroute.messages import decide_outputs
from taxoroute.policy import Policy, load_policy, save_policy
from tests.inference.simulated import (
    CLASSES,
    SHOP,
    decisions,
    messages,
    named,
    ranked,
    records,
    scores,
)
from tests.support.command import run_command

RIGHT = decisions(SHOP, records(messages()))
NUMBERED = list(enumerate(CLASSES))
ROWS = {f"t-{at}": row for at, row in enumerate(scores())}


def question(sent, keys=None, **given):
    with pytest.raises(RivalReadingsError) as asked:
        first_policy(records(sent, keys), **given)
    return asked.value


def logits(row):
    return [round(math.log(score) + 2, 6) for score in row]


class Folder:
    """With the shop's tree and its classes, for commands on a table."""

    def __init__(self, path):
        self.path = path
        save_policy(SHOP.document, path / "tree.yaml")
        (path / "classes.txt").write_text("\n".join(CLASSES))

    def save(self, rows):
        with (self.path / "sample.csv").open("w", newline="") as file:
            table = csv.DictWriter(file, rows[0])
            table.writeheader()
            table.writerows(rows)

    def init(self, *flags, status=0):
        ran = run_command(
            "init", "sample.csv", "--replace", *flags, folder=self.path, status=status
        )
        return ran.stderr if status else ran.stdout

    def leaves(self):
        tree = load_policy(self.path / "policy.yaml").tree
        return sorted(map(tree.name, tree.leaves))

    def routed(self, report):
        command = shlex.split(re.search(r"^  taxoroute (route .*?) +#", report, re.M)[1])
        lines = run_command(*command, folder=self.path).stdout.splitlines()
        return [(one["id"], one["node"]) for one in map(json.loads, lines)]


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        *(
            "\n".join(form.format(*pair) for pair in NUMBERED)
            for form in ("{},{}", "{}\t{}", "{}: {}", "{} {}", "{1};{0}", '"{1}"', "- {1}", "{1},")
        ),
        "\n".join(["id,label", *(f"{at},{name}" for at, name in reversed(NUMBERED))]),
        "\n".join(['"","x"', *(f'"{at + 1}","{name}"' for at, name in NUMBERED)]),
        "\n".join(f"{at + 1}. {name}" for at, name in NUMBERED),
        json.dumps(CLASSES),
        json.dumps(dict(reversed(NUMBERED)), indent=2),
        json.dumps({name: at for at, name in sorted(NUMBERED, key=lambda pair: pair[1])}),
        json.dumps({"model_type": "bert", "id2label": dict(NUMBERED)}, indent=2),
        repr(dict(NUMBERED)),
    ],
)
def test_a_list_of_classes_is_read_by_its_numbers(text, tmp_path):
    (tmp_path / "classes").write_text(text)
    assert read_classes(InputFile(tmp_path / "classes")) == CLASSES


@pytest.mark.parametrize("names", [["1 star", "2 stars"], ["[none]", "late, lost"], ["1", "0"]])
def test_names_that_only_look_numbered_stay_whole(names, tmp_path):
    (tmp_path / "classes").write_text("\n".join(names))
    assert read_classes(InputFile(tmp_path / "classes")) == names


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("label\nRefund\nLate", "line 1: 'label' may be a heading"),
        ("0,Refund\n2,Late", "several columns"),
        ('{\n"0": "Refund",\n"2": "Late"\n}', "no map between names and the positions"),
        ('{"0": "Refund",\n"1": "Late"', "starts as JSON does"),
    ],
)
def test_a_list_that_would_shift_its_classes_is_refused(text, said, tmp_path):
    (tmp_path / "classes").write_text(text)
    with pytest.raises(TaxorouteError, match=said):
        read_classes(InputFile(tmp_path / "classes"))


@pytest.mark.parametrize("layout", ["vector", "indices", "ranked indices"])
def test_outputs_with_every_position_need_a_list_of_just_their_length(layout):
    with pytest.raises(TaxorouteError, match=r"6 classes .* has 7. If its first line, 'Thema'"):
        first_policy(records(messages(layout)), classes=["Thema", *CLASSES])


@pytest.mark.parametrize(
    ("first", "classes", "said"),
    [(0, ["Thema", *CLASSES], "heading"), (1, [*CLASSES, "Rare"], "from 1")],
)
def test_best_positions_that_may_be_off_by_one_are_asked_about(first, classes, said):
    sent = [{"id": f"t-{at}", "label": first + at % 6, "score": 0.9} for at in range(40)]
    assert said in question(sent, classes=classes).question


def test_bare_logits_rival_another_fields_probabilities():
    sent = [
        {"id": id_, "language": {"en": row[0], "fr": 1 - row[0]}, "logits": logits(row)}
        for id_, row in ROWS.items()
    ]
    assert {each.choices["scores"] for each in question(sent).rivals} == {"/language", "/logits"}
    found = first_policy(records(sent), classes=CLASSES, taxonomy=SHOP)
    assert decisions(found.policy, records(sent)) == RIGHT


def test_a_best_class_rivals_another_fields_probabilities():
    sent = [
        {"id": id_, "language": {"en": row[0], "fr": 1 - row[0]}}
        | {"queue": ranked(row)[0][0], "certainty": max(row)}
        for id_, row in ROWS.items()
    ]
    assert {each.choices["scores"] for each in question(sent).rivals} == {"/language", ""}


def test_an_embedding_is_no_rival_but_is_named():
    pairs = zip(messages(), scores(seed=1), strict=True)
    found = first_policy(records([each | {"embedding": logits(row)} for each, row in pairs]))
    assert any(re.match("Not used: .* at /embedding", each) for each in found.cautions)


@pytest.mark.parametrize("falling", [True, False])
@pytest.mark.parametrize("form", [list, lambda row: {f"LABEL_{at}": p for at, p in enumerate(row)}])
def test_sorted_scores_are_refused_whatever_is_chosen(form, falling):
    sent = [{"id": id_, "p": form(sorted(row, reverse=falling))} for id_, row in ROWS.items()]
    with pytest.raises(TaxorouteError, match="at /p are sorted in every output"):
        first_policy(records(sent), classes=CLASSES, choices={"scores": "/p"})


@pytest.mark.parametrize("heading", ["V{}", "{}", "LABEL_{}"])
@pytest.mark.parametrize("values", [list, logits])
def test_numbered_columns_are_offered_the_list_by_position(heading, values, folder):
    folder.save(
        [
            {"id": id_} | {heading.format(at + 1): values(row)[at] for at in (3, 0, 1, 2, 5, 4)}
            for id_, row in ROWS.items()
        ]
    )
    flags = ["--classes", "classes.txt", "--taxonomy", "tree.yaml"]
    [offered] = re.findall(r"^    (--input .*)", folder.init(*flags, status=1), re.M)
    report = folder.init(*flags, *shlex.split(offered))
    assert folder.routed(report) == [each[:2] for each in RIGHT]
    folder.init(*flags[:2], *shlex.split(offered))
    assert folder.leaves() == sorted(CLASSES)


def test_a_list_in_another_case_gives_each_class_one_leaf():
    found = first_policy(records(messages()), classes=[name.upper() for name in CLASSES])
    assert sorted(chain(*found.departments.values())) == sorted(map(str.upper, CLASSES))
    assert all(name == name.capitalize() for name in found.departments)


def test_no_choice_leaves_a_list_of_classes_unused():
    with pytest.raises(TaxorouteError, match="other classes than the list"):
        first_policy(
            records(messages()), classes=list("abcdef"), choices={"scores": "/probabilities"}
        )


@pytest.mark.parametrize(("name", "prefix"), [("latency_s", ""), ("urgency", ""), ("x", "logit_")])
def test_a_number_beside_logits_never_becomes_a_class(name, prefix, folder):
    folder.save(
        [
            {"id": id_, name: 0.1 + row[0]} | {prefix + k: v for k, v in named(logits(row)).items()}
            for id_, row in ROWS.items()
        ]
    )
    assert f"give --ignore-column {name}." in folder.init("--input", "scores=", status=1)
    report = folder.init("--ignore-column", name, "--input", "scores=")
    assert folder.leaves() == sorted(CLASSES)
    assert len(folder.routed(report)) == len(ROWS)


def test_a_class_whose_numbers_have_a_sign_before_them_is_not_dropped(folder):
    folder.save([{"id": id_, **named(row), "Late": f"${row[2]}"} for id_, row in ROWS.items()])
    assert "'Late' may hold scores, but has texts such as '$0." in folder.init(status=1)


def top(row, count):
    ranks = enumerate(ranked(row)[:count], 1)
    return dict(
        chain.from_iterable(((f"label_{at}", n), (f"score_{at}", p)) for at, (n, p) in ranks)
    )


@pytest.mark.parametrize("count", [1, 3, 6])
def test_a_table_of_the_best_classes_is_told_to_be_json_which_is_read(count, folder):
    rows = [{"id": id_, **top(row, count)} for id_, row in ROWS.items()]
    folder.save(rows)
    said = folder.init(status=1)
    assert "its class in 'label_1' and a score in 'score_1', but a table needs a column" in said
    assert "JSON Lines" in said
    layout = first_policy(records(rows)).layout.input
    assert (layout["class_field"], layout["score_field"]) == ("label_1", "score_1")


def test_a_row_for_each_class_is_named_as_the_cause(folder):
    rows = [
        {"id": id_, "label": n, "score": p} for id_, r in ROWS.items() for n, p in ranked(r)[:3]
    ]
    folder.save(rows)
    assert "one row for each ticket. Pivot it" in folder.init(status=1)
    with pytest.raises(TaxorouteError, match="a ticket has a message for each class"):
        first_policy(records(rows))


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    "form", [list, named, lambda r: {"label": ranked(r)[0][0], "score": max(r)}]
)
def test_ids_in_a_list_beside_the_predictions_are_named_as_the_cause(form, size, keyed):
    ids, rows = list(ROWS), list(map(form, scores()))
    sent = [
        {"ticket_ids": ids[at : at + size], "predictions": rows[at : at + size]}
        for at in range(0, 40, size)
    ]
    keys = [f"batch-{at}" for at in range(len(sent))] if keyed else None
    with pytest.raises(TaxorouteError, match="/ticket_ids, beside the predictions in /predictions"):
        first_policy(records(sent, keys), classes=CLASSES)


def test_an_index_without_a_heading_is_named_as_the_cause(folder):
    folder.save([{"": at, **named(row)} for at, row in enumerate(scores())])
    assert "first column could hold the ids, and it has no heading" in folder.init(status=1)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[0.02 0.98]", "printed into a text"),
        ("[[ 2.e-02 -1.5]]", "printed into a text"),
        ("tensor([0.02, 0.98])", "printed into a text"),
        ("{'Late': 0.98}", "printed into a text"),
        ("[0.02, 0.98]", "JSON inside a text"),
        ('[{"label": "Late"}]', "JSON inside a text"),
        ("[urgent] 2 parcels", "Have the model send a number for each class"),
    ],
)
def test_a_text_is_called_what_it_is(text, said):
    with pytest.raises(TaxorouteError, match=said):
        first_policy(records([{"id": 1, "p": text}]))


def test_a_list_in_the_message_may_be_the_order_or_only_the_classes():
    def shop(classes):
        return Policy(SHOP.document | {"input": {"scores": "/p", "classes": classes}})

    sent = [{"id": id_, "p": row, "classes": sorted(CLASSES)} for id_, row in ROWS.items()]
    detail = decide_outputs(shop(CLASSES), records(sent)).rejects[0].detail
    for said in detail, str(layout_advice(shop(CLASSES), records(sent))):
        assert "`input.classes: /classes`" in said
        mended = shop([re.search("as its path, as in '(.*)'", said)[1], *CLASSES[1:]])
        assert decisions(mended, records(sent)) == RIGHT
        assert layout_advice(mended, records(sent)) is None
    [rival] = question(sent, classes=CLASSES).rivals
    found = first_policy(records(sent), classes=CLASSES, choices=rival.choices)
    assert found.layout.input["classes"] == "/classes"


@pytest.mark.parametrize("heading", ["prob_{}", ".pred_{}", "class.{}", "{}_score", "P({})"])
def test_columns_that_sum_to_one_win_and_give_the_classes_alone(heading, folder):
    rows = [
        {"id": id_, "truth": CLASSES[len(id_)], ".pred_class": ranked(row)[0][0]}
        | {"confidence": max(row)}
        | {heading.format(name): score for name, score in named(row).items()}
        for id_, row in ROWS.items()
    ]
    folder.save(rows)
    assert len(folder.routed(folder.init())) == len(ROWS)
    assert folder.leaves() == sorted(CLASSES)
    assert sorted(first_policy(records(rows)).layout.reading.classes) == sorted(CLASSES)


def test_messages_without_scores_count_against_no_id_and_send_nobody_to_init():
    errors = [{"error": "timeout"}, {"id": "t-0", "error": "timeout"}]
    sent = [*errors, *(each | {"ticket_id": 500 + at} for at, each in enumerate(messages()))]
    assert all("40 distinct in 40," in each.description for each in question(sent).rivals)
    found = first_policy(records(sent), choices={"id": "/id"})
    assert found.rejects
    assert not any("init" in reject.detail for reject, _ in found.rejects)


def test_the_order_of_the_columns_changes_no_tree():
    names = [f"class {letter}" for letter in "abcdefghijkl"]
    trees = []
    for seed in range(3):
        order = random.Random(seed).sample(names, len(names))
        sent = [
            {"id": best, **{name: float(name == best) * 0.88 + 0.01 for name in order}}
            for best in names
        ]
        trees.append(first_policy(records(sent), choices={"id": "/id"}).policy.document["taxonomy"])
    assert trees[0] == trees[1] == trees[2]
