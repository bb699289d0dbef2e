"""A layout is found by evidence, or asked about. It is never guessed."""

import math
import random
from itertools import chain

import pytest
import yaml

from taxoroute.errors import TaxorouteError
from taxoroute.inference.first_policy import first_policy
from taxoroute.inference.questions import RivalReadingsError
from taxoroute.messages import Reason
from tests.inference.simulated import (
    CLASSES,
    EDGES,
    LAYOUTS,
    SHOP,
    WITHOUT_NAMES,
    decisions,
    messages,
    named,
    ranked,
    records,
    scores,
)

RIGHT = decisions(SHOP, records(messages()))


def classes_for(layout):
    return CLASSES if layout in WITHOUT_NAMES else None


def rivals_of(sample, **given):
    with pytest.raises(RivalReadingsError) as asked:
        first_policy(sample, **given)
    return [rival.choices for rival in asked.value.rivals]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_decisions_of_the_plain_one(layout):
    sample = records(messages(layout))
    found = first_policy(sample, classes=classes_for(layout), taxonomy=SHOP)
    assert decisions(found.policy, sample) == RIGHT
    assert yaml.safe_load(found.text) == found.policy.document


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_tree(layout):
    found = first_policy(records(messages(layout)), classes=classes_for(layout), departments=3)
    assert sorted(map(sorted, found.departments.values())) == sorted(map(sorted, EDGES.values()))
    assert found.policy.shadow
    assert found.policy.spec.audit_rate > 0


@pytest.mark.parametrize("layout", sorted(WITHOUT_NAMES))
def test_positions_without_names_ask_for_the_classes(layout):
    with pytest.raises(TaxorouteError, match=r"6 classes without names.*--classes FILE"):
        first_policy(records(messages(layout)))


def test_a_list_of_classes_of_another_length_is_refused():
    with pytest.raises(TaxorouteError, match=r"6 classes without names, but the list .* has 5"):
        first_policy(records(messages("vector")), classes=CLASSES[:5])


def test_the_names_in_a_message_overrule_a_list_of_classes():
    sample = records(messages("two lists"))
    found = first_policy(sample, classes=CLASSES, taxonomy=SHOP)
    assert found.layout.input == {"scores": "/scores", "classes": "/labels"}


def test_two_sets_of_scores_are_both_shown_and_each_choice_reads_its_own():
    pairs = zip(messages(), scores(seed=1), strict=True)
    sample = records([each | {"before": named(other)} for each, other in pairs])
    rivals = rivals_of(sample)
    assert sorted(each["scores"] for each in rivals) == ["/before", "/probabilities"]
    for choices in rivals:
        assert (
            first_policy(sample, choices=choices).layout.reading.keys["scores"] == choices["scores"]
        )


def test_numbers_that_fit_two_kinds_are_asked_about():
    sample = records(
        [{"id": at, "s": named([9 * p + 1 for p in row])} for at, row in enumerate(scores())]
    )
    assert [each["kind"] for each in rivals_of(sample)] == ["percent", "logits"]
    assert first_policy(sample, choices={"kind": "logits"}).layout.input["kind"] == "logits"


def test_scores_that_sum_to_more_than_one_are_independent():
    sample = records(
        [{"id": at, "s": named([p**0.3 for p in row])} for at, row in enumerate(scores())]
    )
    assert first_policy(sample).layout.input["kind"] == "independent"


def test_the_id_is_the_field_that_does_not_repeat():
    sent = [
        {"sku": f"K{at}x", "customer_id": at % 7, "at": f"2025-03-01T10:00:{at:02}Z"}
        | {
            "text": f"parcel {at} is late",
            "ms": 1_750_000_000_000 + at,
            "probabilities": named(row),
        }
        for at, row in enumerate(scores())
    ]
    assert first_policy(records(sent, [f"c{at % 7}" for at in range(40)])).layout.id == "/sku"


def test_two_fields_that_do_not_repeat_are_asked_about():
    sample = records([each | {"ticket_id": 500 + at} for at, each in enumerate(messages())])
    assert rivals_of(sample) == [{"id": "/id"}, {"id": "/ticket_id"}]
    assert first_policy(sample, choices={"id": "/ticket_id"}).ticket.id.startswith("5")


def test_outputs_without_an_id_are_refused():
    with pytest.raises(TaxorouteError, match="the outputs have no id"):
        first_policy(records([{"probabilities": named(row)} for row in scores()]))


@pytest.mark.parametrize("layout", ["map", "objects", "best"])
def test_a_list_of_predictions_is_read_whole(layout):
    best = [
        {"id": f"t-{at}", "label": ranked(r)[0][0], "score": max(r)}
        for at, r in enumerate(scores())
    ]
    single = best if layout == "best" else messages(layout)
    sample = records([{"id": f"b{at}", "items": single[at : at + 2]} for at in range(0, 40, 2)])
    found = first_policy(sample, taxonomy=SHOP)
    assert found.layout.input["each"] == "/items"
    alone = first_policy(records(single), taxonomy=SHOP).policy
    assert decisions(found.policy, sample) == decisions(alone, records(single))


def test_rows_of_a_batch_take_their_ids_from_its_key():
    rows = scores()
    sent = [{"predictions": rows[at : at + 4]} for at in range(0, 40, 4)]
    sample = records(sent, [f"b{at}" for at in range(10)])
    found = first_policy(sample, classes=CLASSES, taxonomy=SHOP)
    assert [each[1:] for each in decisions(found.policy, sample)] == [each[1:] for each in RIGHT]


def test_models_that_answer_the_same_tickets_get_their_own_kinds_and_one_routes():
    old = [each | {"model_version": "v1"} for each in messages()]
    new = [
        {"id": m["id"], "probabilities": m["raw"], "model_version": "v2"}
        for m in messages("logits")
    ]
    found = first_policy(records(old + new), taxonomy=SHOP)
    assert found.policy.document["models"] == {"v1": {}, "v2": {"kind": "logits", "shadow": True}}
    assert decisions(found.policy, records(new)) == RIGHT


def test_a_field_that_tells_repeated_ids_apart_may_be_a_model():
    sample = records([each | {"arm": arm} for each in messages() for arm in "ab"])
    assert rivals_of(sample) == [{"model": "/arm"}, {"model": "none"}]
    assert first_policy(sample, choices={"model": "/arm"}).layout.models == ["a", "b"]


def test_a_few_bad_messages_are_reported_and_do_not_decide():
    bad = [b"{not json", {"id": "x", "error": "timeout"}, {"id": "y", "probabilities": {"Late": 7}}]
    found = first_policy(records(bad + messages()), taxonomy=SHOP)
    assert found.layout.input == {}
    assert {(reject.row, reject.reason, count) for reject, count in found.rejects} == {
        (0, Reason.INVALID_JSON, 1),
        (1, Reason.NO_SCORES, 1),
        (2, Reason.SUM_TOO_LARGE, 1),
    }


def test_scores_inside_a_text_are_named_as_the_cause():
    sample = records(
        [{"id": at, "data": ",".join(map(str, row))} for at, row in enumerate(scores())]
    )
    with pytest.raises(TaxorouteError, match=r"/data is .*comma-separated numbers inside a text"):
        first_policy(sample, classes=CLASSES)


def test_flat_logits_need_their_classes_since_any_number_would_pass_for_one():
    sample = records([{"id": m["id"], "took": 0.5, **m["raw"]} for m in messages("logits")])
    with pytest.raises(TaxorouteError, match=r"'took' may be no score.*--classes FILE"):
        first_policy(sample)
    plain = records([{"id": m["id"], **m["raw"]} for m in messages("logits")])
    assert rivals_of(plain) == [{"scores": ""}]
    assert first_policy(sample, classes=CLASSES).layout.input["classes"] == CLASSES


def test_scores_in_quotes_are_named_as_the_cause():
    with pytest.raises(TaxorouteError, match="without quotes"):
        first_policy(records([{"id": 1, "p": {"Late": "0.9", "Refund": "0.1"}}]))


def test_a_stray_spelling_makes_no_class():
    odd = [{"id": name, "probabilities": {name: 0.5, "Refund": 0.5}} for name in (" LATE", "Lte")]
    found = first_policy(records(odd + messages()))
    assert sorted(chain.from_iterable(found.departments.values())) == sorted(CLASSES)
    assert "The taxonomy lacks 'Lte'. Add them to it, or to `aliases`." in found.cautions


def test_a_class_that_turns_up_after_the_layout_is_found_joins_the_tree():
    sent = [{"id": at, "label": CLASSES[at % 6], "score": 0.9} for at in range(1000)]
    found = first_policy(records([*sent, {"id": -1, "label": "Lost", "score": 0.8}]))
    assert "Lost" in chain.from_iterable(found.departments.values())


def test_the_first_of_several_tokens_is_never_taken_for_a_batch_unasked():
    def token(row):
        return {"top": [{"token": n, "logprob": math.log(p)} for n, p in ranked(row)]}

    sent = [{"content": [token(row)] * (1 + at % 3)} for at, row in enumerate(scores())]
    rivals = rivals_of(records(sent, [f"t-{at}" for at in range(40)]))
    assert {each["scores"] for each in rivals} == {"/content/0/top", "/top"}


def test_a_lone_prediction_with_its_own_id_is_read_as_a_list():
    found = first_policy(records([{"predictions": [each]} for each in messages()]))
    assert found.layout.input == {"each": "/predictions"}


def test_classes_that_are_paths_bring_their_tree():
    paths = [f"{department} > {name}" for department, own in EDGES.items() for name in own]
    found = first_policy(records(messages("vector")), classes=paths)
    assert found.departments == EDGES


def _shares(draw, count):
    weights = [draw.random() for _ in range(count)]
    return [weight / sum(weights) for weight in weights]


DECOYS = {
    "urgency": lambda draw, at: draw.random(),
    "score": lambda draw, at: draw.random(),
    "latency": lambda draw, at: 50 * draw.random(),
    "tokens": lambda draw, at: draw.randrange(500),
    "created": lambda draw, at: 1_750_000_000 + at,
    "channel": lambda draw, at: draw.choice(["mail", "chat"]),
    "label": lambda draw, at: draw.choice(CLASSES),
    "subject": lambda draw, at: f"order {at} is late",
    "trace_id": lambda draw, at: f"{draw.getrandbits(64):x}",
    "ticket_id": lambda draw, at: 9000 + at,
    "customer_id": lambda draw, at: draw.randrange(9),
    "embedding": lambda draw, at: [draw.gauss(0, 1) for _ in range(draw.seen_width)],
    "attention": lambda draw, at: _shares(draw, draw.seen_width),
    "usage": lambda draw, at: {"prompt": draw.randrange(90), "total": draw.randrange(200)},
    "place": lambda draw, at: {"lat": 50 + draw.random(), "lon": -draw.random()},
    "mood": lambda draw, at: dict(zip(("glad", "cross"), _shares(draw, 2), strict=True)),
    "language": lambda draw, at: {"label": draw.choice(["en", "de"]), "score": draw.random()},
    "earlier": lambda draw, at: named(_shares(draw, 6)),
    "shown": lambda draw, at: draw.sample(CLASSES, 6),
    "entities": lambda draw, at: [{"tag": tag, "score": draw.random()} for tag in ("who", "where")],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_decoy_fields_leave_the_result_as_it_is_or_are_asked_about(layout):
    plain, answered = messages(layout), 0
    for seed in range(8):
        draw = random.Random(f"{layout} {seed}")
        draw.seen_width = draw.choice([4, 6])
        given = {"classes": classes_for(layout), "taxonomy": SHOP if seed % 2 else None}
        right = decisions(first_policy(records(plain), **given).policy, records(plain))
        decoys = draw.sample(sorted(DECOYS.keys() - plain[0].keys()), 1 + seed % 3)
        sample = records(
            [{n: DECOYS[n](draw, at) for n in decoys} | m for at, m in enumerate(plain)]
        )
        try:
            found = first_policy(sample, **given)
        except RivalReadingsError:
            continue
        assert decisions(found.policy, sample) == right, decoys
        answered += 1
    assert answered
