"""Each typed decoder gives what the general reader does, on sound messages and on damaged ones."""

import copy
import json
import random
import re
import sys
from contextlib import contextmanager
from unittest import mock

import pytest

from taxoroute.messages import Records, RoutedEncoder, decide_outputs, long_vectors, read_labels
from taxoroute.messages.labels import _LabelLayout
from taxoroute.messages.layout import Layout
from taxoroute.messages.long_vectors import LongVector
from taxoroute.messages.typed_layout import TypedLayout
from tests.messages.batches import CLASSES, policy
from tests.messages.test_any_message import ATOMS, VALUES, WORDS

ORDERED = {"classes": CLASSES}
REQUEST = ("ce_type", b"org.kubeflow.serving.inference.request")
ODD_TEXTS = [b"", b" ", b"{", b"null", b'{"a":1}{"a":1}', b"[" * 2000, None]
ODD_FIELDS = [b"1e999", b"9" * 400, b"NaN", b'"\xff"', b'"\\ud800"', '"é"'.encode(), b'"\x01"']


def objects(scores, name="label", score="score"):
    return [{name: each, score: value} for each, value in scores.items()]


def best(scores):
    """Which classes are listed, and how many, differs from one output to the next."""
    ranked = sorted(scores.items(), key=lambda pair: -pair[1])
    return dict(ranked[: 1 + int(1000 * ranked[0][1]) % 3])


def vector(scores):
    return list(scores.values())


def renamed(scores, name):
    return {name(CLASSES.index(each), each): value for each, value in scores.items()}


def tensor(scores, shape):
    return {"name": "p", "shape": shape, "data": vector(scores)}


def plain(scores):
    return {"id": "t", "probabilities": scores, "subject": "VPN"}


LAYOUTS = {
    "a map": ({}, plain),
    "a map of the best": ({}, lambda s: plain(best(s))),
    "a map, and the id in the key": ({}, lambda s: {"probabilities": s}),
    "a map by position": (ORDERED, lambda s: plain(renamed(s, lambda at, _: str(at)))),
    "the best by position": (ORDERED, lambda s: plain(renamed(best(s), lambda at, _: str(at)))),
    "the best by name, with an order": (ORDERED, lambda s: plain(best(s))),
    "nested": ({"id": "/a/id", "scores": "/a/b/p"}, lambda s: {"a": {"id": 7, "b": {"p": s}}}),
    "flat": ({"scores": ""}, lambda s: {"id": "t", "subject": "VPN", **s}),
    "the best, flat": ({"scores": "", "id": "key"}, best),
    "objects": ({}, lambda s: plain(objects(best(s)))),
    "bare objects": ({"scores": ""}, lambda s: objects(best(s))),
    "objects by index": (
        ORDERED | {"class_field": "at", "score_field": "p"},
        lambda s: plain(objects(renamed(best(s), lambda at, _: at), "at", "p")),
    ),
    "objects with a prefix": (
        ORDERED | {"strip_prefix": "LABEL_"},
        lambda s: plain(objects(renamed(best(s), lambda at, _: f"LABEL_{at}"))),
    ),
    "one object": ({"scores": ""}, lambda s: {"id": "t", "by": "x", **objects(best(s))[0]}),
    "pairs": ({"scores": "/results/0"}, lambda s: {"results": [[*map(list, best(s).items())]]}),
    "a vector": (ORDERED, lambda s: plain(vector(s))),
    "a vector beside its names": (ORDERED, lambda s: plain(vector(s)) | {"labels": CLASSES}),
    "a vector beside tags": (ORDERED, lambda s: plain(vector(s)) | {"labels": ["bug"], "names": 2}),
    "objects with their classes' ids": (
        {},
        lambda s: plain([each | {"id": len(each["label"])} for each in objects(best(s))]),
    ),
    "a bare vector": (ORDERED | {"scores": "", "id": "key"}, vector),
    "a tensor": (
        ORDERED | {"preset": "triton"},
        lambda s: {"id": "t", "outputs": [tensor(s, [1, 3])]},
    ),
    "a second tensor": (
        ORDERED | {"scores": "/outputs/1/data"},
        lambda s: {"id": "t", "outputs": [{"data": [2]}, tensor(s, [3])]},
    ),
    "KServe's logger": (
        ORDERED | {"preset": "kserve-logger"},
        lambda s: {"predictions": [vector(s)]},
    ),
    "two lists": (
        {"scores": "/p", "classes": "/label", "strip_prefix": "_"},
        lambda s: {"label": [f"_{each}" for each in best(s)], "p": vector(best(s))},
    ),
    "fastText": ({"scores": "/1", "classes": "/0"}, lambda s: [list(best(s)), vector(best(s))]),
    "each, with ids": ({"each": "/all"}, lambda s: {"all": [plain(s), plain(s) | {"id": 7}]}),
    "each, by the key": (
        ORDERED | {"each": "/predictions", "scores": ""},
        lambda s: {"predictions": [vector(s)] * len(best(s))},
    ),
    "models": (
        ORDERED | {"model": "/by"},
        lambda s: plain(vector(s)) | {"by": ["a", "b", "c"][len(best(s)) - 1]},
    ),
    "a model in a header": ({"model": "header:ce_id"}, plain),
}
MODELS = {"b": {"classes": CLASSES[::-1], "thresholds": 0.3}}


def scores_of(draw, kind):
    weights = [draw.random() ** 3 for _ in CLASSES]
    shares = [round(each / sum(weights), 4) for each in weights]
    return dict(
        zip(CLASSES, [8 * s - 3 for s in shares] if kind == "logits" else shares, strict=True)
    )


def damaged(document, draw):
    """With one part, at any depth, replaced, dropped, doubled or added to."""
    holder = [copy.deepcopy(document)]
    parent, key = holder, 0
    while isinstance(parent[key], dict | list) and parent[key] and draw.random() < 0.8:
        parent = parent[key]
        key = draw.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
    other = draw.choice(draw.choice([ATOMS, ATOMS, VALUES, ["odd"]]))
    match draw.randrange(4), parent:
        case (0, _) if parent is not holder:
            del parent[key]
        case 1, dict():
            parent[draw.choice(WORDS)] = parent.pop(key) if draw.random() < 0.5 else other
        case 1 | 2, list():
            parent.append(parent[key])
        case _:
            parent[key] = other
    return json.dumps(holder[0]).encode().replace(b'"odd"', draw.choice(ODD_FIELDS))


def batch_of(documents, draw, damage):
    def value(document):
        if draw.random() >= damage:
            return json.dumps(document).encode()
        return draw.choice(ODD_TEXTS) if draw.random() < 0.05 else damaged(document, draw)

    def mostly(usual, *odd):
        return [draw.choice(odd) if draw.random() < damage / 8 else usual for _ in documents]

    named = [("ce_id", b"a")]
    keys = mostly(b"k", None, b"", b"\xff", b"7.0", b"k" * 1025)
    headers = mostly(named, None, [*named, REQUEST], [("ce_id", b"b")], [("ce_id", b"\xff")])
    return Records(list(map(value, documents)), keys, headers)


@contextmanager
def only_the_general_path():
    with mock.patch.object(
        TypedLayout, "read", lambda _, __, values, **___: ([], range(len(values)))
    ):
        yield


@contextmanager
def only_the_fast_path():
    with mock.patch.object(Layout, "read", side_effect=AssertionError("a row was left")):
        yield


def all_that_comes_of(rules, batch):
    decided = decide_outputs(rules, batch)
    sources = [b"%d" % row for row in range(len(batch.values))]
    # A typed decoder reads the score -1 as -1.0.
    rejects = [(*each[:2], re.sub(r"\.0\b", "", each.detail)) for each in decided.rejects]
    messages = RoutedEncoder(rules).encode(decided, sources)
    return messages, decided.ids, rejects, decided.skipped, decided.unknown_classes


def rules_for(layout, kind, **keys):
    models = {"models": MODELS} if "model" in layout else {}
    return policy(input=layout | {"kind": kind}, audit_rate=0.2, **models, **keys)


@pytest.mark.parametrize("name", LAYOUTS)
def test_sound_outputs_never_need_the_general_path(name):
    (layout, write), draw = LAYOUTS[name], random.Random(0)
    batch = batch_of([write(scores_of(draw, "probabilities")) for _ in range(40)], draw, 0)
    with only_the_fast_path():
        decided = decide_outputs(rules_for(layout, "probabilities"), batch)
    assert set(decided.rows.tolist()) == set(range(40))


@pytest.mark.parametrize("kind", ["probabilities", "logits"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_the_fast_path_gives_what_the_general_one_does(name, kind):
    (layout, write), draw = LAYOUTS[name], random.Random(f"{name} {kind}")
    forward = {"forward": ["/subject"]} if draw.random() < 0.2 else {}
    rules = rules_for(layout, kind, **forward)
    for size, damage in [(1, 0), (2, 0.5), (120, 0.3), (5, 0.9), (150, 0.6), (12, 0.1)]:
        batch = batch_of([write(scores_of(draw, kind)) for _ in range(size)], draw, damage)
        with only_the_general_path():
            expected = all_that_comes_of(rules, batch)
        assert all_that_comes_of(rules, batch) == expected


def prediction(id_, scores):
    return {"id": id_, **objects(best(scores))[0], "labels": scores}


SHARES = dict(zip(CLASSES, [0.5, 0.1, 0.4], strict=True))
SORTED = {"probabilities": [0.5, 0.4, 0.1], "labels": ["Printer", "Web", "Network"]}
TWO_TICKETS = [prediction("a", {"Web": 0.5, "Printer": 0.3}), prediction("b", {"Network": 0.4})]


@pytest.mark.parametrize(
    ("name", "odd", "said"),
    [
        ("a vector", SORTED, "`input.classes: /labels`"),
        ("a vector beside its names", SORTED, "`input.classes: /labels`"),
        ("a vector beside tags", SORTED, "`input.classes: /labels`"),
        ("a vector", {"classes": sorted(CLASSES)}, "`input.classes: /classes`"),
        ("objects", {"probabilities": TWO_TICKETS}, "`input.each`"),
        ("objects with their classes' ids", {"probabilities": TWO_TICKETS}, "`input.each`"),
        ("a vector", {"probabilities": {"type": 1, "values": [1, 0, 0]}}, "/probabilities/values"),
        ("a vector", {"probabilities": {"type": 0, "indices": [0], "values": [1]}}, "to_array"),
        ("a vector", {"labels": ["Web", "Network", "Printer"]}, None),  # As the scores rank them.
        ("a vector", {"labels": ["Network", "Web"]}, None),
    ],
)
def test_a_message_that_contradicts_the_policy_is_rejected_among_good_ones(name, odd, said):
    layout, write = LAYOUTS[name]
    documents = [write(SHARES)] * 9
    documents[4] = documents[4] | odd
    rules, batch = rules_for(layout, "probabilities"), batch_of(documents, random.Random(0), 0)
    with only_the_general_path():
        expected = all_that_comes_of(rules, batch)
    assert all_that_comes_of(rules, batch) == expected
    assert [(row, said in detail) for row, _, detail in expected[2]] == [(4, True)] * bool(said)


VECTORS = ["a vector", "a bare vector", "a tensor", "a second tensor", "KServe's logger", "models"]
needs_simdjson = pytest.mark.skipif(sys.version_info >= (3, 14), reason="pysimdjson has no wheel")


@pytest.fixture
def long_reads(monkeypatch):
    """Every vector counts as long. Gives a list that grows with each read of such vectors."""
    monkeypatch.setattr(long_vectors, "LEAST_LENGTH", 1)
    reads, table = [], LongVector.table
    monkeypatch.setattr(LongVector, "table", lambda *given: reads.append(1) or table(*given))
    return reads


@needs_simdjson
@pytest.mark.parametrize("kind", ["probabilities", "logits"])
@pytest.mark.parametrize("name", VECTORS)
def test_so_does_the_path_for_long_vectors(name, kind, long_reads):
    test_sound_outputs_never_need_the_general_path(name)
    test_the_fast_path_gives_what_the_general_one_does(name, kind)
    assert bool(long_reads) == (name != "a second tensor")  # The search finds the first one.


@needs_simdjson
@pytest.mark.parametrize(
    "fields",
    [
        b'"old":{"probabilities":[1,0,0]},"probabilities":[0,0,1]',
        b'"old":{"probabilities":[1,0,0]},"probabilities":%b' % long_vectors._MARK,
        b'"probabilities":[1,0,0],"probabilities":[0,0,1]',
        b'"a":"probabilities","b":"[1,0,0]","probabilities":[0,0,1]',
        *(b'"probabilities":[%b]' % each for each in (b"1", b"[1,0,0]", b"1,0,0,", b"0,0,true")),
        *(b'"probabilities":[0,0,%b]' % each for each in (b"01", b"1.", b"-0", b"1e-999", b'"]"')),
    ],
)
def test_a_list_that_only_looks_like_the_scores_is_not_taken_for_them(fields, long_reads):
    sound = b'{"id":1,"probabilities":[0,1,0]}'
    batch = Records([sound, b'{"id":2,%b}' % fields, sound], [None] * 3, [None] * 3)
    with only_the_general_path():
        expected = all_that_comes_of(policy(input=ORDERED), batch)
    assert all_that_comes_of(policy(input=ORDERED), batch) == expected
    assert long_reads


def test_a_number_past_every_double_is_copied_whatever_else_the_batch_holds():
    value = b'{"id":1,"probabilities":{"Web":1},"size":1e999}'
    with only_the_general_path():
        assert decide_outputs(policy(), Records([value], [None], [None])).bodies == [value]


@pytest.mark.parametrize(
    ("layout", "write"),
    [
        ({}, lambda name: {"id": "t", "label": name}),
        (ORDERED, lambda name: {"id": 7, "label": CLASSES.index(name), "source": " Complaint"}),
        ({"label": "/by/0", "source": "/by/1"}, lambda name: {"id": "7.0", "by": [name, "x"]}),
    ],
)
def test_labels_are_read_alike_on_either_path(layout, write):
    rules, draw = policy(labels=layout), random.Random(0)
    documents = [write(draw.choice(CLASSES)) for _ in range(400)]
    with mock.patch.object(_LabelLayout, "read", side_effect=AssertionError("a row was left")):
        assert len(read_labels(rules, batch_of(documents, draw, 0))[0]) == 400
    batch = batch_of(documents, draw, 0.6)
    with mock.patch.object(_LabelLayout, "read_typed", return_value=([], range(400))):
        expected = read_labels(rules, batch)
    assert read_labels(rules, batch) == expected
    assert all(expected)
